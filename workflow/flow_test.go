package workflow_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/tarry-go/tarry/poller"
	"github.com/tarry-go/tarry/steps"
	"github.com/tarry-go/tarry/workflow"
	"github.com/tarry-go/tarry/workflow/workflowtest"
)

// jumping returns a rig whose worker's time jumps.
func jumping(t *testing.T, workflows ...workflow.Definition) (*rig, *workflowtest.Env) {
	t.Parallel()
	env := workflowtest.New(t)
	if len(workflows) > 0 {
		env.Serve(workflows...)
	}
	return &rig{T: t, Client: env.Client, ctx: t.Context()}, env
}

func fakeTask(v *workflowtest.Vendor) steps.Task[job] {
	return steps.Task[job]{
		Every:  poller.FixedDelay(10 * time.Minute),
		Create: func(ctx context.Context, _ *job, key string) (string, error) { return v.Create(ctx, key) },
		Find:   func(ctx context.Context, _ job, key string) (string, bool, error) { return v.Find(ctx, key) },
		Poll:   func(ctx context.Context, _ job, id string) (poller.Status, error) { return v.Poll(ctx, id) },
		Cancel: func(ctx context.Context, _ job, id string) error { return v.Cancel(ctx, id) },
	}
}

func tidy() workflow.Step[job] {
	return steps.Finally("tidy", func(ctx context.Context, j *job) error {
		j.Log = append(j.Log, "tidy "+string(workflow.Current(ctx).Outcome))
		return nil
	})
}

func (r *rig) failsWith(err error, reason string) {
	r.Helper()
	if err == nil || !strings.Contains(err.Error(), reason) {
		r.Errorf("got %v, want an error with %q", err, reason)
	}
}

func TestLoopsAreBounded(t *testing.T) {
	r, env := jumping(t)
	wf := workflow.New("loop", note("a").Revisits(2), steps.Branch("again", func(job) workflow.Move { return workflow.Goto("a").After(time.Hour) }), tidy())
	got, err := workflowtest.Run(env, wf, job{})
	r.failsWith(err, `gone back to "a" 2 times`)
	same(r, "log", got.Log, []string{"a", "a", "a", "tidy failed"})
}

func TestSleepAndDelayOutlastCrashesAndCanBeCutShort(t *testing.T) {
	wf := workflow.New("nap", note("a"), steps.Sleep[job]("nap", 24*time.Hour), note("b"))
	r, env := jumping(t, wf)
	began, full, woken := env.Now(), r.start(wf, workflow.Delay(time.Hour)), r.start(wf)
	env.Advance(59 * time.Minute)
	same(r, "states", []workflow.State{r.run(full.ID).State, r.run(woken.ID).State}, []workflow.State{workflow.Queued, workflow.Running})
	r.ok(r.PollNow(r.ctx, woken.ID))
	env.Crash()
	env.Advance(time.Hour)
	same(r, "phase after a webhook", r.run(woken.ID).Phase, "sleeping")
	r.ok(r.Wake(r.ctx, woken.ID))
	workflowtest.Wait(env, woken)
	same(r, "hours until the woken one ended", env.Now().Sub(began).Round(time.Hour), 2*time.Hour)
	got, err := workflowtest.Wait(env, full)
	r.ok(err)
	same(r, "log and hours", []any{got.Log, env.Now().Sub(began).Round(time.Hour)}, []any{[]string{"a", "b"}, 25 * time.Hour})
}

func TestRunDeadlineFlowsDownAndCleansUp(t *testing.T) {
	r, env := jumping(t)
	v := env.Vendor(10 * time.Hour)
	child := workflow.New("child", steps.Remote("scan", fakeTask(v)).OrSkip())
	got, err := workflowtest.Run(env, workflow.New("parent", fanOut(child, 5, 2, workflow.Tolerate).OrSkip(), note("never"), tidy()).Within(time.Hour), job{})
	r.failsWith(err, "the run's deadline passed")
	same(r, "log", got.Log, []string{"tidy failed"})
	same(r, "ledger", v.Ledger(), workflowtest.Ledger{Created: 2, Cancelled: 2})
}

func TestGroupSharesItsDeadlineAndItsFate(t *testing.T) {
	r, env := jumping(t)
	v := env.Vendor(40 * time.Minute)
	wf := workflow.New("chain", steps.Group("report", steps.Remote("make", fakeTask(v)), steps.Remote("convert", fakeTask(v)), note("never")).
		Within(time.Hour).OrSkip(), note("after"))
	got, err := workflowtest.Run(env, wf, job{})
	r.ok(err)
	same(r, "log and skipped", []any{got.Log, r.run(1).Skipped}, []any{[]string{"after"}, []string{"report"}})
	same(r, "ledger", v.Ledger(), workflowtest.Ledger{Created: 2, Cancelled: 1})
}

func TestRefusedCreatesStartNoDeadline(t *testing.T) {
	r, env := jumping(t)
	v := env.Vendor(5 * time.Minute)
	v.Outage(workflow.Throttled(errors.New("status 429"), 20*time.Minute))
	wf := workflow.New("scan", steps.Remote("scan", fakeTask(v)).Within(15*time.Minute))
	env.Serve(wf)
	run := r.start(wf)
	env.Advance(time.Hour)
	v.Outage(nil)
	_, err := workflowtest.Wait(env, run)
	r.ok(err)
}

func TestExtendSkipAndRetryOfALiveTask(t *testing.T) {
	r, env := jumping(t)
	v := env.Vendor(90 * time.Minute)
	wf := workflow.New("scan", note("a"), steps.Remote("scan", fakeTask(v)).Within(time.Hour), note("b"))
	env.Serve(wf)
	runs := r.startMany(wf, 3)
	env.Advance(30 * time.Minute)
	r.ok(r.Extend(r.ctx, time.Hour, runs[0].ID))
	r.ok(errors.Join(r.Skip(r.ctx, runs[1].ID), r.Skip(r.ctx, runs[1].ID))) // the second must not skip the next step too
	r.ok(r.Retry(r.ctx, workflow.RetryOptions{From: "a"}, runs[2].ID))
	env.Advance(3 * time.Hour)
	same(r, "extended", r.ends(runs[0], workflow.Succeeded).Log, []string{"a", "b"})
	same(r, "skipped", r.ends(runs[1], workflow.Succeeded).Log, []string{"a", "b"})
	same(r, "retried", r.ends(runs[2], workflow.Failed).Log, []string{"a", "a"})
	same(r, "ledger", v.Ledger(), workflowtest.Ledger{Created: 4, Cancelled: 3})
	r.ok(r.Skip(r.ctx, runs[2].ID))
	got, err := workflowtest.Wait(env, runs[2])
	same(r, "skipped after failing", []any{got.Log, err}, []any{[]string{"a", "a", "b"}, nil})
	r.failsWith(r.Retry(r.ctx, workflow.RetryOptions{From: "c"}, runs[0].ID), `no step "c": it has a, scan, b`)
	r.failsWith(r.Cancel(r.ctx, runs[0].ID, 99), "already ended as succeeded\nrun 99 not found")
}

func TestFirstFailureStopsTheOtherChildren(t *testing.T) {
	r, env := jumping(t)
	v := env.Vendor(10 * time.Hour)
	child := workflow.New("child", steps.Branch("choose", func(j job) workflow.Move {
		return map[bool]workflow.Move{true: workflow.Goto("nowhere").After(time.Hour)}[j.N == 1]
	}), steps.Remote("scan", fakeTask(v)))
	_, err := workflowtest.Run(env, workflow.New("parent", fanOut(child, 9, 3, workflow.StopAtFirst)), job{})
	r.failsWith(err, `no step "nowhere"`)
	same(r, "ledger", v.Ledger(), workflowtest.Ledger{Created: 2, Cancelled: 2})
}

func TestNestingHasALimit(t *testing.T) {
	r, env := jumping(t)
	wf := workflow.New("level", note("leaf"))
	for range workflow.MaxDepth + 1 {
		wf = workflow.New(wf.Name()+"+", steps.Child("child", wf, func(j job) job { return j }, nil))
	}
	_, err := workflowtest.Run(env, wf, job{})
	r.failsWith(err, "deeper than the limit of 16")
}

func TestTreeSurvivesCrashesEverywhere(t *testing.T) {
	t.Parallel()
	workflowtest.CrashEverywhere(t, func(t *testing.T, env *workflowtest.Env) {
		child := workflow.New("child", steps.Remote("scan", fakeTask(env.Vendor(time.Minute))).Using(&workflow.Account{Name: "acme", MaxTasks: 1}))
		got, err := workflowtest.Run(env, workflow.New("parent", fanOut(child, 2, 0, workflow.FinishAll), tidy()), job{})
		if err != nil || got.Name != "ab" || len(got.Log) != 1 {
			t.Errorf("got %+v, %v", got, err)
		}
	})
}
