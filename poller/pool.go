package poller

import (
	"context"
	"errors"
	"math"
	"sync"
	"time"
)

// DefaultPoolSize is how many calls a [Pool] makes at once unless told otherwise.
const DefaultPoolSize = 64

// Job is something to poll.
type Job struct {
	// Poll asks once. An error means "could not ask", and is retried with back-off.
	Poll  func(context.Context) (Status, error)
	Every Cadence
	// Deadline is when to give up, after one last poll. Zero means never.
	Deadline time.Time
	// Ended, if set, gets what [Poller.Wait] returns. It must not block.
	Ended func(Status, error)
}

// Until polls until the job ends, ctx ends or the cadence runs out. The
// error is nil whenever the job ended, so look at the status for the verdict.
func Until(ctx context.Context, every Cadence, poll func(context.Context) (Status, error)) (Status, error) {
	return NewPool(1).Start(ctx, Job{Poll: poll, Every: every}).Wait()
}

// Pool polls many jobs. A waiting job costs a timer and no goroutine.
type Pool struct{ queue Queue[*Poller] }

// NewPool returns a pool that makes at most size calls at once. Zero means
// [DefaultPoolSize]. A pool needs no closing.
func NewPool(size int) *Pool {
	if size <= 0 {
		size = DefaultPoolSize
	}
	return &Pool{Queue[*Poller]{Size: size, Run: func(due []*Poller) { due[0].poll() }}}
}

// Poller is one job being polled.
type Poller struct {
	pool *Pool
	ctx  context.Context
	job  Job
	done chan struct{}

	mu       sync.Mutex // guards what follows
	plan     Plan
	timer    *time.Timer
	unwatch  func() bool
	inCall   bool
	woken    bool
	finished bool
	status   Status
	err      error
}

// Start polls job until it ends, its deadline passes or ctx ends.
func (pool *Pool) Start(ctx context.Context, job Job) *Poller {
	p := &Poller{pool: pool, ctx: ctx, job: job, done: make(chan struct{})}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.unwatch = context.AfterFunc(ctx, p.cancel)
	p.timer = time.AfterFunc(math.MaxInt64, func() { pool.queue.Push(p) })
	switch err := job.Every.Validate(); {
	case err != nil:
		p.finish(err)
	case job.Poll == nil:
		p.finish(errors.New("the job has no Poll"))
	default:
		now := time.Now()
		p.timer.Reset(p.plan.Start(job.Every, now, now, job.Deadline).Sub(now))
	}
	return p
}

// Wake makes the next call now, or as soon as the one under way has returned.
func (p *Poller) Wake() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.timer.Stop() {
		p.pool.queue.Push(p)
	}
	p.woken = p.inCall
}

// Done is closed when the polling is over.
func (p *Poller) Done() <-chan struct{} { return p.done }

// Wait blocks until the polling is over, and returns the last status. The error
// is nil if the job ended, however it did, and otherwise the context's error,
// [ErrDeadline] or [ErrExhausted], joined with the last call's error.
func (p *Poller) Wait() (Status, error) {
	<-p.done
	return p.status, p.err
}

func (p *Poller) cancel() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.inCall {
		p.finish(p.ctx.Err())
	}
}

func (p *Poller) poll() {
	p.mu.Lock()
	skip := p.finished || p.ctx.Err() != nil
	p.inCall = !skip
	p.mu.Unlock()
	if skip {
		return
	}
	a := p.ask()

	p.mu.Lock()
	defer p.mu.Unlock()
	p.inCall = false
	if a.Err == nil {
		p.status = a.Status
	}
	if p.status.Ended() {
		p.finish(nil)
		return
	}
	due, err := p.plan.Next(p.job.Every, a, p.job.Deadline)
	if p.ctx.Err() != nil {
		err = p.ctx.Err()
	}
	if err != nil {
		p.finish(errors.Join(err, a.Err))
		return
	}
	if p.woken {
		p.woken, due = false, a.Ended
	}
	p.timer.Reset(due.Sub(a.Ended))
}

func (p *Poller) ask() Answer {
	a := Answer{Began: time.Now()}
	ctx, cancel := context.WithTimeout(p.ctx, CallTimeout(math.MaxInt64, a.Began, p.job.Deadline))
	defer cancel()
	var status Status
	a.Err = p.pool.queue.Call(ctx, func(ctx context.Context) (err error) {
		status, err = p.job.Poll(ctx)
		return err
	})
	if a.Err == nil {
		a.Status = status
	}
	a.Ended = time.Now()
	return a
}

func (p *Poller) finish(err error) {
	if p.finished {
		return
	}
	p.finished, p.err = true, err
	p.timer.Stop()
	p.unwatch()
	close(p.done)
	if p.job.Ended != nil {
		go p.job.Ended(p.status, err)
	}
}
