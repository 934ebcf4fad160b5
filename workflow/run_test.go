package workflow_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"iter"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tarry-go/tarry/steps"
	"github.com/tarry-go/tarry/workflow"
)

func TestRunGoesThroughItsSteps(t *testing.T) {
	r, v := newRig(t), newVendor(false)
	wf := workflow.New("chain", steps.Remote("scan", v.task()), note("result"), steps.Remote("report", v.task()))
	r.serve(wf)
	run := r.start(wf, workflow.Key("k"), workflow.Label("team", "red"))
	same(r, "log", r.ends(run, workflow.Succeeded).Log, []string{"task-1", "result", "task-2"})
	again := r.start(wf, workflow.Key("k"))
	same(r, "the run under the same key", []any{again.ID, again.Existed}, []any{run.ID, true})
	listed, err := r.List(r.ctx, workflow.Filter{Labels: map[string]string{"team": "red"}, Step: "report", States: []workflow.State{workflow.Succeeded}})
	r.ok(err)
	same(r, "listed", len(listed), 1)
}

func TestRestartKeepsTaskAndDeadline(t *testing.T) {
	r, v := newRig(t), newVendor(true)
	wf := workflow.New("scan", steps.Remote("scan", v.task()))
	worker, run := r.serve(wf), r.start(wf)
	before := r.untilPhase(run.ID, "polling")
	for range 3 {
		worker.stop()
		polls := v.polled()
		worker = r.serve(wf)
		r.until("it polls again", func() bool { return v.polled() > polls })
	}
	after := r.run(run.ID)
	same(r, "task and deadline", []any{after.TaskID, *after.Deadline}, []any{before.TaskID, *before.Deadline})
	v.hold(false)
	r.ends(run, workflow.Succeeded)
	same(r, "created, cancelled, open", v.ledger(), [3]int{1, 0, 0})
}

func TestTimeoutAndCancelStopTheTask(t *testing.T) {
	r, v := newRig(t), newVendor(true)
	short := workflow.New("short", steps.Remote("report", v.task()).Within(200*time.Millisecond).OrSkip(), note("after"))
	long := workflow.New("long", steps.Remote("scan", v.task()), steps.Finally("tidy", func(ctx context.Context, j *job) error {
		j.Name = string(workflow.Current(ctx).Outcome)
		return nil
	}))
	r.serve(short, long)
	timed, cancelled := r.start(short), r.start(long)
	r.untilPhase(cancelled.ID, "polling")
	r.ok(r.Cancel(r.ctx, cancelled.ID))
	same(r, "outcome in clean-up", r.ends(cancelled, workflow.Cancelled).Name, "cancelled")
	same(r, "log", r.ends(timed, workflow.Succeeded).Log, []string{"after"})
	same(r, "skipped", r.run(timed.ID).Skipped, []string{"report"})
	same(r, "created, cancelled, open", v.ledger(), [3]int{2, 2, 0})
}

func TestLimitsHoldAcrossWorkers(t *testing.T) {
	r, v := newRig(t), newVendor(true)
	account := &workflow.Account{Name: "acme", MaxTasks: 3, MaxInFlight: 2, MaxRate: workflow.Rate{N: 500, Per: time.Second}}
	wf := workflow.New("scan", steps.Remote("scan", v.task()).Using(account))
	r.serve(wf)
	r.serve(wf)
	runs, err := wf.StartMany(r.ctx, r.Client, make([]job, 20))
	r.ok(err)
	r.until("three are open", func() bool { return v.ledger()[2] == 3 })
	// The two workers race for the first slots, so any run may have one.
	r.until("the others wait", func() bool { return r.count(`SELECT count(*) FROM tarry.slots WHERE granted_at IS NULL`) == 17 })
	last := int64(r.count(`SELECT max(run_id) FROM tarry.slots WHERE granted_at IS NULL`))
	r.untilPhase(last, "slot")
	r.ok(r.Cancel(r.ctx, last))
	r.ends(wf.Handle(r.Client, last), workflow.Cancelled)
	v.hold(false)
	r.allSucceed(slices.DeleteFunc(runs, func(run workflow.Handle[job]) bool { return run.ID == last }))
	same(r, "most open", v.mostOpen, 3)
	same(r, "slots left", r.count(`SELECT count(*) FROM tarry.slots`), 0)
}

func TestUnknownCreateBlocksUntilAdopted(t *testing.T) {
	r, v := newRig(t), newVendor(false)
	task := v.task()
	create := task.Create
	task.Find, task.Create = nil, func(ctx context.Context, j *job, key string) (string, error) {
		create(ctx, j, key)
		return "", errors.New("connection reset")
	}
	wf := workflow.New("scan", steps.Remote("scan", task))
	r.serve(wf)
	run := r.start(wf)
	r.ends(run, workflow.Blocked)
	if err := r.Retry(r.ctx, workflow.RetryOptions{}, run.ID); !errors.Is(err, workflow.ErrSecondTask) {
		t.Fatalf("retry: got %v, want ErrSecondTask", err)
	}
	r.ok(r.Adopt(r.ctx, run.ID, "task-1"))
	same(r, "log", r.ends(run, workflow.Succeeded).Log, []string{"task-1"})
	same(r, "created, cancelled, open", v.ledger(), [3]int{1, 0, 0})
}

func TestOutputsOfAFailedTryDoNotCount(t *testing.T) {
	r := newRig(t)
	content := bytes.Repeat([]byte("\x00\xffreport"), 300_000)
	var tries atomic.Int32
	wf := workflow.New("save", steps.Do("save", func(ctx context.Context, _ *job) error {
		for range 3000 {
			workflow.Emit(ctx, workflow.Record{Kind: "finding", Class: "high", Data: []byte(`{"title":"a\u0000b"}`), Raw: content[:400]})
		}
		workflow.SaveFile(ctx, "report", "text/plain", bytes.NewReader(content))
		if tries.Add(1) == 1 {
			return errors.New("cut short")
		}
		return nil
	}))
	r.serve(wf)
	run := r.start(wf)
	r.ends(run, workflow.Succeeded)
	r.ok(r.Retry(r.ctx, workflow.RetryOptions{From: "save"}, run.ID))
	r.ends(run, workflow.Succeeded)
	n := 0
	for record, err := range r.Records(r.ctx, "finding", run.ID) {
		if r.ok(err); bytes.Equal(record.Raw, content[:400]) {
			n++
		}
	}
	same(r, "tries and records", []int{int(tries.Load()), n, r.count(`SELECT count(*) FROM tarry.records`)}, []int{3, 3000, 3000})
	same(r, "findings in SQL", r.count("SELECT count(*) FROM tarry.findings WHERE title = 'a\uFFFDb'"), 3000)
	file, err := r.OpenFile(r.ctx, run.ID, "report")
	r.ok(err)
	got, err := io.ReadAll(file)
	r.ok(err)
	same(r, "the file is whole", bytes.Equal(got, content), true)
}

func fanOut(child *workflow.Workflow[job], n, limit int, policy workflow.Policy) workflow.Step[job] {
	return steps.FanOut("each", child, steps.Each[job, job]{
		Limit: limit, OnFailure: policy,
		Inputs: func(context.Context, job) (inputs []job, _ error) {
			for i := range n {
				inputs = append(inputs, job{N: i, Name: string(rune('a' + i%26))})
			}
			return inputs, nil
		},
		Results: func(_ context.Context, j *job, results iter.Seq2[workflow.Result[job], error]) error {
			for result := range results {
				j.Name = j.Name[max(0, len(j.Name)-25):] + result.State.Name
			}
			return nil
		},
	})
}

func TestRetryOfParentRepeatsOnlyFailedChildren(t *testing.T) {
	r := newRig(t)
	var calls atomic.Int32
	var mended atomic.Bool
	child := workflow.New("child", steps.Do("work", func(_ context.Context, j *job) error {
		if calls.Add(1); j.N%3 == 1 && !mended.Load() {
			return workflow.Permanent(errors.New("no good"))
		}
		return nil
	}))
	parent := workflow.New("parent", fanOut(child, 7, 2, workflow.FinishAll))
	r.serve(parent)
	run := r.start(parent)
	r.ends(run, workflow.Failed)
	if got := r.run(run.ID).Error; !strings.HasPrefix(got, "2 of 7 children") {
		t.Errorf("the error is %q", got)
	}
	mended.Store(true)
	r.ok(r.Retry(r.ctx, workflow.RetryOptions{}, run.ID))
	same(r, "results", r.ends(run, workflow.Succeeded).Name, "abcdefg")
	same(r, "calls", calls.Load(), 9)
}

func TestCancelReachesNestedRuns(t *testing.T) {
	r, v := newRig(t), newVendor(true)
	leaf := workflow.New("leaf", steps.Remote("scan", v.task()))
	root := workflow.New("root", fanOut(workflow.New("branch", fanOut(leaf, 5, 2, workflow.StopAtFirst)), 3, 0, workflow.StopAtFirst))
	r.serve(root)
	run := r.start(root)
	r.until("six are open", func() bool { return v.ledger()[2] == 6 })
	r.ok(r.Cancel(r.ctx, run.ID))
	r.ends(run, workflow.Cancelled)
	same(r, "created, cancelled, open", v.ledger(), [3]int{6, 6, 0})
	same(r, "cancelled runs", r.count(`SELECT count(*) FROM tarry.runs WHERE state = 'cancelled'`), 19)
}
