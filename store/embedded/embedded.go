// Package embedded runs a private Postgres server for as long as some process
// needs it.
//
// [Open] starts the server of a folder from the installed Postgres programs,
// or joins it if another process already has. The server listens on a loopback
// port behind a random password, and stops when the last process that opened
// it has closed it or died.
//
// Processes agree through files in the folder. Each holds a shared lock on
// users.lock, which tells the last to leave that it should wait for the
// shutdown, and takes gate.lock while it joins or starts the server. What stops
// the server is a tether, which the operating system lets go of even when a
// process is killed.
package embedded

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"strconv"
	"sync"
	"time"

	"github.com/gofrs/flock"
)

const (
	// openTimeout is long because a start may include crash recovery.
	openTimeout = 10 * time.Minute
	stopTimeout = 2 * time.Minute
	// tick is how often a lock or a starting server is looked at again.
	tick = 5 * time.Millisecond

	superuser = "tarry"
	loopback  = "127.0.0.1"
)

// Options says which server to open. Settings and StandbyOf are ignored when
// the server is already running.
type Options struct {
	// Dir is where the data lives, in a private subfolder named postgres. It is
	// created if need be, and is required unless Throwaway is set.
	Dir string

	// Throwaway asks for a server that starts empty, does not sync to disk and
	// loses its data when it stops. Without Dir it lives in a temporary folder;
	// with Dir it is shared like any other, and leaves lasting data there alone.
	Throwaway bool

	// Settings are Postgres parameters, such as "max_connections". They cannot
	// change where the server listens.
	Settings map[string]string

	// StandbyOf makes a new database a streaming standby of this server.
	StandbyOf *Server
}

// Server is one process's hold on a running server.
type Server struct {
	cluster  *cluster
	port     int
	password string
	tempDir  string // removed by Close

	users  *flock.Flock
	tether *tether
	close  func() error
}

// Open returns once the server accepts connections. The context bounds only
// this wait; the hold lasts until [Server.Close] or the end of the process.
func Open(ctx context.Context, opts Options) (*Server, error) {
	ctx, cancel := context.WithTimeout(ctx, openTimeout)
	defer cancel()

	s := &Server{}
	s.close = sync.OnceValue(s.leave)
	if err := s.open(ctx, opts); err != nil {
		_ = s.Close() // the first error is the cause
		return nil, fmt.Errorf("embedded Postgres: %w", err)
	}
	return s, nil
}

func (s *Server) open(ctx context.Context, opts Options) (err error) {
	if opts.Dir == "" {
		if !opts.Throwaway {
			return errors.New("Options.Dir is empty: name a folder or set Throwaway")
		}
		if s.tempDir, err = os.MkdirTemp("", "tarry-"); err != nil {
			return err
		}
		opts.Dir = s.tempDir
	}
	if s.cluster, err = newCluster(opts); err != nil {
		return err
	}

	users := flock.New(s.cluster.path("users.lock"))
	if _, err := users.TryRLockContext(ctx, tick); err != nil {
		return fmt.Errorf("wait for %s: %w", users.Path(), err)
	}
	s.users = users
	gate := flock.New(s.cluster.path("gate.lock"))
	if _, err := gate.TryLockContext(ctx, tick); err != nil {
		return fmt.Errorf("wait for %s: %w", gate.Path(), err)
	}
	defer gate.Close()

	if s.tether, err = s.cluster.joinOrStart(ctx); err != nil {
		return err
	}
	s.port = s.cluster.port()
	s.password, err = s.cluster.password()
	return err
}

// URL is the connection string of the server's superuser. It holds the
// password, so keep it out of logs.
func (s *Server) URL() string {
	u := url.URL{
		Scheme:   "postgres",
		User:     url.UserPassword(superuser, s.password),
		Host:     net.JoinHostPort(loopback, strconv.Itoa(s.port)),
		Path:     "/postgres",
		RawQuery: "sslmode=disable",
	}
	return u.String()
}

// Close gives up this hold. If it was the last, Close returns once the server
// has stopped. Closing twice is harmless.
func (s *Server) Close() error { return s.close() }

// Crash stops the server for all its users with no checkpoint, as a crash
// would, and closes s. The next Open recovers the data.
func (s *Server) Crash() error {
	ctx, cancel := context.WithTimeout(context.Background(), stopTimeout)
	defer cancel()
	return errors.Join(s.cluster.signalStop(ctx, "immediate"), s.Close())
}

func (s *Server) leave() error {
	if s.tether != nil {
		s.tether.loosen()
		defer s.tether.release()
	}
	var err error
	if s.users != nil {
		err = s.stopIfLast()
	}
	if s.tempDir != "" {
		err = errors.Join(err, os.RemoveAll(s.tempDir))
	}
	if err != nil {
		return fmt.Errorf("stop embedded Postgres: %w", err)
	}
	return nil
}

// stopIfLast holds users.lock alone while the server stops, so that a newcomer
// waits and then starts it afresh.
func (s *Server) stopIfLast() error {
	if err := s.users.Unlock(); err != nil {
		return err
	}
	last, err := s.users.TryLock()
	if err != nil || !last {
		return err
	}
	defer s.users.Close()

	ctx, cancel := context.WithTimeout(context.Background(), stopTimeout)
	defer cancel()
	lock, err := s.cluster.awaitStop(ctx)
	if err != nil {
		return err
	}
	return lock.Close()
}

// until asks done every tick, until it says yes or fails, or ctx ends.
func until(ctx context.Context, done func() (bool, error)) error {
	for {
		if ok, err := done(); ok || err != nil {
			return err
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(tick):
		}
	}
}

// privateDir makes a folder that only the current user can enter.
func privateDir(dir string) error {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	if err := checkOwner(dir); err != nil {
		return err
	}
	return os.Chmod(dir, 0o700)
}
