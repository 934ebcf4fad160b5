package embedded

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"

	"golang.org/x/sys/windows"
)

// command prepares a program with a hidden console of its own, out of reach of
// the terminal's Ctrl-C.
func (r *runner) command(ctx context.Context, program string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Env = environment()
	cmd.SysProcAttr = &syscall.SysProcAttr{CreationFlags: windows.CREATE_NO_WINDOW | windows.CREATE_NEW_PROCESS_GROUP}
	return cmd
}

func (r *runner) path(name string) string { return filepath.Join(r.dir.Name(), name) }

// serverAccount returns nil: initdb and pg_ctl shed an administrator's rights themselves.
func serverAccount(string) (*account, error) { return nil, nil }

// checkOwner accepts any folder that exists, which keeps the access list that it inherited.
func checkOwner(dir string) error {
	_, err := os.Stat(dir)
	return err
}

// syncDir does nothing, because Windows cannot sync a folder.
func syncDir(string) error { return nil }
