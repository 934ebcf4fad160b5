package workflow

import (
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/tarry-go/tarry/store"
)

const (
	beatsPerLease = 5
	// Shedding waits for the peers' next counts before it is done again.
	beatsBetweenSheds = 3
	warnInterval      = 10 * time.Second
	largestShed       = 50_000
)

// lease is the worker's own, cautious view of its lease.
type lease struct {
	until     atomic.Int64 // by uptime
	troubleAt atomic.Int64 // a store.Instant
	// share is how many runs are fair for it to hold, or zero if it has no peers.
	share atomic.Int64
}

func (l *lease) renew(asked, length time.Duration) {
	l.until.Store(int64(asked + length - length/beatsPerLease))
}

func (l *lease) valid() bool { return int64(uptime()) < l.until.Load() }

// keepLease beats until the tenure is over, and ends it if the lease was lost.
func (t *tenure) keepLease() {
	period := t.config.Lease / beatsPerLease
	for wait, calm := period, 0; sleep(t.alive, wait); calm++ {
		asked, held := uptime(), t.count()
		beat, err := t.own.Heartbeat(t.alive, t.id, held, period*3/2)
		if err != nil || !t.lease.valid() {
			// Others may have had the same trouble, so their leases get time too.
			t.lease.troubleAt.Store(int64(t.now()))
		}
		if err != nil {
			t.warn("heartbeat failed", err)
			wait = period / 8
			continue
		}
		if !beat.Alive {
			t.log.Warn("lease lost", zap.Int64("worker", t.id))
			t.lease.until.Store(0)
			t.shut()
			return
		}
		t.lease.renew(asked, t.config.Lease)
		if t.balance(beat, held, calm >= beatsBetweenSheds) {
			calm = 0
		}
		wait = period
	}
}

// balance gives waiting runs to peers that hold clearly fewer, and reports whether it did.
func (t *tenure) balance(beat store.Beat, held int, mayShed bool) bool {
	if beat.Peers == 0 {
		t.lease.share.Store(0)
		return false
	}
	share := (held+beat.PeersHold)/(beat.Peers+1) + 1
	t.lease.share.Store(int64(share))
	if !mayShed || !overShare(held, share) {
		return false
	}
	excess := min(held-share, largestShed)
	for _, r := range t.held() {
		if excess > 0 && r.shed() {
			excess--
		}
	}
	return true
}

func overShare(held, share int) bool { return share > 0 && held > share+share/5+2 }

// warn logs an error of one of the loops, unless the tenure's end caused it or it was just logged.
func (t *tenure) warn(message string, err error) {
	if err == nil || t.closing() {
		return
	}
	t.mu.Lock()
	now := uptime()
	due := now >= t.quietUntil[message]
	if due {
		t.quietUntil[message] = now + warnInterval
	}
	t.mu.Unlock()
	if due {
		t.log.Warn(message, zap.Int64("worker", t.id), zap.Error(err))
	}
}
