package workflow_test

import (
	"context"
	"errors"
	"iter"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tarry-go/tarry/poller"
	"github.com/tarry-go/tarry/steps"
	"github.com/tarry-go/tarry/workflow"
	"github.com/tarry-go/tarry/workflow/workflowtest"
)

func TestRetryWhileCollectingRepeatsNoTask(t *testing.T) {
	r, env := jumping(t)
	v := env.Vendor(time.Minute)
	var mended atomic.Bool
	failing := func() error { return map[bool]error{false: errReset}[mended.Load()] }
	task := fakeTask(v)
	task.Collect = func(context.Context, *job, string) error { return failing() }
	scan := workflow.New("scan", steps.Remote("scan", task))
	parent := workflow.New("parent", steps.FanOut("each", workflow.New("child", steps.Remote("scan", fakeTask(v))), steps.Each[job, job]{
		Inputs:  func(context.Context, job) ([]job, error) { return make([]job, 3), nil },
		Results: func(context.Context, *job, iter.Seq2[workflow.Result[job], error]) error { return failing() },
	}))
	env.Serve(scan, parent)
	runs := []workflow.Handle[job]{r.start(scan), r.start(parent)}
	env.Advance(12 * time.Minute)
	mended.Store(true)
	r.ok(r.Retry(r.ctx, workflow.RetryOptions{}, runs[0].ID, runs[1].ID))
	env.Advance(time.Second)
	r.allSucceed(runs)
	same(r, "created", v.Ledger().Created, 4)
}

func TestOrphanBelowAParentGuardsItsRetry(t *testing.T) {
	for name, from := range map[string]string{"resumed": "", "from the step": "each"} {
		t.Run(name, func(t *testing.T) {
			r, env := jumping(t)
			v := env.Vendor(time.Hour)
			task := fakeTask(v)
			task.Cancel = nil
			wf := workflow.New("parent", fanOut(workflow.New("child", steps.Remote("scan", task)), 2, 1, workflow.StopAtFirst))
			env.Serve(wf)
			run := r.start(wf)
			env.Advance(time.Minute)
			r.failsWith(r.Retry(r.ctx, workflow.RetryOptions{}, run.ID+1), workflow.ErrSecondTask.Error())
			r.ok(r.Retry(r.ctx, workflow.RetryOptions{From: "each"}, run.ID))
			_, err := workflowtest.Wait(env, run)
			r.failsWith(err, "could not be stopped")
			if err := r.Retry(r.ctx, workflow.RetryOptions{From: from}, run.ID); !errors.Is(err, workflow.ErrSecondTask) {
				t.Fatalf("got %v, want ErrSecondTask", err)
			}
			same(r, "created", v.Ledger().Created, 1)
			r.ok(r.Retry(r.ctx, workflow.RetryOptions{From: from, RiskSecondTask: true}, run.ID))
			_, err = workflowtest.Wait(env, run)
			same(r, "error and created", []any{err, v.Ledger().Created}, []any{nil, 3})
		})
	}
}

func TestRetryOfCleanUpKeepsTheVerdict(t *testing.T) {
	wf := workflow.New("wf", note("a"), tidy())
	r, env := jumping(t, wf)
	run := r.start(wf)
	workflowtest.Wait(env, run)
	r.ok(r.Retry(r.ctx, workflow.RetryOptions{From: "tidy"}, run.ID))
	got, err := workflowtest.Wait(env, run)
	same(r, "log", []any{got.Log, err}, []any{[]string{"a", "tidy succeeded", "tidy succeeded"}, nil})
}

func TestRetryFromARenamedStepDropsItsOldOutputs(t *testing.T) {
	r, env := jumping(t)
	emit := func(ctx context.Context, _ *job) error {
		return workflow.Emit(ctx, workflow.Record{Kind: "finding", Class: "high"})
	}
	_, err := workflowtest.Run(env, workflow.New("wf", steps.Do("old", emit)), job{})
	r.ok(err)
	renamed := workflow.New("wf", steps.Do("new", emit).Was("old"))
	env.Serve(renamed)
	env.Advance(0)
	r.ok(r.Retry(r.ctx, workflow.RetryOptions{From: "new"}, 1))
	workflowtest.Wait(env, renamed.Handle(r.Client, 1))
	counts, err := r.CountRecords(r.ctx, "finding", 1)
	same(r, "findings", []any{counts["high"], err}, []any{1, nil})
}

func TestStepThatChangesKindInMidCallEndsItsRun(t *testing.T) {
	for name, want := range map[string]workflow.State{"clean-up": workflow.Succeeded, "remote": workflow.Failed} {
		t.Run(name, func(t *testing.T) {
			r, v := newRig(t), newVendor(false)
			old := workflow.New("wf", note("a"), steps.Do("tidy", func(context.Context, *job) error { return errReset }))
			worker, run := r.serve(old), r.start(old)
			r.untilPhase(run.ID, "calling")
			worker.stop()
			r.count(`UPDATE tarry.runs SET deadline = now() RETURNING 0`)
			r.serve(workflow.New("wf", note("a"), map[string]workflow.Step[job]{"clean-up": tidy(), "remote": steps.Remote("tidy", v.task())}[name]))
			r.ends(run, want)
		})
	}
}

func TestRepairsOfHeldBackChildrenDoNotStallTheirParent(t *testing.T) {
	r := newRig(t)
	wf := workflow.New("parent", fanOut(workflow.New("child", note("a")), 30, 1, workflow.FinishAll))
	r.serve(wf)
	run := r.start(wf)
	var children []int64
	for i := range int64(30) {
		children = append(children, run.ID+1+i)
	}
	r.until("the parent ends", func() bool {
		r.Extend(r.ctx, time.Hour, children...)
		return r.run(run.ID).State == workflow.Succeeded
	})
}

func TestGroupsDeadlineDoesNotRunWhileItWaitsForASlot(t *testing.T) {
	r, env := jumping(t)
	v := env.Vendor(40 * time.Minute)
	wf := workflow.New("scan", steps.Group("scan", note("reach"), steps.Remote("run", fakeTask(v))).
		Within(time.Hour).Using(&workflow.Account{Name: "acme", MaxTasks: 1}))
	env.Serve(wf)
	runs := r.startMany(wf, 4)
	env.Advance(5 * time.Hour)
	r.allSucceed(runs)
}

func TestGoneFromABatchIsNoVerdictOnItsTasks(t *testing.T) {
	r, v := newRig(t), newVendor(false)
	task := v.task()
	task.PollMany = func(context.Context, map[string]job) (map[string]poller.Status, error) {
		return nil, workflow.Gone(errors.New("status 404"))
	}
	wf := workflow.New("scan", steps.Remote("scan", task))
	r.serve(wf)
	r.allSucceed(r.startMany(wf, 3))
}

func TestLockedRowsHoldUpNoOtherRun(t *testing.T) {
	r, v := newRig(t), newVendor(true)
	limited := workflow.New("limited", steps.Remote("scan", v.task()).Using(&workflow.Account{Name: "acme", MaxTasks: 5}))
	free := workflow.New("free", note("a"), note("b"), note("c"))
	r.serveWith(workflow.WorkerConfig{Workflows: []workflow.Definition{limited, free}, Logger: quiet})
	runs := r.startMany(limited, 2)
	r.until("both are open", func() bool { return v.ledger()[2] == 2 })
	tx, err := r.conn().Begin(r.ctx)
	r.ok(err)
	_, err = tx.Exec(r.ctx, `SELECT FROM tarry.accounts FOR UPDATE; SELECT FROM tarry.runs WHERE id = 1 FOR UPDATE`)
	r.ok(err)
	v.hold(false)
	r.until("both are done at the vendor", func() bool { return v.ledger()[2] == 0 })
	r.allSucceed(r.startMany(free, 5))
	r.ok(tx.Rollback(r.ctx))
	r.allSucceed(runs)
}

func TestSlowIntentLeavesTheCreateItsWholeTimeout(t *testing.T) {
	r, v := newRig(t), newVendor(false)
	_, err := r.conn().Exec(r.ctx, `
		CREATE FUNCTION slow() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM pg_sleep(0.7); RETURN NEW; END';
		CREATE TRIGGER slow BEFORE INSERT ON tarry.tasks FOR EACH ROW WHEN (NEW.outcome = '') EXECUTE FUNCTION slow()`)
	r.ok(err)
	task := v.task()
	create := task.Create
	task.Create = func(ctx context.Context, j *job, key string) (string, error) {
		if deadline, _ := ctx.Deadline(); time.Until(deadline) < 400*time.Millisecond {
			t.Errorf("the create has only %s", time.Until(deadline))
		}
		return create(ctx, j, key)
	}
	wf := workflow.New("scan", steps.Remote("scan", task).Using(&workflow.Account{Name: "acme", CallTimeout: time.Second}))
	r.serve(wf)
	r.ends(r.start(wf), workflow.Succeeded)
}
