package main

import (
	"context"
	"encoding/json"
	"slices"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/riverqueue/river"
	"github.com/riverqueue/river/riverdriver/riverpgxv5"
	"github.com/riverqueue/river/rivermigrate"
)

const riverFetchEvery = 5 * time.Millisecond

type scanArgs struct {
	Target string `json:"target"`
}

func (scanArgs) Kind() string { return "scan" }

// riverWorker runs a whole chain as one job that snoozes between polls and
// keeps its place in the job's metadata. River saves snoozes in batches, which
// a job for each step, inserted in a transaction of its own, would forgo.
type riverWorker struct {
	river.WorkerDefaults[scanArgs]
	api   calls
	pool  *pgxpool.Pool
	every time.Duration
	ended chan error
}

func (w *riverWorker) Work(ctx context.Context, job *river.Job[scanArgs]) error {
	var saved struct{ Chain chain }
	if err := json.Unmarshal(job.Metadata, &saved); err != nil {
		return err
	}
	place := saved.Chain
	wait, ended, err := place.advance(ctx, w.api, w.pool, job.Args.Target, w.every)
	if err == nil && place != saved.Chain {
		err = river.MetadataSet(ctx, "chain", place)
	}
	if ended || err != nil {
		w.ended <- err
		return err
	}
	return river.JobSnooze(wait)
}

func openRiver(ctx context.Context, a assignment) (runner, error) {
	pool, err := openPeerPool(ctx, a.DatabaseURL)
	if err != nil {
		return nil, err
	}
	driver := riverpgxv5.New(pool)
	migrator, err := rivermigrate.New(driver, &rivermigrate.Config{Logger: peerLogger})
	if err != nil {
		return nil, err
	}
	if _, err := migrator.Migrate(ctx, rivermigrate.DirectionUp, nil); err != nil {
		return nil, err
	}
	worker := &riverWorker{api: newCalls(a), pool: pool, every: a.Every, ended: make(chan error, a.Runs)}
	workers := river.NewWorkers()
	river.AddWorker(workers, worker)
	client, err := river.NewClient(driver, &river.Config{
		FetchCooldown:     riverFetchEvery,
		FetchPollInterval: riverFetchEvery,
		Logger:            peerLogger,
		Queues:            map[string]river.QueueConfig{river.QueueDefault: {MaxWorkers: a.concurrency()}},
		Workers:           workers,
	})
	if err != nil {
		return nil, err
	}
	return func(targets []string) error {
		for some := range slices.Chunk(targets, startAtOnce) {
			jobs := make([]river.InsertManyParams, len(some))
			for i, target := range some {
				jobs[i].Args = scanArgs{target}
			}
			if _, err := client.InsertMany(ctx, jobs); err != nil {
				return err
			}
		}
		// The clock stops at the last stored report, before River's last batch
		// of completions is written.
		return awaitAll(worker.ended, len(targets))
	}, client.Start(ctx)
}
