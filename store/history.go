package store

import "context"

func (b *batch) history(changes []*Change) {
	es := gather(changes, func(c *Change) []Event { return c.History })
	if len(es) == 0 {
		return
	}
	b.add(`
		INSERT INTO tarry.history (run_id, at, began_at, step, event, detail)
		SELECT * FROM unnest($1::bigint[], $2::timestamptz[], $3::timestamptz[], $4::text[], $5::text[], $6::text[])`,
		runsOf(es),
		field(es, func(e *Event) Instant { return e.At }),
		field(es, func(e *Event) Instant { return e.BeganAt }),
		field(es, func(e *Event) string { return e.Step }),
		field(es, func(e *Event) string { return e.Event }),
		field(es, func(e *Event) string { return e.Detail }))
}

// History returns a run's events, oldest first.
func (s *Store) History(ctx context.Context, run int64) ([]Event, error) {
	return query[Event](ctx, s.batch(), `
		SELECT at, began_at, step, event, detail, actor FROM tarry.history WHERE run_id = $1 ORDER BY id`, run)
}
