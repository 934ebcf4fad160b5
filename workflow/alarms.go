package workflow

import (
	"sync"
	"time"
)

// Waits end on the next multiple of alarmStep, and share a timer. One each
// would be a fifth of a waiting run's memory, and a goroutine for every poll.
const alarmStep = time.Millisecond

// alarms rings runs when their waits end. An alarm cannot be called off, as a ring
// that a run no longer needs does no harm.
type alarms struct {
	mu  sync.Mutex
	set map[time.Duration]*alarm // by uptime
}

type alarm struct {
	timer *time.Timer
	runs  []*run
}

func (a *alarms) add(r *run, wait time.Duration) {
	now := uptime()
	at := (now + min(wait, longestPause) + alarmStep).Truncate(alarmStep)
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.set == nil {
		a.set = map[time.Duration]*alarm{}
	}
	shared := a.set[at]
	if shared == nil {
		shared = &alarm{timer: time.AfterFunc(at-now, func() { a.ring(at) })}
		a.set[at] = shared
	}
	shared.runs = append(shared.runs, r)
}

func (a *alarms) ring(at time.Duration) {
	a.mu.Lock()
	due := a.set[at]
	delete(a.set, at)
	a.mu.Unlock()
	if due != nil {
		for _, r := range due.runs {
			r.ring()
		}
	}
}

func (a *alarms) stop() {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, shared := range a.set {
		shared.timer.Stop()
	}
	a.set = nil
}
