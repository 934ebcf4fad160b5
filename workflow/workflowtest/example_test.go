package workflowtest_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/tarry-go/tarry/poller"
	"github.com/tarry-go/tarry/steps"
	"github.com/tarry-go/tarry/workflow"
	"github.com/tarry-go/tarry/workflow/workflowtest"
)

type Job struct{ Video, Output string }

// Encoder is what the workflow needs of its vendor.
type Encoder interface {
	Create(ctx context.Context, key string) (string, error)
	Find(ctx context.Context, key string) (string, bool, error)
	Poll(ctx context.Context, id string) (poller.Status, error)
	Cancel(ctx context.Context, id string) error
}

func encode(api Encoder) *workflow.Workflow[Job] {
	return workflow.New("encode", steps.Remote("encode", steps.Task[Job]{
		Create:  func(ctx context.Context, _ *Job, key string) (string, error) { return api.Create(ctx, key) },
		Find:    func(ctx context.Context, _ Job, key string) (string, bool, error) { return api.Find(ctx, key) },
		Poll:    func(ctx context.Context, _ Job, id string) (poller.Status, error) { return api.Poll(ctx, id) },
		Cancel:  func(ctx context.Context, _ Job, id string) error { return api.Cancel(ctx, id) },
		Collect: func(_ context.Context, j *Job, id string) error { j.Output = id + ".mp4"; return nil },
		Timeout: 4 * time.Hour,
	}))
}

func TestSlowEncodeIsStopped(t *testing.T) {
	env := workflowtest.New(t)
	vendor := env.Vendor(5 * time.Hour)
	_, err := workflowtest.Run(env, encode(vendor), Job{Video: "talk.mov"})
	if failure, ok := errors.AsType[*workflow.RunError](err); !ok || failure.Reason != "timed out at 80%" {
		t.Errorf("got %v, want a timeout", err)
	}
	if got := vendor.Ledger(); got != (workflowtest.Ledger{Created: 1, Cancelled: 1}) {
		t.Errorf("the vendor saw %+v", got)
	}
}

func TestEncodeSurvivesCrashes(t *testing.T) {
	workflowtest.CrashEverywhere(t, func(t *testing.T, env *workflowtest.Env) {
		job, err := workflowtest.Run(env, encode(env.Vendor(time.Hour)), Job{Video: "talk.mov"})
		if err != nil || job.Output != "1.mp4" {
			t.Errorf("got %+v, %v", job, err)
		}
	})
}
