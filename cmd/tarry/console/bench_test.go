package console_test

import (
	"flag"
	"fmt"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/tarry-go/tarry/cmd/tarry/console"
	"github.com/tarry-go/tarry/store/pgtest"
)

var benchRuns = flag.Int("runs", 1_000_000, "how many runs BenchmarkPages has")

// families makes all the open runs children of the open parent %[1]d, and gives
// the ended run %[2]d as many ended children, with three findings each.
const families = `
UPDATE tarry.runs SET parent_id = %[1]d, root_id = %[1]d, parent_seq = 1, child_index = id - %[1]d - 1, depth = 1 WHERE id > %[1]d;
UPDATE tarry.fanouts SET total = %[3]d - 1, at_once = %[3]d;
UPDATE tarry.runs SET parent_id = %[2]d, root_id = %[2]d, parent_seq = 2, child_index = id - %[2]d - 1, depth = 1 WHERE id BETWEEN %[2]d + 1 AND %[2]d + %[3]d;
INSERT INTO tarry.fanouts (run_id, seq, step, total, ended, at_once, held_back, stop_at_first) VALUES (%[2]d, 2, 'scan', %[3]d, %[3]d, %[3]d, 0, false);
INSERT INTO tarry.outputs (run_id, token, size, version, is_file, step, name, content_type)
SELECT id, 1, 3, 1, false, 'result', 'finding', '' FROM tarry.runs WHERE (parent_id = %[2]d OR id = 1) AND state = 'succeeded';
INSERT INTO tarry.records (run_id, token, n, class, subject, data)
SELECT run_id, 1, n, (ARRAY['high', 'medium', 'info'])[n + 1], 'host-' || run_id, '{"title": "Weak cipher"}' FROM tarry.outputs, generate_series(0, 2) n`

// BenchmarkPages asks for each page over HTTP. A tenth of the runs are open and
// have one parent, and another parent has as many children that have ended.
// "first-ms" is the first request, for which the console has nothing at hand.
func BenchmarkPages(b *testing.B) {
	url, children := pgtest.URL(b), *benchRuns/10
	r := rigAt(b, url, console.Config{})
	filled, endedParent := pgtest.Fill(b, url, *benchRuns, children), 2
	conn, err := pgx.Connect(r.ctx, url)
	r.ok(err)
	defer conn.Close(r.ctx)
	for _, statement := range []string{fmt.Sprintf(families, filled.Parent, endedParent, children), "VACUUM ANALYZE"} {
		_, err = conn.Exec(r.ctx, statement)
		r.ok(err)
	}
	r.addSchedule("nightly")
	for _, page := range [][2]string{
		{"overview", "/"},
		{"overview-week", "/?last=week"},
		{"stuck", "/stuck"},
		{"runs", "/runs"},
		{"runs-old", fmt.Sprint("/runs?before=", *benchRuns/2)},
		{"runs-failed", "/runs?state=failed"},
		{"runs-succeeded", "/runs?state=succeeded"},
		{"runs-failed-last-hour", "/runs?state=failed&within=1h"},
		{"runs-no-such-step", "/runs?step=none"},
		{"runs-children", fmt.Sprint("/runs?parent=", endedParent)},
		{"run-ended", fmt.Sprint("/runs/", filled.Ended)},
		{"run-polling", fmt.Sprint("/runs/", filled.Polling)},
		{"run-waiting", fmt.Sprint("/runs/", filled.Waiting)},
		{"parent-open", fmt.Sprint("/runs/", filled.Parent)},
		{"parent-ended", fmt.Sprint("/runs/", endedParent)},
		{"parent-confirm", fmt.Sprint("/runs/", filled.Parent, "/cancel")},
		{"findings", fmt.Sprint("/runs/", filled.Ended, "/findings")},
		{"parent-findings", fmt.Sprint("/runs/", endedParent, "/findings")},
		{"schedules", "/schedules"},
		{"schedule", "/schedule?name=nightly"},
	} {
		b.Run(page[0], func(b *testing.B) {
			began := time.Now()
			r.get(page[1]).is(200)
			first := time.Since(began)
			for b.Loop() {
				r.get(page[1]).is(200)
			}
			b.ReportMetric(first.Seconds()*1000, "first-ms")
		})
	}
}
