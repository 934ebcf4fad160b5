// Package pgtest gives tests real Postgres databases.
//
// Most tests need only [URL]. [NewServer] is for those that crash the server
// or measure it, and [Bouncer] puts PgBouncer in front of either. None needs a
// TestMain or leaves a process behind, even if the test binary is killed. When
// Postgres cannot start, the test fails; it is never skipped.
//
// Three variables are read:
//
//   - TARRY_TEST_DATABASE_URL makes [URL] use that server. Its user must be
//     allowed to create databases.
//   - TARRY_POSTGRES_BIN names the folder of the Postgres programs to run.
//   - TARRY_TEST_ALL=1 makes [Program] fail where it would skip.
package pgtest

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/tarry-go/tarry/store/embedded"
)

// patience bounds each wait. It is generous, for the sake of loaded machines.
const patience = 2 * time.Minute

// URL returns the connection string of a new, empty database, which is dropped
// when the test ends. The databases of all test binaries running at the time
// share one server, which does not sync to disk.
func URL(t testing.TB) string {
	t.Helper()
	server := os.Getenv("TARRY_TEST_DATABASE_URL")
	if server == "" {
		shared, err := sharedServer()
		check(t, "start the shared server", err)
		server = shared.URL()
	}
	u, err := url.Parse(server)
	if err != nil || u.Scheme != "postgres" && u.Scheme != "postgresql" {
		t.Fatal("pgtest: TARRY_TEST_DATABASE_URL must be a postgres:// URL")
	}

	name := "tarry_test_" + strings.ToLower(rand.Text())
	check(t, "create a database", execute(server, "CREATE DATABASE "+name+" TEMPLATE template0"))
	t.Cleanup(func() {
		if err := execute(server, "DROP DATABASE IF EXISTS "+name+" WITH (FORCE)"); err != nil {
			t.Errorf("pgtest: drop database %s: %v", name, err)
		}
	})

	u.Path = "/" + name
	if query := u.Query(); query.Has("dbname") {
		query.Del("dbname")
		u.RawQuery = strings.ReplaceAll(query.Encode(), "+", "%20")
	}
	return u.String()
}

// sharedServer is never closed: the end of the process lets go of it.
var sharedServer = sync.OnceValues(func() (*embedded.Server, error) {
	version := sha256.Sum256([]byte(os.Getenv("TARRY_POSTGRES_BIN")))
	return embedded.Open(context.Background(), embedded.Options{
		Dir:       filepath.Join(tempDir, fmt.Sprintf("tarry-pgtest-%d-%x", os.Getuid(), version[:4])),
		Throwaway: true,
		Settings:  map[string]string{"max_connections": "1000"},
	})
})

// tempDir is read before any test can point TMPDIR at a folder of its own.
var tempDir = os.TempDir()

// execute runs statements on a connection of their own, so that no goroutine
// or connection outlives the call.
func execute(databaseURL string, statements ...string) error {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	conn, err := pgx.Connect(ctx, databaseURL)
	if err != nil {
		return err
	}
	for _, statement := range statements {
		if _, err = conn.Exec(ctx, statement); err != nil {
			break
		}
	}
	return errors.Join(err, conn.Close(ctx))
}

// eventually repeats try until it succeeds, and returns its last error if it
// never does.
func eventually(try func() error) error {
	deadline := time.Now().Add(patience)
	for {
		if err := try(); err == nil || time.Now().After(deadline) {
			return err
		}
		time.Sleep(20 * time.Millisecond)
	}
}

func check(t testing.TB, doing string, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("pgtest: %s: %v", doing, err)
	}
}
