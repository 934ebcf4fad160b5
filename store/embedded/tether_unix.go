//go:build unix

package embedded

import (
	"context"
	"crypto/rand"
	_ "embed"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"
)

// keeper is a shell script because the program that links this package cannot
// be asked to run again as a supervisor.
//
//go:embed keeper.sh
var keeper string

const (
	pipeFile = "users.pipe"
	ackFile  = "users.ack"
	// strayAfter is how long a server without users may run before we suspect
	// that its keeper was killed.
	strayAfter = 2 * time.Second
)

// A tether is a write end of the keeper's pipe. It is a bare descriptor so
// that the garbage collector never closes it.
type tether struct{ fd int }

// loosen lets the server stop, if no other process holds a tether.
func (t *tether) loosen() { t.release() }

func (t *tether) release() {
	if t.fd >= 0 {
		_ = syscall.Close(t.fd)
		t.fd = -1
	}
}

// alive reports whether the keeper still reads, as it does while the server runs.
func (t *tether) alive() bool { return t.say("") }

func (t *tether) say(line string) bool {
	_, err := syscall.Write(t.fd, []byte(line+"\n"))
	return !errors.Is(err, syscall.EPIPE)
}

func (c *cluster) openPipe(mode int) (int, error) {
	fd, err := syscall.Open(c.path(pipeFile), mode|syscall.O_NONBLOCK|syscall.O_CLOEXEC, 0)
	if err != nil {
		return 0, &os.PathError{Op: "open", Path: c.path(pipeFile), Err: err}
	}
	return fd, nil
}

// join returns nil if no server is running, or if it is too late to keep it.
// The keeper may have seen the pipe close just before we opened it, so only its
// acknowledgement proves that it will wait for us.
func (c *cluster) join(ctx context.Context) (*tether, error) {
	fd, err := c.openPipe(syscall.O_WRONLY)
	if errors.Is(err, syscall.ENXIO) || errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	t, token := &tether{fd}, rand.Text()
	if err = os.Truncate(c.path(ackFile), 0); err == nil {
		t.say(token)
		err = until(ctx, func() (bool, error) {
			if !t.alive() {
				return false, errExited
			}
			acks, err := os.ReadFile(c.path(ackFile))
			return strings.Contains(string(acks), token), err
		})
	}
	if err == nil {
		return t, nil
	}
	t.release()
	if errors.Is(err, errExited) {
		return nil, nil
	}
	return nil, err
}

// launch starts the server under a keeper. The tether exists first, so there is
// no moment at which killing this process would strand the server.
func (c *cluster) launch(ctx context.Context, r *runner, args []string) (*tether, error) {
	// An old pipe is kept: its writers outlived a crash and still need a server.
	if err := syscall.Mkfifo(c.path(pipeFile), 0o600); err != nil && !errors.Is(err, fs.ErrExist) {
		return nil, fmt.Errorf("make named pipe %s: %w", c.path(pipeFile), err)
	}
	log, err := os.OpenFile(c.path(logFile), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	defer log.Close()
	acks, err := os.OpenFile(c.path(ackFile), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	defer acks.Close()
	fd, err := c.openPipe(syscall.O_RDONLY)
	if err != nil {
		return nil, err
	}
	err = syscall.SetNonblock(fd, false)
	pipe := os.NewFile(uintptr(fd), pipeFile)
	defer pipe.Close()
	if err != nil {
		return nil, err
	}
	if fd, err = c.openPipe(syscall.O_WRONLY); err != nil {
		return nil, err
	}
	t := &tether{fd}

	discard := ""
	if c.opts.Throwaway {
		discard = r.path(dataDir)
	}
	script := []string{"-c", keeper, "tarry-postgres-keeper", discard, filepath.Join(r.bin, "postgres"), "-D", r.path(dataDir)}
	cmd := r.command(ctx, "/bin/sh", append(script, args...)...)
	cmd.Stdout, cmd.Stderr = log, log
	cmd.ExtraFiles = append(cmd.ExtraFiles, pipe, acks)
	if err := cmd.Run(); err != nil {
		t.release()
		return nil, fmt.Errorf("start the server: %w", errors.Join(ctx.Err(), err))
	}
	return t, nil
}

// awaitStop waits until no Postgres process of this cluster is left, and
// returns the lock that they all inherit.
func (c *cluster) awaitStop(ctx context.Context) (*os.File, error) {
	lock, err := os.OpenFile(c.path("server.lock"), os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	nudge := time.Now().Add(strayAfter)
	err = until(ctx, func() (bool, error) {
		err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
		if !errors.Is(err, syscall.EWOULDBLOCK) {
			return true, err
		}
		if time.Now().After(nudge) {
			_ = c.signalStop(ctx, "fast") // fails if it was stopping anyway
			nudge = time.Now().Add(strayAfter)
		}
		return false, nil
	})
	if err != nil {
		_ = lock.Close()
		return nil, fmt.Errorf("wait for the server in %s to stop: %w", c.dir, err)
	}
	return lock, nil
}
