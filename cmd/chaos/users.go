package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/tarry-go/tarry/vendors"
	"github.com/tarry-go/tarry/workflow"
)

// placeOrders starts and cancels the runs. What has come due meanwhile goes in
// one call, so a slow database makes larger batches and no backlog.
func (t *trial) placeOrders(ctx context.Context) error {
	cancelAt := map[int64]time.Time{}
	for next := 0; (next < len(t.orders) || len(cancelAt) > 0) && pause(ctx, 50*time.Millisecond); {
		due := map[account][]int{} // estates have none
		for ; next < len(t.orders) && t.orders[next].at <= time.Since(t.began); next++ {
			a := t.subjects[t.orders[next].target].account
			due[a] = append(due[a], next)
		}
		for a, orders := range due {
			if err := insist(ctx, func() error { return t.start(ctx, a, orders) }); err != nil {
				return err
			}
			for _, i := range orders {
				if after := t.orders[i].cancelAfter; after >= 0 {
					cancelAt[t.started[i]] = time.Now().Add(after)
				}
			}
		}
		ids := slices.DeleteFunc(slices.Collect(maps.Keys(cancelAt)), func(id int64) bool { return time.Now().Before(cancelAt[id]) })
		if err := insist(ctx, func() error { return t.cancel(ctx, ids) }); err != nil {
			return err
		}
		for _, id := range ids {
			delete(cancelAt, id)
		}
	}
	return nil
}

// start is safe to repeat, thanks to the keys.
func (t *trial) start(ctx context.Context, a account, orders []int) error {
	if a == "" {
		return startAll(ctx, t, t.flows.estate, orders, func(o order) estate { return o.estate })
	}
	return startAll(ctx, t, t.flows.vendor[a].Scan, orders, func(o order) vendors.Scan { return vendors.Scan{Target: o.target} })
}

func startAll[S any](ctx context.Context, t *trial, w *workflow.Workflow[S], orders []int, input func(order) S) error {
	var states []S
	var keys []string
	for _, i := range orders {
		states, keys = append(states, input(t.orders[i])), append(keys, t.orders[i].key)
	}
	runs, err := w.StartMany(ctx, t.client, states, workflow.Key(keys...))
	for n, run := range runs {
		t.started[orders[n]] = run.ID
	}
	return err
}

func (t *trial) cancel(ctx context.Context, ids []int64) error {
	if len(ids) == 0 {
		return nil
	}
	err := t.client.Cancel(ctx, ids...)
	if _, tooLate := errors.AsType[*workflow.RepairError](err); tooLate {
		return nil
	}
	return err
}

// insist tries again while the database is down.
func insist(ctx context.Context, try func() error) error {
	for began := time.Now(); ; {
		err := try()
		if err == nil {
			return nil
		}
		if time.Since(began) > patience || !pause(ctx, 250*time.Millisecond) {
			return fmt.Errorf("the client did not get through to the database: %w", err)
		}
	}
}

// rescue is the person who reads the list of stuck runs, and looks at the scanner where a run cannot.
func (t *trial) rescue(ctx context.Context) {
	stuck, _ := t.client.StuckRuns(ctx, workflow.Thresholds{}) // asked again soon
	for _, s := range stuck {
		if s.State != workflow.Blocked || t.helped[s.ID].Equal(s.Since) {
			continue
		}
		target := targetOf(s.Run)
		t.scanner.mu.Lock()
		scans := t.scanner.book.scansOf(target)
		t.scanner.mu.Unlock()
		var err error
		var count *int
		switch {
		case s.Cause == workflow.CauseCrashing:
			count, err = &t.blamed, t.client.Retry(ctx, workflow.RetryOptions{}, s.ID)
		case s.Cause != workflow.CauseCreateUnknown || t.subjects[target].account != blind:
			continue // it should not be blocked, and will count as lost
		case len(scans) > 0:
			count, err = &t.adopted, t.client.Adopt(ctx, s.ID, scans[0].id)
		default:
			count, err = &t.retried, t.client.Retry(ctx, workflow.RetryOptions{RiskSecondTask: true}, s.ID)
		}
		if err == nil {
			*count++
			t.helped[s.ID] = s.Since
		}
	}
}
