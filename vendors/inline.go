package vendors

import (
	"bufio"
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"math"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"runtime"
	"sync/atomic"
	"time"

	"github.com/jackc/puddle/v2"
	"golang.org/x/net/http/httpguts"
)

var errHeaderSize = errors.New("the reply's headers are over the limit of 1 MiB")

// inline sends requests to one origin from the caller's goroutine. An
// [http.Transport] passes each through two more, which is a third of the cost
// of a poll. Those also notice when the server closes an idle connection. Here
// the next request finds that out and is sent again, so it must be safe to repeat.
type inline struct {
	pool        *puddle.Pool[*wire]
	idleTimeout time.Duration
	reaping     atomic.Bool
}

// wire is one connection.
type wire struct {
	net.Conn
	head   io.LimitedReader // bounds a reply's headers
	in     *bufio.Reader
	out    *bufio.Writer
	reused bool
}

func newInline(origin *url.URL, config *tls.Config, timeout time.Duration) (*inline, error) {
	address, err := httpguts.PunycodeHostPort(net.JoinHostPort(origin.Hostname(), cmp.Or(origin.Port(), usualPorts[origin.Scheme])))
	if err != nil {
		return nil, err
	}
	config, dial := config.Clone(), dialPunctual(timeout)
	config.ServerName, _, _ = net.SplitHostPort(address) // it was just joined
	connect := func(ctx context.Context) (*wire, error) {
		conn, err := dial(ctx, "tcp", address)
		if err == nil && origin.Scheme == "https" {
			ctx, cancel := context.WithTimeout(ctx, timeout) // which closes the connection if it strikes
			defer cancel()
			secure := tls.Client(conn, config)
			if conn, err = secure, secure.HandshakeContext(ctx); err != nil {
				_ = conn.Close()
			}
		}
		if err != nil {
			return nil, err
		}
		w := &wire{Conn: conn, head: io.LimitedReader{R: conn}, out: bufio.NewWriter(conn)}
		w.in = bufio.NewReader(&w.head)
		return w, nil
	}
	pool, err := puddle.NewPool(&puddle.Config[*wire]{Constructor: connect, Destructor: func(w *wire) { _ = w.Close() }, MaxSize: math.MaxInt32})
	return &inline{pool: pool, idleTimeout: idleTimeout}, err
}

func (t *inline) RoundTrip(request *http.Request) (*http.Response, error) {
	ctx := request.Context()
	defer t.reapLater()
	for again := false; ; again = true {
		held, err := t.pool.Acquire(ctx)
		// A request is repeated only on a new connection, and so only once.
		for ; err == nil && again && held.Value().reused; held, err = t.pool.Acquire(ctx) {
			held.Destroy()
		}
		if err != nil {
			return nil, err
		}
		w := held.Value()
		if trace := httptrace.ContextClientTrace(ctx); trace != nil {
			trace.GotConn(httptrace.GotConnInfo{Conn: w.Conn})
		}
		body := &inlineBody{ctx: ctx, held: held, unwatch: context.AfterFunc(ctx, func() { _ = w.SetDeadline(epoch) })}
		response, stale, err := w.exchange(request)
		if err == nil && !stale {
			body.source, body.keep, response.Body = response.Body, !response.Close, body
			if body.source == http.NoBody {
				body.release(body.keep)
			}
			return response, nil
		}
		if body.release(false); !stale || ctx.Err() != nil {
			return nil, cmp.Or(ctx.Err(), err)
		}
	}
}

// exchange also reports whether the server seems to have given the connection up while it was idle.
func (w *wire) exchange(request *http.Request) (response *http.Response, stale bool, err error) {
	reused := w.reused
	w.reused, w.head.N = true, maxHeaderSize
	if err := request.Write(w.out); err != nil {
		return nil, false, err
	}
	if err = w.out.Flush(); err == nil {
		runtime.Gosched() // in a busy process the reply is then there already, which saves a system call and a wait
		_, err = w.in.Peek(1)
	}
	if err != nil {
		return nil, reused, err
	}
	for response == nil || response.StatusCode/100 == 1 {
		if response, err = http.ReadResponse(w.in, request); err != nil && w.head.N == 0 {
			return nil, false, errHeaderSize
		} else if err != nil {
			return nil, false, err
		}
	}
	w.head.N = math.MaxInt64
	return response, reused && response.Close && response.StatusCode == http.StatusRequestTimeout, nil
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

// inlineBody holds its connection until it is read to its end, or closed.
type inlineBody struct {
	source   io.Reader
	ctx      context.Context
	held     *puddle.Resource[*wire]
	unwatch  func() bool
	keep     bool
	released atomic.Bool
}

func (b *inlineBody) Read(p []byte) (int, error) {
	n, err := b.source.Read(p)
	if err == io.EOF { //nolint:errorlint // only io.EOF itself is a clean end
		b.release(b.keep)
	} else if err != nil {
		err = cmp.Or(b.ctx.Err(), err)
	}
	return n, err
}

func (b *inlineBody) Close() error {
	b.release(false)
	return nil
}

func (b *inlineBody) release(keep bool) {
	if b.released.Swap(true) {
		return
	}
	// Bytes beyond the reply would pass for the next one.
	if b.unwatch() && keep && b.held.Value().in.Buffered() == 0 {
		b.held.Release()
	} else {
		b.held.Destroy()
	}
}
