package embedded

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"
)

// A runner runs the Postgres programs on one cluster, as a user whom Postgres
// accepts.
type runner struct {
	bin  string
	dir  *os.File // the cluster's serverDir
	user *account // nil for the current user
	// lock, if set, is inherited by the programs, so that it is held until
	// they have ended even if we are killed.
	lock *os.File
}

// newRunner finds the programs of a major version; 0 means any.
func (c *cluster) newRunner(ctx context.Context, major int) (*runner, error) {
	bin, err := findPrograms(ctx, major, c.dir)
	if err != nil {
		return nil, err
	}
	if err := os.MkdirAll(c.path(serverDir), 0o700); err != nil {
		return nil, err
	}
	user, err := serverAccount(c.path(serverDir))
	if err != nil {
		return nil, err
	}
	dir, err := os.Open(c.path(serverDir))
	if err != nil {
		return nil, err
	}
	return &runner{bin: bin, dir: dir, user: user}, nil
}

func (r *runner) close() { _ = r.dir.Close() }

// give writes a new file under serverDir that the programs can read.
func (r *runner) give(name, text string) error {
	f, err := os.OpenFile(filepath.Join(r.dir.Name(), name), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = f.WriteString(text)
	if r.user != nil {
		err = errors.Join(err, f.Chown(r.user.uid, r.user.gid))
	}
	return errors.Join(err, f.Close())
}

// run runs a Postgres program to its end.
func (r *runner) run(ctx context.Context, env []string, program string, args ...string) error {
	cmd := r.command(ctx, filepath.Join(r.bin, program), args...)
	cmd.Env = append(cmd.Env, env...)
	cmd.WaitDelay = time.Second
	out, err := cmd.CombinedOutput()
	switch {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return fmt.Errorf("%s: %w", program, ctx.Err())
	case r.user != nil && errors.Is(err, os.ErrPermission):
		return fmt.Errorf("%w: Postgres refuses to run as root, and user %s cannot run the programs in %s; set %s to a folder that all users can read",
			err, r.user.name, r.bin, binVariable)
	default:
		return fmt.Errorf("%s: %w: %s", program, err, lastLines(out))
	}
}

// An account is the unprivileged user who runs Postgres on behalf of root.
type account struct {
	name     string
	uid, gid int
}

// environment passes on only what programs need in order to load: ours holds
// credentials, and PG… variables meant for some other server.
func environment() []string {
	env := []string{"LC_ALL=C", "TZ=UTC"}
	for _, name := range []string{"PATH", "LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH", "COMSPEC", "TEMP", "TMP"} {
		if value, ok := os.LookupEnv(name); ok {
			env = append(env, name+"="+value)
		}
	}
	return env
}
