package embedded

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
)

// Names within a cluster's folder. Postgres owns what lies under serverDir,
// which matters when it runs as another user than we do.
const (
	passwordFile = "password"
	portFile     = "port"
	logFile      = "postgres.log"
	serverDir    = "server"
	dataDir      = "data"           // under serverDir; exists only once it is complete
	pidFile      = "postmaster.pid" // under dataDir
)

// A cluster is the folder of one server.
type cluster struct {
	dir  string
	opts Options
}

func newCluster(opts Options) (*cluster, error) {
	dir, err := filepath.Abs(opts.Dir)
	if err != nil {
		return nil, err
	}
	c := &cluster{dir: filepath.Join(dir, "postgres"), opts: opts}
	if opts.Throwaway {
		c.dir = filepath.Join(dir, "throwaway")
	}
	if err := privateDir(c.dir); err != nil {
		return nil, err
	}
	if opts.Throwaway {
		// A shared one has a name in the temporary folder that anyone can guess.
		return c, checkOwner(dir)
	}
	return c, nil
}

func (c *cluster) path(elem ...string) string {
	return filepath.Join(c.dir, filepath.Join(elem...))
}

func (c *cluster) password() (string, error) {
	b, err := os.ReadFile(c.path(passwordFile))
	return string(b), err
}

// port is where the server listens or last listened, or 0.
func (c *cluster) port() int {
	b, _ := os.ReadFile(c.path(portFile))
	port, _ := strconv.Atoi(string(b))
	return port
}

// major is the Postgres version that wrote the data, or 0 if there is no data.
func (c *cluster) major() (int, error) {
	data := c.path(serverDir, dataDir)
	if _, err := os.Stat(data); errors.Is(err, fs.ErrNotExist) {
		return 0, nil
	}
	b, err := os.ReadFile(filepath.Join(data, "PG_VERSION"))
	if err != nil {
		return 0, fmt.Errorf("%s is not a whole database: %w", data, err)
	}
	major, err := strconv.Atoi(strings.TrimSpace(string(b)))
	if err != nil || major < oldestMajor {
		return 0, fmt.Errorf("%s holds data of Postgres %q, and %d or later is needed", data, strings.TrimSpace(string(b)), oldestMajor)
	}
	return major, nil
}

// create makes the database under another name and then renames it, so that an
// interrupted attempt is never taken for a database.
func (c *cluster) create(ctx context.Context, r *runner) error {
	const prefix = "unfinished-"
	entries, err := os.ReadDir(c.path(serverDir))
	if err != nil {
		return err
	}
	for _, e := range entries {
		if strings.HasPrefix(e.Name(), prefix) {
			if err := os.RemoveAll(c.path(serverDir, e.Name())); err != nil {
				return err
			}
		}
	}

	draft := prefix + rand.Text()[:8]
	fill := c.initdb
	if c.opts.StandbyOf != nil {
		fill = c.copyPrimary
	}
	if err := fill(ctx, r, draft); err != nil {
		return err
	}
	if err := os.Rename(c.path(serverDir, draft), c.path(serverDir, dataDir)); err != nil {
		return err
	}
	return errors.Join(syncDir(c.path(serverDir)), syncDir(c.dir))
}

func (c *cluster) initdb(ctx context.Context, r *runner, draft string) error {
	password := rand.Text()
	if err := writeSynced(c.path(passwordFile), password); err != nil {
		return err
	}
	// initdb may run as a user who cannot read our copy.
	handover := draft + ".password"
	if err := r.give(handover, password); err != nil {
		return err
	}
	defer os.Remove(c.path(serverDir, handover))

	args := []string{
		"--pgdata", r.path(draft), "--username", superuser, "--pwfile", r.path(handover),
		"--auth", "scram-sha-256", "--encoding", "UTF8", "--locale", "C",
	}
	if c.opts.Throwaway {
		args = append(args, "--no-sync")
	}
	return r.run(ctx, nil, "initdb", args...)
}

func (c *cluster) copyPrimary(ctx context.Context, r *runner, draft string) error {
	primary := c.opts.StandbyOf
	if err := writeSynced(c.path(passwordFile), primary.password); err != nil {
		return err
	}
	return r.run(ctx, []string{"PGPASSWORD=" + primary.password}, "pg_basebackup",
		"--pgdata", r.path(draft), "--write-recovery-conf", "--checkpoint", "fast", "--no-password",
		"--host", loopback, "--port", strconv.Itoa(primary.port), "--username", superuser)
}

func writeSynced(path, text string) error {
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	_, err = f.WriteString(text)
	return errors.Join(err, f.Sync(), f.Close())
}
