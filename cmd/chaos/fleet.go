package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"sync"
	"time"
)

// fleet keeps a number of worker processes going. It signals only those that it started.
type fleet struct {
	program string
	orders  assignment
	log     io.Writer
	exits   sync.WaitGroup

	mu      sync.Mutex
	awake   []*process
	all     []*process
	trouble error // of workers that could not start, or ended unasked
}

type process struct {
	name   string
	cmd    *exec.Cmd
	stdin  io.Closer
	killed bool
}

// hire starts a worker. The caller holds mu.
func (f *fleet) hire() {
	orders := f.orders
	orders.Name = fmt.Sprint("w", len(f.all)+1)
	encoded, encodeErr := json.Marshal(orders)
	cmd := exec.Command(f.program)
	cmd.Env, cmd.Stderr = append(os.Environ(), workerVariable+"="+string(encoded)), f.log
	stdin, pipeErr := cmd.StdinPipe()
	if err := errors.Join(encodeErr, pipeErr, cmd.Start()); err != nil {
		f.trouble = errors.Join(f.trouble, err)
		return
	}
	p := &process{name: orders.Name, cmd: cmd, stdin: stdin}
	f.all, f.awake = append(f.all, p), append(f.awake, p)
	f.exits.Go(func() {
		err := cmd.Wait()
		f.mu.Lock()
		defer f.mu.Unlock()
		if err != nil && !p.killed {
			f.trouble = errors.Join(f.trouble, fmt.Errorf("worker %s ended by itself, and its log says why: %w", p.name, err))
		}
	})
}

func (f *fleet) start() {
	f.mu.Lock()
	defer f.mu.Unlock()
	for range f.orders.Workers {
		f.hire()
	}
}

// pick names one of the workers that are awake.
func (f *fleet) pick(draw int) string {
	f.mu.Lock()
	defer f.mu.Unlock()
	if len(f.awake) == 0 {
		return ""
	}
	return f.awake[draw%len(f.awake)].name
}

// strike kills, freezes or shuts down a worker, and reports whether it was awake.
func (f *fleet) strike(name string, kind faultKind) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	i := slices.IndexFunc(f.awake, func(p *process) bool { return p.name == name })
	if i < 0 {
		return false
	}
	p := f.awake[i]
	f.awake = slices.Delete(f.awake, i, i+1)
	var err error
	switch kind {
	case kill:
		p.killed, err = true, p.cmd.Process.Kill()
	case shutdown:
		err = p.stdin.Close()
	case freeze:
		err = setFrozen(p.cmd.Process, true)
		// It wakes once others have had time to take its runs and finish some.
		f.exits.Add(1)
		time.AfterFunc(f.orders.Lease+frozenPastLease, func() { f.thaw(p) })
	}
	f.trouble = errors.Join(f.trouble, err)
	if len(f.awake) < f.orders.Workers {
		f.hire()
	}
	return true
}

func (f *fleet) thaw(p *process) {
	defer f.exits.Done()
	f.mu.Lock()
	defer f.mu.Unlock()
	if !p.killed {
		f.trouble = errors.Join(f.trouble, setFrozen(p.cmd.Process, false))
		f.awake = append(f.awake, p)
		fmt.Fprintln(f.log, time.Now().Format(logTime), "FAULT thaw", p.name)
	}
}

// stop ends every worker, and returns what went wrong with any.
func (f *fleet) stop() error {
	f.mu.Lock()
	for _, p := range f.all {
		p.killed = true
		_ = p.cmd.Process.Kill() // fails only if it has ended
	}
	f.awake = nil
	f.mu.Unlock()
	f.exits.Wait()
	return f.trouble
}
