package store

// slots joins and leaves the queues for slots, and hands out those that are free.
func (b *batch) slots(changes []*Change) {
	var asking, freeing []*Change
	for _, c := range changes {
		if c.FreeSlot != 0 {
			freeing = append(freeing, c)
		}
		if c.AskSlot != 0 {
			asking = append(asking, c)
		}
	}
	if len(asking)+len(freeing) == 0 {
		return
	}
	id := func(c *Change) int64 { return c.ID }
	accounts := column(asking, func(c *Change) string { return c.Account })
	b.add(`
		SELECT FROM tarry.accounts
		WHERE name = ANY ($1::text[] || ARRAY(SELECT account FROM tarry.slots WHERE run_id = ANY ($2::bigint[])))
		ORDER BY name FOR NO KEY UPDATE`, accounts, column(freeing, id))
	if len(asking) > 0 {
		b.add(`INSERT INTO tarry.slots (run_id, seq, account) SELECT * FROM unnest($1::bigint[], $2::int[], $3::text[])`,
			column(asking, id), column(asking, func(c *Change) int32 { return c.AskSlot }), accounts)
	}
	// A setting carries the accounts to the grant, which saves a round trip under the lock.
	freed := column(freeing, func(c *Change) int32 { return c.FreeSlot })
	b.add(`
		WITH freed AS (
		    DELETE FROM tarry.slots s USING unnest($2::bigint[], $3::int[]) u(run_id, seq)
		    WHERE s.ctid = (SELECT ctid FROM tarry.slots WHERE run_id = u.run_id AND seq = u.seq)
		    RETURNING s.account)
		SELECT set_config('tarry_slots.accounts', (array_agg(DISTINCT account))::text, true)
		FROM (SELECT account FROM freed UNION SELECT unnest($1::text[])) a`, accounts, column(freeing, id), freed)
	b.add(grant, false)
}

// grant gives free slots to the oldest runs that wait, and nudges them. It
// needs the accounts' rows locked by an earlier statement, so that it counts
// what the last holder of the lock wrote. A limit of zero lets everyone in.
const grant = `
WITH granted AS (
    UPDATE tarry.slots s SET granted_at = tarry.now()
    FROM tarry.accounts a,
         LATERAL (SELECT ctid AS tid FROM tarry.slots WHERE account = a.name AND granted_at IS NULL ORDER BY run_id
                  LIMIT CASE WHEN a.max_tasks > 0 THEN greatest(0, a.max_tasks - (
                      SELECT count(*) FROM tarry.slots WHERE account = a.name AND granted_at IS NOT NULL)) END) next
    WHERE ($1::bool OR a.name = ANY (nullif(current_setting('tarry_slots.accounts', true), '')::text[]))
      AND s.ctid = next.tid
    RETURNING s.run_id)
INSERT INTO tarry.commands (run_id, kind) SELECT run_id, 'nudge' FROM granted`

// grantAll hands out the free slots of every account.
func (b *batch) grantAll() {
	b.add(`SELECT FROM tarry.accounts ORDER BY name FOR NO KEY UPDATE`)
	b.add(grant, true)
	b.notify()
}
