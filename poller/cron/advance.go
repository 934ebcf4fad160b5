package cron

import (
	"math/bits"
	"time"
)

// Advance passes over the firings after from and up to to, at most limit of
// them. It returns how many there were, and the last one, or from if there was
// none. Its cost grows with the days between the two, not with the firings.
func (s *Schedule) Advance(from, to time.Time, limit int64) (n int64, last time.Time) {
	if s.every > 0 {
		start := from.Truncate(time.Second)
		if n = min(int64(to.Sub(start)/s.every), limit); n <= 0 {
			return 0, from
		}
		return n, start.Add(time.Duration(n) * s.every).In(s.location)
	}
	for last = from; n < limit; {
		next := s.Next(last)
		if next.IsZero() || next.After(to) {
			break
		}
		count, final := s.block(last.Unix(), next.Unix(), to.Unix(), limit-n)
		n, last = n+count, time.Unix(final, 0).In(s.location)
	}
	return n, last
}

// block takes in the whole day, hour or minute of the firing at next, if it lies
// between from and to and clear of a change of the clocks. Else it takes next alone.
func (s *Schedule) block(from, next, to, limit int64) (count, final int64) {
	p := periodAt(next, s.location)
	clear := p.start + max(p.offset-p.before, p.before-p.offset)
	count, final = 1, next
	size, unit, offset := int64(1), int64(1), int64(0)
	for _, field := range [...]struct {
		values set
		length int64
	}{{s.calendar.seconds, 60}, {s.calendar.minutes, 60 * 60}, {s.calendar.hours, 24 * 60 * 60}} {
		size *= int64(bits.OnesCount64(uint64(field.values)))
		offset += unit * int64(bits.Len64(uint64(field.values))-1)
		unit = field.length
		start := next - ((next+p.offset)%unit+unit)%unit
		if start <= from || start < clear || start+offset > to || start+unit > p.end || size > limit {
			break
		}
		count, final = size, start+offset
	}
	return count, final
}
