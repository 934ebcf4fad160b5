package vendortest

import (
	"bytes"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"strconv"
	"sync"
	"time"
)

const (
	outageLength = 200 * time.Millisecond
	pauseSeconds = 1
)

// fault is what befalls one request on its way to the fake or back.
type fault func(g *gate, w http.ResponseWriter, r *http.Request)

// gate stands between an adapter and its fake, and lets a fault befall one request.
type gate struct {
	fake     Fake
	throttle func(w http.ResponseWriter, r *http.Request, seconds int)
	fault    fault
	at       int // the request that meets the fault, from 1

	reached chan struct{} // closed once that request is being held
	release chan struct{} // closed to let it go

	mu         sync.Mutex
	requests   []string
	downUntil  time.Time
	quietUntil time.Time
	tooEarly   []string // requests that came before quietUntil
}

func (g *gate) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	// A fake should never see half a request from a worker that was dropped.
	body, err := io.ReadAll(r.Body)
	if err != nil {
		hangUp()
	}
	r.Body = io.NopCloser(bytes.NewReader(body))

	g.mu.Lock()
	name, now := r.Method+" "+r.URL.Path, time.Now()
	g.requests = append(g.requests, name)
	if now.Before(g.quietUntil) {
		g.tooEarly = append(g.tooEarly, name)
	}
	chosen, down := len(g.requests) == g.at, now.Before(g.downUntil)
	g.mu.Unlock()

	switch {
	case chosen:
		g.fault(g, w, r)
	case down:
		http.Error(w, "<html><body>Down for maintenance</body></html>", http.StatusServiceUnavailable)
	default:
		g.fake.ServeHTTP(w, r)
	}
}

func (g *gate) seen() (requests, tooEarly []string) {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.requests, g.tooEarly
}

func (g *gate) hold() {
	close(g.reached)
	<-g.release
}

// answer has the fake act on a request, and keeps its reply back.
func (g *gate) answer(r *http.Request) *httptest.ResponseRecorder {
	reply := httptest.NewRecorder()
	g.fake.ServeHTTP(reply, r)
	return reply
}

func hangUp() { panic(http.ErrAbortHandler) }

// send writes a reply's headers and the first n bytes of its body.
func send(w http.ResponseWriter, reply *httptest.ResponseRecorder, n int) {
	maps.Copy(w.Header(), reply.Header())
	w.Header().Set("Content-Length", strconv.Itoa(reply.Body.Len()))
	w.WriteHeader(reply.Code)
	// The adapter may have hung up, which is its right.
	_, _ = w.Write(reply.Body.Bytes()[:n])
	_ = http.NewResponseController(w).Flush()
}

func loseRequest(g *gate, _ http.ResponseWriter, _ *http.Request) {
	g.hold()
	hangUp()
}

func loseReply(g *gate, _ http.ResponseWriter, r *http.Request) {
	g.answer(r)
	g.hold()
	hangUp()
}

func delayReply(g *gate, w http.ResponseWriter, r *http.Request) {
	reply := g.answer(r)
	g.hold()
	send(w, reply, reply.Body.Len())
}

func cutReply(g *gate, w http.ResponseWriter, r *http.Request) {
	if reply := g.answer(r); reply.Body.Len() > 0 {
		send(w, reply, reply.Body.Len()*3/4)
	}
	hangUp()
}

func goDown(g *gate, _ http.ResponseWriter, _ *http.Request) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.downUntil = time.Now().Add(outageLength)
	hangUp()
}

func askForPause(g *gate, w http.ResponseWriter, r *http.Request) {
	g.mu.Lock()
	g.quietUntil = time.Now().Add(pauseSeconds * time.Second)
	g.mu.Unlock()
	if g.throttle != nil {
		g.throttle(w, r, pauseSeconds)
		return
	}
	w.Header().Set("Retry-After", strconv.Itoa(pauseSeconds))
	w.WriteHeader(http.StatusTooManyRequests)
}
