//go:build unix

package embedded_test

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/tarry-go/tarry/store/embedded"
)

const holdVariable = "EMBEDDED_TEST_HOLD"

func TestMain(m *testing.M) {
	if dir := os.Getenv(holdVariable); dir == "" {
		m.Run()
	} else if err := hold(dir); err != nil {
		fmt.Println(err)
		os.Exit(1)
	}
}

// hold is the program that a holder runs. It prints the server's URL and keeps
// the server until its input ends. Interrupted, it writes a table first, as a
// worker saves its runs.
func hold(dir string) error {
	interrupt := make(chan os.Signal, 1)
	signal.Notify(interrupt, os.Interrupt)
	server, err := embedded.Open(context.Background(), embedded.Options{Dir: dir})
	if err != nil {
		return err
	}
	fmt.Println(server.URL())
	io.Copy(io.Discard, os.Stdin)
	select {
	case <-interrupt:
		_, err = query(server.URL(), "CREATE TABLE farewell AS SELECT 'saved'")
	default:
	}
	return errors.Join(err, server.Close())
}

// A holder is another process that has a server open.
type holder struct {
	t   *testing.T
	cmd *exec.Cmd
	in  io.Closer
	out *bufio.Reader
}

// newHolder starts a holder in a process group of its own, as a shell would.
func newHolder(t *testing.T, dir string, adjust ...func(*exec.Cmd)) *holder {
	t.Helper()
	cmd := exec.Command(must(os.Executable()))
	cmd.Env = append(os.Environ(), holdVariable+"="+dir)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	for _, f := range adjust {
		f(cmd)
	}
	h := &holder{t, cmd, must(cmd.StdinPipe()), bufio.NewReader(must(cmd.StdoutPipe()))}
	check(t, cmd.Start())
	t.Cleanup(func() {
		h.in.Close()
		cmd.Wait()
	})
	return h
}

func (h *holder) url() string {
	h.t.Helper()
	line, _ := h.out.ReadString('\n')
	if !strings.HasPrefix(line, "postgres://") {
		h.t.Fatalf("the holder printed %q", line)
	}
	return strings.TrimSpace(line)
}

func (h *holder) close() {
	h.t.Helper()
	h.in.Close()
	said, _ := io.ReadAll(h.out)
	if err := h.cmd.Wait(); err != nil {
		h.t.Fatalf("the holder ended with %v: %s", err, said)
	}
}

func (h *holder) kill() {
	h.t.Helper()
	check(h.t, syscall.Kill(-h.cmd.Process.Pid, syscall.SIGKILL))
	h.cmd.Wait()
}

// query returns the first value that the last statement gave, if any.
func query(url, sql string) (value string, err error) {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	conn, err := pgx.Connect(ctx, url)
	if err != nil {
		return "", err
	}
	defer conn.Close(ctx)
	results, err := conn.PgConn().Exec(ctx, sql).ReadAll()
	if err == nil && len(results[len(results)-1].Rows) > 0 {
		value = string(results[len(results)-1].Rows[0][0])
	}
	return value, err
}

func expect(t *testing.T, url, sql, want string) {
	t.Helper()
	if got, err := query(url, sql); err != nil || got != want {
		t.Fatalf("%s gave %q, %v; want %q", sql, got, err, want)
	}
}

func open(t *testing.T, opts embedded.Options) *embedded.Server {
	t.Helper()
	server, err := embedded.Open(t.Context(), opts)
	check(t, err)
	t.Cleanup(func() { check(t, server.Close()) })
	return server
}

func inCluster(dir string, elem ...string) string {
	return filepath.Join(dir, "postgres", filepath.Join(elem...))
}

// stopped reports whether every process that was started for dir has ended,
// by the lock that they all inherit.
func stopped(dir string) bool {
	lock, err := os.Open(inCluster(dir, "server.lock"))
	if err != nil {
		return true
	}
	defer lock.Close()
	return syscall.Flock(int(lock.Fd()), syscall.LOCK_SH|syscall.LOCK_NB) == nil
}

func eventually(t *testing.T, what string, done func() bool) {
	t.Helper()
	for end := time.Now().Add(2 * time.Minute); !done(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(end) {
			t.Fatal("gave up waiting until " + what)
		}
	}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
