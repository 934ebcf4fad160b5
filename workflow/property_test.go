package workflow_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	"github.com/tarry-go/tarry/steps"
	"github.com/tarry-go/tarry/workflow"
	"github.com/tarry-go/tarry/workflow/workflowtest"
)

var seeds = flag.Int("seeds", 12, "how many random workflows to play")

// dice is a seeded source that steps may share.
type dice struct {
	mu sync.Mutex
	*rand.Rand
}

func (d *dice) roll(n int) int {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.IntN(n)
}

// randomSteps makes steps of every kind. A task's create checks that the limit holds.
func randomSteps(t *testing.T, d *dice, v *workflowtest.Vendor, depth int) (list []workflow.Step[job]) {
	account := &workflow.Account{Name: "acme", MaxTasks: 3}
	remote := func(name string) workflow.Step[job] {
		task := fakeTask(v)
		task.Repeatable = d.roll(2) == 0
		task.Create = func(ctx context.Context, _ *job, key string) (string, error) {
			if _, found, _ := v.Find(ctx, key); found {
				t.Errorf("key %s was created twice", key)
			}
			switch d.roll(8) {
			case 0:
				return "", workflow.Refused(errReset)
			case 1:
				return "", errReset
			}
			id, err := v.Create(ctx, key)
			if running := v.Ledger().Running; running > account.MaxTasks {
				t.Errorf("%d tasks are running", running)
			}
			return map[bool]string{true: id}[d.roll(6) > 0], err
		}
		return steps.Remote(name, task).Within(time.Duration(20+d.roll(90)) * time.Minute).Using(account)
	}
	for i := range 2 + d.roll(3) {
		name := fmt.Sprint("s", i)
		var step workflow.Step[job]
		switch kind := d.roll(7); {
		case kind == 0:
			step = steps.Do(name, func(context.Context, *job) error {
				return []error{nil, nil, errReset, workflow.Permanent(errReset)}[d.roll(4)]
			})
		case kind == 1:
			step = steps.Sleep[job](name, time.Duration(d.roll(3000))*time.Second)
		case kind == 2:
			step = steps.Group(name, remote("a"), note("b"), remote("c")).Within(80 * time.Minute).Using(account)
		case kind <= 4 && depth == 0:
			step = fanOut(workflow.New("child-"+name, randomSteps(t, d, v, 1)...), d.roll(4), d.roll(3), workflow.Policy(d.roll(3)))
			step.Name = name
		default:
			step = remote(name)
		}
		step.Optional = d.roll(4) == 0
		list = append(list, step)
	}
	return append(list, tidy())
}

// Whatever the workflow, the vendor and the operator do, every run ends, no key
// is created twice, the limit holds, and nothing is left running or held.
func TestStateMachineKeepsItsPromises(t *testing.T) {
	for seed := range uint64(*seeds) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			r, env := jumping(t)
			d, v := &dice{Rand: rand.New(rand.NewPCG(seed, 1))}, env.Vendor(45*time.Minute)
			wf := workflow.New("root", randomSteps(t, d, v, 0)...).Within(time.Duration(2+d.roll(8)) * time.Hour)
			env.Serve(wf)
			runs := r.startMany(wf, 3)
			for range 15 {
				env.Advance(time.Duration(d.roll(1500)) * time.Second)
				r.meddle(d, env)
			}
			for _, run := range runs {
				_, err := workflowtest.Wait(env, run)
				if e, ok := errors.AsType[*workflow.RunError](err); err != nil && (!ok || e.State == workflow.Blocked) {
					t.Error(err)
				}
			}
			env.Advance(48 * time.Hour) // for children that were retried on their own
			open, err := r.List(r.ctx, workflow.Filter{States: []workflow.State{workflow.Queued, workflow.Running, workflow.Blocked}})
			r.ok(err)
			same(r, "open runs", open, nil)
			limits, err := r.Limits(r.ctx)
			r.ok(err)
			for _, limit := range limits {
				same(r, "slots taken and awaited", []int{limit.Tasks, limit.Waiting}, []int{0, 0})
			}
		})
	}
}

// meddle does something at random to some run. Many are refused, which is fine.
func (r *rig) meddle(d *dice, env *workflowtest.Env) {
	all, err := r.List(r.ctx, workflow.Filter{})
	r.ok(err)
	id := all[d.roll(len(all))].ID
	err = []func() error{
		func() error { return r.Cancel(r.ctx, id) },
		func() error { return r.Retry(r.ctx, workflow.RetryOptions{}, id) },
		func() error { return r.Retry(r.ctx, workflow.RetryOptions{}, id) },
		func() error { return r.Retry(r.ctx, workflow.RetryOptions{From: fmt.Sprint("s", d.roll(2))}, id) },
		func() error { return r.Skip(r.ctx, id) },
		func() error { return r.Extend(r.ctx, time.Hour, id) },
		func() error { return r.Wake(r.ctx, id) },
		func() error { env.Crash(); return nil },
	}[d.roll(8)]()
	if _, refused := errors.AsType[*workflow.RepairError](err); !refused {
		r.ok(err)
	}
}
