package workflow

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tarry-go/tarry/store"
)

const (
	// rateSlack allows for the time between leaving the gate and reaching the vendor.
	rateSlack = 100 * time.Millisecond
	// ratePrefetch is how much of an account's time is booked at once.
	ratePrefetch = 50 * time.Millisecond
	gateRecheck  = 50 * time.Millisecond
)

// gate holds one account's calls to its limits, which all workers share.
type gate struct {
	tenure  *tenure
	name    string
	limits  atomic.Pointer[store.Account]
	permits permits

	// A channel serves its senders in order. Lanes queue at the turnstile, one
	// call each, so they take turns; calls under way go straight to the booth.
	turnstile, booth chan struct{}
	// tokens is the times of the requests that this worker has booked, by uptime. The booth guards it.
	tokens []time.Duration

	throttled atomic.Int64 // a store.Instant
	mu        sync.Mutex   // guards the writing of throttled, and what follows
	unsent    store.Instant
	sentAt    store.Instant
	send      chan struct{}
}

func (t *tenure) newGate(limits store.Account) *gate {
	g := &gate{tenure: t, name: limits.Name, turnstile: make(chan struct{}, 1), booth: make(chan struct{}, 1), send: make(chan struct{}, 1)}
	g.limits.Store(&limits)
	g.permits.init(g)
	return g
}

// serve keeps the database told of permits and of waits that the vendor asked for.
func (g *gate) serve() {
	var loops sync.WaitGroup
	defer loops.Wait()
	loops.Go(g.permits.trade)
	for t := g.tenure; ; {
		select {
		case <-g.send:
		case <-t.alive.Done():
			return
		}
		until := store.Instant(g.throttled.Load())
		if err := t.store.Throttle(t.alive, g.name, until); err != nil {
			sleep(t.alive, time.Second)
			signal(g.send)
			continue
		}
		g.mu.Lock()
		if g.sentAt = t.now(); g.unsent <= until {
			g.unsent = 0
		}
		g.mu.Unlock()
		sleep(t.alive, gateRecheck)
	}
}

// throttle holds calls back here at once, and on other workers from their next sweep.
func (g *gate) throttle(wait time.Duration) {
	until := g.tenure.now().Add(wait)
	g.mu.Lock()
	defer g.mu.Unlock()
	if int64(until) > g.throttled.Load() {
		g.throttled.Store(int64(until))
		if g.name != "" {
			g.unsent = until
			signal(g.send)
		}
	}
}

// update takes what the database said when asked at the given time.
func (g *gate) update(account store.Account, asked store.Instant) {
	g.limits.Store(&account)
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.unsent == 0 && g.sentAt < asked || int64(account.ThrottledUntil) > g.throttled.Load() {
		g.throttled.Store(int64(account.ThrottledUntil))
	}
}

// clear reports whether nothing but the rate holds a request back.
func (g *gate) clear() bool {
	until := g.throttled.Load()
	return g.tenure.lease.valid() && g.limits.Load().PausedAt == 0 && (until == 0 || until <= int64(g.tenure.now()))
}

func (g *gate) awaitClear(ctx context.Context) error {
	for !g.clear() && sleep(ctx, gateRecheck) {
	}
	return ctx.Err()
}

// admit blocks until a call may begin.
func (g *gate) admit() (release func(), ok bool) {
	ctx, limits := g.tenure.open, g.limits.Load()
	if g.awaitClear(ctx) != nil {
		return nil, false
	}
	if limits.MaxInFlight == 0 && limits.RateCount == 0 {
		return nil, true
	}
	g.turnstile <- struct{}{} // its holder leaves when ctx ends
	defer func() { <-g.turnstile }()
	if limits.MaxInFlight > 0 {
		if !g.permits.acquire(ctx) {
			return nil, false
		}
		release = g.permits.release
	}
	return release, g.pace(ctx) == nil
}

// pace blocks until a request may be sent.
func (g *gate) pace(ctx context.Context) error {
	if g.limits.Load().RateCount == 0 {
		return g.awaitClear(ctx)
	}
	select {
	case g.booth <- struct{}{}:
		defer func() { <-g.booth }()
	case <-ctx.Done():
		return ctx.Err()
	}
	for g.awaitClear(ctx) == nil {
		limits := g.limits.Load()
		if limits.RateCount == 0 {
			return nil
		}
		if len(g.tokens) == 0 {
			g.book(ctx, limits)
			continue
		}
		due := g.tokens[0]
		if !sleep(ctx, due-uptime()) {
			break
		}
		// A token that is used late would crowd those after it.
		if g.tokens = g.tokens[1:]; uptime()-due < rateSlack/2 && g.clear() {
			return nil
		}
	}
	return ctx.Err()
}

// book reserves the next few requests. They are spaced evenly, except that a
// twentieth of the rate may go at once after a quiet spell.
func (g *gate) book(ctx context.Context, limits *store.Account) {
	burst := limits.RateCount / 20
	interval := max((limits.RateSpan+rateSlack)/time.Duration(limits.RateCount-burst), time.Microsecond)
	n := max(1, int(ratePrefetch/interval))
	wait, err := g.tenure.store.Reserve(ctx, g.name, time.Duration(n)*interval, time.Duration(burst)*interval)
	if err != nil {
		sleep(ctx, 4*gateRecheck)
		return
	}
	now := uptime()
	for i := range n {
		g.tokens = append(g.tokens, now+max(0, wait+time.Duration(i)*interval))
	}
}
