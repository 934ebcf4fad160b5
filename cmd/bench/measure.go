package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"
)

const megabyte = 1e6

// chains times all the chains from the order to start them until the last has ended.
// For a system that is cut off, the calls that it made count as their share of chains.
func (t *trial) chains(ctx context.Context) (s sample, err error) {
	before, err := t.read(ctx)
	if err != nil {
		return s, err
	}
	began := time.Now()
	if t.system.name == cli {
		err = t.scanAndWait(ctx)
	} else if err = t.worker.send(order{Measure: true, Count: t.Runs}); err == nil {
		s.cutOff, err = t.awaitEnded()
	}
	if err != nil {
		return s, err
	}
	after, err := t.read(ctx)
	if err == nil && !s.cutOff {
		err = t.checkDone(ctx, after.tally)
	}
	seconds, chains := after.at.Sub(began).Seconds(), float64(after.Calls)/float64(t.callsPerChain())
	s.add("chains/s", chains/seconds)
	s.add("polls/s", float64(after.Polls)/seconds)
	s.add("worker CPU, ms a chain", 1000*(after.workerCPU-before.workerCPU)/chains)
	s.add("database CPU, ms a chain", 1000*(after.databaseCPU-before.databaseCPU)/chains)
	s.add("WAL, bytes a chain", (after.wal-before.wal)/chains)
	s.add("peak MB", after.peak/megabyte)
	return s, err
}

func (t *trial) awaitEnded() (cutOff bool, err error) {
	select {
	case <-t.worker.lines:
		return false, nil
	case <-t.worker.exited:
		return false, t.worker.quitEarly()
	case <-time.After(t.allowance()):
		return true, nil
	}
}

// scanAndWait includes the program's start and its exit.
func (t *trial) scanAndWait(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, t.limit)
	defer cancel()
	log, err := os.Create(filepath.Join(t.bench.dir, "tarry.log"))
	if err != nil {
		return err
	}
	defer log.Close()
	cmd, err := t.bench.scanCommand(ctx, t.orders, log)
	if err != nil {
		return err
	}
	if t.worker, err = spawn(cmd, strings.NewReader("")); err != nil {
		return err
	}
	if <-t.worker.exited; t.worker.err != nil {
		said, _ := os.ReadFile(log.Name())
		return fmt.Errorf("%w: %s", t.worker.err, said[max(0, len(said)-1000):])
	}
	return nil
}

// checkDone makes sure that the system did the whole job.
func (t *trial) checkDone(ctx context.Context, total tally) error {
	if total.Finished != t.Runs || total.Calls != t.Runs*t.callsPerChain() {
		return fmt.Errorf("%d of %d chains ended, with %d calls of %d", total.Finished, t.Runs, total.Calls, t.Runs*t.callsPerChain())
	}
	if t.system.stored == "" {
		return nil
	}
	var findings, reports int
	err := t.conn.QueryRow(ctx, t.system.stored).Scan(&findings, &reports)
	if err == nil && (findings != t.Runs*findingsPerScan || reports != t.Runs) {
		return fmt.Errorf("%d chains stored %d findings and %d reports", t.Runs, findings, reports)
	}
	return err
}

// waiting watches runs that never end, from when each has been polled once.
func (t *trial) waiting(ctx context.Context) (s sample, err error) {
	began := time.Now()
	if err := t.worker.send(order{Count: t.Runs}); err != nil {
		return s, err
	}
	loaded, err := t.awaitSeen(ctx, t.allowance(), nil)
	if err != nil {
		return s, err
	}
	loading := time.Since(began)
	// The first poll's news, and the tail of the creates' writes, are no part of waiting.
	if err := errors.Join(t.worker.outlive(min(t.window, 2*time.Second)), t.worker.send(order{Measure: true})); err != nil {
		return s, err
	}
	_, err1 := t.tally(ctx, "open")
	before, err2 := t.read(ctx)
	err3 := t.worker.outlive(t.window)
	after, err4 := t.read(ctx)
	delays, err5 := ask[timing](ctx, t, "timing")
	if err := errors.Join(err1, err2, err3, err4, err5); err != nil {
		return s, err
	}
	seconds, polls := after.at.Sub(before.at).Seconds(), float64(after.Polls-before.Polls)
	if polls == 0 {
		return s, fmt.Errorf("no poll came in a window of %s", t.window)
	}
	s.cutOff = !loaded
	s.add("polls/s", polls/seconds)
	if t.Batch > 0 {
		s.add("calls/s", float64(after.Calls-before.Calls)/seconds)
	} else {
		s.add("% of due polls", 100*polls/(float64(after.Created)*seconds/t.Every.Seconds()))
		s.add("% within 1 s of due", 100*delays.OnTime)
		s.add("p99 late, ms", delays.LateP99)
	}
	s.add("worker CPU, µs a poll", 1e6*(after.workerCPU-before.workerCPU)/polls)
	s.add("database CPU, µs a poll", 1e6*(after.databaseCPU-before.databaseCPU)/polls)
	s.add("WAL, bytes a poll", (after.wal-before.wal)/polls)
	s.add("peak MB", after.peak/megabyte)
	s.add("runs waiting", float64(after.Created))
	s.add("s to start", loading.Seconds())
	if t.takeover && t.system.name == tarry && loaded {
		err = t.takeOver(ctx, &s)
	}
	return s, err
}

// takeOver kills the worker, and times a new one from then, lease included.
func (t *trial) takeOver(ctx context.Context, s *sample) error {
	if t.orders.CPUProfile != "" || t.orders.HeapProfile != "" {
		return nil // a kill would lose the profiles
	}
	t.worker.kill()
	killed := time.Now()
	if _, err := t.tally(ctx, "killed"); err != nil {
		return err
	}
	if err := t.hire(ctx); err != nil {
		return err
	}
	var held time.Duration
	polled, err := t.awaitSeen(ctx, t.limit/2, func() error {
		var all bool // as of the last heartbeat
		err := t.conn.QueryRow(ctx, `SELECT count(*) > 0 FROM tarry.workers WHERE id > 1 AND held >= $1`, t.Runs).Scan(&all)
		if all && held == 0 {
			held = time.Since(killed)
		}
		return err
	})
	if err != nil {
		return err
	}
	s.cutOff = !polled
	if held == 0 {
		held = time.Since(killed)
	}
	s.add("kill → all held, s", held.Seconds())
	s.add("kill → all polled, s", time.Since(killed).Seconds())
	_, peak, err := t.worker.usage()
	s.add("successor's peak MB", peak/megabyte)
	return err
}

// idle times single chains, as the scanner sees them.
func (t *trial) idle(ctx context.Context) (s sample, err error) {
	for run := range t.Runs {
		if err := t.worker.outlive(50 * time.Millisecond); err != nil {
			return s, err
		}
		if _, err := t.tally(ctx, fmt.Sprint("announce?run=", run)); err != nil {
			return s, err
		}
		if err := t.worker.send(order{Measure: run == 0, First: run, Count: 1}); err != nil {
			return s, err
		}
		if cutOff, err := t.awaitEnded(); cutOff || err != nil {
			return s, errors.Join(err, fmt.Errorf("chain %d did not end", run))
		}
	}
	total, err1 := t.tally(ctx, "tally")
	delays, err2 := ask[timing](ctx, t, "timing")
	s.add("start → create sent, median ms", delays.StartToCreate)
	s.add("poll says done → next call, median ms", delays.DoneToNext)
	return s, errors.Join(err1, err2, t.checkDone(ctx, total))
}
