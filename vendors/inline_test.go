package vendors

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"context"
	"crypto/sha256"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

// script is a server that writes the bytes that it is told to.
type script struct {
	*Client
	connections, requests atomic.Int32
	last                  atomic.Pointer[net.Conn]
}

// scripted answers each request with what reply returns, and then hangs up if it says so.
func scripted(t *testing.T, reply func(*http.Request) (text string, hangUp bool)) *script {
	return scriptedOver(t, "http", reply)
}

func scriptedOver(t *testing.T, scheme string, reply func(*http.Request) (text string, hangUp bool)) *script {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	ok(t, err)
	t.Cleanup(func() { listener.Close() })
	settings := Settings{URL: scheme + "://" + listener.Addr().String()}
	if scheme == "https" {
		lender := httptest.NewTLSServer(nil)
		lender.Close()
		settings.Fingerprint = fmt.Sprintf("%x", sha256.Sum256(lender.Certificate().Raw))
		listener = tls.NewListener(listener, lender.TLS)
	}
	s := &script{Client: clientOf(t, settings, keyed)}
	talk := func(conn net.Conn) {
		defer conn.Close()
		defer context.AfterFunc(t.Context(), func() { conn.Close() })()
		for in := bufio.NewReader(conn); ; {
			request, err := http.ReadRequest(in)
			if err != nil {
				return
			}
			s.requests.Add(1)
			s.last.Store(&conn)
			text, hangUp := reply(request)
			if io.WriteString(conn, text); hangUp {
				return
			}
		}
	}
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			s.connections.Add(1)
			go talk(conn)
		}
	}()
	return s
}

func framed(headers, body string) string {
	return fmt.Sprintf("HTTP/1.1 200 OK\r\n%sContent-Length: %d\r\n\r\n%s", headers, len(body), body)
}

func gzipped(text string) string {
	var b bytes.Buffer
	w := gzip.NewWriter(&b)
	io.WriteString(w, text)
	w.Close()
	return b.String()
}

func TestEachReadGetsItsOwnReply(t *testing.T) {
	const reads = 5
	for name, server := range map[string]struct {
		reply       func(path string) string
		hangUp      bool
		connections int32
	}{
		"length": {func(p string) string { return framed("", p) }, false, 1},
		"gzip":   {func(p string) string { return framed("Content-Encoding: GZIP\r\n", gzipped(p)) }, false, 1},
		"chunks and a trailer": {func(p string) string {
			return fmt.Sprintf("HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n%x\r\n%s\r\n0\r\nSum: 1\r\n\r\n", len(p), p)
		}, false, 1},
		"early hints":         {func(p string) string { return "HTTP/1.1 103 Early Hints\r\n\r\n" + framed("", p) }, false, 1},
		"large headers":       {func(p string) string { return framed("Policy: "+strings.Repeat("x", 500<<10)+"\r\n", p) }, false, 1},
		"says it will close":  {func(p string) string { return framed("Connection: close\r\n", p) }, false, reads},
		"closes without word": {func(p string) string { return framed("", p) }, true, reads},
		"no length":           {func(p string) string { return "HTTP/1.0 200 OK\r\n\r\n" + p }, true, reads},
		"answers twice":       {func(p string) string { return framed("", p) + framed("", "surplus") }, false, reads},
	} {
		t.Run(name, func(t *testing.T) {
			s := scripted(t, func(r *http.Request) (string, bool) { return server.reply(r.URL.Path), server.hangUp })
			for i := range reads {
				path := fmt.Sprint("/scans/", i)
				reply, err := s.Do(t.Context(), Get(path))
				ok(t, err)
				same(t, "reply", string(reply.Body), path)
			}
			same(t, "requests and connections", []int32{s.requests.Load(), s.connections.Load()}, []int32{reads, server.connections})
		})
	}
}

func TestBrokenRepliesToReadsAreErrors(t *testing.T) {
	whole := framed("Content-Encoding: gzip\r\n", gzipped(strings.Repeat("finding ", 100)))
	for text, want := range map[string]string{
		strings.TrimSuffix(framed("", "running"), "ning"):                 "cut short",
		"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n1\r\na\r\n": "cut short",
		whole[:len(whole)-4]: "cut short",
		framed("Content-Encoding: gzip\r\n", "this is not packed"):       "gzip",
		framed("Policy: "+strings.Repeat("x", maxHeaderSize)+"\r\n", ""): "over the limit of 1 MiB",
		"SSH-2.0-Appliance " + apiKey + "\r\n":                           "malformed HTTP",
	} {
		s := scripted(t, func(*http.Request) (string, bool) { return text, true })
		_, err := s.Do(t.Context(), Get("/"))
		fails(t, err, want)
		same(t, "requests", s.requests.Load(), 1)
	}
}

func TestDroppedReadIsRepeatedOnceAndAWriteNever(t *testing.T) {
	const idle = 20
	for last, want := range map[string]string{"": "EOF", "HTTP/1.1 408 Timeout\r\nConnection: close\r\n\r\n": "408"} {
		var arrived, reads sync.WaitGroup
		arrived.Add(idle)
		s := scripted(t, func(r *http.Request) (string, bool) {
			if r.URL.Path == "/last" {
				return last, true
			}
			arrived.Done()
			arrived.Wait()
			return framed("", ""), false
		})
		for range idle {
			reads.Go(func() { s.Do(t.Context(), Get("/")) })
		}
		reads.Wait()
		_, err := s.Do(t.Context(), Get("/last"))
		fails(t, err, want)
		same(t, "times read", s.requests.Swap(0)-idle, 2)
		_, err = s.Do(t.Context(), Post("/last"))
		fails(t, err, want)
		same(t, "times written", s.requests.Load(), 1)
		same(t, "new connections", s.connections.Load()-idle, 1)
	}
}

func TestConnectionOfAnUnfinishedReadIsNotUsedAgain(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	s := scripted(t, func(r *http.Request) (string, bool) {
		switch r.URL.Path {
		case "/silent":
			cancel()
			return "", false
		case "/large":
			return framed("", strings.Repeat("x", 8*headSize)), false
		}
		return framed("", "done"), false
	})
	_, err := s.Do(ctx, Get("/silent"))
	same(t, "cancelled", errors.Is(err, context.Canceled), true)
	download, err := s.Open(t.Context(), Get("/large"))
	ok(t, err)
	ok(t, download.Close())
	reply, err := s.Do(t.Context(), Get("/"))
	ok(t, err)
	same(t, "reply and connections", []any{string(reply.Body), s.connections.Load()}, []any{"done", 3})
}

func TestIdleConnectionIsClosed(t *testing.T) {
	closed := make(chan bool)
	server := httptest.NewUnstartedServer(http.NotFoundHandler())
	server.Config.ConnState = func(_ net.Conn, state http.ConnState) {
		if state == http.StateClosed {
			closed <- true
		}
	}
	server.Start()
	defer server.Close()
	client := clientOf(t, Settings{URL: server.URL}, keyed)
	client.senders.pooled.GetClient().Transport.(*inline).idleTimeout = 20 * time.Millisecond
	for range 2 {
		_, err := client.Do(t.Context(), Get("/"))
		fails(t, err, "404")
		<-closed
	}
}

func TestWhatArrivesWhileIdleIsNoReply(t *testing.T) {
	for _, scheme := range []string{"http", "https"} {
		for _, unasked := range []string{framed("", "surplus"), "HTTP/1.1 400 Bye\r\nConnection: close\r\n\r\n", ""} {
			s := scriptedOver(t, scheme, func(r *http.Request) (string, bool) { return framed("", r.URL.Path), false })
			pool := s.senders.pooled.GetClient().Transport.(*inline).pool
			for i, request := range []Request{Get("/0"), Get("/1"), Get("/2"), Post("/3")} {
				reply, err := s.Do(t.Context(), request)
				ok(t, err)
				same(t, "reply and connections", []any{string(reply.Body), s.connections.Load()}, []any{request.Path, max(i, 1)})
				if i == 0 {
					continue
				}
				if conn := *s.last.Load(); unasked == "" {
					conn.Close()
				} else {
					io.WriteString(conn, unasked)
				}
				idle := pool.AcquireAllIdle()[0]
				idle.Value().in.Peek(1) // waits until it has arrived
				idle.ReleaseUnused()
			}
		}
	}
}

func TestRefusalOfAnUnreadBodyIsHeard(t *testing.T) {
	client := serve(t, func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusRequestEntityTooLarge) })
	_, err := client.Do(t.Context(), Request{Method: http.MethodPost, Path: "/scans", Body: make([]byte, 32<<20)})
	same(t, "status", StatusCode(err), http.StatusRequestEntityTooLarge)
}
