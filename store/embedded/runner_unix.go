//go:build unix

package embedded

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"runtime"
	"strconv"
	"syscall"
)

// command prepares a program that inherits serverDir as descriptor 3 and the
// lock as 4. It gets a session of its own, out of reach of a terminal's Ctrl-C.
func (r *runner) command(ctx context.Context, program string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Dir = "/"
	cmd.Env = environment()
	cmd.ExtraFiles = []*os.File{r.dir, r.lock}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if r.user != nil {
		cmd.SysProcAttr.Credential = &syscall.Credential{Uid: uint32(r.user.uid), Gid: uint32(r.user.gid)}
	}
	return cmd
}

// path is how the programs reach a file under serverDir. Another user cannot
// pass through our private folders, so goes by the inherited descriptor.
func (r *runner) path(name string) string {
	if r.user != nil {
		return "/proc/self/fd/3/" + name
	}
	return filepath.Join(r.dir.Name(), name)
}

// serverAccount returns nil unless we are root, whom Postgres refuses. Then it
// returns the owner of dir, after giving dir away if it is still root's.
func serverAccount(dir string) (*account, error) {
	if os.Geteuid() != 0 {
		return nil, nil
	}
	if runtime.GOOS != "linux" {
		return nil, errors.New("it cannot run as root on this system: run as an ordinary user, or set TARRY_DATABASE_URL")
	}
	stat, err := statOf(dir)
	if err != nil {
		return nil, err
	}
	if stat.Uid != 0 {
		return &account{name: strconv.Itoa(int(stat.Uid)), uid: int(stat.Uid), gid: int(stat.Gid)}, nil
	}

	for _, name := range []string{"postgres", "nobody"} {
		u, err := user.Lookup(name)
		if err != nil {
			continue
		}
		a := &account{name: name}
		a.uid, _ = strconv.Atoi(u.Uid)
		a.gid, _ = strconv.Atoi(u.Gid)
		// The folder has content if root restored it from a copy.
		return a, filepath.WalkDir(dir, func(path string, _ os.DirEntry, err error) error {
			return errors.Join(err, os.Lchown(path, a.uid, a.gid))
		})
	}
	return nil, errors.New("it cannot run as root, and there is no user postgres or nobody: add one, or set TARRY_DATABASE_URL")
}

func checkOwner(dir string) error {
	stat, err := statOf(dir)
	if err != nil {
		return err
	}
	if int(stat.Uid) != os.Geteuid() {
		return fmt.Errorf("%s belongs to user %d: run as that user, or use another folder", dir, stat.Uid)
	}
	return nil
}

func statOf(path string) (*syscall.Stat_t, error) {
	var stat syscall.Stat_t
	if err := syscall.Stat(path, &stat); err != nil {
		return nil, &os.PathError{Op: "stat", Path: path, Err: err}
	}
	return &stat, nil
}

func syncDir(dir string) error {
	f, err := os.Open(dir)
	if err != nil {
		return err
	}
	return errors.Join(f.Sync(), f.Close())
}
