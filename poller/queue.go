package poller

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"sync"
	"time"
)

const (
	// gatherWait is how long a batch that is not full waits for more.
	gatherWait = 2 * time.Millisecond
	// abandonAfter is how long a call may outlive its context.
	abandonAfter = time.Second
	// linger is how long a goroutine, and the stack it has grown, waits for another call.
	linger = 200 * time.Millisecond
)

// ErrAbandoned means that a call ignored its context and was left running.
var ErrAbandoned = errors.New("the call ignored its context and was left running")

// PanicError is the error of a call that panicked.
type PanicError struct {
	Value string
	Stack []byte
}

func (e *PanicError) Error() string { return "panic: " + e.Value }

// Queue hands items to Run in order, on at most Size goroutines, and has no
// goroutine while it is empty. Set the fields before the first Push.
type Queue[T any] struct {
	Size int
	// Batch is the most items that one Run gets. Zero means one.
	Batch int
	// Admit, if set, blocks until a Run may begin, and returns what to call
	// when it is over, or false to drop everything queued. Items are chosen
	// after it returns, so those that arrive meanwhile join the batch.
	Admit func() (release func(), ok bool)
	// Take, if set, returns false for an item that no longer needs running.
	Take func(T) bool
	Run  func([]T)

	door sync.Mutex // held from Admit until the items are chosen

	mu       sync.Mutex // guards what follows
	items    []T
	running  int
	choosing int // those of running that have no batch yet
	calls    chan call
}

// Push adds an item. It never blocks.
func (q *Queue[T]) Push(item T) {
	q.mu.Lock()
	q.items = append(q.items, item)
	q.staffAndUnlock()
}

// staffAndUnlock starts a goroutine if there are more items than those not yet
// in Run will take.
func (q *Queue[T]) staffAndUnlock() {
	start := q.running < q.Size && len(q.items) > q.choosing*max(q.Batch, 1)
	if start {
		q.running++
		q.choosing++
	}
	q.mu.Unlock()
	if start {
		go q.work()
	}
}

func (q *Queue[T]) work() {
	batch := make([]T, 0, max(q.Batch, 1))
	for {
		batch, release, more := q.choose(batch)
		if !more {
			return
		}
		q.mu.Lock()
		q.choosing--
		q.staffAndUnlock()
		if len(batch) > 0 {
			q.Run(batch)
		}
		if release != nil {
			release()
		}
		q.mu.Lock()
		q.choosing++
		q.mu.Unlock()
	}
}

// choose fills batch. When it returns false the goroutine has been counted out.
func (q *Queue[T]) choose(batch []T) (_ []T, release func(), more bool) {
	q.door.Lock()
	defer q.door.Unlock()
	q.mu.Lock()
	waiting := len(q.items)
	if waiting == 0 {
		q.items = nil
		q.running--
		q.choosing--
		q.mu.Unlock()
		return nil, nil, false
	}
	q.mu.Unlock()
	if waiting < q.Batch {
		time.Sleep(gatherWait)
	}
	admitted := true
	if q.Admit != nil {
		release, admitted = q.Admit()
	}
	for len(batch) < cap(batch) {
		item, ok := q.pop()
		if !ok {
			break
		}
		if admitted && (q.Take == nil || q.Take(item)) {
			batch = append(batch, item)
		}
	}
	return batch, release, true
}

func (q *Queue[T]) pop() (item T, ok bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.items) == 0 {
		return item, false
	}
	item, q.items[0] = q.items[0], item
	q.items = q.items[1:]
	return item, true
}

type call struct {
	ctx  context.Context
	fn   func(context.Context) error
	done chan error
}

// Call runs fn so that it cannot take the queue down with it. A panic comes
// back as a [PanicError]. If fn is still running a second after ctx has ended,
// Call returns [ErrAbandoned], and the caller must not touch what fn writes.
func (q *Queue[T]) Call(ctx context.Context, fn func(context.Context) error) error {
	q.mu.Lock()
	if q.calls == nil {
		q.calls = make(chan call)
	}
	q.mu.Unlock()
	c := call{ctx, fn, make(chan error, 1)}
	select {
	case q.calls <- c:
	default:
		go q.serve(c)
	}
	select {
	case err := <-c.done:
		return err
	case <-ctx.Done():
	}
	select {
	case err := <-c.done:
		return err
	case <-time.After(abandonAfter):
		return ErrAbandoned
	}
}

func (q *Queue[T]) serve(c call) {
	idle := time.NewTicker(linger)
	defer idle.Stop()
	c.run()
	for used := true; ; {
		select {
		case next := <-q.calls:
			next.run()
			used = true
		case <-idle.C:
			if !used {
				return
			}
			used = false
		}
	}
}

var errGoexit = errors.New("the call ended its goroutine")

func (c call) run() {
	err := errGoexit
	defer func() {
		if value := recover(); value != nil {
			err = &PanicError{Value: fmt.Sprint(value), Stack: debug.Stack()}
		}
		c.done <- err
	}()
	err = c.fn(c.ctx)
}
