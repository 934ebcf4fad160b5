package workflow

import (
	"context"
	"errors"

	"github.com/tarry-go/tarry/poller"
	"github.com/tarry-go/tarry/store"
)

var errNoCancel = Permanent(errors.New("the step has no way to cancel its task"))

// stopTask cancels the step's task. One that cannot be stopped becomes an orphan.
func (r *run) stopTask(l *lane) {
	outcome, err := r.cancelTask(l)
	if err != nil && r.excused(err) {
		return
	}
	t := r.begin()
	switch {
	case err == nil:
		t.closeTask(outcome)
	case IsPermanent(err) || r.Deadline.Reached(t.now):
		t.orphan(err.Error())
	default:
		r.troubled(err)
		return
	}
	t.leave(*t.Memo.Then)
	r.commit(t)
}

func (r *run) cancelTask(l *lane) (outcome string, err error) {
	n, data, id := r.node, r.Data, r.task.RemoteID
	if err = errNoCancel; n.task.cancel != nil {
		_, err = invoke(r, l, "cancel", n.account.CallTimeout, nil, func(ctx context.Context) (struct{}, error) {
			return struct{}{}, n.task.cancel(ctx, data, id)
		})
		if err == nil || is(err, gone) {
			return store.TaskStopped, nil
		}
		if is(err, throttled) || errors.Is(err, errInterrupted) {
			return "", err
		}
		if r.tenure.lanes[n].gate.pace(r.tenure.open) != nil {
			return "", errInterrupted
		}
	}
	// Many vendors refuse to cancel what has already ended.
	status, pollErr := r.ask(l, n.account.CallTimeout)
	switch {
	case is(pollErr, gone):
		return store.TaskGone, nil
	case pollErr != nil && IsPermanent(err) && !IsPermanent(pollErr), errors.Is(pollErr, errInterrupted):
		return "", pollErr
	case pollErr != nil || !status.Ended():
		return "", err
	case status.State == poller.StateFailed:
		return store.TaskFailed, nil
	}
	return store.TaskStopped, nil
}
