package vendors

import (
	"cmp"
	"context"
	"crypto/tls"
	"io"
	"math"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"sync/atomic"
	"time"

	"github.com/jackc/puddle/v2"
	"golang.org/x/net/http/httpguts"
)

// inline sends requests to one origin from the caller's goroutine. An
// [http.Transport] passes each through two more, which adds a third to what a
// poll costs the worker. Like it, inline sends a GET again if a connection that
// had been idle is dropped under it, but only once, and nothing else.
type inline struct {
	dial        func(context.Context) (*wire, error)
	pool        *puddle.Pool[*wire]
	idleTimeout time.Duration
	reaping     atomic.Bool
}

func newInline(origin *url.URL, config *tls.Config, timeout time.Duration) (*inline, error) {
	address, err := httpguts.PunycodeHostPort(net.JoinHostPort(origin.Hostname(), cmp.Or(origin.Port(), usualPorts[origin.Scheme])))
	if err != nil {
		return nil, err
	}
	var secure *tls.Config
	if origin.Scheme == "https" {
		secure = config.Clone()
		secure.ServerName, _, _ = net.SplitHostPort(address) // it was just joined
	}
	t := &inline{idleTimeout: idleTimeout}
	t.dial = func(ctx context.Context) (*wire, error) { return dialWire(ctx, address, secure, timeout) }
	t.pool, err = puddle.NewPool(&puddle.Config[*wire]{Constructor: t.dial, Destructor: func(w *wire) { _ = w.Close() }, MaxSize: math.MaxInt32})
	return t, err
}

func (t *inline) RoundTrip(request *http.Request) (*http.Response, error) {
	defer t.reapLater()
	ctx := request.Context()
	for {
		held, err := t.pool.Acquire(ctx)
		if err != nil {
			return nil, err
		}
		// One whose dial outlasted its caller has been idle without being used.
		w := held.Value()
		idled := w.used || held.IdleDuration() > time.Second
		if idled && !w.quiet() {
			held.Destroy()
			continue
		}
		response, dropped, err := (&trip{ctx: ctx, wire: w, held: held}).send(request)
		if !dropped || !idled || request.Method != http.MethodGet || ctx.Err() != nil {
			return response, err
		}
		if response != nil {
			_ = response.Body.Close()
		}
		if w, err = t.dial(ctx); err == nil {
			response, _, err = (&trip{ctx: ctx, wire: w}).send(request)
		}
		return response, err
	}
}

// reap closes the connections that have been idle for long, and comes back while any are open.
func (t *inline) reap() {
	t.reaping.Store(false)
	for _, held := range t.pool.AcquireAllIdle() {
		if held.IdleDuration() >= t.idleTimeout {
			held.Destroy()
		} else {
			held.ReleaseUnused()
		}
	}
	if t.pool.Stat().TotalResources() > 0 {
		t.reapLater()
	}
}

func (t *inline) reapLater() {
	if !t.reaping.Load() && !t.reaping.Swap(true) {
		time.AfterFunc(t.idleTimeout/2, t.reap)
	}
}

// trip is one request's use of a wire. It is the reply's body, and lasts until that is read to its end or closed.
type trip struct {
	ctx  context.Context
	wire *wire
	held *puddle.Resource[*wire] // nil if the wire is not the pool's

	unwatch func() bool
	body    io.Reader
	keep    bool
	over    atomic.Bool
}

func (t *trip) send(request *http.Request) (response *http.Response, dropped bool, err error) {
	if trace := httptrace.ContextClientTrace(t.ctx); trace != nil && trace.GotConn != nil {
		trace.GotConn(httptrace.GotConnInfo{Conn: t.wire.Conn})
	}
	t.unwatch = context.AfterFunc(t.ctx, func() { _ = t.wire.SetDeadline(epoch) })
	if response, dropped, err = t.wire.exchange(request); err != nil {
		t.end(false)
		return nil, dropped, cmp.Or(t.ctx.Err(), err)
	}
	if t.body, t.keep, response.Body = response.Body, !response.Close, t; t.body == http.NoBody {
		t.end(t.keep)
	}
	return response, dropped, nil
}

func (t *trip) Read(p []byte) (int, error) {
	n, err := t.body.Read(p)
	if err == io.EOF { //nolint:errorlint // only io.EOF itself is a clean end
		t.end(t.keep)
	} else if err != nil {
		err = cmp.Or(t.ctx.Err(), err)
	}
	return n, err
}

func (t *trip) Close() error {
	t.end(false)
	return nil
}

func (t *trip) end(keep bool) {
	if t.over.Swap(true) {
		return
	}
	switch intact := t.unwatch(); {
	case t.held == nil:
		_ = t.wire.Close()
	case intact && keep:
		t.held.Release()
	default:
		t.held.Destroy()
	}
}
