package poller

import (
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"time"

	"github.com/robfig/cron/v3"
)

// DefaultPeriod is the fixed delay that the zero [Cadence] stands for.
const DefaultPeriod = 10 * time.Second

type rhythm uint8

const (
	unset rhythm = iota
	fixedDelay
	fixedRate
	backoff
	adaptive
	calendar
)

// Cadence says when to ask again. The first call is made at once, or on the
// schedule for [Cron], unless [Cadence.After] delays it.
type Cadence struct {
	rhythm            rhythm
	shortest, longest time.Duration
	schedule          cron.Schedule
	initial           time.Duration
	times             int
}

// FixedDelay waits d from the end of one call to the start of the next.
func FixedDelay(d time.Duration) Cadence {
	return Cadence{rhythm: fixedDelay, shortest: d, longest: d}
}

// FixedRate starts a call every d. A call that overruns is followed by one
// call at once, never by a burst.
func FixedRate(d time.Duration) Cadence {
	return Cadence{rhythm: fixedRate, shortest: d, longest: d}
}

// Backoff doubles the wait from first up to longest, and takes up to a fifth
// off each at random so that pollers started together drift apart.
func Backoff(first, longest time.Duration) Cadence {
	return Cadence{rhythm: backoff, shortest: first, longest: longest}
}

// Adaptive asks rarely while the finish is far off and often when it is near,
// within the given waits. It estimates the finish from the job's progress and
// age, or from its age alone when polls give no progress.
func Adaptive(shortest, longest time.Duration) Cadence {
	return Cadence{rhythm: adaptive, shortest: shortest, longest: longest}
}

// Cron calls at the times of a schedule, such as one from package
// [github.com/tarry-go/tarry/poller/cron]. Times that pass during a call are skipped.
func Cron(schedule cron.Schedule) Cadence { return Cadence{rhythm: calendar, schedule: schedule} }

// After delays the first call by d.
func (c Cadence) After(d time.Duration) Cadence {
	c.initial = d
	return c
}

// Times gives up after n calls, with [ErrExhausted]. Zero means no limit.
func (c Cadence) Times(n int) Cadence {
	c.times = n
	return c
}

// Validate says what is wrong with the cadence, if anything.
func (c Cadence) Validate() error {
	switch {
	case c.initial < 0:
		return fmt.Errorf("the initial delay is %s, and must not be negative", c.initial)
	case c.times < 0:
		return fmt.Errorf("the number of times is %d, and must not be negative", c.times)
	case c.rhythm == calendar && c.schedule == nil:
		return errors.New("the cron schedule is nil")
	case c.rhythm == calendar || c.rhythm == unset:
		return nil
	case c.shortest <= 0:
		return fmt.Errorf("the wait between polls is %s, and must be positive", c.shortest)
	case c.longest < c.shortest:
		return fmt.Errorf("the longest wait, %s, is below the shortest, %s", c.longest, c.shortest)
	}
	return nil
}

// next returns when the call after a is due, or the zero time for never.
func (c Cadence) next(p *Plan, a Answer) time.Time {
	switch c.rhythm {
	case fixedDelay:
		return a.Ended.Add(c.shortest)
	case fixedRate:
		from := time.Unix(0, p.due)
		// A call that was woken early, or began a period late, sets a new beat.
		if late := a.Began.Sub(from); late < 0 || late >= c.shortest {
			from = a.Began
		}
		return latest(from.Add(c.shortest), a.Ended)
	case backoff:
		return a.Ended.Add(doubled(c.shortest, c.longest, int(p.calls)-1))
	case adaptive:
		return a.Ended.Add(min(max(estimate(a.Ended.Sub(p.Since()), a.Status), c.shortest), c.longest))
	case calendar:
		return c.schedule.Next(a.Ended)
	default:
		return a.Ended.Add(DefaultPeriod)
	}
}

// estimate returns how long to leave a job of this age alone.
func estimate(age time.Duration, s Status) time.Duration {
	blind := age / 10
	if !s.hasPercent || s.percent == 0 {
		return blind
	}
	// Progress figures stall and jump, so the age bounds how far one is trusted.
	left := float64(age) * (100 - s.percent) / s.percent
	return time.Duration(min(max(left/3, float64(blind)/5), 2*float64(blind)))
}

// doubled returns first doubled n times, at most longest, less up to a fifth.
func doubled(first, longest time.Duration, n int) time.Duration {
	wait := min(math.Ldexp(float64(first), min(n, 62)), float64(longest))
	return time.Duration(wait * (1 - rand.Float64()/5))
}

func latest(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}
