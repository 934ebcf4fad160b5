package workflow_test

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tarry-go/tarry/poller"
	"github.com/tarry-go/tarry/steps"
	"github.com/tarry-go/tarry/workflow"
)

// threeWorkers each hold at most a third of n runs.
func (r *rig) threeWorkers(n int, workflows ...workflow.Definition) {
	for range 3 {
		r.serveWith(workflow.WorkerConfig{Workflows: workflows, Capacity: (n + 2) / 3})
	}
}

func TestCallsInFlightAreLimitedAcrossWorkers(t *testing.T) {
	for name, limit := range map[string]int32{"fewer than workers": 1, "more than workers": 5} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			var inFlight, excess atomic.Int32
			wf := workflow.New("work", steps.Do("work", func(context.Context, *job) error {
				if inFlight.Add(1) > limit {
					excess.Add(1)
				}
				time.Sleep(10 * time.Millisecond)
				inFlight.Add(-1)
				return nil
			}).Using(&workflow.Account{Name: "acme", MaxInFlight: int(limit)}))
			r.threeWorkers(15, wf)
			r.allSucceed(r.startMany(wf, 60))
			same(r, "calls over the limit", excess.Load(), 0)
		})
	}
}

func TestRateIsLimitedAcrossWorkers(t *testing.T) {
	r := newRig(t)
	var requests atomic.Int32
	wf := workflow.New("work", steps.Do("work", func(ctx context.Context, _ *job) error {
		for range 2 {
			if err := workflow.Pace(ctx); err != nil {
				return err
			}
			requests.Add(1)
		}
		return nil
	}).Using(&workflow.Account{Name: "acme", MaxRate: workflow.Rate{N: 40, Per: time.Second}}))
	r.threeWorkers(45, wf)
	began := time.Now()
	r.startMany(wf, 45)
	r.until("all are sent", func() bool {
		sent := int(requests.Load())
		if allowed := 40 * (1 + int(time.Since(began)/time.Second)); sent > allowed {
			t.Fatalf("%d requests were sent when %d were allowed", sent, allowed)
		}
		return sent == 90
	})
}

func TestRetryAfterAndPauseHoldEveryWorkerAndNoOtherAccount(t *testing.T) {
	for _, operator := range []bool{true, false} {
		t.Run(map[bool]string{true: "pause", false: "retry after"}[operator], func(t *testing.T) {
			r, v, other := newRig(t), newVendor(true), newVendor(false)
			var throttle atomic.Bool
			task := v.task()
			poll := task.Poll
			task.Poll = func(ctx context.Context, j job, id string) (poller.Status, error) {
				if throttle.Swap(false) {
					return poller.Status{}, workflow.Throttled(errors.New("status 429"), time.Hour)
				}
				return poll(ctx, j, id)
			}
			wf := workflow.New("scan", steps.Remote("scan", task).Using(&workflow.Account{Name: "acme"}))
			elsewhere := workflow.New("elsewhere", steps.Remote("scan", other.task()).Using(&workflow.Account{Name: "other"}))
			r.threeWorkers(9, wf, elsewhere)
			runs := r.startMany(wf, 8)
			r.until("all are open", func() bool { return v.ledger()[2] == 8 })
			if throttle.Store(!operator); operator {
				r.ok(r.PauseAccount(r.ctx, "acme"))
			}
			r.until("the polls stop", func() bool {
				polls := v.polled()
				time.Sleep(time.Second)
				return v.polled() == polls
			})
			polls := v.polled()
			r.ends(r.start(elsewhere), workflow.Succeeded)
			same(r, "polls while held", v.polled()-polls, 0)
			v.hold(false)
			r.ok(r.ResumeAccount(r.ctx, "acme"))
			r.allSucceed(runs)
		})
	}
}

func TestStopsAreNotStarvedByPolls(t *testing.T) {
	r, v := newRig(t), newVendor(true)
	task := v.task()
	task.Every = poller.FixedDelay(time.Millisecond)
	wf := workflow.New("scan", steps.Remote("scan", task).Using(&workflow.Account{Name: "acme", MaxRate: workflow.Rate{N: 100, Per: time.Second}}))
	r.serve(wf)
	runs := r.startMany(wf, 30)
	r.until("all are open", func() bool { return v.ledger()[2] == 30 })
	r.ok(r.Cancel(r.ctx, runs[0].ID))
	r.ends(runs[0], workflow.Cancelled)
	same(r, "created, cancelled, open", v.ledger(), [3]int{30, 1, 29})
}

func TestSlotsGoInOrderAndAGroupKeepsItsOwn(t *testing.T) {
	r, v := newRig(t), newVendor(false)
	var mu sync.Mutex
	var order []int64
	task := v.task()
	create := task.Create
	task.Create = func(ctx context.Context, j *job, key string) (string, error) {
		mu.Lock()
		defer mu.Unlock()
		order = append(order, workflow.Current(ctx).RunID)
		return create(ctx, j, key)
	}
	wf := workflow.New("scan", steps.Group("scan", steps.Remote("crawl", task), note("between"), steps.Remote("audit", task)).
		Using(&workflow.Account{Name: "acme", MaxTasks: 1}))
	runs := r.startMany(wf, 5)
	r.serve(wf)
	r.allSucceed(runs)
	same(r, "order", order, []int64{1, 1, 2, 2, 3, 3, 4, 4, 5, 5})
}
