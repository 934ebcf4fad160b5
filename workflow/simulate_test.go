package workflow_test

import (
	"context"
	"testing"
	"time"

	"github.com/tarry-go/tarry/steps"
	"github.com/tarry-go/tarry/workflow"
	"github.com/tarry-go/tarry/workflow/internal/simulation"
)

func TestSimulatedClockOutlastsALostLease(t *testing.T) {
	r := newRig(t)
	wf := workflow.New("scan", steps.Remote("scan", newVendor(false).task()))
	worker, err := workflow.NewWorker(r.Client, workflow.WorkerConfig{Workflows: []workflow.Definition{wf}, Lease: time.Second})
	r.ok(err)
	clock, ended := &simulation.Clock{Ready: make(chan struct{})}, make(chan error)
	ctx, stop := context.WithCancel(r.ctx)
	go func() { ended <- worker.Run(simulation.With(ctx, clock)) }()
	defer func() {
		stop()
		r.ok(<-ended)
	}()
	<-clock.Ready
	_, err = r.conn().Exec(r.ctx, `UPDATE tarry.workers SET ended_at = now()`)
	r.ok(err)
	r.until("the clock works for its next identity", func() bool {
		return r.count(`SELECT max(id) FROM tarry.workers`) > 1 && clock.Pass(r.ctx, clock.Now(), func() bool { return true }) == nil
	})
	r.ends(r.start(wf), workflow.Succeeded)
}
