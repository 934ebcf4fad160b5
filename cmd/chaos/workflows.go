package main

import (
	"context"
	"fmt"
	"time"

	"github.com/tarry-go/tarry/steps"
	"github.com/tarry-go/tarry/vendors"
	"github.com/tarry-go/tarry/vendors/rest"
	"github.com/tarry-go/tarry/workflow"
)

// account is one way of using the scanner.
type account string

const (
	findable   account = "findable"   // a lost create is looked up
	idempotent account = "idempotent" // a lost create is sent again
	blind      account = "blind"      // a lost create needs a person
	limited    account = "limited"    // findable, with limits
	hasty      account = "hasty"      // findable, and every scan times out
)

var accounts = []account{findable, idempotent, blind, limited, hasty}

const (
	// Freezes outlast findTimeout and two settling times, so a create can be given up while its sender sleeps.
	findTimeout = 2 * time.Second
	settle      = 500 * time.Millisecond
	workerKey   = "X-Worker"
)

func (a account) finds() bool { return a != idempotent && a != blind }

func (a account) timeout() time.Duration {
	if a == hasty {
		return 4 * time.Second
	}
	return time.Hour
}

func (a account) config(f form, url, worker string) rest.Config {
	create := func(path, field, value string) rest.Create {
		body := map[string]string{"name": "{key}", field: value}
		return rest.Create{Call: rest.Call{Post: path, JSON: body}, ID: "id", Idempotent: a == idempotent}
	}
	poll := rest.Poll{Call: rest.Call{Get: "/tasks/{id}"}, Status: "status", Progress: "progress", Done: []string{"done"}, Failed: []string{"failed", "stopped"}}
	cancel := &rest.Cancel{Call: rest.Call{Delete: "/tasks/{id}"}}
	c := rest.Config{
		Settings: vendors.Settings{URL: url + "/" + string(a), Settle: settle},
		Headers:  map[string]string{workerKey: worker},
		Scan: rest.Scan{
			Timing: vendors.Timing{Every: 300 * time.Millisecond, Timeout: a.timeout()},
			Create: create("/scans", "target", "{target}"), Poll: poll, Cancel: cancel,
		},
		Result: &rest.Result{Call: rest.Call{Get: "/tasks/{scan_id}/result"}, Items: "findings"},
		Report: &rest.Report{
			ReportTiming: vendors.ReportTiming{Timing: vendors.Timing{Every: 200 * time.Millisecond}},
			Create:       create("/reports", "scan", "{scan_id}"), Poll: poll, Cancel: cancel,
			Download: rest.Download{Call: rest.Call{Get: "/tasks/{id}/download"}},
		},
	}
	if a.finds() {
		find := &rest.Find{Call: rest.Call{Get: "/tasks", Query: map[string]string{"name": "{key}"}}, ID: "tasks.0.id"}
		c.Scan.Find, c.Report.Find, c.RequestTimeout = find, find, findTimeout
	}
	if a == limited {
		c.MaxTasks, c.MaxInFlight, c.MaxRate = f.MaxTasks, f.MaxInFlight, fmt.Sprintf("%d/s", f.MaxRate)
	}
	return c
}

// estate is a tree of three generations: it scans its sites, each with a child
// for each target, and then its gateways, of which the first to fail stops the rest.
type estate struct {
	Sites    []vendors.Batch
	Gateways []vendors.Scan
}

type workflows struct {
	vendor map[account]*vendors.Vendor
	estate *workflow.Workflow[estate]
	all    []workflow.Definition
}

func newWorkflows(f form, url, worker string) (*workflows, error) {
	w := &workflows{vendor: map[account]*vendors.Vendor{}}
	for _, a := range accounts {
		scanner, err := rest.New(a.config(f, url, worker))
		if err != nil {
			return nil, err
		}
		if w.vendor[a], err = vendors.New(string(a), scanner); err != nil {
			return nil, err
		}
		w.all = append(w.all, w.vendor[a].Workflows()...)
	}
	w.estate = workflow.New("estate",
		steps.FanOut("sites", w.vendor[findable].ScanAll, steps.Each[estate, vendors.Batch]{
			Inputs: func(_ context.Context, e estate) ([]vendors.Batch, error) { return e.Sites, nil },
			Limit:  2, OnFailure: workflow.Tolerate,
		}),
		steps.FanOut("gateways", w.vendor[limited].Scan, steps.Each[estate, vendors.Scan]{
			Inputs: func(_ context.Context, e estate) ([]vendors.Scan, error) { return e.Gateways, nil },
		}))
	w.all = append(w.all, w.estate)
	return w, nil
}
