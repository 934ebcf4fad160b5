// Package simulation lets package workflowtest make a real worker's time jump.
package simulation

import (
	"context"
	"time"
)

// Clock is a worker's clock. The worker fills it in when it has joined, and closes Ready.
type Clock struct {
	Ready chan struct{}
	Now   func() time.Time
	// Pass lets the worker do all that it can, and then jumps to the next time at which it
	// has something to do. It returns at the given time, or once enough says so,
	// which is asked again only after the database may have changed.
	Pass func(ctx context.Context, until time.Time, enough func() bool) error
}

type key struct{}

// With returns a context for Worker.Run.
func With(ctx context.Context, c *Clock) context.Context { return context.WithValue(ctx, key{}, c) }

// From returns the clock that was given to With, or nil.
func From(ctx context.Context) *Clock {
	c, _ := ctx.Value(key{}).(*Clock)
	return c
}
