package main

import (
	"fmt"
	"time"
)

// punctual is how late a poll may be and still count as on time.
const punctual = time.Second

// stage is how far one run has come, as the vendor sees it.
type stage uint8

const (
	unstarted stage = iota
	scanning
	scanned
	fetched
	reporting
	reported
	downloaded
)

func (s stage) String() string {
	return [...]string{"unstarted", "scanning", "scanned", "fetched", "reporting", "reported", "downloaded"}[s]
}

// tally is the ledger's running totals.
type tally struct {
	// Calls counts a batch as one call, and Polls counts each task in it.
	Calls, Polls      int
	Created, Finished int
	// Seen is how many runs have been polled since the window opened.
	Seen       int
	Faults     int
	FirstFault string
}

// timing is what the ledger knows of delays. Durations are in milliseconds.
type timing struct {
	// OnTime is the share of the window's due polls that were punctual. A poll
	// that is still missing counts as late as it is by now.
	OnTime, LateP99 float64
	// StartToCreate and DoneToNext are medians over the announced runs.
	StartToCreate, DoneToNext float64
}

type entry struct {
	last      time.Duration // of the latest call or announcement
	polls     int32         // of the current task
	stage     stage
	announced bool
}

// ledger checks that every run makes each call once and in order, and times
// the calls. Times are offsets from any fixed instant. It needs outside locking.
type ledger struct {
	job
	tally
	entries []entry
	opened  time.Duration
	// forgiven is when a worker was killed. Its successor may poll early once.
	forgiven time.Duration

	lateness, startToCreate, doneToNext []float64
}

func newLedger(j job) *ledger { return &ledger{job: j, entries: make([]entry, j.Runs)} }

func (l *ledger) fault(format string, args ...any) {
	if l.Faults++; l.Faults == 1 {
		l.FirstFault = fmt.Sprintf(format, args...)
	}
}

// expect returns the run's entry, or records a fault and returns nil.
func (l *ledger) expect(run int, want stage) *entry {
	if run < 0 || run >= len(l.entries) {
		l.fault("a call names run %d, of %d runs", run, len(l.entries))
		return nil
	}
	e := &l.entries[run]
	if e.stage != want {
		l.fault("run %d is %s, and made the call of one that is %s", run, e.stage, want)
		return nil
	}
	return e
}

// announce notes that a run is about to be started.
func (l *ledger) announce(run int, now time.Duration) {
	if e := l.expect(run, unstarted); e != nil {
		e.announced, e.last = true, now
	}
}

// advance records a create, a result or a download.
func (l *ledger) advance(run int, from stage, now time.Duration) {
	e := l.expect(run, from)
	if e == nil {
		return
	}
	switch from {
	case unstarted:
		l.Created++
	case reported:
		l.Finished++
	}
	if e.announced && from == unstarted {
		l.startToCreate = append(l.startToCreate, millis(now-e.last))
	} else if e.announced && from != fetched {
		l.doneToNext = append(l.doneToNext, millis(now-e.last))
	}
	e.stage, e.polls, e.last = from+1, 0, now
}

// poll records a question about a scan or a report, and says whether it is done.
func (l *ledger) poll(run int, during stage, now time.Duration) (done bool) {
	e := l.expect(run, during)
	if e == nil {
		return false
	}
	l.Polls++
	if e.polls == 0 && during == scanning || e.last < l.opened {
		l.Seen++
	}
	// Gathering polls into batches moves them, so those are not timed.
	if gap := now - e.last; e.polls > 0 && l.Batch == 0 && e.last > l.forgiven {
		if gap < l.Every/2 {
			l.fault("run %d was polled again after %s, not %s", run, gap, l.Every)
		}
		if l.DoneOn == 0 {
			l.lateness = append(l.lateness, millis(gap-l.Every))
		}
	}
	e.polls++
	e.last = now
	if int(e.polls) == l.DoneOn {
		e.stage++
	}
	return e.stage != during
}

// open begins a new window.
func (l *ledger) open(now time.Duration) {
	l.opened, l.Seen, l.lateness = now, 0, l.lateness[:0]
}

func (l *ledger) timing(now time.Duration) timing {
	late := append([]float64(nil), l.lateness...)
	for _, e := range l.entries {
		if overdue := now - e.last - l.Every; e.stage == scanning && overdue > punctual {
			late = append(late, millis(overdue))
		}
	}
	onTime := 0
	for _, ms := range late {
		if ms <= millis(punctual) {
			onTime++
		}
	}
	return timing{
		OnTime:        float64(onTime) / float64(max(len(late), 1)),
		LateP99:       quantile(late, 0.99),
		StartToCreate: quantile(l.startToCreate, 0.5),
		DoneToNext:    quantile(l.doneToNext, 0.5),
	}
}
