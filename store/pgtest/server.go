package pgtest

import (
	"context"
	"testing"

	"github.com/tarry-go/tarry/store/embedded"
)

// Server is a test's own Postgres server. It syncs to disk and listens on a
// loopback port. Its methods fail the test, so call them from its goroutine.
type Server struct {
	t       testing.TB
	opts    embedded.Options
	url     string
	running *embedded.Server // nil while stopped
}

// NewServer starts a server, which is removed when the test ends.
func NewServer(t testing.TB) *Server {
	t.Helper()
	return newServer(t, nil)
}

func newServer(t testing.TB, primary *embedded.Server) *Server {
	t.Helper()
	s := &Server{t: t, opts: embedded.Options{
		Dir:       t.TempDir(),
		StandbyOf: primary,
		Settings: map[string]string{
			"wal_keep_size":               "1GB", // for a standby that falls behind
			"wal_retrieve_retry_interval": "100ms",
		},
	}}
	t.Cleanup(s.Stop)
	s.Start()
	return s
}

// URL is the superuser's connection string. It stays the same across restarts.
func (s *Server) URL() string { return s.url }

// Stop ends the server as a crash would, unless it is already stopped.
func (s *Server) Stop() {
	s.t.Helper()
	if running := s.running; running != nil {
		s.running = nil
		check(s.t, "stop the server", running.Crash())
	}
}

// Start starts a stopped server, and returns once it accepts connections.
func (s *Server) Start() {
	s.t.Helper()
	if s.running != nil {
		return
	}
	running, err := embedded.Open(context.Background(), s.opts)
	check(s.t, "start the server", err)
	s.running = running
	if s.url != "" && s.url != running.URL() {
		s.t.Fatal("pgtest: another program took the server's port while it was stopped")
	}
	s.url = running.URL()
}

// Standby starts a synchronous standby of s. From its return on, a commit on s
// waits until a standby has it on disk.
func (s *Server) Standby(t testing.TB) *Server {
	t.Helper()
	if s.running == nil {
		t.Fatal("pgtest: a stopped server cannot be given a standby")
	}
	standby := newServer(t, s.running)
	check(t, "make the standby synchronous", execute(s.url,
		"ALTER SYSTEM SET synchronous_standby_names = '*'", "SELECT pg_reload_conf()"))
	check(t, "wait for the standby", eventually(func() error {
		return execute(s.url, `DO $$ BEGIN
			ASSERT EXISTS (SELECT FROM pg_stat_replication WHERE sync_state = 'sync'), 'no standby is synchronous';
		END $$`)
	}))
	// Commits learn of the setting from the checkpointer, which reads it before
	// its next checkpoint.
	check(t, "make the standby synchronous", execute(s.url, "CHECKPOINT"))
	return standby
}

// Promote turns a standby into a primary, and returns once it accepts writes.
// It keeps its own URL.
func (s *Server) Promote() {
	s.t.Helper()
	check(s.t, "promote the standby", execute(s.url,
		"DO $$ BEGIN IF NOT pg_promote(true, 100) THEN RAISE 'still a standby'; END IF; END $$"))
}
