package workflow_test

import (
	"bytes"
	"context"
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/tarry-go/tarry/steps"
	"github.com/tarry-go/tarry/workflow"
)

// tappedConn shows each piece of a reply, and the last statement sent, before it passes it on.
type tappedConn struct {
	net.Conn
	sent atomic.Pointer[[]byte]
	tap  func(sent, reply []byte)
}

func (c *tappedConn) Write(p []byte) (int, error) {
	c.sent.Store(new(bytes.Clone(p)))
	return c.Conn.Write(p)
}

func (c *tappedConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if sent := c.sent.Load(); sent != nil {
		c.tap(*sent, p[:n])
	}
	return n, err
}

// tapped returns another client of the database, whose replies tap may hold up.
func (r *rig) tapped(tap func(sent, reply []byte)) *rig {
	config, err := pgxpool.ParseConfig(r.url)
	r.ok(err)
	config.ConnConfig.TLSConfig, config.ConnConfig.DefaultQueryExecMode = nil, pgx.QueryExecModeCacheDescribe
	config.ConnConfig.DialFunc = func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(ctx, network, address)
		return &tappedConn{Conn: conn, tap: tap}, err
	}
	pool, err := pgxpool.NewWithConfig(r.ctx, config)
	r.ok(err)
	r.Cleanup(pool.Close)
	client, err := workflow.Connect(r.ctx, workflow.Config{Pool: pool})
	r.ok(err)
	r.Cleanup(client.Close)
	return &rig{r.T, client, r.url, r.ctx}
}

// failsOnce returns a workflow whose one step fails for good, and after a retry does as it is told.
func failsOnce(calls *atomic.Int32, then func(context.Context) error) *workflow.Workflow[job] {
	return workflow.New("once", steps.Do("call", func(ctx context.Context, _ *job) error {
		if calls.Add(1) == 1 {
			return workflow.Permanent(errReset)
		}
		return then(ctx)
	}))
}

func TestWaitGivesNoVerdictFromBeforeItBegan(t *testing.T) {
	r, wf := newRig(t), failsOnce(new(atomic.Int32), func(context.Context) error { return nil })
	r.serve(wf)
	run := r.start(wf)
	r.ends(run, workflow.Failed)
	held, release := make(chan struct{}), make(chan struct{})
	hold := sync.OnceFunc(func() {
		close(held)
		<-release
	})
	slow := r.tapped(func(_, reply []byte) {
		if bytes.Contains(reply, []byte(errReset.Error())) {
			hold()
		}
	})
	go slow.Wait(r.ctx, run.ID)
	<-held
	r.ok(r.Retry(r.ctx, workflow.RetryOptions{}, run.ID))
	r.ends(run, workflow.Succeeded)
	time.AfterFunc(200*time.Millisecond, func() { close(release) })
	r.ok(slow.Wait(r.ctx, run.ID))
}

func TestRetryDoesNotInterruptTheCallThatItAskedFor(t *testing.T) {
	var calls atomic.Int32
	r, wf := newRig(t), failsOnce(&calls, func(ctx context.Context) error {
		select {
		case <-ctx.Done():
		case <-time.After(2 * time.Second):
		}
		return ctx.Err()
	})
	// The sweep reads the retry while the write that applies it is under way, and hears of it after.
	_, err := r.conn().Exec(r.ctx, `
		CREATE FUNCTION slow() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM pg_sleep(0.9); RETURN OLD; END';
		CREATE TRIGGER slow BEFORE DELETE ON tarry.commands FOR EACH ROW EXECUTE FUNCTION slow()`)
	r.ok(err)
	r.tapped(func(sent, _ []byte) {
		if calls.Load() == 1 && bytes.Contains(sent, []byte("WITH sent AS")) {
			time.Sleep(time.Second)
		}
	}).serve(wf)
	run := r.start(wf)
	r.ends(run, workflow.Failed)
	r.ok(r.Retry(r.ctx, workflow.RetryOptions{}, run.ID))
	r.ends(run, workflow.Succeeded)
	same(r, "calls", calls.Load(), 2)
}
