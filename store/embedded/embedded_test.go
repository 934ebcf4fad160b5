//go:build unix

package embedded_test

import (
	"errors"
	"io/fs"
	"net"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/tarry-go/tarry/store/embedded"
)

const (
	startTime = "SELECT pg_postmaster_start_time()"
	// An unlogged table outlives a clean shutdown and is emptied by a crash.
	writeUnlogged = "CREATE UNLOGGED TABLE unlogged AS SELECT 1"
	countUnlogged = "SELECT count(*) FROM unlogged"
)

func postmaster(dir string) int {
	pid, _, _ := strings.Cut(string(must(os.ReadFile(inCluster(dir, "server/data/postmaster.pid")))), "\n")
	return must(strconv.Atoi(pid))
}

func TestProcessesShareOneServerUntilTheLastLeaves(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	holders := []*holder{newHolder(t, dir), newHolder(t, dir), newHolder(t, dir), newHolder(t, dir)}
	url := holders[0].url()
	for _, h := range holders[1:] {
		if h.url() != url {
			t.Fatal("two processes got different servers")
		}
	}
	started := must(query(url, startTime))

	last := newHolder(t, dir) // so that it cannot be the one that started the server
	last.url()
	holders[0].close()
	holders[1].kill()
	holders[2].close()
	holders[3].kill()
	expect(t, url, startTime, started)

	last.close()
	if _, err := query(url, startTime); err == nil || !stopped(dir) {
		t.Error("the server outlived the last Close")
	}
}

func TestKilledProcessLeavesNoServer(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	h := newHolder(t, dir)
	url := h.url()
	expect(t, url, writeUnlogged, "")
	// Another program's open session must not keep the server up.
	idle := must(pgconn.Connect(t.Context(), url))
	defer idle.Close(t.Context())

	h.kill()
	eventually(t, "the server has stopped", func() bool { return stopped(dir) })
	if _, err := query(url, startTime); err == nil {
		t.Fatal("the server still answers")
	}
	expect(t, open(t, embedded.Options{Dir: dir}).URL(), countUnlogged, "1")
}

func TestKillDuringFirstStartLeavesAUsableFolder(t *testing.T) {
	t.Parallel()
	for _, moment := range []string{"server/unfinished-*/PG_VERSION", "postgres.log"} {
		t.Run(filepath.Base(moment), func(t *testing.T) {
			t.Parallel()
			dir := t.TempDir()
			h := newHolder(t, dir)
			eventually(t, moment+" exists", func() bool {
				return must(filepath.Glob(inCluster(dir, moment))) != nil || must(filepath.Glob(inCluster(dir, "postgres.log"))) != nil
			})
			h.kill()
			eventually(t, "its programs have ended", func() bool { return stopped(dir) })
			expect(t, open(t, embedded.Options{Dir: dir}).URL(), "SELECT 1", "1")
			if left := must(filepath.Glob(inCluster(dir, "server/unfinished-*"))); left != nil {
				t.Errorf("left behind: %v", left)
			}
		})
	}
}

func TestCtrlCSparesTheServerForACleanShutdown(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	h := newHolder(t, dir)
	url := h.url()
	// A terminal signals the whole foreground process group.
	check(t, syscall.Kill(-h.cmd.Process.Pid, syscall.SIGINT))
	expect(t, url, writeUnlogged, "")
	h.close()

	url = open(t, embedded.Options{Dir: dir}).URL()
	expect(t, url, "TABLE farewell", "saved")
	expect(t, url, countUnlogged, "1")
}

func TestOpensThatRaceWithClosesAllGetAServer(t *testing.T) {
	t.Parallel()
	opts := embedded.Options{Dir: t.TempDir(), Settings: map[string]string{"fsync": "off"}}
	var wg sync.WaitGroup
	for range 3 {
		wg.Go(func() {
			for range 10 {
				server, err := embedded.Open(t.Context(), opts)
				if err == nil {
					_, err = query(server.URL(), startTime)
					err = errors.Join(err, server.Close())
				}
				if err != nil {
					t.Error(err)
				}
			}
		})
	}
	wg.Wait()
	if !stopped(opts.Dir) {
		t.Error("the server outlived its users")
	}
}

func TestDataIsKept(t *testing.T) {
	t.Parallel()
	opts := embedded.Options{Dir: filepath.Join(t.TempDir(), `it's a "new" $folder, née ü`)}
	server := open(t, opts)
	first := server.URL()
	expect(t, first, "CREATE TABLE kept AS SELECT 'né'; SHOW fsync", "on")

	t.Log("after a crash, the next Open brings the server back for those who still hold it")
	check(t, syscall.Kill(postmaster(opts.Dir), syscall.SIGKILL))
	eventually(t, "the server has stopped", func() bool { return stopped(opts.Dir) })
	check(t, open(t, opts).Close())
	expect(t, first, "TABLE kept", "né")
	check(t, server.Close())

	t.Log("a throwaway server in the same folder leaves it alone")
	throwaway := open(t, embedded.Options{Dir: opts.Dir, Throwaway: true})
	expect(t, throwaway.URL(), "SELECT to_regclass('kept') IS NULL", "t")
	check(t, throwaway.Close())

	t.Log("after a reboot, the old port and process id may be someone else's")
	server = open(t, opts)
	pidFile := inCluster(opts.Dir, "server/data/postmaster.pid")
	_, rest, _ := strings.Cut(string(must(os.ReadFile(pidFile))), "\n")
	owner := must(os.Stat(pidFile)).Sys().(*syscall.Stat_t)
	check(t, server.Close())
	defer must(net.Listen("tcp", must(url.Parse(server.URL())).Host)).Close() // at once, before another test gets the port
	stranger := open(t, embedded.Options{Dir: t.TempDir()})
	pid := must(query(stranger.URL(), "SELECT split_part(pg_read_file('postmaster.pid'), E'\\n', 1)"))
	check(t, os.WriteFile(pidFile, []byte(pid+"\n"+rest), 0o600))
	check(t, os.Chown(pidFile, int(owner.Uid), int(owner.Gid)))
	expect(t, open(t, opts).URL(), "TABLE kept", "né")
	expect(t, stranger.URL(), "SELECT 1", "1")
}

func TestServerIsPrivate(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	check(t, os.MkdirAll(inCluster(dir), 0o755))
	server := open(t, embedded.Options{Dir: dir, Settings: map[string]string{"listen_addresses": "localhost", "work_mem": "5MB"}})
	expect(t, server.URL(), "SHOW listen_addresses", "127.0.0.1")
	expect(t, server.URL(), "SHOW unix_socket_directories", "")
	expect(t, server.URL(), "SHOW work_mem", "5MB")

	guess := must(url.Parse(server.URL()))
	password, _ := guess.User.Password()
	guess.User = url.UserPassword(guess.User.Username(), "wrong")
	_, err := query(guess.String(), "SELECT 1")
	if pgErr, ok := errors.AsType[*pgconn.PgError](err); !ok || pgErr.Code != "28P01" {
		t.Errorf("a wrong password gave %v", err)
	}
	for name, want := range map[string]fs.FileMode{".": 0o700, "password": 0o600, "postgres.log": 0o600} {
		if got := must(os.Stat(inCluster(dir, name))).Mode().Perm(); got != want {
			t.Errorf("%s has mode %o, want %o", name, got, want)
		}
	}
	if len(password) < 20 || strings.Contains(string(must(os.ReadFile(inCluster(dir, "postgres.log")))), password) {
		t.Error("the password is short, or in the log")
	}
}

// As root this runs both as root and as an ordinary user.
func TestEachUserCanServeFromUnderAPrivateFolder(t *testing.T) {
	t.Parallel()
	users := []int{os.Geteuid()}
	if os.Geteuid() == 0 && runtime.GOOS == "linux" {
		users = append(users, 65534)
	}
	for _, uid := range users {
		t.Run(strconv.Itoa(uid), func(t *testing.T) {
			t.Parallel()
			home := must(os.MkdirTemp("", "tarry-home-")) // mode 0700
			t.Cleanup(func() { os.RemoveAll(home) })
			dir := filepath.Join(home, ".local/share/tarry")
			asUser := func(*exec.Cmd) {}
			if uid != os.Geteuid() {
				program := filepath.Join(home, "holder")
				check(t, exec.Command("cp", must(os.Executable()), program).Run())
				check(t, errors.Join(os.Chmod(program, 0o755), os.Chown(home, uid, uid)))
				asUser = func(cmd *exec.Cmd) {
					cmd.Path, cmd.Dir = program, home
					cmd.SysProcAttr.Credential = &syscall.Credential{Uid: uint32(uid), Gid: uint32(uid)}
				}
			}

			h := newHolder(t, dir, asUser)
			expect(t, h.url(), writeUnlogged, "")
			h.close()
			h = newHolder(t, dir, asUser)
			expect(t, h.url(), countUnlogged, "1")
			h.kill()
			eventually(t, "the server has stopped", func() bool { return stopped(dir) })

			if mode := must(os.Stat(home)).Mode().Perm(); mode != 0o700 {
				t.Errorf("the home folder's mode became %o", mode)
			}
			if uid != os.Geteuid() {
				expectRefusal(t, embedded.Options{Dir: dir}, "belongs to user 65534")
			}
		})
	}
}

func TestThrowawayLeavesNothing(t *testing.T) {
	temp := t.TempDir()
	t.Setenv("TMPDIR", temp)
	// Meant for some other server, and fatal to ours if it were passed on.
	t.Setenv("PGDATESTYLE", "nonsense")
	server := open(t, embedded.Options{Throwaway: true})
	expect(t, server.URL(), "SHOW fsync", "off")
	check(t, server.Close())
	if left := must(os.ReadDir(temp)); len(left) > 0 {
		t.Errorf("left behind: %v", left)
	}
}
