package main

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
)

// chain is how far one run has come, for the floor and for River.
type chain struct {
	Task task   `json:"task"`
	ID   string `json:"id"`
}

// advance makes the chain's next calls. It returns how long to wait before
// the ones after them, or that there are none.
func (c *chain) advance(ctx context.Context, api calls, pool *pgxpool.Pool, target string, every time.Duration) (wait time.Duration, ended bool, err error) {
	if c.Task == "" {
		c.Task = scanTask
		c.ID, err = api.create(ctx, scanTask, target, target)
		return 0, false, err
	}
	if done, err := api.poll(ctx, c.Task, c.ID); !done {
		return every, false, err
	}
	if err := api.collect(ctx, c.Task, c.ID, pool); err != nil || c.Task == reportTask {
		return 0, true, err
	}
	c.Task = reportTask
	c.ID, err = api.create(ctx, reportTask, c.ID, target)
	return 0, false, err
}

// openFloor makes the job's HTTP calls and keeps nothing: a timer for each
// run, and a fixed set of goroutines.
func openFloor(ctx context.Context, a assignment) (runner, error) {
	type run struct {
		chain
		target string
	}
	api := newCalls(a)
	due, ended := make(chan *run, a.Runs), make(chan error, a.Runs)
	for range a.concurrency() {
		go func() {
			for r := range due {
				if wait, over, err := r.advance(ctx, api, nil, r.target, a.Every); over || err != nil {
					ended <- err
				} else {
					time.AfterFunc(wait, func() { due <- r })
				}
			}
		}()
	}
	return func(targets []string) error {
		for _, target := range targets {
			due <- &run{target: target}
		}
		return awaitAll(ended, len(targets))
	}, nil
}

// awaitAll receives n outcomes, or up to the first error.
func awaitAll(ended <-chan error, n int) error {
	for range n {
		if err := <-ended; err != nil {
			return err
		}
	}
	return nil
}
