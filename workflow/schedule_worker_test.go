package workflow_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/tarry-go/tarry/steps"
	"github.com/tarry-go/tarry/store"
	"github.com/tarry-go/tarry/store/pgtest"
	"github.com/tarry-go/tarry/workflow"
)

var tick = workflow.New("tick", note("tick"))

func (r *rig) schedule(name string) workflow.ScheduleStatus {
	r.Helper()
	status, err := r.Schedule(r.ctx, name)
	if !errors.Is(err, workflow.ErrNotFound) {
		r.ok(err)
	}
	return status
}

func TestDeclaredScheduleKeepsItsTimerAndPause(t *testing.T) {
	r := newRig(t)
	deploys := 0
	deploy := func(s workflow.Schedule) workflow.ScheduleStatus {
		deploys++
		marker := workflow.Schedule{Name: fmt.Sprint("deploy", deploys), Workflow: "tick", Every: time.Hour}
		s.Name, s.Workflow = "s", "tick"
		defer r.serveWith(workflow.WorkerConfig{Workflows: []workflow.Definition{tick}, Schedules: []workflow.Schedule{s, marker}}).stop()
		r.until("the schedules are stored", func() bool { return r.schedule(marker.Name).Declared })
		return r.schedule("s")
	}
	next := deploy(workflow.Schedule{Every: time.Hour}).Next
	_, err := r.EditSchedule(r.ctx, "s", func(s *workflow.Schedule) error { s.Times = 7; return nil })
	r.ok(err)
	s := deploy(workflow.Schedule{Every: time.Hour})
	same(r, "after a restart", fmt.Sprint(s.Next, s.Times), fmt.Sprint(next, 7))
	s = deploy(workflow.Schedule{Every: time.Hour, Times: 9})
	same(r, "after a change that leaves the timing", fmt.Sprint(s.Next, s.Times), fmt.Sprint(next, 9))
	r.ok(r.PauseSchedule(r.ctx, "s"))
	s = deploy(workflow.Schedule{Cron: "@daily"})
	same(r, "after a change of timing", fmt.Sprint(s.State, " ", s.Timing()), "paused cron @daily UTC")
}

func TestBadDeclarationsAreRefused(t *testing.T) {
	r := newRig(t)
	good := workflow.Schedule{Name: "s", Workflow: "tick", Every: time.Hour}
	for want, schedules := range map[string][]workflow.Schedule{
		`two schedules are named "s"`:    {good, good},
		`does not serve workflow "tock"`: {{Name: "s", Workflow: "tock", Every: time.Hour}},
		`unknown field "Nmae"`:           {{Name: "s", Workflow: "tick", Every: time.Hour, Input: []byte(`{"Nmae": ""}`)}},
		`two workflows are named "tick"`: {{Name: "tick", Every: time.Hour, Func: func(context.Context) error { return nil }}},
	} {
		_, err := workflow.NewWorker(r.Client, workflow.WorkerConfig{Workflows: []workflow.Definition{tick}, Schedules: schedules})
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestFunctionThatFailsIsCalledAgainAtItsNextFiring(t *testing.T) {
	r := newRig(t)
	outcomes := make(chan func() error, 3)
	outcomes <- func() error { return errors.New("disk full") }
	outcomes <- func() error { panic("oops") }
	outcomes <- func() error { return nil }
	r.serveWith(workflow.WorkerConfig{Logger: zap.NewNop(), Schedules: []workflow.Schedule{
		{Name: "tidy", Delay: 100 * time.Millisecond, Times: 3, Func: func(context.Context) error { return (<-outcomes)() }}}})
	r.until("a run succeeds", func() bool { last := r.schedule("tidy").Last; return last != nil && last.Outcome == "succeeded" })
	firings, err := r.Firings(r.ctx, "tidy", 0, 0)
	r.ok(err)
	if len(firings) != 3 || firings[2].Error != "disk full" || !strings.Contains(firings[1].Error, "oops") {
		t.Errorf("the history is %+v", firings)
	}
}

func TestWorkerWithOnlyFiresNoSchedule(t *testing.T) {
	r := newRig(t)
	_, err := r.AddSchedule(r.ctx, workflow.Schedule{Name: "s", Workflow: "tick", At: time.Now()})
	r.ok(err)
	run := r.start(tick, workflow.Delay(time.Second))
	r.serveWith(workflow.WorkerConfig{Workflows: []workflow.Definition{tick}, Only: []int64{run.ID}})
	r.ends(run, workflow.Succeeded)
	overdue, err := r.ownStore().OverdueSchedules(r.ctx, 0, 0)
	r.ok(err)
	same(r, "overdue and fired", fmt.Sprint(len(overdue), r.schedule("s").FiredCount), "1 0")
	r.serve(tick)
	r.until("it has fired", func() bool { return r.schedule("s").FiredCount == 1 })
}

func (r *rig) ownStore() *store.Store {
	s, err := store.Open(r.ctx, r.url, nil, "")
	r.ok(err)
	r.Cleanup(s.Close)
	return s
}

func TestSchedulesHeldUpByABlockedRun(t *testing.T) {
	r := newRig(t)
	task := newVendor(false).task()
	task.Find, task.Create = nil, func(context.Context, *job, string) (string, error) { return "", errors.New("connection reset") }
	r.serveWith(workflow.WorkerConfig{Logger: zap.NewNop(), Workflows: []workflow.Definition{workflow.New("lost", steps.Remote("scan", task))},
		Schedules: []workflow.Schedule{
			{Name: "delay", Workflow: "lost", Delay: 100 * time.Millisecond},
			{Name: "once", Workflow: "lost", Every: 100 * time.Millisecond, Times: 1},
			{Name: "rate", Workflow: "lost", Every: 100 * time.Millisecond}}})
	var held []store.HeldUpSchedule
	s := r.ownStore()
	r.until("two are held up", func() bool {
		blocked := r.count(`SELECT count(*) FROM tarry.runs WHERE state = 'blocked'`)
		var err error
		held, err = s.HeldUpSchedules(r.ctx, 0)
		r.ok(err)
		return blocked == 3 && len(held) >= 2 && held[len(held)-1].Skipped >= 2
	})
	same(r, "held up", fmt.Sprint(len(held), held[0].Name, held[0].BlockedID), fmt.Sprint(2, "delay", r.schedule("delay").OpenRuns[0]))
	r.ok(r.Cancel(r.ctx, held[0].RunID, held[1].RunID))
	r.until("both fire again", func() bool { return r.schedule("delay").FiredCount == 2 && r.schedule("rate").FiredCount == 2 })
}

func TestSchedulesInAnotherSchema(t *testing.T) {
	r := newRig(t)
	client, err := workflow.Connect(r.ctx, workflow.Config{URL: r.url, Schema: "other"})
	r.ok(err)
	t.Cleanup(client.Close)
	r.Client = client
	r.serveWith(workflow.WorkerConfig{Workflows: []workflow.Definition{tick},
		Schedules: []workflow.Schedule{{Name: "s", Workflow: "tick", Delay: 100 * time.Millisecond, Times: 2}}})
	r.until("it has finished", func() bool { return r.schedule("s").State == workflow.ScheduleFinished })
	same(r, "runs", r.count(`SELECT count(*) FROM other.runs`), 2)
}

// scheduleWorkerURL makes the test binary a worker for that database.
const scheduleWorkerURL = "TARRY_TEST_SCHEDULE_WORKER"

func (r *rig) serveTicks() (crash func()) {
	return r.serveWith(workflow.WorkerConfig{Workflows: []workflow.Definition{tick}, Lease: 2 * time.Second, Logger: zap.NewNop()}).crash
}

func (r *rig) spawnTicks() (kill func()) {
	cmd := exec.CommandContext(r.ctx, os.Args[0], "-test.run=^TestFiveWorkersStartOneRunPerFiring$")
	cmd.Env = append(os.Environ(), scheduleWorkerURL+"="+r.url)
	r.ok(cmd.Start())
	kill = func() {
		cmd.Process.Kill()
		cmd.Wait()
	}
	r.Cleanup(kill)
	return kill
}

// Three workers are in this process and two in their own, all behind PgBouncer, where no notification arrives.
func TestFiveWorkersStartOneRunPerFiring(t *testing.T) {
	if url := os.Getenv(scheduleWorkerURL); url != "" {
		r := rigAt(t, url)
		r.serveTicks()
		<-r.ctx.Done()
		return
	}
	t.Parallel()
	url := pgtest.URL(t)
	r, direct := rigAt(t, pgtest.Bouncer(t, url)), rigAt(t, url)
	const schedules, times, period = 20, 40, 100 * time.Millisecond
	starts := []func() func(){r.serveTicks, r.serveTicks, r.serveTicks, r.spawnTicks, r.spawnTicks}
	var kills []func()
	for _, start := range starts {
		kills = append(kills, start())
	}
	// Every fourth has a fixed delay. The others keep to one grid, wherever an edit moves their start on it.
	origin := time.Now().Truncate(time.Second).Add(-time.Hour)
	for i := range schedules {
		s := workflow.Schedule{Name: fmt.Sprint(i), Workflow: "tick", Every: period, Start: origin, Times: times, Overlap: workflow.OverlapAllow, Grace: time.Hour}
		if i%4 == 0 {
			s.Every, s.Delay, s.Times = 0, period, 5
		}
		_, err := r.AddSchedule(r.ctx, s)
		r.ok(err)
	}
	random := rand.New(rand.NewPCG(1, 2))
	for round := 0; direct.count(`SELECT count(*) FROM tarry.schedules WHERE due_at IS NOT NULL AND rule ? 'every'`) > 0; round++ {
		victim := round % len(kills)
		kills[victim]()
		kills[victim] = starts[victim]()
		for range 15 {
			_, err := r.EditSchedule(r.ctx, fmt.Sprint(random.IntN(schedules)), func(s *workflow.Schedule) error {
				if s.Input = minutes(round); s.Every != 0 && random.IntN(2) == 0 {
					s.Start = s.Start.Add(-period)
				}
				return nil
			})
			if _, finished := errors.AsType[*workflow.ScheduleError](err); !finished {
				r.ok(err)
			}
			time.Sleep(10 * time.Millisecond)
		}
	}
	const want = schedules/4*5 + schedules/4*3*times
	r.until("all runs have ended", func() bool {
		return direct.count(`SELECT count(*) FROM tarry.firings WHERE outcome = 'succeeded'`) >= want
	})
	same(r, "runs", direct.count(`SELECT count(*) FROM tarry.runs`), want)
	same(r, "firings with a run of their own", direct.count(`
		SELECT count(DISTINCT (f.schedule_id, f.due_at)) FROM tarry.firings f
		JOIN tarry.runs r ON r.id = f.run_id AND (r.labels ->> 'due')::timestamptz = date_trunc('milliseconds', f.due_at)`), want)
	same(r, "firings that are early, or not one period after the one before", direct.count(`
		SELECT count(*) FROM (
		    SELECT f.at, f.due_at, CASE WHEN rule ? 'every' THEN lag(f.due_at) OVER w ELSE lag(f.ended_at) OVER w END AS previous
		    FROM tarry.firings f JOIN tarry.schedules s ON s.id = f.schedule_id WINDOW w AS (PARTITION BY s.id ORDER BY f.seq)) f
		WHERE at < due_at OR due_at <> previous + $1::interval`, period), 0)
}

func TestAScheduleThatIsNoLongerDeclaredIsPointedOut(t *testing.T) {
	r := newRig(t)
	core, logs := observer.New(zap.WarnLevel)
	deploy := func(schedules ...workflow.Schedule) served {
		return r.serveWith(workflow.WorkerConfig{Workflows: []workflow.Definition{tick}, Schedules: schedules, Logger: zap.New(core)})
	}
	warnings := func() int { return logs.FilterMessageSnippet("no running worker declares").Len() }
	fires := func() {
		n := r.schedule("s").FiredCount
		r.until("it fires", func() bool { return r.schedule("s").FiredCount > n+1 })
	}
	s := workflow.Schedule{Name: "s", Workflow: "tick", Every: 100 * time.Millisecond}
	old := deploy(s)
	fires()
	r.ok(errOf(r.EditSchedule(r.ctx, "s", func(s *workflow.Schedule) error { s.Keep = 5; return nil })))
	r.ok(errOf(r.AddSchedule(r.ctx, workflow.Schedule{Name: "by-hand", Workflow: "tick", Every: time.Hour})))
	without := deploy()
	fires()
	same(r, "while one worker still declares it", fmt.Sprint(r.schedule("s").Undeclared, warnings()), "false 0")

	old.stop()
	r.until("a firing is warned of", func() bool { return warnings() > 0 })
	same(r, "undeclared", fmt.Sprint(r.schedule("s").Undeclared, r.schedule("by-hand").Undeclared), "true false")
	r.ok(errOf(r.EditSchedule(r.ctx, "s", func(s *workflow.Schedule) error { s.Every = time.Hour; return nil })))
	without.stop()
	same(r, "with no worker to ask", r.schedule("s").Undeclared, false)

	logs.TakeAll()
	deploy()
	r.until("a worker warns when it starts", func() bool { return warnings() == 1 })
	deploy(s)
	r.until("it is declared again", func() bool { return !r.schedule("s").Undeclared })
	same(r, "the edit", r.schedule("s").Every, time.Hour)
}
