package pgtest_test

import (
	"errors"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/tarry-go/tarry/store/pgtest"
)

func connect(t *testing.T, url string) *pgx.Conn {
	t.Helper()
	conn, err := pgx.Connect(t.Context(), url)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = conn.Close(t.Context()) })
	return conn
}

func exec(t *testing.T, conn *pgx.Conn, sql string) {
	t.Helper()
	if _, err := conn.Exec(t.Context(), sql); err != nil {
		t.Fatalf("%s: %v", sql, err)
	}
}

func value(t *testing.T, conn *pgx.Conn, sql string) string {
	t.Helper()
	var got string
	if err := conn.QueryRow(t.Context(), sql, pgx.QueryExecModeSimpleProtocol).Scan(&got); err != nil {
		t.Fatalf("%s: %v", sql, err)
	}
	return got
}

func TestEachDatabaseIsPrivate(t *testing.T) {
	t.Parallel()
	for range 8 {
		t.Run("", func(t *testing.T) {
			t.Parallel()
			conn := connect(t, pgtest.URL(t))
			exec(t, conn, "CREATE TABLE mine (); INSERT INTO mine DEFAULT VALUES")
			if got := value(t, conn, "SELECT count(*) FROM mine"); got != "1" {
				t.Errorf("%s rows, want 1", got)
			}
		})
	}
}

func TestDatabaseIsDroppedDespiteOpenConnections(t *testing.T) {
	t.Parallel()
	var url string
	t.Run("user", func(user *testing.T) {
		url = pgtest.URL(user)
		connect(t, url)
	})
	_, err := pgx.Connect(t.Context(), url)
	if pgErr, ok := errors.AsType[*pgconn.PgError](err); !ok || pgErr.Code != "3D000" {
		t.Errorf("connecting afterwards gave %v, want no such database", err)
	}
}

func TestURLUsesTheNamedServer(t *testing.T) {
	server := pgtest.NewServer(t)
	t.Setenv("TARRY_TEST_DATABASE_URL", server.URL()+"&dbname=postgres")
	name := value(t, connect(t, pgtest.URL(t)), "SELECT current_database()")
	if got := value(t, connect(t, server.URL()), "SELECT datname FROM pg_database WHERE datname LIKE 'tarry%'"); got != name {
		t.Errorf("the server has database %s, but the URL leads to %s", got, name)
	}
}

func TestCommitsSurviveCrashAndFailover(t *testing.T) {
	t.Parallel()
	primary := pgtest.NewServer(t)
	conn := connect(t, primary.URL())
	if got := value(t, conn, "SHOW fsync"); got != "on" {
		t.Errorf("fsync is %s", got)
	}
	// Crash recovery empties an unlogged table, and a clean shutdown does not.
	exec(t, conn, "CREATE TABLE kept AS SELECT 1 AS n; CREATE UNLOGGED TABLE lost AS SELECT 1 AS n")
	primary.Stop()
	if _, err := pgx.Connect(t.Context(), primary.URL()); err == nil {
		t.Fatal("a stopped server accepted a connection")
	}
	primary.Start()
	conn = connect(t, primary.URL())
	if got := value(t, conn, "SELECT count(*) FROM lost"); got != "0" {
		t.Error("Stop was a clean shutdown")
	}

	standby := primary.Standby(t)
	exec(t, conn, "INSERT INTO kept VALUES (2)")
	primary.Stop()
	standby.Promote()
	conn = connect(t, standby.URL())
	exec(t, conn, "INSERT INTO kept VALUES (4)")
	if got := value(t, conn, "SELECT sum(n) FROM kept"); got != "7" {
		t.Errorf("sum after failover is %s, want 7", got)
	}
}

func TestBouncerSharesSessionsBetweenClients(t *testing.T) {
	t.Parallel()
	url := pgtest.Bouncer(t, pgtest.URL(t))
	a, b := connect(t, url), connect(t, url)
	if x, y := value(t, a, "SELECT pg_backend_pid()"), value(t, b, "SELECT pg_backend_pid()"); x != y {
		t.Errorf("two idle clients got backends %s and %s, want the same one", x, y)
	}
}

// verdict records how a test would have ended.
type verdict struct {
	testing.TB
	got string
}

func (v *verdict) Skipf(string, ...any)  { v.end("skip") }
func (v *verdict) Fatalf(string, ...any) { v.end("fail") }

func (v *verdict) end(how string) {
	if v.got == "" {
		v.got = how
	}
}

func TestMissingProgramSkipsUnlessAllAreRequired(t *testing.T) {
	for all, want := range map[string]string{"": "skip", "1": "fail"} {
		t.Setenv("TARRY_TEST_ALL", all)
		v := &verdict{TB: t}
		pgtest.Program(v, "no-such-program")
		if v.got != want {
			t.Errorf("TARRY_TEST_ALL=%q: %q, want %q", all, v.got, want)
		}
	}
}
