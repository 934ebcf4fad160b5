package workflow_test

import (
	"context"
	"flag"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/tarry-go/tarry/steps"
	"github.com/tarry-go/tarry/store/pgtest"
	"github.com/tarry-go/tarry/workflow"
)

var (
	benchSchedules = flag.Int("schedules", 100_000, "schedules in BenchmarkSchedules")
	benchFirings   = flag.Int("firings", 1000, "firings a second in BenchmarkSchedules")
	benchSpan      = flag.Duration("firing-for", 30*time.Second, "how long BenchmarkSchedules fires")
)

// BenchmarkSchedules has one worker hold the schedules while none is due, and then
// fire them. A firing has started when its run's step is called. Run it with -benchtime 1x.
func BenchmarkSchedules(b *testing.B) {
	// The firings of each second are spread over it, or all due on the dot as with cron.
	for _, pattern := range []string{"spread", "together"} {
		b.Run(pattern, func(b *testing.B) {
			bench := newScheduleBench(b)
			bench.idle()
			bench.fire(pattern == "together")
		})
	}
}

type scheduleBench struct {
	*testing.B
	conn *pgx.Conn

	mu     sync.Mutex
	runs   []int64
	called []time.Time
}

func (b *scheduleBench) ok(err error) {
	b.Helper()
	if err != nil {
		b.Fatal(err)
	}
}

func (b *scheduleBench) number(query string, args ...any) (n float64) {
	b.Helper()
	b.ok(b.conn.QueryRow(b.Context(), query, args...).Scan(&n))
	return n
}

func newScheduleBench(tb *testing.B) *scheduleBench {
	b, url := &scheduleBench{B: tb}, pgtest.NewServer(tb).URL()
	client, err := workflow.Connect(b.Context(), workflow.Config{URL: url})
	b.ok(err)
	b.Cleanup(client.Close)
	b.conn, err = pgx.Connect(b.Context(), url)
	b.ok(err)
	b.Cleanup(func() { b.conn.Close(context.Background()) })

	config := workflow.WorkerConfig{Workflows: []workflow.Definition{workflow.New("w", steps.Do("call", func(ctx context.Context, _ *struct{}) error {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.runs, b.called = append(b.runs, workflow.Current(ctx).RunID), append(b.called, time.Now())
		return nil
	}))}}
	period := time.Duration(*benchSchedules) * time.Second / time.Duration(*benchFirings)
	for i := range *benchSchedules {
		config.Schedules = append(config.Schedules, workflow.Schedule{Name: fmt.Sprint(i), Workflow: "w", Every: period, Start: time.Now().Add(time.Hour)})
	}
	began := time.Now()
	worker, err := workflow.NewWorker(client, config)
	b.ok(err)
	var running sync.WaitGroup
	running.Go(func() { worker.Run(b.Context()) })
	b.Cleanup(running.Wait)
	for int(b.number(`SELECT count(*) FROM tarry.schedules WHERE declared LIKE '% %'`)) < *benchSchedules { // stored and vouched for
		time.Sleep(250 * time.Millisecond)
	}
	b.ReportMetric(time.Since(began).Seconds(), "s-to-declare")
	return b
}

// idle measures all that the worker has the database do while nothing is due, heartbeats included.
func (b *scheduleBench) idle() {
	const span = 10 * time.Second
	const wal, pages, rows = `SELECT pg_current_wal_insert_lsn() - '0/0'`,
		`SELECT sum(heap_blks_hit + heap_blks_read + idx_blks_hit + idx_blks_read) FROM pg_statio_user_tables WHERE relname IN ('schedules', 'firings', 'endings')`,
		`SELECT sum(n_tup_ins + n_tup_upd + n_tup_del) FROM pg_stat_user_tables WHERE relname IN ('schedules', 'firings', 'endings')`
	_, err := b.conn.Exec(b.Context(), `VACUUM ANALYZE tarry.schedules`) // or autovacuum's work would count
	b.ok(err)
	time.Sleep(span + time.Second) // Postgres publishes an idle connection's counts this late
	before := [...]float64{b.number(wal), b.number(pages), b.number(rows)}
	time.Sleep(span)
	b.ReportMetric((b.number(wal)-before[0])/span.Seconds(), "idle-WAL-B/s")
	b.ReportMetric((b.number(pages)-before[1])/span.Seconds(), "idle-page-reads/s")
	b.ReportMetric(b.number(rows)-before[2], "idle-rows-written")
}

func (b *scheduleBench) fire(together bool) {
	// This is what giving each a Start would store, had the time to declare them been known.
	first := time.Now().Add(10 * time.Second).Truncate(time.Second)
	_, err := b.conn.Exec(b.Context(), `
		UPDATE tarry.schedules s SET due_at = at, wake_at = at, rule = rule || jsonb_build_object('start', (extract(epoch FROM at) * 1e6)::bigint)
		FROM (SELECT id, $1::timestamptz + interval '1s' * trunc(name::numeric / $2, CASE WHEN $3 THEN 0 ELSE 3 END) AS at FROM tarry.schedules) u
		WHERE s.id = u.id`, first, *benchFirings, together)
	b.ok(err)
	if time.Now().After(first) {
		b.Fatal("setting the times took until after the first")
	}
	time.Sleep(time.Until(first.Add(*benchSpan + 2*time.Second)))

	b.mu.Lock()
	runs, called := b.runs, b.called
	b.mu.Unlock()
	var prompt, median, worst float64
	b.ok(b.conn.QueryRow(b.Context(), `
		SELECT count(*) FILTER (WHERE late <= 1), percentile_disc(0.5) WITHIN GROUP (ORDER BY late), percentile_disc(0.99) WITHIN GROUP (ORDER BY late)
		FROM (SELECT extract(epoch FROM min(u.at) - f.due_at) AS late FROM unnest($1::bigint[], $2::timestamptz[]) u(run_id, at)
		      JOIN tarry.firings f USING (run_id) WHERE f.due_at < $3 GROUP BY run_id, f.due_at) started`,
		runs, called, first.Add(*benchSpan)).Scan(&prompt, &median, &worst))
	b.ReportMetric(100*prompt/(benchSpan.Seconds()*float64(*benchFirings)), "%-within-1s")
	b.ReportMetric(1000*median, "ms-late-p50")
	b.ReportMetric(1000*worst, "ms-late-p99")
	b.ReportMetric(0, "ns/op")
}
