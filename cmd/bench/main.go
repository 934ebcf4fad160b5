// Bench runs one job on Tarry, on River, on DBOS and with no database at all
// (the floor), in turn, and prints the results as Markdown tables.
//
//	go run -C cmd/bench .
//	go run -C cmd/bench . -workloads short -systems tarry -cpuprofile /tmp/tarry.prof
//
// The job is a chain: create a scan, poll it, store its three findings, create
// a report, poll it, store its file. The scanner is a fake in a process of its
// own, which checks that every system makes the same calls. Each measurement
// gets a new worker process and a new database, on a private Postgres server
// that syncs to disk. It needs Linux, where it reads /proc.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"slices"
	"strings"
	"time"
)

// These variables hold JSON, and give this program another role.
const scannerRole, workerRole = "TARRY_BENCH_SCANNER", "TARRY_BENCH_WORKER"

type options struct {
	workloads, systems      string
	scale                   float64
	repeats, preload        int
	cap, window, budget     time.Duration
	cpuProfile, heapProfile string
}

func main() {
	serveRole()
	var o options
	flag.StringVar(&o.workloads, "workloads", "", "which to run, of "+strings.Join(workloadNames(), ",")+" (default all)")
	flag.StringVar(&o.systems, "systems", "", "which to run, of "+strings.Join(contenderNames(), ",")+" (default those that each workload names)")
	flag.Float64Var(&o.scale, "scale", 1, "multiply the number of runs by this")
	flag.IntVar(&o.repeats, "repeats", 0, "measure everything this often (default 5 for short and long, else 1)")
	flag.IntVar(&o.preload, "preload", 1_000_000, "finished runs in the table of the workload preloaded, before -scale")
	flag.DurationVar(&o.cap, "cap", 0, "cut a peer off after this long (default each workload's own)")
	flag.DurationVar(&o.window, "window", 0, "watch waiting runs for this long (default each workload's own)")
	flag.DurationVar(&o.budget, "budget", 30*time.Minute, "begin no repeat that would end after this long")
	flag.StringVar(&o.cpuProfile, "cpuprofile", "", "write a CPU profile of the last tarry worker's measured time to this `file`")
	flag.StringVar(&o.heapProfile, "heapprofile", "", "write a heap profile of the last tarry worker to this `file`")
	flag.Parse()
	if flag.NArg() > 0 || o.scale <= 0 || min(o.repeats, o.preload) < 0 || min(o.cap, o.window) < 0 {
		flag.Usage()
		os.Exit(2)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := run(ctx, o, os.Stdout, os.Stderr)
	stop()
	exitIf(err)
}

func exitIf(err error) {
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

// serveRole does not return in the scanner's or a worker's process.
func serveRole() {
	serveAs(scannerRole, serveScanner)
	serveAs(workerRole, serveWorker)
}

func serveAs[T job | assignment](role string, serve func(T) error) {
	if encoded := os.Getenv(role); encoded != "" {
		var settings T
		exitIf(json.Unmarshal([]byte(encoded), &settings))
		exitIf(serve(settings))
		os.Exit(0)
	}
}

// chosen reads a list of names. An empty one is nil.
func chosen(kind, list string, known []string) (names []string, err error) {
	for name := range strings.FieldsFuncSeq(list, func(r rune) bool { return r == ',' || r == ' ' }) {
		if !slices.Contains(known, name) {
			return nil, fmt.Errorf("there is no %s %q: choose from %s", kind, name, strings.Join(known, ", "))
		}
		names = append(names, name)
	}
	return names, nil
}

// run prints what it has measured, even after an error or an interrupt.
func run(ctx context.Context, o options, out, progress io.Writer) error {
	cells, err := o.cells()
	if err != nil {
		return err
	}
	began := time.Now()
	b, err := openBench(ctx, o, slices.ContainsFunc(cells, func(c *cell) bool { return c.system == cli }))
	if err != nil {
		return err
	}
	defer b.close()
	setting, err := b.db.describe(ctx)
	if err != nil {
		return err
	}
	// Rounds keep the systems side by side in time, so that drift in the machine hits them alike.
	for round := range max(o.repeats, defaultRepeats) {
		for _, c := range cells {
			if round >= c.repeats || c.err != nil || ctx.Err() != nil || round > 0 && time.Since(began)+c.took > o.budget {
				continue
			}
			started := time.Now()
			s, failure := b.measure(ctx, c)
			if c.took = time.Since(started); failure != nil {
				c.err = fmt.Errorf("%s on %s: %w", c.name, c.system, failure)
				err = errors.Join(err, c.err)
				fmt.Fprintln(progress, c.err)
				continue
			}
			c.samples = append(c.samples, s)
			fmt.Fprintf(progress, "%4.0f s  %s on %s: %s\n", time.Since(began).Seconds(), c.name, c.system, s)
		}
	}
	printTables(out, cells)
	fmt.Fprintf(out, "%s\n%s\nAll of it took %s.\n", machine(), setting, time.Since(began).Round(time.Second))
	return errors.Join(err, ctx.Err())
}
