//go:build linux

package main

import (
	"strings"
	"testing"
	"time"
)

func TestMain(m *testing.M) {
	serveRole()
	m.Run()
}

// Each measurement checks the system's calls and what it stored, so no error means the same job.
func TestEverySystemDoesTheSameJob(t *testing.T) {
	for name, o := range map[string]options{
		"every system": {workloads: "short"},
		"every kind":   {workloads: "idle,wal,batch,far-database,preloaded", systems: tarry},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			o.scale, o.repeats, o.preload, o.cap, o.window = 0.004, 1, 10_000, time.Minute, 600*time.Millisecond
			var out strings.Builder
			if err := run(t.Context(), o, &out, t.Output()); err != nil {
				t.Fatal(err)
			}
			cells, _ := o.cells()
			if rows := strings.Count(out.String(), " | 1 | "); rows < len(cells) || len(cells) < 5 || strings.Contains(out.String(), "† |") {
				t.Errorf("want %d finished rows in:\n%s", len(cells), &out)
			}
		})
	}
}

func TestLedgerRefusesAnotherJob(t *testing.T) {
	for name, wrong := range map[string]func(*ledger){
		"a second create":   func(l *ledger) { l.advance(0, unstarted, time.Second) },
		"an early result":   func(l *ledger) { l.advance(0, scanned, time.Second) },
		"a hurried poll":    func(l *ledger) { l.poll(0, scanning, 3*time.Millisecond) },
		"an unknown run id": func(l *ledger) { l.poll(1, scanning, time.Second) },
	} {
		l := newLedger(job{Runs: 1, DoneOn: 3, Every: 10 * time.Millisecond})
		l.advance(0, unstarted, time.Millisecond)
		l.poll(0, scanning, 2*time.Millisecond)
		before := l.Faults
		if wrong(l); before != 0 || l.Faults != 1 {
			t.Errorf("%s: %d faults before it and %d after", name, before, l.Faults)
		}
	}
}
