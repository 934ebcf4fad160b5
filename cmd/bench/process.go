package main

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"syscall"
	"time"

	"github.com/prometheus/procfs"
)

// process is a child of the harness.
type process struct {
	cmd    *exec.Cmd
	stdin  io.WriteCloser
	lines  chan string
	exited chan struct{}
	err    error // set before exited is closed
}

// spawnSelf starts this program again, in the role of a vendor or a worker.
func spawnSelf[T job | assignment](ctx context.Context, role string, settings T) (*process, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	encoded, err := json.Marshal(settings)
	if err != nil {
		return nil, err
	}
	cmd := exec.CommandContext(ctx, self)
	// Not as an argument, which would show a database password to other users.
	cmd.Env = append(os.Environ(), role+"="+string(encoded))
	cmd.Stderr = os.Stderr
	out, err := cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	return spawn(cmd, out)
}

// spawn starts cmd, and passes on each line of out.
func spawn(cmd *exec.Cmd, out io.Reader) (p *process, err error) {
	p = &process{cmd: cmd, lines: make(chan string, 16), exited: make(chan struct{})}
	if p.stdin, err = cmd.StdinPipe(); err != nil {
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	go func() {
		for lines := bufio.NewScanner(out); lines.Scan(); {
			p.lines <- lines.Text()
		}
		p.err = cmd.Wait()
		close(p.exited)
	}()
	return p, nil
}

// line returns what the process says next.
func (p *process) line() (string, error) {
	select {
	case line := <-p.lines:
		return line, nil
	case <-p.exited:
		return "", p.quitEarly()
	}
}

// outlive waits for d, and fails if the process does not last that long.
func (p *process) outlive(d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-p.exited:
		return p.quitEarly()
	}
}

func (p *process) quitEarly() error {
	return fmt.Errorf("a process quit early (%s)", p.cmd.ProcessState)
}

func (p *process) send(o order) error { return json.NewEncoder(p.stdin).Encode(o) }

// stop gives the process a while to write its profiles.
func (p *process) stop() {
	_ = p.stdin.Close()
	select {
	case <-p.exited:
	case <-time.After(30 * time.Second):
		p.kill()
	}
}

func (p *process) kill() {
	_ = p.cmd.Process.Kill() // fails only if it has exited
	<-p.exited
}

// usage returns the CPU seconds and the peak resident bytes so far.
func (p *process) usage() (cpu, peak float64, err error) {
	select {
	case <-p.exited:
		state := p.cmd.ProcessState
		return (state.UserTime() + state.SystemTime()).Seconds(), float64(state.SysUsage().(*syscall.Rusage).Maxrss) * 1024, nil
	default:
	}
	proc, err := procfs.NewProc(p.cmd.Process.Pid)
	if err != nil {
		return 0, 0, err
	}
	stat, err := proc.Stat()
	if err != nil {
		return 0, 0, err
	}
	status, err := proc.NewStatus()
	return stat.CPUTime(), float64(status.VmHWM), err
}
