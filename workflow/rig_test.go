package workflow_test

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest"

	"github.com/tarry-go/tarry/poller"
	"github.com/tarry-go/tarry/steps"
	"github.com/tarry-go/tarry/store/pgtest"
	"github.com/tarry-go/tarry/workflow"
)

// patience is how long a test waits for what should happen at once.
const patience = 60 * time.Second

type job struct {
	Name string
	Log  []string
	N    int
}

// rig is a database of the test's own, and a client.
type rig struct {
	*testing.T
	*workflow.Client
	url string
	ctx context.Context
}

func newRig(t *testing.T) *rig {
	t.Parallel()
	return rigAt(t, pgtest.URL(t))
}

func rigAt(t *testing.T, url string) *rig {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 2*patience)
	t.Cleanup(cancel)
	client, err := workflow.Connect(ctx, workflow.Config{URL: url})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(client.Close)
	return &rig{t, client, url, ctx}
}

// served is a running worker.
type served struct {
	*workflow.Worker
	stop func()
}

func (s served) crash() {
	s.Abort()
	s.stop()
}

func (r *rig) serve(workflows ...workflow.Definition) served {
	return r.serveWith(workflow.WorkerConfig{Workflows: workflows})
}

func (r *rig) serveWith(config workflow.WorkerConfig) served {
	r.Helper()
	if config.Logger == nil {
		config.Logger = zaptest.NewLogger(r.T, zaptest.Level(zap.WarnLevel))
	}
	worker, err := workflow.NewWorker(r.Client, config)
	r.ok(err)
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error)
	go func() { done <- worker.Run(ctx) }()
	stop := sync.OnceFunc(func() {
		cancel()
		if err := <-done; err != nil {
			r.Errorf("the worker returned %v", err)
		}
	})
	r.Cleanup(stop)
	return served{worker, stop}
}

func (r *rig) ok(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r *rig) start(wf *workflow.Workflow[job], options ...workflow.StartOption) workflow.Handle[job] {
	r.Helper()
	run, err := wf.Start(r.ctx, r.Client, job{}, options...)
	r.ok(err)
	return run
}

func (r *rig) run(id int64) workflow.Run {
	r.Helper()
	run, err := r.Client.Run(r.ctx, id)
	r.ok(err)
	return run
}

// ends waits for the run to end or block, and checks how.
func (r *rig) ends(h workflow.Handle[job], want workflow.State) job {
	r.Helper()
	state, err := h.Wait(r.ctx)
	got := workflow.Succeeded
	if e, ok := errors.AsType[*workflow.RunError](err); ok {
		got = e.State
	} else if err != nil {
		run, _ := r.Client.Run(context.Background(), h.ID)
		r.Fatalf("%v; the run is %+v", err, run)
	}
	if got != want {
		r.Fatalf("the run is %s (%v), want %s", got, err, want)
	}
	return state
}

func (r *rig) until(what string, met func() bool) {
	r.Helper()
	for deadline := time.Now().Add(patience); !met(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			r.Fatalf("gave up waiting until %s", what)
		}
	}
}

func (r *rig) untilPhase(id int64, phase string) (run workflow.Run) {
	r.Helper()
	r.until("the phase is "+phase, func() bool {
		run = r.run(id)
		return run.Phase == phase
	})
	return run
}

func (r *rig) conn() *pgx.Conn {
	r.Helper()
	conn, err := pgx.Connect(r.ctx, r.url)
	r.ok(err)
	r.Cleanup(func() { conn.Close(context.Background()) })
	return conn
}

func (r *rig) count(query string, args ...any) (n int) {
	r.Helper()
	conn, err := pgx.Connect(r.ctx, r.url)
	r.ok(err)
	defer conn.Close(r.ctx)
	r.ok(conn.QueryRow(r.ctx, query, args...).Scan(&n))
	return n
}

func same[T any](r *rig, what string, got, want T) {
	r.Helper()
	if fmt.Sprint(got) != fmt.Sprint(want) {
		r.Errorf("%s: got %v, want %v", what, got, want)
	}
}

// vendor keeps a ledger of its tasks. They finish at once unless held.
type vendor struct {
	mu                 sync.Mutex
	held               bool
	keys               map[string]string
	open               map[string]bool
	created, cancelled int
	polls, mostOpen    int
}

func newVendor(held bool) *vendor {
	return &vendor{held: held, keys: map[string]string{}, open: map[string]bool{}}
}

func (v *vendor) hold(held bool) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.held = held
}

// ledger returns the tasks created, cancelled and still open.
func (v *vendor) ledger() [3]int {
	v.mu.Lock()
	defer v.mu.Unlock()
	return [3]int{v.created, v.cancelled, len(v.open)}
}

func (v *vendor) polled() int {
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.polls
}

func (v *vendor) task() steps.Task[job] {
	return steps.Task[job]{
		Every: poller.FixedDelay(20 * time.Millisecond),
		Create: func(_ context.Context, _ *job, key string) (string, error) {
			v.mu.Lock()
			defer v.mu.Unlock()
			v.created++
			id := fmt.Sprint("task-", v.created)
			v.keys[key], v.open[id] = id, true
			v.mostOpen = max(v.mostOpen, len(v.open))
			return id, nil
		},
		Find: func(_ context.Context, _ job, key string) (string, bool, error) {
			v.mu.Lock()
			defer v.mu.Unlock()
			id, found := v.keys[key]
			return id, found, nil
		},
		Poll: func(_ context.Context, _ job, id string) (poller.Status, error) {
			v.mu.Lock()
			defer v.mu.Unlock()
			if v.polls++; v.held {
				return poller.Working().WithProgress(40), nil
			}
			delete(v.open, id)
			return poller.Done(), nil
		},
		Collect: func(_ context.Context, j *job, id string) error {
			j.Log = append(j.Log, id)
			return nil
		},
		Cancel: func(_ context.Context, _ job, id string) error {
			v.mu.Lock()
			defer v.mu.Unlock()
			if v.open[id] {
				v.cancelled++
			}
			delete(v.open, id)
			return nil
		},
	}
}

// note is a step that logs its name in the state.
func note(name string) workflow.Step[job] {
	return steps.Do(name, func(_ context.Context, j *job) error {
		j.Log = append(j.Log, name)
		return nil
	})
}

var quiet = zap.NewNop()
