package poller

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"time"
)

// abandonAfter is how long a call may outlive its context.
const abandonAfter = time.Second

// ErrAbandoned means that a call ignored its context and was left running.
var ErrAbandoned = errors.New("the call ignored its context and was left running")

var errGoexit = errors.New("the call ended its goroutine")

// PanicError is the error of a call that panicked.
type PanicError struct {
	Value string
	Stack []byte
}

func (e *PanicError) Error() string { return "panic: " + e.Value }

// Call runs fn so that it cannot take the queue down with it. A panic comes
// back as a [PanicError]. If fn is still running a second after ctx has ended,
// Call returns [ErrAbandoned], and the caller must not touch what fn writes.
func (q *Queue[T]) Call(ctx context.Context, fn func(context.Context) error) error {
	done := make(chan error, 1)
	q.callers.start(func() {
		err := errGoexit
		defer func() {
			if value := recover(); value != nil {
				err = &PanicError{Value: fmt.Sprint(value), Stack: debug.Stack()}
			}
			done <- err
		}()
		err = fn(ctx)
	})
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
	}
	select {
	case err := <-done:
		return err
	case <-time.After(abandonAfter):
		return ErrAbandoned
	}
}
