package embedded

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"unsafe"

	"golang.org/x/sys/windows"
)

// A tether is a handle of the job object that holds the server's processes.
// Windows ends them when the last handle closes.
type tether struct{ job windows.Handle }

// loosen does nothing: the handle must outlast a clean shutdown.
func (t *tether) loosen() {}

func (t *tether) release() { _ = windows.CloseHandle(t.job) }

func (t *tether) alive() bool {
	var info struct { // JOBOBJECT_BASIC_ACCOUNTING_INFORMATION
		_            [4]int64
		_, _, active uint32
		_            uint32
	}
	err := windows.QueryInformationJobObject(t.job, windows.JobObjectBasicAccountingInformation,
		uintptr(unsafe.Pointer(&info)), uint32(unsafe.Sizeof(info)), nil)
	return err == nil && info.active > 0
}

// openJob creates the cluster's job object, or opens it if it exists.
func (c *cluster) openJob() (*tether, error) {
	name := fmt.Sprintf(`Global\tarry-postgres-%x`, sha256.Sum256([]byte(strings.ToLower(c.dir))))
	job, err := windows.CreateJobObject(nil, windows.StringToUTF16Ptr(name))
	if err != nil {
		return nil, fmt.Errorf("open the server's job object: %w", err)
	}
	t := &tether{job}
	var limits windows.JOBOBJECT_EXTENDED_LIMIT_INFORMATION
	limits.BasicLimitInformation.LimitFlags = windows.JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE
	if _, err := windows.SetInformationJobObject(job, windows.JobObjectExtendedLimitInformation,
		uintptr(unsafe.Pointer(&limits)), uint32(unsafe.Sizeof(limits))); err != nil {
		t.release()
		return nil, fmt.Errorf("set up the server's job object: %w", err)
	}
	return t, nil
}

// join returns nil if no server is running.
func (c *cluster) join(context.Context) (*tether, error) {
	t, err := c.openJob()
	if err == nil && !t.alive() {
		t.release()
		return nil, nil
	}
	return t, err
}

// launch goes through pg_ctl, because postgres refuses to run as an administrator.
func (c *cluster) launch(ctx context.Context, r *runner, args []string) (*tether, error) {
	t, err := c.openJob()
	if err != nil {
		return nil, err
	}
	for i, arg := range args {
		args[i] = syscall.EscapeArg(arg)
	}
	cmd := r.command(ctx, filepath.Join(r.bin, "pg_ctl"), "start", "--no-wait",
		"--pgdata", r.path(dataDir), "--log", c.path(logFile), "--options", strings.Join(args, " "))
	if err = cmd.Start(); err == nil {
		var assigned error
		err = cmd.Process.WithHandle(func(process uintptr) {
			assigned = windows.AssignProcessToJobObject(t.job, windows.Handle(process))
		})
		err = errors.Join(err, assigned, cmd.Wait())
	}
	if err != nil {
		t.release()
		return nil, fmt.Errorf("start the server: %w", err)
	}
	return t, nil
}

// awaitStop stops the server if it runs, and waits until its processes are
// gone. The file stands in for the lock that they inherit on other systems.
func (c *cluster) awaitStop(ctx context.Context) (*os.File, error) {
	t, err := c.openJob()
	if err != nil {
		return nil, err
	}
	defer t.release()
	if t.alive() {
		_ = c.signalStop(ctx, "fast") // fails if it was stopping anyway
	}
	if err := until(ctx, func() (bool, error) { return !t.alive(), nil }); err != nil {
		return nil, fmt.Errorf("wait for the server in %s to stop: %w", c.dir, err)
	}
	return os.OpenFile(c.path("server.lock"), os.O_RDWR|os.O_CREATE, 0o600)
}
