package workflow

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/tarry-go/tarry/poller/cron"
	"github.com/tarry-go/tarry/store"
)

// Defaults and limits of a [Schedule].
const (
	DefaultGrace   = 10 * time.Second
	DefaultCatchUp = 10
	DefaultKeep    = 1000
	MaxCatchUp     = 1000
	MaxKeep        = 1_000_000

	shortestPeriod = 100 * time.Millisecond
	longestPeriod  = 100 * 365 * 24 * time.Hour
)

// Missed says what becomes of firings that no worker was there for.
type Missed string

// The policies for missed firings. Each records how many got no run.
const (
	// MissedOnce starts one run for all of them.
	MissedOnce Missed = "once"
	// MissedSkip starts none.
	MissedSkip Missed = "skip"
	// MissedAll starts a run for each of the last CatchUp: one after another, or together with [OverlapAllow].
	MissedAll Missed = "all"
)

// Overlap says what becomes of a firing while an earlier run of its schedule has not ended.
type Overlap string

// The policies for overlap.
const (
	// OverlapSkip drops the firing.
	OverlapSkip Overlap = "skip"
	// OverlapQueue keeps one firing until the run ends, and drops further ones.
	OverlapQueue Overlap = "queue"
	// OverlapAllow starts another run.
	OverlapAllow Overlap = "allow"
	// OverlapCancel cancels the earlier run, and starts the new one when it has stopped.
	OverlapCancel Overlap = "cancel"
)

// Schedule starts runs of a workflow at set times. It needs a Name, a Workflow
// or a Func, and exactly one of Cron, Every, Delay and At.
type Schedule struct {
	Name     string
	Workflow string
	// Input is each run's input. Nil means {}.
	Input json.RawMessage
	// Func takes the place of a Workflow in [WorkerConfig.Schedules]. It becomes
	// a workflow with the schedule's name. Its error fails the run, with no retry;
	// it may repeat after a crash, and is cancelled after [DefaultTimeout].
	Func func(ctx context.Context) error

	// Cron is an expression that [cron.Parse] reads in Dialect and Zone.
	Cron    string
	Dialect cron.Dialect
	Zone    string
	// Every is a fixed rate. The first firing is at Start, or else one period from now.
	Every time.Duration
	// Delay is the time from the end of one run to the start of the next. The
	// first firing is at Start, or else one delay from now.
	Delay time.Duration
	// At fires once.
	At time.Time

	// Start and End, if set, are the earliest and latest firing times.
	Start, End time.Time
	// Times, if set, is how many runs it starts, not counting [Client.RunSchedule].
	Times int
	// Jitter puts each firing off by a random time up to this, but never past the next one.
	Jitter time.Duration

	// Missed is [MissedOnce] if empty.
	Missed Missed
	// CatchUp bounds [MissedAll]. Zero means [DefaultCatchUp].
	CatchUp int
	// Grace is how late a firing may be before it counts as missed. Zero means [DefaultGrace].
	Grace time.Duration
	// Overlap is [OverlapSkip] if empty.
	Overlap Overlap
	// Keep is how many lines of history it keeps. Zero means [DefaultKeep].
	Keep int
}

// Check says what is wrong with the schedule. It needs no database and reads no clock.
func (s Schedule) Check() error {
	_, err := s.rule()
	return err
}

// rule checks the schedule and fills in its defaults.
func (s Schedule) rule() (store.Rule, error) {
	if err := checkName("schedule", s.Name); err != nil {
		return store.Rule{}, err
	}
	r := store.Rule{
		Every: s.Every.Truncate(time.Millisecond), Delay: s.Delay.Truncate(time.Millisecond),
		At: store.At(s.At), Start: store.At(s.Start), End: store.At(s.End), Times: s.Times, Jitter: s.Jitter,
		Missed: string(cmp.Or(s.Missed, MissedOnce)), Grace: cmp.Or(s.Grace, DefaultGrace),
		Overlap: string(cmp.Or(s.Overlap, OverlapSkip)), Keep: cmp.Or(s.Keep, DefaultKeep),
	}
	if s.Missed == MissedAll {
		r.CatchUp = cmp.Or(s.CatchUp, DefaultCatchUp)
	}
	err := cmp.Or(s.checkWork(), s.checkTiming(), s.checkPolicies())
	if err == nil && s.Cron != "" {
		var parsed *cron.Schedule
		if parsed, err = s.parse(); err == nil {
			r.Cron, r.Dialect, r.Zone = parsed.String(), string(parsed.Dialect()), parsed.Zone()
		}
	}
	if err != nil {
		return r, &ScheduleError{s.Name, err}
	}
	return r, nil
}

// ScheduleError says what is wrong with a [Schedule] as it was given.
type ScheduleError struct {
	Name string
	Err  error
}

func (e *ScheduleError) Error() string { return fmt.Sprintf("schedule %q: %s", e.Name, e.Err) }

func (e *ScheduleError) Unwrap() error { return e.Err }

func (s Schedule) parse() (*cron.Schedule, error) {
	return cron.Parse(s.Cron, cron.Options{Dialect: s.Dialect, Zone: s.Zone})
}

func (s Schedule) input() json.RawMessage {
	if len(s.Input) == 0 {
		return json.RawMessage("{}")
	}
	return s.Input
}

func (s Schedule) checkWork() error {
	switch {
	case s.Func != nil && (s.Workflow != "" || s.Input != nil):
		return errors.New("a function takes no workflow or input")
	case s.Func != nil:
		return nil
	case s.Workflow == "":
		return errors.New("it needs a workflow")
	}
	return cmp.Or(checkName("workflow", s.Workflow), checkJSON(s.input()))
}

// kinds names those of Cron, Every, Delay and At that are set.
func (s Schedule) kinds() (kinds []string) {
	for kind, set := range map[string]bool{"cron": s.Cron != "", "every": s.Every != 0, "delay": s.Delay != 0, "at": !s.At.IsZero()} {
		if set {
			kinds = append(kinds, kind)
		}
	}
	slices.Sort(kinds)
	return kinds
}

func (s Schedule) checkTiming() error {
	period := cmp.Or(s.Every, s.Delay, shortestPeriod)
	switch kinds := s.kinds(); {
	case len(kinds) == 0:
		return errors.New("it needs one of cron, every, delay and at")
	case len(kinds) > 1:
		return fmt.Errorf("it has %s, and takes only one of them", strings.Join(kinds, " and "))
	case s.Cron == "" && (s.Dialect != "" || s.Zone != ""):
		return errors.New("a dialect or zone goes only with cron")
	case period < shortestPeriod || period > longestPeriod:
		return fmt.Errorf("%s is %s, and must be from %s to 100 years", kinds[0], period, shortestPeriod)
	case s.Times < 0:
		return fmt.Errorf("times is %d, and must not be negative", s.Times)
	case s.Jitter < 0 || s.Jitter > longestPeriod:
		return fmt.Errorf("jitter is %s, and must be from 0 to 100 years", s.Jitter)
	case !s.End.IsZero() && s.End.Before(s.Start):
		return errors.New("its end is before its start")
	case !s.At.IsZero() && (s.At.Before(s.Start) || !s.End.IsZero() && s.At.After(s.End)):
		return errors.New("at is not between its start and its end")
	}
	for _, t := range [...]time.Time{s.At, s.Start, s.End} {
		if !t.IsZero() && (t.Unix() <= 0 || t.UTC().Year() > 2199) {
			return fmt.Errorf("the time %s is not between 1970 and 2199", t.Format(time.RFC3339))
		}
	}
	return nil
}

func (s Schedule) checkPolicies() error {
	switch {
	case !slices.Contains([]Missed{"", MissedOnce, MissedSkip, MissedAll}, s.Missed):
		return fmt.Errorf("missed is %q, and must be once, skip or all", s.Missed)
	case !slices.Contains([]Overlap{"", OverlapSkip, OverlapQueue, OverlapAllow, OverlapCancel}, s.Overlap):
		return fmt.Errorf("overlap is %q, and must be skip, queue, allow or cancel", s.Overlap)
	case s.CatchUp != 0 && s.Missed != MissedAll:
		return errors.New("catch-up goes only with missed set to all")
	case s.CatchUp < 0 || s.CatchUp > MaxCatchUp:
		return fmt.Errorf("catch-up is %d, and must be from 1 to %d", s.CatchUp, MaxCatchUp)
	case s.Grace != 0 && s.Grace < time.Second || s.Grace > longestPeriod:
		return fmt.Errorf("grace is %s, and must be from 1s to 100 years", s.Grace)
	case s.Keep < 0 || s.Keep > MaxKeep:
		return fmt.Errorf("keep is %d, and must be from 1 to %d", s.Keep, MaxKeep)
	}
	return nil
}

// Timing describes when the schedule fires, such as "every 1h".
func (s Schedule) Timing() string {
	switch {
	case s.Cron != "":
		return strings.TrimSpace("cron " + s.Cron + " " + s.Zone)
	case s.Every != 0:
		return "every " + brief(s.Every)
	case s.Delay != 0:
		return brief(s.Delay) + " after each run"
	}
	return "at " + s.At.Format(time.RFC3339)
}

// brief writes "1h" for "1h0m0s".
func brief(d time.Duration) string {
	return strings.NewReplacer("h0m0s", "h", "m0s", "m").Replace(d.String())
}

// Upcoming returns the first n firing times that the schedule would have if it
// were added at from: before jitter, and in its zone. With a Delay only the
// first is known. If there is none, the error wraps [cron.ErrNever].
func (s Schedule) Upcoming(from time.Time, n int) ([]time.Time, error) {
	rule, err := s.rule()
	if err != nil {
		return nil, err
	}
	t := &firer{Turn: &store.Turn{Now: store.At(from)}}
	if err := cmp.Or(t.define(s, rule), t.checkFires()); err != nil {
		return nil, err
	}
	return t.upcoming(n), nil
}

func scheduleOf(s *store.Schedule) Schedule {
	r := s.Rule
	return Schedule{
		Name: s.Name, Workflow: s.Workflow, Input: s.Input, Cron: r.Cron, Dialect: cron.Dialect(r.Dialect), Zone: r.Zone,
		Every: r.Every, Delay: r.Delay, At: r.At.Time(), Start: r.Start.Time(), End: r.End.Time(), Times: r.Times, Jitter: r.Jitter,
		Missed: Missed(r.Missed), CatchUp: r.CatchUp, Grace: r.Grace, Overlap: Overlap(r.Overlap), Keep: r.Keep,
	}
}

// supersede clears what an edit of before has left over from choices that it replaced.
func (s *Schedule) supersede(before Schedule) {
	if len(s.kinds()) > 1 {
		s.Cron, s.Every, s.Delay = unless(before.Cron, s.Cron), unless(before.Every, s.Every), unless(before.Delay, s.Delay)
		s.At = unless(before.At, s.At)
	}
	if s.Cron == "" {
		s.Dialect, s.Zone = unless(before.Dialect, s.Dialect), unless(before.Zone, s.Zone)
	} else if _, err := s.parse(); err != nil && s.Cron != before.Cron {
		s.Dialect = unless(before.Dialect, s.Dialect)
	}
	if s.Missed != MissedAll {
		s.CatchUp = unless(before.CatchUp, s.CatchUp)
	}
}

// unless returns value, or zero if it is the old one.
func unless[T comparable](old, value T) (zero T) {
	if value == old {
		return zero
	}
	return value
}
