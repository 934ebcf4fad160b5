package store

import (
	"context"

	"github.com/jackc/pgx/v5"
)

// notify tells workers to look for work when the transaction commits. It only
// shortens their wait: they also look from time to time.
func (b *batch) notify() { b.Queue(`SELECT pg_notify($1, '')`, b.store.schema) }

// Listen calls heard for each notification, until the connection or ctx ends.
func (s *Store) Listen(ctx context.Context, heard func()) error {
	conn, err := s.pool.Acquire(ctx)
	if err != nil {
		return err
	}
	defer conn.Release()
	defer conn.Conn().Close(ctx) // so that the pool does not reuse a listening connection
	if _, err := conn.Exec(ctx, "LISTEN "+pgx.Identifier{s.schema}.Sanitize()); err != nil {
		return err
	}
	for {
		heard()
		if _, err := conn.Conn().WaitForNotification(ctx); err != nil {
			return err
		}
	}
}
