package store

import (
	"time"

	"github.com/jackc/pgx/v5/pgtype"
)

// Instant is a time by the database's clock, in a third of the room of a
// time.Time. Zero is NULL.
type Instant int64

// At converts a time. The zero time is the zero Instant.
func At(t time.Time) Instant {
	if t.IsZero() {
		return 0
	}
	return Instant(t.UnixMicro())
}

// Time is the inverse of [At].
func (i Instant) Time() time.Time {
	if i == 0 {
		return time.Time{}
	}
	return time.UnixMicro(int64(i)).UTC()
}

// Add returns the instant d later.
func (i Instant) Add(d time.Duration) Instant { return i + Instant(d.Microseconds()) }

// Sub returns the time from earlier to i.
func (i Instant) Sub(earlier Instant) time.Duration {
	return time.UnixMicro(int64(i)).Sub(time.UnixMicro(int64(earlier)))
}

// Sooner returns the earlier of two instants, where zero is never.
func (i Instant) Sooner(other Instant) Instant {
	if i == 0 || other != 0 && other < i {
		return other
	}
	return i
}

// Reached reports whether i is set and has come by now.
func (i Instant) Reached(now Instant) bool { return i != 0 && i <= now }

// TimestamptzValue lets pgx write an Instant.
func (i Instant) TimestamptzValue() (pgtype.Timestamptz, error) {
	return pgtype.Timestamptz{Time: i.Time(), Valid: i != 0}, nil
}

// ScanTimestamptz lets pgx read an Instant.
func (i *Instant) ScanTimestamptz(t pgtype.Timestamptz) error {
	*i = At(t.Time)
	return nil
}
