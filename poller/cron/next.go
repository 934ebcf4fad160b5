package cron

import (
	"fmt"
	"time"
)

// Next returns the first firing strictly after t, in the schedule's zone, or
// the zero time if there is none.
//
// A schedule with fixed hours fires once for each matching reading of the wall
// clock: in a gap as much later as the clocks jumped, and in an overlap the
// first time. One with a wildcard hour fires whenever the clock shows a match.
func (s *Schedule) Next(t time.Time) time.Time {
	if s.every > 0 {
		return t.Truncate(time.Second).Add(s.every).In(s.location)
	}
	for from := t.Unix() + 1; ; {
		p := periodAt(from, s.location)
		at, ok := s.calendar.nextIn(p, from)
		if ok && at < p.end {
			return time.Unix(at, 0).In(s.location)
		}
		// With no reading left, only clocks that are about to go back can bring one.
		if !ok && p.end-from > 24*60*60 {
			return time.Time{}
		}
		from = p.end
	}
}

// nextIn returns the first firing at or after from, supposing that p never ends.
func (c *calendar) nextIn(p period, from int64) (int64, bool) {
	if c.wildcardHour {
		reading, ok := c.next(from + p.offset)
		return reading - p.offset, ok
	}
	// Readings before start+before were shown before the clocks went back.
	reading, ok := c.next(max(from+p.offset, p.start+p.before))
	at := reading - p.offset
	// Readings in a gap fire when they would have, had the clocks not jumped.
	if gapEnd := p.start + p.offset; from+p.before < gapEnd {
		if skipped, found := c.next(from + p.before); found && skipped < gapEnd && (!ok || skipped-p.before < at) {
			return skipped - p.before, true
		}
	}
	return at, ok
}

// Upcoming returns the next n firings after from, or as many as are left. If
// none is left, the error wraps [ErrNever].
func (s *Schedule) Upcoming(from time.Time, n int) ([]time.Time, error) {
	next := s.Next(from)
	if next.IsZero() {
		return nil, fmt.Errorf("cron expression %.120q: %w after %s: its year field has no later match",
			s.expr, ErrNever, from.In(s.location).Format(time.RFC3339))
	}
	var times []time.Time
	for ; len(times) < n && !next.IsZero(); next = s.Next(next) {
		times = append(times, next)
	}
	return times, nil
}
