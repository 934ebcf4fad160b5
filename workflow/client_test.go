package workflow_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"golang.org/x/sync/errgroup"

	"github.com/tarry-go/tarry/poller"
	"github.com/tarry-go/tarry/steps"
	"github.com/tarry-go/tarry/workflow"
)

func TestManyProcessesSetUpOneSchemaAndANewerOneIsRefused(t *testing.T) {
	r := newRig(t)
	config := workflow.Config{URL: r.url, Schema: "order"} // a keyword, so it must be quoted everywhere
	var group errgroup.Group
	for range 6 {
		group.Go(func() error {
			client, err := workflow.Connect(r.ctx, config)
			if err == nil {
				client.Close()
			}
			return err
		})
	}
	r.ok(group.Wait())
	client, err := workflow.Connect(r.ctx, config)
	r.ok(err)
	t.Cleanup(client.Close)
	own := &rig{t, client, r.url, r.ctx}
	wf := workflow.New("parent", fanOut(workflow.New("child", steps.Remote("scan", newVendor(false).task()).
		Using(&workflow.Account{Name: "acme", MaxTasks: 1})), 2, 1, workflow.FinishAll))
	own.serve(wf)
	own.ends(own.start(wf), workflow.Succeeded)
	same(r, "runs in each schema", []int{r.count(`SELECT count(*) FROM "order".runs`), r.count(`SELECT count(*) FROM tarry.runs`)}, []int{3, 0})
	r.count(`INSERT INTO "order".migrations VALUES (99) RETURNING 0`)
	_, err = workflow.Connect(r.ctx, config)
	r.failsWith(err, "version 99")
	_, err = workflow.Connect(r.ctx, workflow.Config{URL: "postgres://u:hunter2@host:port/db"})
	if err == nil || strings.Contains(err.Error(), "hunter2") {
		t.Errorf("a bad URL gave %v", err)
	}
}

func TestStartAndStepShareTheCallersTransactions(t *testing.T) {
	r := newRig(t)
	conn := r.conn()
	_, err := conn.Exec(r.ctx, `CREATE TABLE ledger (n int UNIQUE DEFERRABLE INITIALLY DEFERRED)`)
	r.ok(err)
	var tries atomic.Int32
	wf := workflow.New("book", steps.Do("book", func(ctx context.Context, j *job) error {
		j.N++
		statement := []string{`INSERT INTO ledger VALUES (1), (1)`, `INSERT INTO nowhere VALUES (1)`, `INSERT INTO ledger VALUES (2)`}[tries.Add(1)-1]
		return workflow.OnCommit(ctx, func(ctx context.Context, tx pgx.Tx) error {
			_, err := tx.Exec(ctx, statement)
			return err
		})
	}))
	r.serveWith(workflow.WorkerConfig{Workflows: []workflow.Definition{wf}, Logger: quiet})
	var run workflow.Handle[job]
	for _, verdict := range []error{errReset, nil} {
		pgx.BeginFunc(r.ctx, conn, func(tx pgx.Tx) error {
			run = r.start(wf, workflow.InTx(tx))
			return verdict
		})
	}
	same(r, "changes to the state", r.ends(run, workflow.Succeeded).N, 1)
	same(r, "runs and ledger", []int{r.count(`SELECT count(*) FROM tarry.runs`), r.count(`SELECT sum(n) FROM ledger`)}, []int{1, 2})
}

func TestStartIsAllOrNothingAndKeepsOrder(t *testing.T) {
	r := newRig(t)
	wf := workflow.New("wf", note("a")).Validating(func(j job) error {
		return map[bool]error{true: errors.New("negative")}[j.N < 0]
	})
	_, err := wf.StartMany(r.ctx, r.Client, []job{{}, {N: -1}})
	r.failsWith(err, "input 2 of 2: negative")
	_, err = wf.Start(r.ctx, r.Client, job{Name: strings.Repeat("x", workflow.MaxStateSize)})
	r.failsWith(err, "the limit is")
	_, err = wf.Start(r.ctx, r.Client, job{}, workflow.Key("a\x00"))
	r.failsWith(err, "NUL")
	r.failsWith(wf.CheckInput([]byte(`{"nmae": 1}`)), `unknown field "nmae"`)
	same(r, "runs", r.count(`SELECT count(*) FROM tarry.runs`), 0)

	runs, err := wf.StartMany(r.ctx, r.Client, []job{{N: 0}, {N: 1}, {N: 2}, {N: 3}}, workflow.Key("a", "", "a", ""))
	r.ok(err)
	unchecked, err := r.Start(r.ctx, "wf", []byte(`{"N": -1}`))
	r.ok(err)
	r.serve(wf)
	for i, want := range []string{"0 false", "1 false", "0 true", "3 false"} {
		same(r, "run", fmt.Sprint(r.ends(runs[i], workflow.Succeeded).N, runs[i].Existed), want)
	}
	_, err = unchecked.Wait(r.ctx)
	r.failsWith(err, "its input is refused: negative")
	if err := r.Wait(r.ctx, 99); !errors.Is(err, workflow.ErrNotFound) {
		t.Errorf("waiting for no run gave %v", err)
	}
}

func TestMistakesInADefinitionAreNamed(t *testing.T) {
	r := newRig(t)
	task := newVendor(false).task()
	task.Every = poller.FixedDelay(-1)
	type private struct{ id string }
	for want, wf := range map[string]workflow.Definition{
		"needs a step":            workflow.New[job]("wf"),
		`two steps are named "a"`: workflow.New("wf", note("a"), note("a")),
		`were named "a"`:          workflow.New("wf", note("a"), note("b").Was("a")),
		"needs Create and Poll":   workflow.New("wf", steps.Remote("a", steps.Task[job]{})),
		"must be positive":        workflow.New("wf", steps.Remote("a", task)),
		"must come last":          workflow.New("wf", note("a"), tidy(), note("b")),
		"groups do not nest":      workflow.New("wf", steps.Group("a", steps.Group("b", note("c")))),
		"must not hold blanks":    workflow.New("my wf", note("a")),
		"field id of its state":   workflow.New("wf", steps.Do("a", func(_ context.Context, p *private) error { p.id = ""; return nil })),
		"with different limits":   workflow.New("wf", note("a").Using(&workflow.Account{Name: "x"}), note("b").Using(&workflow.Account{Name: "x", MaxTasks: 1})),
		`two workflows are named`: workflow.New("wf", fanOut(workflow.New("wf", note("a")), 1, 0, 0)),
	} {
		_, err := workflow.NewWorker(r.Client, workflow.WorkerConfig{Workflows: []workflow.Definition{wf}})
		r.failsWith(err, want)
	}
}

func TestHookIsToldAtLeastOnceAcrossACrash(t *testing.T) {
	r := newRig(t)
	wf := workflow.New("parent", fanOut(workflow.New("child", note("a")), 2, 0, 0))
	heard, answers := make(chan workflow.Notice), make(chan error)
	config := workflow.WorkerConfig{Workflows: []workflow.Definition{wf}, Logger: quiet, Hooks: []workflow.Hook{{
		Name: "pager",
		Notify: func(ctx context.Context, n workflow.Notice) error {
			heard <- n
			select {
			case err := <-answers:
				return err
			case <-ctx.Done():
				return ctx.Err()
			}
		},
	}}}
	worker, run := r.serveWith(config), r.start(wf, workflow.Key("k"))
	first := <-heard
	answers <- errReset
	same(r, "after an error", <-heard, first)
	worker.crash()
	r.count(`UPDATE tarry.notices SET due_at = now() RETURNING 0`) // as it is half a minute later
	r.serveWith(config)
	same(r, "after a crash", <-heard, first)
	answers <- nil
	same(r, "notice", []any{first.RunID, first.State, first.Key}, []any{run.ID, "succeeded", "k"})
	r.until("it is deleted", func() bool { return r.count(`SELECT count(*) FROM tarry.notices`) == 0 })
}

func TestPruneTakesWholeEndedTreesOnly(t *testing.T) {
	r, v := newRig(t), newVendor(true)
	save := steps.Do("save", func(ctx context.Context, _ *job) error {
		return errors.Join(workflow.Emit(ctx, workflow.Record{Kind: "finding"}), workflow.SaveFile(ctx, "f", "", strings.NewReader(strings.Repeat("x", 1<<20))))
	})
	child := workflow.New("child", steps.Remote("scan", newVendor(false).task()), save)
	ended := workflow.New("ended", fanOut(child, 3, 0, 0))
	open := workflow.New("open", fanOut(workflow.New("quick", note("a")), 2, 0, 0), steps.Remote("scan", v.task()))
	worker := r.serve(ended, open)
	r.ends(r.start(ended), workflow.Succeeded)
	r.untilPhase(r.start(open).ID, "polling")
	for options, want := range map[*workflow.PruneOptions]int64{
		{OlderThan: time.Hour}: 0, {OlderThan: time.Microsecond, Workflow: "child"}: 0, {OlderThan: time.Microsecond, DryRun: true}: 4,
	} {
		n, err := r.Prune(r.ctx, *options)
		same(r, fmt.Sprintf("pruned by %+v", *options), []any{n, err}, []any{want, nil})
	}
	same(r, "runs by default", r.count(`SELECT count(*) FROM tarry.runs`), 7)
	worker.stop()
	r.serveWith(workflow.WorkerConfig{Workflows: []workflow.Definition{ended, open}, Retention: time.Millisecond})
	r.until("only the open tree is left", func() bool { return r.count(`SELECT count(*) FROM tarry.runs`) == 3 })
	for _, table := range []string{"tasks", "history", "fanouts", "outputs", "records", "chunks"} {
		same(r, "stray "+table, r.count(`SELECT count(*) FROM tarry.`+table+` WHERE run_id NOT IN (SELECT id FROM tarry.runs)`), 0)
	}
}
