package workflow

import (
	"context"
	"sync"
	"time"
)

// permitsLinger is how long a worker keeps permits that it has not needed.
const permitsLinger = 100 * time.Millisecond

// permits is this worker's part of an account's MaxInFlight.
type permits struct {
	gate           *gate
	demand, change chan struct{}

	mu             sync.Mutex
	allowed, inUse int
	waiting        bool
	neededAt       time.Duration
}

func (p *permits) init(g *gate) {
	p.gate, p.demand, p.change = g, make(chan struct{}, 1), make(chan struct{}, 1)
}

// acquire is called by one goroutine at a time.
func (p *permits) acquire(ctx context.Context) bool {
	for {
		p.mu.Lock()
		p.waiting, p.neededAt = p.inUse >= p.allowed, uptime()
		granted := !p.waiting
		if granted {
			p.inUse++
		}
		p.mu.Unlock()
		if granted {
			return true
		}
		signal(p.demand)
		select {
		case <-p.change:
		case <-ctx.Done():
			return false
		}
	}
}

func (p *permits) release() {
	p.mu.Lock()
	p.inUse--
	p.mu.Unlock()
	signal(p.change)
}

// trade asks the database for permits while calls want them, and hands them back afterwards.
func (p *permits) trade() {
	for t := p.gate.tenure; ; {
		select {
		case <-p.demand:
		case <-t.alive.Done():
			return
		}
		for p.tradeOnce() && sleep(t.alive, gateRecheck) {
		}
	}
}

// tradeOnce reports whether the worker still holds or wants permits. The
// database is told to keep charging for all that calls may take meanwhile, so
// a lower allowance frees them only on the next trade.
func (p *permits) tradeOnce() bool {
	t, limit := p.gate.tenure, p.gate.limits.Load().MaxInFlight
	p.mu.Lock()
	wanted := !t.closing() && (p.waiting || uptime()-p.neededAt < permitsLinger)
	if !wanted {
		p.allowed = 0
	}
	charged := max(p.allowed, p.inUse)
	p.mu.Unlock()
	if limit == 0 { // lifted while a call waited
		limit = charged + 1
	}
	allowed, err := t.store.Permits(t.alive, p.gate.name, t.id, limit, charged, wanted)
	if err != nil {
		return true
	}
	p.mu.Lock()
	p.allowed = allowed
	p.mu.Unlock()
	signal(p.change)
	return wanted || charged > 0
}
