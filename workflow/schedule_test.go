package workflow_test

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tarry-go/tarry/poller/cron"
	"github.com/tarry-go/tarry/steps"
	"github.com/tarry-go/tarry/workflow"
	"github.com/tarry-go/tarry/workflow/workflowtest"
)

// shift takes N minutes, and fails if it has a name.
var shift = workflow.New("shift",
	steps.Branch("work", func(j job) workflow.Move { return workflow.Next().After(time.Duration(j.N) * time.Minute) }),
	steps.Do("finish", func(_ context.Context, j *job) error {
		if j.Name != "" {
			return workflow.Permanent(errors.New(j.Name))
		}
		return nil
	}))

func minutes(n int) json.RawMessage { return fmt.Appendf(nil, `{"N": %d}`, n) }

// roster has one schedule, "s", and time that jumps. Times are told in minutes since it was added.
type roster struct {
	*rig
	*workflowtest.Env
	added time.Time
}

func newRoster(t *testing.T, s workflow.Schedule) *roster {
	t.Parallel()
	env := workflowtest.New(t)
	env.Serve(shift)
	r := &roster{rig: &rig{T: t, Client: env.Client, ctx: workflow.WithActor(t.Context(), "ops")}, Env: env}
	s.Name, s.Workflow, s.Grace = "s", shift.Name(), cmp.Or(s.Grace, time.Minute)
	status, err := r.AddSchedule(r.ctx, s)
	r.ok(err)
	r.added = status.CreatedAt
	return r
}

func (r *roster) to(minute int) {
	r.Advance(r.added.Add(time.Duration(minute) * time.Minute).Sub(r.Now()))
}

// downUntil lets time pass with no worker for the schedule's workflow.
func (r *roster) downUntil(minute int) {
	r.Serve(workflow.New("other", note("a")))
	r.to(minute)
	r.Serve(shift)
	r.Advance(time.Second)
}

func (r *roster) minute(t time.Time) int { return int(t.Sub(r.added).Round(time.Minute) / time.Minute) }

func (r *roster) status() workflow.ScheduleStatus {
	r.Helper()
	status, err := r.Schedule(r.ctx, "s")
	r.ok(err)
	return status
}

func (r *roster) edit(edit func(*workflow.Schedule)) {
	r.Helper()
	_, err := r.EditSchedule(r.ctx, "s", func(s *workflow.Schedule) error { edit(s); return nil })
	r.ok(err)
}

func (r *roster) firings() []workflow.Firing {
	r.Helper()
	firings, err := r.Firings(r.ctx, "s", 0, 0)
	r.ok(err)
	slices.Reverse(firings)
	return firings
}

// expect compares the history, in which a run is "due@started outcome" and the rest "due outcome×count".
func (r *roster) expect(want string) {
	r.Helper()
	var lines []string
	for _, f := range r.firings() {
		if f.RunID != 0 {
			lines = append(lines, fmt.Sprintf("%d@%d %s", r.minute(f.Due), r.minute(f.StartedAt), f.Outcome))
		} else {
			lines = append(lines, fmt.Sprintf("%d %s×%d", r.minute(f.Due), f.Outcome, f.Count))
		}
	}
	same(r.rig, "history", strings.Join(lines, ", "), want)
}

func TestScheduleOverlap(t *testing.T) {
	t.Parallel()
	for overlap, want := range map[workflow.Overlap]string{
		"":                     "60@60 succeeded, 120 skipped×1, 180 skipped×1, 240@240 running",
		workflow.OverlapQueue:  "60@60 succeeded, 180 skipped×1, 120@210 running",
		workflow.OverlapAllow:  "60@60 succeeded, 120@120 running, 180@180 running, 240@240 running",
		workflow.OverlapCancel: "60@60 cancelled, 120@120 cancelled, 180@180 cancelled, 240@240 running",
	} {
		t.Run(string(overlap), func(t *testing.T) {
			r := newRoster(t, workflow.Schedule{Every: time.Hour, Input: minutes(150), Overlap: overlap})
			r.to(250)
			r.expect(want)
			switch first, second := r.firings()[0], r.firings()[1]; overlap {
			case "":
				same(r.rig, "reason", second.Reason, fmt.Sprintf("run %d had not ended", first.RunID))
				same(r.rig, "duration", first.Duration().Round(time.Minute), 150*time.Minute)
			case workflow.OverlapQueue:
				same(r.rig, "queued", r.status().Queued, 1)
			case workflow.OverlapCancel:
				same(r.rig, "error", first.Error, "cancelled by schedule s")
				same(r.rig, "began before the earlier run had stopped", second.StartedAt.Before(first.EndedAt), false)
			}
		})
	}
}

func TestScheduleAfterTwoWeeksDown(t *testing.T) {
	t.Parallel()
	const back = 14*24*60 + 20
	for name, c := range map[string]struct {
		workflow.Schedule
		want string
	}{
		"once": {workflow.Schedule{}, "60 missed×335, 20160@20180 succeeded, 20220@20220 running"},
		"skip": {workflow.Schedule{Missed: workflow.MissedSkip}, "60 missed×336, 20220@20220 running"},
		"all": {workflow.Schedule{Missed: workflow.MissedAll, CatchUp: 3},
			"60 missed×333, 20040@20180 succeeded, 20100@20190 succeeded, 20160@20200 succeeded, 20220@20220 running"},
		"all at once": {workflow.Schedule{Missed: workflow.MissedAll, CatchUp: 2, Overlap: workflow.OverlapAllow},
			"60 missed×334, 20100@20180 succeeded, 20160@20180 succeeded, 20220@20220 running"},
		"within grace": {workflow.Schedule{Missed: workflow.MissedSkip, Grace: 30 * time.Minute},
			"60 missed×335, 20160@20180 succeeded, 20220@20220 running"},
	} {
		t.Run(name, func(t *testing.T) {
			c.Every, c.Input = time.Hour, minutes(10)
			r := newRoster(t, c.Schedule)
			r.downUntil(back)
			r.to(back + 45)
			r.expect(c.want)
			same(r.rig, "firings counted", r.status().MissedCount+r.status().FiredCount, 337)
		})
	}
}

func TestFixedDelayCountsFromTheEndOfTheRun(t *testing.T) {
	r := newRoster(t, workflow.Schedule{Delay: time.Hour, Input: json.RawMessage(`{"N": 25, "Name": "no luck"}`), Times: 3})
	r.to(70)
	same(r.rig, "state and next firing", fmt.Sprint(r.status().State, " ", r.status().Next.IsZero()), "active true")
	r.Crash()
	r.to(600)
	r.expect("60@60 failed, 145@145 failed, 230@230 failed")
	same(r.rig, "state", r.status().State, workflow.ScheduleFinished)

	r.edit(func(s *workflow.Schedule) { s.Times = 4 })
	r.to(670)
	r.ok(r.Cancel(r.ctx, r.status().OpenRuns...))
	r.to(900)
	_, err := r.Prune(r.ctx, workflow.PruneOptions{OlderThan: time.Minute})
	r.ok(err)
	_, err = r.rig.Client.Run(r.ctx, r.firings()[0].RunID)
	same(r.rig, "pruned", errors.Is(err, workflow.ErrNotFound), true)
	r.expect("60@60 failed, 145@145 failed, 230@230 failed, 660@660 cancelled")
	same(r.rig, "what outlives the run", fmt.Sprint(r.firings()[0].Error, " ", r.firings()[0].Duration().Round(time.Minute)), "no luck 25m0s")
}

func TestSchedulePauseAndRunNow(t *testing.T) {
	r := newRoster(t, workflow.Schedule{Every: time.Hour, Input: minutes(10), Times: 2})
	r.to(90)
	r.ok(r.PauseSchedule(r.ctx, "s"))
	r.to(200)
	id, err := r.RunSchedule(r.ctx, "s")
	r.ok(err)
	_, err = r.RunSchedule(r.ctx, "s")
	same(r.rig, "a second run by hand is refused", errors.Is(err, workflow.ErrOverlap), true)
	same(r.rig, "label", r.run(id).Labels["schedule"], "s")
	same(r.rig, "pause", fmt.Sprint(r.status().State, " ", r.status().PausedBy, " ", r.status().Last.Reason), "paused ops run now by ops")
	r.to(270)
	r.ok(r.ResumeSchedule(r.ctx, "s"))
	r.to(500)
	r.expect("60@60 succeeded, 200@200 succeeded, 120 skipped×3, 300@300 succeeded")
}

func TestScheduleEdits(t *testing.T) {
	r := newRoster(t, workflow.Schedule{Every: time.Hour, Keep: 4})
	r.to(50)
	r.edit(func(s *workflow.Schedule) { s.Input = json.RawMessage(`{"Name": "edited"}`) })
	r.to(70)
	r.edit(func(s *workflow.Schedule) { s.Input, s.Delay = nil, 20*time.Minute })
	r.to(100)
	r.edit(func(s *workflow.Schedule) { s.At = r.added.Add(200 * time.Minute) })
	r.to(300)
	r.expect("60@60 failed, 90@90 succeeded, 200@200 succeeded")
	same(r.rig, "state", r.status().State, workflow.ScheduleFinished)

	r.edit(func(s *workflow.Schedule) {
		s.Every, s.Start, s.End = time.Hour, r.added.Add(400*time.Minute), r.added.Add(520*time.Minute)
	})
	r.to(900)
	r.expect("200@200 succeeded, 400@400 succeeded, 460@460 succeeded, 520@520 succeeded")
	page, err := r.Firings(r.ctx, "s", 6, 2)
	r.ok(err)
	same(r.rig, "page", []int64{page[0].Seq, page[1].Seq, int64(len(page))}, []int64{5, 4, 2})
	r.edit(func(s *workflow.Schedule) { s.Keep = 1 })
	r.expect("520@520 succeeded")

	r.ok(r.DeleteSchedule(r.ctx, "s"))
	_, err = r.Firings(r.ctx, "s", 0, 0)
	for _, err := range []error{err, r.DeleteSchedule(r.ctx, "s"), r.PauseSchedule(r.ctx, "s"), r.ResumeSchedule(r.ctx, "no\x00name")} {
		same(r.rig, fmt.Sprint("not found: ", err), errors.Is(err, workflow.ErrNotFound), true)
	}
}

func TestCronScheduleKeepsToItsZone(t *testing.T) {
	start := time.Date(2127, 3, 29, 0, 0, 0, 0, time.UTC)
	r := newRoster(t, workflow.Schedule{Cron: "TZ=Europe/Amsterdam 30 2 * * *", Start: start, Times: 3, Jitter: 10 * time.Minute})
	same(r.rig, "stored", fmt.Sprint(r.status().Timing(), " ", r.status().Dialect), "cron 30 2 * * * Europe/Amsterdam unix")
	upcoming := r.status().Upcoming(5)
	same(r.rig, "upcoming", upcoming, []time.Time{ // in the gap, 02:30 is 03:30
		start.Add(90 * time.Minute).In(upcoming[0].Location()),
		start.Add(24*time.Hour + 90*time.Minute).In(upcoming[0].Location()),
		start.Add(48*time.Hour + 30*time.Minute).In(upcoming[0].Location())})
	r.Advance(start.AddDate(0, 0, 10).Sub(r.Now()))
	firings := r.firings()
	same(r.rig, "firings", len(firings), 3)
	for i, f := range firings {
		if late := f.StartedAt.Sub(f.Due); !f.Due.Equal(upcoming[i]) || late < 0 || late > 11*time.Minute {
			t.Errorf("firing %d was due at %s, and started %s later", i, f.Due, late)
		}
	}
}

func TestBadSchedulesAreRefusedWithTheCause(t *testing.T) {
	r := newRig(t)
	type schedule = workflow.Schedule
	past, hour := time.Now().Add(-time.Hour), time.Hour
	for want, s := range map[string]schedule{
		"needs one of cron, every":       {},
		"has cron and every":             {Cron: "@daily", Every: hour},
		"zone goes only with cron":       {Every: hour, Zone: "UTC"},
		"every is -1h0m0s":               {Every: -hour},
		"delay is 1ms":                   {Delay: time.Millisecond},
		"Tuesday in spring and Monday":   {Cron: "0 0 9 ? * 2"},
		"has no day of month":            {Cron: "0 0 30 2 *"},
		"year field has no later match":  {Cron: "0 0 0 1 1 ? 2001"},
		"has passed":                     {At: past},
		"and before its end":             {Every: hour, End: past},
		"end is before its start":        {Every: hour, Start: past, End: past.Add(-hour)},
		"not between 1970 and 2199":      {At: past.AddDate(9000, 0, 0)},
		"must be once, skip or all":      {Every: hour, Missed: "some"},
		"must be skip, queue, allow":     {Every: hour, Overlap: "yes"},
		"catch-up goes only with missed": {Every: hour, CatchUp: 3},
		"catch-up is 1001":               {Every: hour, Missed: workflow.MissedAll, CatchUp: 1001},
		"times is -1":                    {Every: hour, Times: -1},
		"input is not JSON":              {Every: hour, Input: []byte("{")},
		"is not valid UTF-8":             {Every: hour, Input: []byte("\"\xff\"")},
		"function cannot be stored":      {Every: hour, Func: func(context.Context) error { return nil }},
	} {
		s.Name, s.Workflow = "s", "w"
		_, err := r.AddSchedule(r.ctx, s)
		if _, ok := errors.AsType[*workflow.ScheduleError](err); !ok || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want a ScheduleError with %q", err, want)
		}
	}
	same(r, "schedules left behind", r.count(`SELECT count(*) FROM tarry.schedules`), 0)

	good := schedule{Name: "s", Workflow: "w", Cron: "0 0 * * *", Input: []byte(`"\u0000"`)}
	_, err := r.AddSchedule(r.ctx, good)
	r.ok(err)
	_, err = r.AddSchedule(r.ctx, good)
	same(r, "a name that is taken", errors.Is(err, workflow.ErrExists), true)
	_, err = r.EditSchedule(r.ctx, "s", func(s *schedule) error { s.At = past; return nil })
	same(r, "an edit that would never fire", errors.Is(err, cron.ErrNever), true)
	status, err := r.EditSchedule(r.ctx, "s", func(s *schedule) error { s.Cron = "0 " + s.Cron; return nil })
	r.ok(err)
	same(r, "the dialect follows the expression", status.Dialect, cron.Spring)
}

func TestSchedulesAreListedInPages(t *testing.T) {
	r := newRig(t)
	for _, name := range []string{"d", "b%", "Ab", "c"} {
		_, err := r.AddSchedule(r.ctx, workflow.Schedule{Name: name, Workflow: fmt.Sprint("w", len(name)), Every: time.Hour})
		r.ok(err)
	}
	r.ok(r.PauseSchedule(r.ctx, "c"))
	for filter, want := range map[workflow.ScheduleFilter]string{
		{}: "[Ab b% c d]", {After: "Ab", Limit: 2}: "[b% c]", {Workflow: "w1"}: "[c d]",
		{State: workflow.SchedulePaused}: "[c]", {Contains: "B"}: "[Ab b%]", {Contains: "%"}: "[b%]",
	} {
		list, err := r.Schedules(r.ctx, filter)
		r.ok(err)
		var names []string
		for _, s := range list {
			names = append(names, s.Name)
		}
		same(r, fmt.Sprintf("%+v", filter), fmt.Sprint(names), want)
	}
}
