package pgtest

import (
	"context"
	"fmt"
	"net"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"
)

// untilStdinCloses runs a command for as long as the test binary holds a pipe
// open, which it stops doing even when it is killed.
const untilStdinCloses = `"$@" & read -r _; kill -KILL $!; wait`

// Bouncer starts PgBouncer in transaction mode in front of a database, and
// returns the connection string that goes through it. It finds PgBouncer with
// [Program], and stops it when the test ends.
func Bouncer(t testing.TB, databaseURL string) string {
	t.Helper()
	program := Program(t, "pgbouncer")
	db, err := pgconn.ParseConfig(databaseURL)
	check(t, "read the database's URL", err)
	addr := freeAddress(t)
	dir := t.TempDir()

	args := []string{"-c", untilStdinCloses, "sh", program, writeBouncerConfig(t, dir, db, addr)}
	log, err := os.Create(filepath.Join(dir, "log"))
	check(t, "start PgBouncer", err)
	defer log.Close()
	cmd := exec.CommandContext(context.Background(), "sh", args...)
	cmd.Stderr = log
	stdin, err := cmd.StdinPipe()
	check(t, "start PgBouncer", err)
	check(t, "start PgBouncer", cmd.Start())
	t.Cleanup(func() {
		_ = stdin.Close()
		_ = cmd.Wait()
	})

	var output []byte
	err = eventually(func() error {
		output, _ = os.ReadFile(log.Name())
		if text := string(output); strings.Contains(text, "process up") || strings.Contains(text, "FATAL") {
			return nil
		}
		return os.ErrDeadlineExceeded
	})
	u := url.URL{
		Scheme:   "postgres",
		User:     url.UserPassword(db.User, db.Password),
		Host:     addr.String(),
		Path:     "/" + db.Database,
		RawQuery: "sslmode=disable",
	}
	if err == nil {
		err = execute(u.String(), "SELECT 1")
	}
	if err != nil {
		t.Fatalf("pgtest: start PgBouncer: %v\n%s", err, output)
	}
	return u.String()
}

func writeBouncerConfig(t testing.TB, dir string, db *pgconn.Config, addr *net.TCPAddr) string {
	t.Helper()
	quote := func(s string) string { return `"` + strings.ReplaceAll(s, `"`, `""`) + `"` }
	users := filepath.Join(dir, "users")
	check(t, "configure PgBouncer", os.WriteFile(users, []byte(quote(db.User)+" "+quote(db.Password)+"\n"), 0o600))

	auth := "scram-sha-256"
	if db.Password == "" {
		auth = "trust"
	}
	lines := []string{
		"[databases]",
		fmt.Sprintf("* = host='%s' port=%d", db.Host, db.Port),
		"[pgbouncer]",
		"listen_addr = " + addr.IP.String(),
		"listen_port = " + strconv.Itoa(addr.Port),
		"unix_socket_dir =",
		"auth_type = " + auth,
		"auth_file = " + users,
		"pool_mode = transaction",
		"max_client_conn = 500",
		// Spreads a client's transactions over the connections, which exposes
		// any reliance on session state.
		"server_round_robin = 1",
	}
	if os.Geteuid() == 0 {
		// PgBouncer refuses to stay root, and reads its files before it changes.
		lines = append(lines, "user = nobody")
	}
	config := filepath.Join(dir, "pgbouncer.ini")
	check(t, "configure PgBouncer", os.WriteFile(config, []byte(strings.Join(lines, "\n")+"\n"), 0o600))
	return config
}

func freeAddress(t testing.TB) *net.TCPAddr {
	t.Helper()
	l, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	check(t, "find a free port", err)
	defer l.Close()
	return l.Addr().(*net.TCPAddr)
}
