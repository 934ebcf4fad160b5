package workflow_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/tarry-go/tarry/poller"
	"github.com/tarry-go/tarry/steps"
	"github.com/tarry-go/tarry/store/pgtest"
	"github.com/tarry-go/tarry/vendors"
	"github.com/tarry-go/tarry/vendors/rest"
	"github.com/tarry-go/tarry/workflow"
)

var dumpTo = flag.String("dump", "", "write a dump of the present stored format to this `file`, with the pg_dump on the PATH")

// stored lists the runs in a dump, by key: their state and phase there, and how they end.
var stored = []struct {
	key, standing string
	ends          workflow.State
}{
	{"succeeded", "succeeded/", workflow.Succeeded},
	{"failed", "failed/", workflow.Failed},
	{"cancelled", "cancelled/", workflow.Cancelled},
	{"orphaned", "cancelled/", workflow.Cancelled},
	{"blocked", "blocked/creating", workflow.Succeeded},
	{"calling", "running/calling", workflow.Succeeded},
	{"sleeping", "running/sleeping", workflow.Succeeded},
	{"creating", "running/creating", workflow.Succeeded},
	{"polling", "running/polling", workflow.Succeeded},
	{"collecting", "running/collecting", workflow.Succeeded},
	{"stopping", "running/stopping", workflow.Cancelled},
	{"children", "running/children", workflow.Succeeded},
	{"cleaning", "running/calling", workflow.Failed},
	{"slot", "running/slot", workflow.Succeeded},
	{"delayed", "queued/sleeping", workflow.Succeeded},
	{"reopened", "queued/reopened", workflow.Succeeded},
	{"queued", "queued/", workflow.Succeeded},
}

// storedWorkflow holds each run where its name says, if it is making a dump. Otherwise all goes well.
func storedWorkflow(dumping bool) *workflow.Workflow[job] {
	const century = 100 * 365 * 24 * time.Hour
	at := func(j job, names ...string) bool {
		return dumping && strings.Contains(" "+strings.Join(names, " ")+" ", " "+j.Name+" ")
	}
	errorAt := func(j job, err error, names ...string) error { return map[bool]error{true: err}[at(j, names...)] }
	task := steps.Task[job]{
		Every: poller.FixedDelay(50 * time.Millisecond), Timeout: century, CollectTimeout: century, StopTimeout: century,
		Create: func(_ context.Context, j *job, _ string) (string, error) {
			return map[bool]string{false: "task-" + j.Name}[at(*j, "creating", "blocked")], nil
		},
		Find: func(_ context.Context, j job, _ string) (string, bool, error) {
			return "task-" + j.Name, true, errors.Join(errorAt(j, errReset, "creating"), errorAt(j, workflow.Permanent(errReset), "blocked"))
		},
		Poll: func(_ context.Context, j job, _ string) (poller.Status, error) {
			return poller.DoneIf(!at(j, "polling", "stopping", "cancelled", "orphaned", "child")).WithProgress(40), nil
		},
		Collect: func(_ context.Context, j *job, _ string) error { return errorAt(*j, errReset, "collecting") },
		Cancel: func(_ context.Context, j job, _ string) error {
			return errors.Join(errorAt(j, errReset, "stopping"), errorAt(j, workflow.Permanent(errReset), "orphaned"))
		},
	}
	return workflow.New("stored",
		steps.Do("call", func(_ context.Context, j *job) error {
			return errors.Join(errorAt(*j, errReset, "calling"), errorAt(*j, workflow.Permanent(errReset), "failed", "reopened", "cleaning"))
		}).Within(century),
		steps.Branch("nap", func(j job) workflow.Move {
			return map[bool]workflow.Move{true: workflow.Next().After(century)}[at(j, "sleeping")]
		}),
		steps.Group("scan", steps.Remote("run", task)).Within(century).Using(&workflow.Account{Name: "acme", MaxTasks: 6}),
		steps.FanOut("each", workflow.New("stored-child", steps.Remote("scan", task)), steps.Each[job, job]{
			Limit: 1,
			Inputs: func(_ context.Context, j job) ([]job, error) {
				return map[bool][]job{true: {{Name: "child"}, {Name: "child"}}}[j.Name == "children"], nil
			},
		}),
		steps.Finally("tidy", func(_ context.Context, j *job) error { return errorAt(*j, errReset, "cleaning") }).Within(century),
	)
}

func (r *rig) byKey(key string) workflow.Run {
	r.Helper()
	runs, err := r.List(r.ctx, workflow.Filter{Key: key})
	if r.ok(err); len(runs) != 1 {
		r.Fatalf("%d runs have the key %q", len(runs), key)
	}
	return runs[0]
}

func standing(run workflow.Run) string { return string(run.State) + "/" + run.Phase }

// A dump is never changed once its format is released.
func TestReleasedFormatsOpenAndTheirRunsFinish(t *testing.T) {
	t.Parallel()
	dumps, _ := filepath.Glob("../testdata/stored/*.sql")
	if len(dumps) == 0 {
		t.Fatal("there is no dump")
	}
	for _, dump := range dumps {
		t.Run(filepath.Base(dump), func(t *testing.T) {
			r := &rig{T: t, url: pgtest.URL(t), ctx: t.Context()}
			script, err := os.ReadFile(dump)
			r.ok(err)
			_, err = r.conn().PgConn().Exec(r.ctx, string(script)).ReadAll()
			r.ok(err)
			r = rigAt(t, r.url)
			for _, want := range stored {
				same(r, want.key, standing(r.byKey(want.key)), want.standing)
			}
			r.checkStoredScan(r.byKey("scan").ID)
			schedule, err := r.Schedule(r.ctx, "nightly")
			r.ok(err)
			same(r, "schedule", []any{schedule.Cron, schedule.Zone, schedule.State, schedule.Last.Outcome}, []any{"30 2 * * *", "Europe/Paris", "paused", "succeeded"})

			notices := make(chan workflow.Notice, 100)
			r.serveWith(workflow.WorkerConfig{Workflows: []workflow.Definition{storedWorkflow(false)}, Logger: quiet,
				Hooks: []workflow.Hook{{Name: "pager", Notify: func(_ context.Context, n workflow.Notice) error { notices <- n; return nil }}}})
			r.ok(errors.Join(r.Adopt(r.ctx, r.byKey("blocked").ID, "task-blocked"), r.Settle(r.ctx, r.byKey("orphaned").ID),
				r.Wake(r.ctx, r.byKey("sleeping").ID, r.byKey("delayed").ID)))
			for _, want := range stored {
				r.ends(storedWorkflow(false).Handle(r.Client, r.byKey(want.key).ID), want.ends)
			}
			same(r, "the id of the task that was polling", r.count(`SELECT count(*) FROM tarry.tasks WHERE remote_id = 'task-polling'`), 1)
			r.count(`WITH n AS (UPDATE tarry.notices SET due_at = now()) SELECT 0`)
			r.until("the notice that was owed arrives", func() bool { return len(notices) > 0 && (<-notices).Key == "succeeded" })
		})
	}
}

func (r *rig) checkStoredScan(id int64) {
	var findings []string
	for f, err := range vendors.Findings(r.ctx, r.Client, id) {
		r.ok(err)
		findings = append(findings, fmt.Sprintf("%s|%s|%s|%s", f.Title, f.Severity, f.Host, f.Raw))
	}
	same(r, "findings", findings, []string{`Old TLS|high|example.com|{"title":"Old TLS","severity":"high"}`})
	file, err := vendors.OpenReport(r.ctx, r.Client, id)
	r.ok(err)
	report, err := io.ReadAll(file)
	same(r, "report", []any{string(report), err}, []any{"report\x00\xff", nil})
}

func storedScanner(r *rig) *vendors.Vendor {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		io.WriteString(w, map[bool]string{true: "report\x00\xff", false: `{"id": 1, "status": "done", "findings": [{"title":"Old TLS","severity":"high"}]}`}[request.URL.Path == "/download"])
	}))
	r.Cleanup(server.Close)
	create := rest.Create{Call: rest.Call{Post: "/tasks"}, ID: "id"}
	poll := rest.Poll{Call: rest.Call{Get: "/tasks/{id}"}, Status: "status", Done: []string{"done"}}
	scanner, err := rest.New(rest.Config{
		Settings: vendors.Settings{URL: server.URL},
		Scan:     rest.Scan{Create: create, Poll: poll},
		Result:   &rest.Result{Call: rest.Call{Get: "/findings"}, Items: "findings"},
		Report:   &rest.Report{Create: create, Poll: poll, Download: rest.Download{Call: rest.Call{Get: "/download"}}},
	})
	r.ok(err)
	vendor, err := vendors.New("fake", scanner)
	r.ok(err)
	return vendor
}

// This fills a database on every run, so that it still works when the next dump is needed.
func TestEveryStateAndPhaseCanBeStored(t *testing.T) {
	r, wf := newRig(t), storedWorkflow(true)
	r.ctx = workflow.WithActor(r.ctx, "operator")
	vendor := storedScanner(r)
	worker := r.serveWith(workflow.WorkerConfig{Name: "worker", Workflows: []workflow.Definition{wf, vendor.Scan}, Logger: quiet,
		Hooks: []workflow.Hook{{Name: "pager", Notify: func(context.Context, workflow.Notice) error { return errReset }}}})
	scan, err := vendor.Scan.Start(r.ctx, r.Client, vendors.Scan{Target: "example.com"}, workflow.Key("scan"), workflow.Label("team", "red"))
	r.ok(err)
	_, err = r.AddSchedule(r.ctx, workflow.Schedule{Name: "nightly", Workflow: "stored", Cron: "30 2 * * *", Zone: "Europe/Paris"})
	r.ok(err)
	fired, err := r.RunSchedule(r.ctx, "nightly")
	r.ok(errors.Join(err, r.PauseSchedule(r.ctx, "nightly"), r.Wait(r.ctx, scan.ID, fired)))
	r.checkStoredScan(scan.ID)
	start := func(key string) int64 {
		run, err := wf.Start(r.ctx, r.Client, job{Name: key}, workflow.Key(key), workflow.Delay(map[string]time.Duration{"delayed": 1e6 * time.Hour}[key]))
		r.ok(err)
		return run.ID
	}
	r.Wait(r.ctx, start("reopened"))
	r.untilPhase(start("children"), "children")
	for _, want := range stored {
		if want.key == "reopened" {
			worker.crash()
			r.ok(r.Retry(r.ctx, workflow.RetryOptions{}, r.byKey(want.key).ID))
		}
		if id := start(want.key); want.ends == workflow.Cancelled {
			r.untilPhase(id, "polling")
			r.ok(r.Cancel(r.ctx, id))
		}
		r.until(want.key+" is "+want.standing, func() bool { return standing(r.byKey(want.key)) == want.standing })
	}
	if *dumpTo != "" {
		dump, err := exec.Command("pg_dump", "--no-owner", "--no-privileges", "--column-inserts", "--rows-per-insert=1000", r.url).Output()
		r.ok(err)
		r.ok(os.WriteFile(*dumpTo, regexp.MustCompile(`(?m)^(--.*|\\.*|)\n`).ReplaceAll(dump, nil), 0o644))
	}
}
