package workflowtest

import (
	"context"
	"errors"
	"strconv"
	"sync"
	"time"

	"github.com/tarry-go/tarry/poller"
	"github.com/tarry-go/tarry/workflow"
)

// Vendor is a fake service whose tasks take a set time, by the Env's clock. Put
// it behind the interface that your steps call. Like most real ones, it makes a
// new task for each Create, whatever the key.
type Vendor struct {
	env *Env

	mu      sync.Mutex
	takes   time.Duration
	failure string
	outage  error
	tasks   []fakeTask
}

type fakeTask struct {
	key, failure string
	began, ends  time.Time
	cancelled    bool
}

// Vendor returns a new fake whose tasks take the given time.
func (e *Env) Vendor(takes time.Duration) *Vendor {
	v := &Vendor{env: e, takes: takes}
	e.mu.Lock()
	defer e.mu.Unlock()
	e.vendors = append(e.vendors, v)
	return v
}

// Fail makes the tasks that are created from now on end with this reason, or succeed if it is empty.
func (v *Vendor) Fail(reason string) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.failure = reason
}

// Outage makes every call do nothing and return err, until it is called with nil.
func (v *Vendor) Outage(err error) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.outage = err
}

// Create starts a task. Ids count from "1".
func (v *Vendor) Create(_ context.Context, key string) (id string, err error) {
	now := v.env.Now()
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.outage != nil {
		return "", v.outage
	}
	v.tasks = append(v.tasks, fakeTask{key: key, failure: v.failure, began: now, ends: now.Add(v.takes)})
	return strconv.Itoa(len(v.tasks)), nil
}

// Find returns the first task that was created with the key.
func (v *Vendor) Find(_ context.Context, key string) (id string, found bool, err error) {
	v.mu.Lock()
	defer v.mu.Unlock()
	for i, task := range v.tasks {
		if task.key == key && v.outage == nil {
			return strconv.Itoa(i + 1), true, nil
		}
	}
	return "", false, v.outage
}

// Poll says how a task is. Its progress grows evenly.
func (v *Vendor) Poll(_ context.Context, id string) (poller.Status, error) {
	now := v.env.Now()
	v.mu.Lock()
	defer v.mu.Unlock()
	task, err := v.task(id)
	switch {
	case err != nil:
		return poller.Status{}, err
	case task.cancelled:
		return poller.Failed("cancelled"), nil
	case now.Before(task.ends):
		return poller.Working().WithProgress(100 * now.Sub(task.began).Seconds() / v.takes.Seconds()), nil
	case task.failure != "":
		return poller.Failed(task.failure), nil
	}
	return poller.Done(), nil
}

// Cancel stops a task, if it still runs.
func (v *Vendor) Cancel(_ context.Context, id string) error {
	now := v.env.Now()
	v.mu.Lock()
	defer v.mu.Unlock()
	task, err := v.task(id)
	if err == nil && now.Before(task.ends) {
		task.cancelled = true
	}
	return err
}

func (v *Vendor) task(id string) (*fakeTask, error) {
	if v.outage != nil {
		return nil, v.outage
	}
	if n, err := strconv.Atoi(id); err == nil && n >= 1 && n <= len(v.tasks) {
		return &v.tasks[n-1], nil
	}
	return nil, workflow.Gone(errors.New("there is no task " + strconv.Quote(id)))
}

// Ledger counts a vendor's tasks.
type Ledger struct{ Created, Cancelled, Running int }

// Ledger returns the counts as they are now.
func (v *Vendor) Ledger() (l Ledger) {
	now := v.env.Now()
	v.mu.Lock()
	defer v.mu.Unlock()
	for _, task := range v.tasks {
		if l.Created++; task.cancelled {
			l.Cancelled++
		} else if now.Before(task.ends) {
			l.Running++
		}
	}
	return l
}
