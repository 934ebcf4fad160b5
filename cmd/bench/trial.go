package main

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"time"

	"github.com/go-resty/resty/v2"
	"github.com/jackc/pgx/v5"
)

// bench is what all measurements share.
type bench struct {
	options
	dir, cli string
	db       *database
}

func openBench(ctx context.Context, o options, withCLI bool) (_ *bench, err error) {
	b := &bench{options: o}
	if b.dir, err = os.MkdirTemp("", "tarry-bench-"); err != nil {
		return nil, err
	}
	if b.db, err = openDatabase(ctx, b.dir); err == nil && withCLI {
		b.cli, err = buildCLI(ctx, b.dir)
	}
	if err != nil {
		b.close()
		return nil, err
	}
	return b, nil
}

func (b *bench) close() {
	if b.db != nil {
		b.db.close()
	}
	_ = os.RemoveAll(b.dir)
}

// trial is one measurement, with its own scanner, worker and database.
type trial struct {
	workload
	bench   *bench
	system  contender
	orders  assignment
	scanner *resty.Client
	conn    *pgx.Conn
	worker  *process
}

func (b *bench) measure(ctx context.Context, c *cell) (s sample, err error) {
	t := &trial{workload: c.workload, bench: b, system: contenderNamed(c.system)}
	scanner, err := spawnSelf(ctx, scannerRole, c.job)
	if err != nil {
		return s, err
	}
	defer scanner.kill()
	t.orders = assignment{job: c.job, Contender: c.system}
	if t.orders.VendorURL, err = scanner.line(); err != nil {
		return s, err
	}
	t.scanner = resty.New().SetBaseURL(t.orders.VendorURL + "/ledger/")

	database, err := b.db.fresh(ctx)
	if err != nil {
		return s, err
	}
	if t.conn, err = pgx.Connect(ctx, database.String()); err != nil {
		return s, err
	}
	defer t.conn.Close(ctx)
	if t.system.stored == tarryStored {
		if err := prepareTarry(ctx, database.String(), t.conn, t.preload); err != nil {
			return s, err
		}
	}
	if t.databaseDelay > 0 {
		proxy, err := delayProxy("tcp", database.Host, t.databaseDelay)
		if err != nil {
			return s, err
		}
		defer proxy.Close()
		database.Host = proxy.Addr().String()
	}
	if t.orders.DatabaseURL = database.String(); c.system == tarry {
		t.orders.CPUProfile, t.orders.HeapProfile = b.cpuProfile, b.heapProfile
	}
	defer func() {
		if t.worker != nil {
			t.worker.stop()
		}
	}()
	if c.system != cli {
		if err := t.hire(ctx); err != nil {
			return s, err
		}
	}
	if _, err := t.conn.Exec(ctx, `CHECKPOINT`); err != nil {
		return s, err
	}
	return c.measure(t, ctx)
}

// hire starts a worker, and waits until it is ready.
func (t *trial) hire(ctx context.Context) (err error) {
	if t.worker, err = spawnSelf(ctx, workerRole, t.orders); err == nil {
		_, err = t.worker.line()
	}
	return err
}

// ask puts a question or a notice to the scanner's ledger.
func ask[T tally | timing](ctx context.Context, t *trial, verb string) (answer T, err error) {
	body, err := checked(t.scanner.R().SetContext(ctx).Get(verb))
	if err == nil {
		err = json.Unmarshal(body, &answer)
	}
	return answer, err
}

// tally fails if the system has made a call that the job does not have.
func (t *trial) tally(ctx context.Context, verb string) (tally, error) {
	total, err := ask[tally](ctx, t, verb)
	if err == nil && total.Faults > 0 {
		err = fmt.Errorf("the scanner saw %d wrong calls, first that %s", total.Faults, total.FirstFault)
	}
	return total, err
}

// reading is the running totals at one moment.
type reading struct {
	tally
	at                                time.Time
	workerCPU, peak, databaseCPU, wal float64
}

func (t *trial) read(ctx context.Context) (r reading, err error) {
	if r.tally, err = t.tally(ctx, "tally"); err != nil {
		return r, err
	}
	if r.at = time.Now(); t.worker != nil {
		if r.workerCPU, r.peak, err = t.worker.usage(); err != nil {
			return r, err
		}
	}
	r.databaseCPU, r.wal, err = t.bench.db.usage(ctx)
	return r, err
}

// allowance is how long the system gets before it is cut off.
func (t *trial) allowance() time.Duration {
	if t.system.peer {
		return t.cap
	}
	return t.limit
}

// awaitSeen reports whether every run was polled in time.
func (t *trial) awaitSeen(ctx context.Context, within time.Duration, meanwhile func() error) (bool, error) {
	for began := time.Now(); time.Since(began) < within; {
		total, err := t.tally(ctx, "tally")
		if err == nil && meanwhile != nil {
			err = meanwhile()
		}
		if err != nil || total.Seen >= t.Runs {
			return err == nil, err
		}
		if err := t.worker.outlive(200 * time.Millisecond); err != nil {
			return false, err
		}
	}
	return false, nil
}
