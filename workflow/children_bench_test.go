package workflow_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tarry-go/tarry/poller"
	"github.com/tarry-go/tarry/steps"
	"github.com/tarry-go/tarry/store/pgtest"
	"github.com/tarry-go/tarry/workflow"
)

// BenchmarkTree takes one parent through a cancel, a retry and a prune, and reports the seconds of each.
func BenchmarkTree(b *testing.B) {
	for _, size := range []struct{ children, limit int }{{10_000, 0}, {100_000, 0}, {100_000, 1000}} {
		b.Run(fmt.Sprintf("%d children, limit %d", size.children, size.limit), func(b *testing.B) {
			for b.Loop() {
				benchmarkTree(b, size.children, size.limit)
			}
		})
	}
}

func benchmarkTree(b *testing.B, children, limit int) {
	ctx, stop := context.WithCancel(b.Context())
	defer stop()
	must := func(err error) {
		if err != nil {
			b.Fatal(err)
		}
	}
	client, err := workflow.Connect(ctx, workflow.Config{URL: pgtest.NewServer(b).URL()})
	must(err)
	defer client.Close()
	var created atomic.Int64
	var done atomic.Bool
	wf := workflow.New("parent", fanOut(workflow.New("child", steps.Remote("scan", steps.Task[job]{
		Every:  poller.FixedDelay(time.Hour),
		Create: func(context.Context, *job, string) (string, error) { return fmt.Sprint(created.Add(1)), nil },
		Poll:   func(context.Context, job, string) (poller.Status, error) { return poller.DoneIf(done.Load()), nil },
		Cancel: func(context.Context, job, string) error { return nil },
	})), children, limit, workflow.FinishAll))
	worker, err := workflow.NewWorker(client, workflow.WorkerConfig{Workflows: []workflow.Definition{wf}})
	must(err)
	ended := make(chan error)
	go func() { ended <- worker.Run(ctx) }()
	defer func() { stop(); <-ended }()

	began := time.Now()
	lap := func(name string) {
		b.ReportMetric(time.Since(began).Seconds(), name+"-s")
		began = time.Now()
	}
	run, err := wf.Start(ctx, client, job{})
	for must(err); created.Load() < int64(cmp.Or(limit, children)); time.Sleep(time.Millisecond) {
	}
	lap("start")
	must(client.Cancel(ctx, run.ID))
	if e, ok := errors.AsType[*workflow.RunError](client.Wait(ctx, run.ID)); !ok || e.State != workflow.Cancelled {
		b.Fatal(e)
	}
	lap("cancel")
	done.Store(true)
	must(client.Retry(ctx, workflow.RetryOptions{}, run.ID))
	must(client.Wait(ctx, run.ID))
	lap("run")
	if n, err := client.Prune(ctx, workflow.PruneOptions{OlderThan: time.Microsecond}); n != int64(children)+1 {
		b.Fatalf("pruned %d: %v", n, err)
	}
	lap("prune")
}
