package workflow_test

import (
	"context"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/tarry-go/tarry/poller"
	"github.com/tarry-go/tarry/steps"
	"github.com/tarry-go/tarry/store"
	"github.com/tarry-go/tarry/store/pgtest"
	"github.com/tarry-go/tarry/workflow"
)

// quick is an account whose unknown creates are settled soon.
func quick() *workflow.Account {
	return &workflow.Account{Name: "acme", CallTimeout: 3 * time.Second, Settle: 100 * time.Millisecond}
}

func shortLease(workflows ...workflow.Definition) workflow.WorkerConfig {
	return workflow.WorkerConfig{Workflows: workflows, Lease: 2 * time.Second, ShutdownTimeout: 5 * time.Second}
}

func (r *rig) startMany(wf *workflow.Workflow[job], n int) []workflow.Handle[job] {
	r.Helper()
	runs, err := wf.StartMany(r.ctx, r.Client, make([]job, n))
	r.ok(err)
	return runs
}

func (r *rig) allSucceed(runs []workflow.Handle[job]) {
	r.Helper()
	for _, run := range runs {
		r.ends(run, workflow.Succeeded)
	}
}

func TestFrozenWorkerCannotWriteAfterTakeover(t *testing.T) {
	for _, wakesFirst := range []bool{true, false} {
		t.Run(fmt.Sprint("wakes first ", wakesFirst), func(t *testing.T) {
			r := newRig(t)
			frozen, network := r.linked()
			entered, gates := make(chan string, 9), map[string]chan struct{}{"old": make(chan struct{}), "new": make(chan struct{})}
			define := func(who string) *workflow.Workflow[job] {
				return workflow.New("work", steps.Do("work", func(ctx context.Context, j *job) error {
					j.Name = who
					workflow.Emit(ctx, workflow.Record{Kind: "finding", Subject: who})
					entered <- who
					<-gates[who]
					return nil
				}))
			}
			config := shortLease(define("old"))
			config.Capacity = 1
			old, run := frozen.serveWith(config), r.start(define("old"))
			same(r, "first", <-entered, "old")
			network.cut.Store(true)
			r.serveWith(shortLease(define("new")))
			same(r, "second", <-entered, "new")
			wake := func() {
				network.cut.Store(false)
				close(gates["old"])
				old.stop()
			}
			if wakesFirst {
				wake()
			}
			close(gates["new"])
			r.ends(run, workflow.Succeeded)
			if !wakesFirst {
				wake()
			}
			same(r, "whose state was saved", r.ends(run, workflow.Succeeded).Name, "new")
			same(r, "findings", r.count(`SELECT count(*) FROM tarry.findings`), 1)
		})
	}
}

func TestCutOffWorkerStopsCallingAndRejoins(t *testing.T) {
	r, v := newRig(t), newVendor(true)
	cutOff, network := r.linked()
	wf := workflow.New("scan", steps.Remote("scan", v.task()).Using(quick()))
	worker, run := cutOff.serveWith(shortLease(wf)), r.start(wf)
	r.untilPhase(run.ID, "polling")
	network.cut.Store(true)
	reaper := r.serveWith(shortLease(workflow.New("other", note("a"))))
	r.until("its lease is reaped", func() bool { return r.count(`SELECT count(*) FROM tarry.workers WHERE crashed`) > 0 })
	reaper.stop()
	polls := v.polled()
	time.Sleep(200 * time.Millisecond)
	same(r, "polls without a lease", v.polled()-polls, 0)
	if worker.Health() == nil {
		t.Error("it says that it is healthy")
	}
	network.cut.Store(false)
	v.hold(false)
	r.ends(run, workflow.Succeeded)
	same(r, "created, cancelled, open", v.ledger(), [3]int{1, 0, 0})
}

func TestLostCommitRepliesLoseAndDoubleNothing(t *testing.T) {
	r, v := newRig(t), newVendor(false)
	lossy, network := r.linked()
	network.loseEvery.Store(3)
	count := steps.Do("count", func(ctx context.Context, j *job) error {
		j.N++
		return workflow.Emit(ctx, workflow.Record{Kind: "finding"})
	})
	child := workflow.New("child", steps.Remote("scan", v.task()).Using(&workflow.Account{Name: "acme", MaxTasks: 4}), count)
	wf := workflow.New("parent", fanOut(child, 3, 2, workflow.FinishAll), count)
	lossy.serve(wf)
	for _, run := range r.startMany(wf, 5) {
		same(r, "count", r.ends(run, workflow.Succeeded).N, 1)
	}
	same(r, "created, cancelled, open", v.ledger(), [3]int{15, 0, 0})
	same(r, "findings and runs", []int{r.count(`SELECT count(*) FROM tarry.findings`), r.count(`SELECT count(*) FROM tarry.runs`)}, []int{20, 20})
	if network.commits.Load() < 3 {
		t.Error("no reply was lost")
	}
}

func TestHalfOpenConnectionsNeedNoRestart(t *testing.T) {
	r, v := newRig(t), newVendor(true)
	hung, network := r.linked()
	wf := workflow.New("scan", steps.Remote("scan", v.task()).Using(quick()))
	hung.serveWith(shortLease(wf))
	runs := r.startMany(wf, 5)
	r.until("all are open", func() bool { return v.ledger()[2] == 5 })
	network.era.Add(1)
	v.hold(false)
	r.allSucceed(append(runs, r.start(wf)))
	same(r, "created, cancelled, open", v.ledger(), [3]int{6, 0, 0})
}

func TestPostgresRestartsNeedNoRestart(t *testing.T) {
	t.Parallel()
	server := pgtest.NewServer(t)
	r, v := rigAt(t, server.URL()), newVendor(true)
	wf := workflow.New("scan", steps.Remote("scan", v.task()).Using(quick()), steps.Remote("report", v.task()).Using(quick()))
	r.serve(wf)
	r.serve(wf)
	runs := r.startMany(wf, 50)
	for range 3 { // the later ones come while the workers are recovering
		server.Stop()
		server.Start()
		v.hold(false)
	}
	r.allSucceed(runs)
	same(r, "created, cancelled, open", v.ledger(), [3]int{100, 0, 0})
}

func TestBehindPgBouncerWithNoNotifications(t *testing.T) {
	t.Parallel()
	url := pgtest.Bouncer(t, pgtest.URL(t))
	starter, r, v := rigAt(t, url), rigAt(t, url), newVendor(true)
	account := &workflow.Account{Name: "acme", MaxTasks: 4, MaxInFlight: 3, MaxRate: workflow.Rate{N: 500, Per: time.Second}}
	wf := workflow.New("parent", fanOut(workflow.New("child", steps.Remote("scan", v.task()).Using(account)), 3, 0, workflow.FinishAll))
	r.serve(wf)
	r.serve(wf)
	cancelled := starter.start(wf)
	r.until("three are open", func() bool { return v.ledger()[2] == 3 })
	r.ok(starter.Cancel(r.ctx, cancelled.ID))
	starter.ends(cancelled, workflow.Cancelled)
	v.hold(false)
	starter.allSucceed(starter.startMany(wf, 4))
	same(r, "created, cancelled, open", v.ledger(), [3]int{15, 3, 0})
}

func TestOnlyTheDatabasesClockCounts(t *testing.T) {
	for _, shift := range []time.Duration{time.Hour, -time.Hour} {
		t.Run(shift.String(), func(t *testing.T) {
			r, v := newRig(t), newVendor(true)
			s, err := store.Open(r.ctx, r.url, nil, "")
			r.ok(err)
			defer s.Close()
			r.ok(s.ShiftTime(r.ctx, shift))
			long := workflow.New("long", steps.Remote("scan", v.task()).Within(30*time.Minute))
			short := workflow.New("short", steps.Remote("scan", v.task()).Within(300*time.Millisecond))
			r.serve(long, short)
			waiting := r.start(long)
			r.ends(r.start(short), workflow.Failed)
			run := r.untilPhase(waiting.ID, "polling")
			same(r, "time allowed", run.Deadline.Sub(run.CreatedAt).Round(10*time.Minute), 30*time.Minute)
		})
	}
}

func TestQuietPollsWriteNothingEvenUnderAnOldSnapshot(t *testing.T) {
	r, v := newRig(t), newVendor(true)
	tx, err := r.conn().BeginTx(r.ctx, pgx.TxOptions{IsoLevel: pgx.RepeatableRead})
	r.ok(err)
	_, err = tx.Exec(r.ctx, `SELECT count(*) FROM tarry.runs`)
	r.ok(err)
	wf := workflow.New("scan", steps.Remote("scan", v.task()))
	r.serve(wf)
	r.startMany(wf, 20)
	r.until("the first news is written", func() bool { return r.count(`SELECT count(progress) FROM tarry.runs`) == 20 })
	const lastWrite = `SELECT max(xmin::text::bigint) FROM (
		SELECT xmin FROM tarry.runs UNION ALL SELECT xmin FROM tarry.tasks UNION ALL SELECT xmin FROM tarry.history) rows`
	before, polls := r.count(lastWrite), v.polled()
	r.until("there were 2,000 more polls", func() bool { return v.polled() > polls+2000 })
	same(r, "the last transaction to write", r.count(lastWrite), before)
}

func TestJoiningWorkerGetsAShare(t *testing.T) {
	r, v := newRig(t), newVendor(true)
	task := v.task()
	task.Every = poller.FixedDelay(time.Second)
	wf := workflow.New("scan", steps.Remote("scan", task))
	r.serveWith(shortLease(wf))
	r.startMany(wf, 100)
	r.until("all are open", func() bool { return v.ledger()[2] == 100 })
	r.serveWith(shortLease(wf))
	r.until("both hold over a third", func() bool {
		return r.count(`SELECT count(*) FROM (SELECT FROM tarry.runs WHERE worker_id > 0 GROUP BY worker_id HAVING count(*) > 33) w`) == 2
	})
	same(r, "created, cancelled, open", v.ledger(), [3]int{100, 0, 100})
}

func TestRunThatCrashesItsWorkersIsBlockedAlone(t *testing.T) {
	r, v := newRig(t), newVendor(true)
	var mended atomic.Bool
	crash := make(chan struct{}, 1)
	poison := workflow.New("poison", steps.Do("boom", func(ctx context.Context, _ *job) error {
		if mended.Load() {
			return nil
		}
		crash <- struct{}{}
		<-ctx.Done()
		return ctx.Err()
	}))
	scan := workflow.New("scan", steps.Remote("scan", v.task()))
	worker, innocent := r.serve(poison, scan), r.start(scan)
	r.untilPhase(innocent.ID, "polling")
	guilty := r.start(poison)
	for range 5 {
		<-crash
		r.until("the other run is through its trial", func() bool {
			return r.count(`SELECT count(*) FROM tarry.runs r JOIN tarry.workers w ON w.id = worker_id AND w.ended_at IS NULL WHERE r.id = $1 AND NOT on_trial`, innocent.ID) == 1
		})
		r.count(`WITH w AS (UPDATE tarry.workers SET crashed = true) SELECT 0`)
		worker.crash()
		worker = r.serve(poison, scan)
	}
	r.ends(guilty, workflow.Blocked)
	v.hold(false)
	r.ends(innocent, workflow.Succeeded)
	mended.Store(true)
	r.ok(r.Retry(r.ctx, workflow.RetryOptions{}, guilty.ID))
	r.ends(guilty, workflow.Succeeded)
}
