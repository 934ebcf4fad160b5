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

// openFamily makes all the open runs children of the parent %[1]d.
const openFamily = `
UPDATE tarry.runs SET parent_id = %[1]d, root_id = %[1]d, parent_seq = 1, child_index = id - %[1]d - 1, depth = 1 WHERE id > %[1]d;
UPDATE tarry.fanouts SET total = %[2]d - 1, at_once = %[2]d`

// endedFamily gives the ended run %[1]d the next %[2]d runs as children, with three findings each.
const endedFamily = `
UPDATE tarry.runs SET parent_id = %[1]d, root_id = %[1]d, parent_seq = 2, child_index = id - %[1]d - 1, depth = 1 WHERE id BETWEEN %[1]d + 1 AND %[1]d + %[2]d;
INSERT INTO tarry.fanouts (run_id, seq, step, total, ended, at_once, held_back, stop_at_first) VALUES (%[1]d, 2, 'scan', %[2]d, %[2]d, %[2]d, 0, false);
INSERT INTO tarry.outputs (run_id, token, size, version, is_file, step, name, content_type)
SELECT id, 1, 3, 1, false, 'result', 'finding', '' FROM tarry.runs WHERE (parent_id = %[1]d OR id = 1) AND state = 'succeeded';
INSERT INTO tarry.records (run_id, token, n, class, subject, data)
SELECT run_id, 1, n, (ARRAY['high', 'medium', 'info'])[n + 1], 'host-' || run_id, '{"title": "Weak cipher"}' FROM tarry.outputs, generate_series(0, 2) n`

const endedParent = 2

// fillFamilies is [pgtest.Fill] with two parents: one of all the open runs, and one of as many that have ended.
func fillFamilies(r *rig, url string, runs, open int) pgtest.Filled {
	filled := pgtest.Fill(r.TB, url, runs, open)
	conn, err := pgx.Connect(r.ctx, url)
	r.ok(err)
	defer conn.Close(r.ctx)
	for _, statement := range []string{
		fmt.Sprintf(openFamily, filled.Parent, open), fmt.Sprintf(endedFamily, endedParent, min(open, runs-open-endedParent)), "VACUUM ANALYZE",
	} {
		_, err = conn.Exec(r.ctx, statement)
		r.ok(err)
	}
	return filled
}

// BenchmarkPages asks for each page over HTTP. A tenth of the runs are open and
// have one parent, and another parent has as many children that have ended.
// "first-ms" is the first request, for which the console has nothing at hand.
func BenchmarkPages(b *testing.B) {
	url := pgtest.URL(b)
	r := rigAt(b, url, console.Config{})
	filled := fillFamilies(r, url, *benchRuns, *benchRuns/10)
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
		{"runs-none-that-new", "/runs?within=1s"},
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
