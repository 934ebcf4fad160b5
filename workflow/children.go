package workflow

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"iter"

	"github.com/tarry-go/tarry/store"
)

const resultsPage = 500

// spawn starts the step's children in the write that parks their parent.
func (r *run) spawn(l *lane) {
	r.startCalling()
	c, data := r.node.children, r.Data
	inputs, err := invoke(r, l, "inputs", DefaultTimeout, nil, func(ctx context.Context) ([]json.RawMessage, error) { return c.inputs(ctx, data) })
	spawn := &store.Spawn{Workflow: c.workflow.Name(), AtOnce: c.limit, StopAtFirst: c.onFailure == StopAtFirst}
	if err == nil {
		spawn.Inputs, err = r.checkChildren(inputs)
	}
	if err == nil {
		t := r.begin()
		t.Phase, t.TaskSeq, t.Spawn, t.News = store.Children, t.nextSeq(), spawn, store.News{}
		if len(inputs) > 0 {
			t.park()
		}
		r.due, err = 0, r.tryCommit(t)
	}
	if err != nil {
		r.retryOrFail(err, nil)
	}
}

func (r *run) checkChildren(inputs []json.RawMessage) ([][]byte, error) {
	switch {
	case r.depth >= MaxDepth:
		return nil, Permanent(fmt.Errorf("its children would be nested deeper than the limit of %d", MaxDepth))
	case len(inputs) > MaxChildren:
		return nil, Permanent(fmt.Errorf("there are %d children, and the limit is %d", len(inputs), MaxChildren))
	}
	checked := make([][]byte, len(inputs))
	for i, input := range inputs {
		if err := checkJSON(input); err != nil {
			return nil, Permanent(fmt.Errorf("child %d: %w", i+1, err))
		}
		checked[i] = input
	}
	return checked, nil
}

// gather ends the step when its children have decided it.
func (r *run) gather(l *lane) {
	c, data := r.node.children, r.Data
	if r.fanout.Failed > 0 && c.onFailure != Tolerate {
		r.childFailed()
		return
	}
	if r.Phase != store.Collecting {
		r.startCollecting(DefaultTimeout)
	}
	s, id, seq := r.tenure.store, r.ID, r.TaskSeq
	err := r.produce(l, "gather", r.Deadline, func(ctx context.Context) (p produced, err error) {
		if c.gather != nil {
			p.data, err = c.gather(ctx, data, results(ctx, s, id, seq))
		}
		return p, err
	}, nil)
	if err != nil {
		r.retryOrFail(err, nil)
	}
}

func (r *run) childFailed() {
	first, err := r.tenure.store.FirstFailure(r.tenure.open, r.ID, r.TaskSeq)
	if err != nil {
		r.troubled(err)
		return
	}
	t := r.begin()
	if t.IfNoCommands = true; len(first) == 0 { // it has been retried meanwhile
		t.Phase, t.RetryChildren = store.Children, t.TaskSeq
		t.park()
	} else if r.fanout.Total == 1 {
		t.fail(verdictOf(first[0]).Error())
	} else {
		t.fail(fmt.Sprintf("%d of %d children did not succeed; first, %s", r.fanout.Failed, r.fanout.Total, verdictOf(first[0])))
	}
	r.commit(t)
}

func results(ctx context.Context, s *store.Store, parent int64, seq int32) iter.Seq2[Result[json.RawMessage], error] {
	return func(yield func(Result[json.RawMessage], error) bool) {
		for from := int32(0); ; {
			page, err := s.Results(ctx, parent, seq, from, resultsPage)
			for _, child := range page {
				if !store.Ended(child.State) {
					err = cmp.Or(err, fmt.Errorf("child run %d has been retried, and has not ended yet", child.ID))
				}
			}
			if err != nil {
				yield(Result[json.RawMessage]{}, err)
				return
			}
			for _, child := range page {
				if !yield(Result[json.RawMessage]{child.ID, child.Data, verdictOf(child)}, nil) {
					return
				}
				from = child.Index + 1
			}
			if len(page) < resultsPage {
				return
			}
		}
	}
}
