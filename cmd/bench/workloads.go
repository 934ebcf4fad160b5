package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"
)

// job is what the scanner and the worker both need to know.
type job struct {
	Runs int
	// DoneOn is the poll at which a task is done. With zero, scans never end.
	DoneOn int
	Every  time.Duration
	// Batch is the most scans that one call may ask about.
	Batch       int
	VendorDelay time.Duration
	// Concurrency is how many calls are made at once. Zero means each system's usual number.
	Concurrency int
}

// peerConcurrency is where River did best. The floor and DBOS get the same.
const peerConcurrency = 500

func (j job) concurrency() int { return cmp.Or(j.Concurrency, peerConcurrency) }

// callsPerChain counts a create, the polls and a fetch, for the scan and for the report.
func (j job) callsPerChain() int { return 2 * (j.DoneOn + 2) }

const floor, riverQueue, dbosLoop, dbosSleep, tarry, cli = "floor", "river", "dbos", "dbos-sleep", "tarry", "cli"

// contender is one of the systems that are measured.
type contender struct {
	name, title string
	// open is nil for the command line, which is a program of its own.
	open func(context.Context, assignment) (runner, error)
	// stored counts its findings and reports.
	stored string
	peer   bool
}

var contenders = []contender{
	{floor, "Floor (no database)", openFloor, "", false},
	{riverQueue, "River", openRiver, peerStored, true},
	{dbosLoop, "DBOS, loop in a step", openDBOS(false), peerStored, true},
	{dbosSleep, "DBOS, durable sleep", openDBOS(true), peerStored, true},
	{tarry, "Tarry, Go API", openTarry, tarryStored, false},
	{cli, "`tarry scan --wait`", nil, tarryStored, false},
}

func contenderNamed(name string) contender {
	return contenders[slices.Index(contenderNames(), name)]
}

func contenderNames() (names []string) {
	for _, c := range contenders {
		names = append(names, c.name)
	}
	return names
}

type workload struct {
	job
	// title has a %s for the number of runs.
	name, title string
	measure     func(*trial, context.Context) (sample, error)
	// repeated and once list the systems that are measured unless others are asked for.
	repeated, once []string
	// cap is how long a peer gets for its chains, or to start its waiting runs.
	// Other systems fail after limit.
	cap, limit time.Duration
	// window is how long waiting runs are watched.
	window        time.Duration
	databaseDelay time.Duration
	preload       int
	takeover      bool
}

const defaultRepeats = 5

func workloads(preload int) []workload {
	const ms, s = time.Millisecond, time.Second
	short := job{Runs: 5000, DoneOn: 3, Every: 10 * ms}
	return []workload{
		{
			name: "short", title: "%s chains, done on the 3rd poll, 10 ms apart", job: short,
			measure: (*trial).chains, cap: 10 * s, repeated: []string{floor, riverQueue, dbosLoop, tarry, cli}, once: []string{dbosSleep},
		}, {
			name: "long", title: "%s chains, done on the 20th poll, 10 ms apart", job: job{Runs: 5000, DoneOn: 20, Every: 10 * ms},
			measure: (*trial).chains, cap: 10 * s, repeated: []string{floor, riverQueue, dbosLoop, tarry}, once: []string{dbosSleep, cli},
		}, {
			name: "idle", title: "%s chains, one at a time on an idle worker", job: job{Runs: 30, DoneOn: 1, Every: 10 * ms},
			measure: (*trial).idle, once: []string{floor, riverQueue, dbosLoop, tarry},
		}, {
			name: "wal", title: "%s waiting, polled twice a second", job: job{Runs: 2000, Every: 500 * ms},
			measure: (*trial).waiting, cap: 10 * s, window: 5 * s, once: []string{riverQueue, tarry},
		}, {
			name: "batch", title: "%s waiting, polled 10 ms apart; Tarry asks about 100 in a call", job: job{Runs: 5000, Every: 10 * ms, Batch: 100},
			measure: (*trial).waiting, cap: 10 * s, window: 4 * s, once: []string{riverQueue, tarry},
		}, {
			name: "far-database", title: "%s short chains, with 2 ms added to each database round trip", job: short,
			measure: (*trial).chains, cap: 10 * s, databaseDelay: 2 * ms, once: []string{riverQueue, tarry},
		}, {
			name: "slow-vendor", title: "%s short chains, with 200 ms of vendor latency and 2,000 calls at once",
			job:     job{Runs: 5000, DoneOn: 3, Every: 10 * ms, VendorDelay: 200 * ms, Concurrency: 2000},
			measure: (*trial).chains, cap: 12 * s, once: []string{floor, riverQueue, tarry},
		}, {
			name: "preloaded", title: "%s short chains", job: short,
			measure: (*trial).chains, preload: preload, once: []string{tarry},
		}, {
			name: "waiting", title: "%s waiting, polled every 5 s", job: job{Runs: 100_000, Every: 5 * s},
			measure: (*trial).waiting, cap: 30 * s, window: 10 * s, once: []string{floor, riverQueue, dbosLoop, tarry},
		}, {
			name: "million", title: "%s waiting, polled every 60 s", job: job{Runs: 1_000_000, Every: 60 * s},
			measure: (*trial).waiting, cap: 60 * s, limit: 10 * time.Minute, window: 60 * s, takeover: true, once: []string{tarry},
		},
	}
}

func workloadNames() (names []string) {
	for _, w := range workloads(0) {
		names = append(names, w.name)
	}
	return names
}

// cell is one workload on one system.
type cell struct {
	workload
	system  string
	repeats int

	samples []sample
	took    time.Duration
	err     error
}

func (o options) cells() (cells []*cell, err error) {
	names, err1 := chosen("workload", o.workloads, workloadNames())
	systems, err2 := chosen("system", o.systems, contenderNames())
	if err := errors.Join(err1, err2); err != nil {
		return nil, err
	}
	for _, w := range workloads(o.preload) {
		if names != nil && !slices.Contains(names, w.name) {
			continue
		}
		w = o.resize(w)
		for _, system := range contenderNames() {
			c := &cell{workload: w, system: system, repeats: cmp.Or(o.repeats, 1)}
			usual := slices.Contains(w.once, system)
			if slices.Contains(w.repeated, system) {
				usual, c.repeats = true, cmp.Or(o.repeats, defaultRepeats)
			}
			asked := slices.Contains(systems, system)
			// Naming both a workload and a system runs even an unusual pair.
			if usual && (systems == nil || asked) || asked && names != nil && w.suits(system) {
				cells = append(cells, c)
			}
		}
	}
	if len(cells) == 0 {
		return nil, errors.New("none of these systems can run these workloads")
	}
	return cells, nil
}

func (w workload) suits(system string) bool {
	if system == cli {
		return w.DoneOn > 1 && w.Concurrency == 0
	}
	return w.preload == 0 || system == tarry
}

func (o options) resize(w workload) workload {
	w.Runs, w.preload = max(1, int(float64(w.Runs)*o.scale)), int(float64(w.preload)*o.scale)
	w.limit = time.Duration(float64(cmp.Or(w.limit, 2*time.Minute)) * max(1, o.scale))
	w.cap, w.window = cmp.Or(o.cap, w.cap, w.limit), cmp.Or(o.window, w.window)
	if w.title = fmt.Sprintf(w.title, number(float64(w.Runs))); w.preload > 0 {
		w.title += ", with " + number(float64(w.preload)) + " finished runs in the table"
	}
	return w
}
