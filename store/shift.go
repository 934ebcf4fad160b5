package store

import (
	"context"
	"time"
)

// ShiftTime puts the schema's clock ahead of the real one by d, for good. It is for tests' own databases.
func (s *Store) ShiftTime(ctx context.Context, d time.Duration) error {
	b := s.batch()
	b.add(`CREATE TABLE IF NOT EXISTS tarry.time_shift AS SELECT interval '0' AS shift`)
	if err := b.run(ctx, quickTimeout); err != nil {
		return err
	}
	b.add(`
		CREATE OR REPLACE FUNCTION tarry.now() RETURNS timestamptz
		LANGUAGE sql STABLE AS 'SELECT statement_timestamp() + shift FROM tarry.time_shift'`)
	if err := b.run(ctx, quickTimeout); err != nil {
		return err
	}
	return s.MoveTime(ctx, d)
}

// MoveTime puts a shifted clock a further d ahead.
func (s *Store) MoveTime(ctx context.Context, d time.Duration) error {
	b := s.batch()
	b.add(`UPDATE tarry.time_shift SET shift = shift + make_interval(secs => $1)`, d.Seconds())
	return b.run(ctx, quickTimeout)
}

// NextWake returns when the next run that nobody holds becomes due, if that is still to come.
func (s *Store) NextWake(ctx context.Context, after Instant) (at Instant, err error) {
	b := s.batch()
	scanInto(b.add(`SELECT min(wake_at) FROM tarry.runs WHERE worker_id = 0 AND wake_at > $1`, after), &at)
	err = b.run(ctx, quickTimeout)
	return at, err
}
