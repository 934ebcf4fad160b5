package store

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
)

// durable makes the transaction wait for the disk, whatever the default is.
const durable = `SELECT CASE current_setting('synchronous_commit') WHEN 'off' THEN set_config('synchronous_commit', 'on', true) END`

// byIndex makes plans independent of statistics: each statement that follows it
// walks a list and looks rows up by key. It also keeps a frozen process from
// holding locks for long.
const byIndex = durable + `,
       set_config('enable_seqscan', 'off', true), set_config('enable_bitmapscan', 'off', true),
       set_config('enable_hashjoin', 'off', true), set_config('enable_mergejoin', 'off', true),
       set_config('enable_material', 'off', true), set_config('jit', 'off', true),
       set_config('lock_timeout', '3s', true), set_config('idle_in_transaction_session_timeout', '5s', true)`

// batch is statements that go to the server in one round trip.
type batch struct {
	pgx.Batch
	store *Store
	wakes bool
}

type sender interface {
	SendBatch(context.Context, *pgx.Batch) pgx.BatchResults
}

func (s *Store) batch() *batch { return &batch{store: s} }

// keyed starts a batch whose statements are planned by index.
func (s *Store) keyed() *batch {
	b := s.batch()
	b.Queue(byIndex)
	return b
}

func (b *batch) add(statement string, args ...any) *pgx.QueuedQuery {
	return b.Queue(b.store.sql(statement), args...)
}

// send runs the statements, as one transaction unless one is open, and empties the batch.
func (b *batch) send(ctx context.Context, to sender) error {
	sent := b.Batch
	b.Batch = pgx.Batch{}
	if err := ctx.Err(); err != nil {
		return err
	}
	// A query that is cut short makes pgx send a cancel request, which can crash
	// PgBouncer 1.18. So it gets a moment to finish.
	patient, stop := context.WithCancel(context.WithoutCancel(ctx))
	defer stop()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(time.Second, stop) })()
	return to.SendBatch(patient, &sent).Close()
}

// run sends the batch on any connection.
func (b *batch) run(ctx context.Context, timeout time.Duration) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	return b.done(b.send(ctx, b.store.pool))
}

// transact calls do with a batch that begins a transaction, and commits along
// with whatever do leaves in it. So a transaction costs no round trips of its own.
func (s *Store) transact(ctx context.Context, timeout time.Duration, do func(ctx context.Context, b *batch, conn sender) error) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	conn, err := s.pool.Acquire(ctx)
	if err != nil {
		return err
	}
	defer conn.Release() // closes a connection that is still in a transaction
	b := s.batch()
	b.Queue("BEGIN ISOLATION LEVEL READ COMMITTED")
	b.Queue(byIndex)
	if err = do(ctx, b, conn); err == nil {
		b.Queue("COMMIT")
		err = b.send(ctx, conn)
	}
	if err != nil && conn.Conn().PgConn().TxStatus() != 'I' {
		_, _ = conn.Exec(ctx, "ROLLBACK") // only saves the connection
	}
	return b.done(err)
}

// into stores a statement's rows when the batch has run.
func into[T any](q *pgx.QueuedQuery, list *[]T, scan pgx.RowToFunc[T]) {
	q.Query(func(rows pgx.Rows) (err error) {
		*list, err = pgx.AppendRows(*list, rows, scan)
		return err
	})
}

// scanInto stores a statement's one row when the batch has run.
func scanInto(q *pgx.QueuedQuery, targets ...any) {
	q.QueryRow(func(row pgx.Row) error { return row.Scan(targets...) })
}

// countInto stores how many rows a statement changed when the batch has run.
func countInto(q *pgx.QueuedQuery, n *int64) {
	q.Exec(func(tag pgconn.CommandTag) error {
		*n = tag.RowsAffected()
		return nil
	})
}

// query returns the rows of one statement, as structs with a field for each column.
func query[T any](ctx context.Context, b *batch, statement string, args ...any) (list []T, err error) {
	into(b.add(statement, args...), &list, pgx.RowToStructByPos[T])
	err = b.run(ctx, bulkTimeout)
	return list, err
}

// column returns one array parameter for unnest.
func column[R, T any](rows []R, field func(R) T) []T {
	values := make([]T, len(rows))
	for i, row := range rows {
		values[i] = field(row)
	}
	return values
}
