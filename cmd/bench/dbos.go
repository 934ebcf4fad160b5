package main

import (
	"context"
	"time"

	"github.com/dbos-inc/dbos-transact-golang/dbos"
	"github.com/jackc/pgx/v5/pgxpool"
	"golang.org/x/sync/errgroup"
)

// dbosScan is the job as a DBOS workflow of six steps, or, with durable
// sleeps, of a step for each poll as well.
type dbosScan struct {
	api          calls
	pool         *pgxpool.Pool
	every        time.Duration
	durableSleep bool
}

func (d dbosScan) run(ctx dbos.Context, target string) (id string, err error) {
	id = target
	for _, t := range []task{scanTask, reportTask} {
		subject := id
		id, err = dbos.RunAsStep(ctx, func(ctx context.Context) (string, error) {
			return d.api.create(ctx, t, subject, target)
		}, dbos.WithStepName("create"))
		if err != nil {
			return "", err
		}
		if err := d.await(ctx, t, id); err != nil {
			return "", err
		}
		_, err = dbos.RunAsStep(ctx, func(ctx context.Context) (bool, error) {
			return true, d.api.collect(ctx, t, id, d.pool)
		}, dbos.WithStepName("collect"))
		if err != nil {
			return "", err
		}
	}
	return id, nil
}

func (d dbosScan) await(ctx dbos.Context, t task, id string) error {
	for {
		done, err := dbos.RunAsStep(ctx, func(ctx context.Context) (bool, error) {
			for {
				if done, err := d.api.poll(ctx, t, id); done || err != nil || d.durableSleep {
					return done, err
				}
				time.Sleep(d.every)
			}
		}, dbos.WithStepName("poll"))
		if done || err != nil {
			return err
		}
		if _, err := dbos.Sleep(ctx, d.every); err != nil {
			return err
		}
	}
}

func openDBOS(durableSleep bool) func(context.Context, assignment) (runner, error) {
	return func(ctx context.Context, a assignment) (runner, error) {
		pool, err := openPeerPool(ctx, a.DatabaseURL)
		if err != nil {
			return nil, err
		}
		engine, err := dbos.NewContext(ctx, dbos.Config{AppName: "bench", SystemDBPool: pool, Logger: peerLogger})
		if err != nil {
			return nil, err
		}
		scan := dbosScan{newCalls(a), pool, a.Every, durableSleep}.run
		dbos.RegisterWorkflow(engine, scan)
		return func(targets []string) error {
			// Workflows are started directly, which spares them a queue's writes.
			// Each starter sees its workflow out before it starts another, so any
			// stretch of time holds the whole job's mix of steps.
			starters, failed := errgroup.WithContext(ctx)
			starters.SetLimit(a.concurrency())
			for _, target := range targets {
				starters.Go(func() error {
					handle, err := dbos.RunWorkflow(engine, scan, target)
					if err == nil && a.DoneOn > 0 {
						_, err = handle.GetResult()
					}
					return err
				})
			}
			if a.DoneOn == 0 {
				<-failed.Done() // these workflows never end
			}
			return starters.Wait()
		}, dbos.Launch(engine)
	}
}
