package poller

import (
	"errors"
	"time"
)

// Grace is how long the last poll, the one made at or after the deadline, may
// take and is retried for.
const Grace = 5 * time.Second

const (
	// Errors back off from the cadence's own wait up to errorWait, or stay at
	// a longer cadence's wait up to longestErrorWait.
	errorWait        = 30 * time.Second
	longestErrorWait = 5 * time.Minute
)

var (
	// ErrDeadline means that the job had not ended by its deadline.
	ErrDeadline = errors.New("deadline passed")
	// ErrExhausted means that the job had not ended when the cadence had no more calls.
	ErrExhausted = errors.New("no polls left")
)

// Answer is one finished call. An Err with a method RetryAfter() time.Duration
// holds the next call back for at least that long.
type Answer struct {
	Began, Ended time.Time
	Status       Status
	Err          error
}

// Plan decides when one job is next asked about. It reads no clock.
type Plan struct {
	// Unix nanoseconds rather than time.Time: there may be millions of plans.
	since, due, graceEnds int64
	calls, errors         int32
}

// Start begins the plan for a job that has existed since the given time, and
// returns when the first call is due. A zero deadline means none.
func (p *Plan) Start(c Cadence, since, now, deadline time.Time) time.Time {
	*p = Plan{since: since.UnixNano()}
	due := latest(since.Add(c.initial), now)
	if c.rhythm == calendar {
		due = latest(c.schedule.Next(due), due)
	}
	return p.set(due, deadline)
}

// Next takes an answer that did not end the job, and returns when the next
// call is due, or else [ErrDeadline] or [ErrExhausted].
//
// The last wait is cut to fit the deadline, and only a call begun at or after
// the deadline can run into it: a job that ended in time is always seen to.
func (p *Plan) Next(c Cadence, a Answer, deadline time.Time) (time.Time, error) {
	p.calls++
	if !deadline.IsZero() && !a.Began.Before(deadline) {
		return p.nextInGrace(a)
	}
	p.graceEnds = 0
	due := c.next(p, a)
	if due.IsZero() || c.times > 0 && int(p.calls) >= c.times {
		return time.Time{}, ErrExhausted
	}
	if a.Err == nil {
		p.errors = 0
		if a.Status.wait > 0 {
			due = a.Ended.Add(a.Status.wait)
		}
		return p.set(due, deadline), nil
	}
	usual := min(max(due.Sub(a.Ended), c.shortest), longestErrorWait)
	wait := doubled(usual, max(usual, errorWait), int(p.errors))
	p.errors++
	return p.set(a.Ended.Add(max(wait, retryAfter(a.Err))), deadline), nil
}

func (p *Plan) nextInGrace(a Answer) (time.Time, error) {
	if a.Err == nil {
		return time.Time{}, ErrDeadline
	}
	asked := retryAfter(a.Err)
	if p.graceEnds == 0 {
		p.graceEnds = a.Began.Add(asked + Grace).UnixNano()
	}
	due := a.Ended.Add(max(asked, Grace/8))
	if due.UnixNano() >= p.graceEnds {
		return time.Time{}, ErrDeadline
	}
	return p.set(due, time.Time{}), nil
}

// Since returns the time that was given to [Plan.Start].
func (p *Plan) Since() time.Time { return time.Unix(0, p.since) }

// Errors returns how many calls in a row have failed.
func (p *Plan) Errors() int { return int(p.errors) }

// CallTimeout returns how long a call that begins now may take: at most
// usual, and no longer than the deadline or the [Grace] after it allow.
func CallTimeout(usual time.Duration, now, deadline time.Time) time.Duration {
	switch {
	case deadline.IsZero():
		return usual
	case now.Before(deadline):
		return min(usual, deadline.Sub(now))
	default:
		return min(usual, Grace)
	}
}

func (p *Plan) set(due, deadline time.Time) time.Time {
	if !deadline.IsZero() && due.After(deadline) {
		due = deadline
	}
	p.due = due.UnixNano()
	return due
}

func retryAfter(err error) time.Duration {
	var slow interface{ RetryAfter() time.Duration }
	if errors.As(err, &slow) {
		return slow.RetryAfter()
	}
	return 0
}
