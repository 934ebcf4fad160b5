package vendors

import (
	"compress/gzip"
	"context"
	"crypto/sha256"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tarry-go/tarry/workflow"
)

const apiKey = "key-0123456789"

var keyed = Protocol{Header: map[string]string{"X-ApiKeys": "accessKey=" + apiKey}, Query: url.Values{"token": {apiKey}}}

func ok(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func same[T any](t testing.TB, what string, got, want T) {
	t.Helper()
	if fmt.Sprint(got) != fmt.Sprint(want) {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func fails(t testing.TB, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), apiKey) {
		t.Errorf("got the error %v, want one with %q and no secret", err, want)
	}
}

func listen(t testing.TB, handler http.HandlerFunc) string {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL
}

func clientOf(t testing.TB, settings Settings, protocol Protocol) *Client {
	t.Helper()
	client, err := NewClient(Config{Settings: settings}, protocol)
	ok(t, err)
	return client
}

func serve(t testing.TB, handler http.HandlerFunc) *Client {
	return clientOf(t, Settings{URL: listen(t, handler)}, keyed)
}

// marks names what the engine is told by an error.
func marks(err error) string {
	var words []string
	if workflow.IsRefused(err) {
		words = append(words, "refused")
	}
	if workflow.IsPermanent(err) {
		words = append(words, "permanent")
	}
	if wait, throttled := workflow.IsThrottled(err); throttled {
		words = append(words, "wait "+wait.String())
	}
	return strings.Join(words, ", ")
}

func fetch(ctx context.Context, c *Client, request Request) (string, error) {
	download, err := c.Open(ctx, request)
	if err != nil {
		return "", err
	}
	defer download.Close()
	body, err := io.ReadAll(download)
	return string(body), err
}

func TestStatusesAreMarked(t *testing.T) {
	var requests atomic.Int32
	client := serve(t, func(w http.ResponseWriter, r *http.Request) {
		requests.Add(1)
		w.Header().Set("Date", "Mon, 01 Jan 2001 00:00:00 GMT") // the vendor's clock is far from ours
		w.Header().Set("Retry-After", r.FormValue("after"))
		status, _ := strconv.Atoi(r.FormValue("status"))
		http.Error(w, "you sent\x1b[0m\n"+r.Header.Get("X-ApiKeys"), status)
	})
	cases := []struct{ status, after, want string }{
		{"400", "", "refused, permanent"},
		{"404", "", "refused, permanent"},
		{"401", "", "refused"},
		{"408", "", "refused"},
		{"409", "", "refused"},
		{"429", "", "refused, wait 0s"},
		{"429", "soon", "refused, wait 0s"},
		{"429", "-1", "refused, wait 0s"},
		{"429", "7", "refused, wait 7s"},
		{"403", "1.5", "refused, wait 1.5s"},
		{"429", "99999999999999999999", "refused, wait 24h0m0s"},
		{"429", "Mon, 01 Jan 2001 00:02:00 GMT", "refused, wait 2m0s"},
		{"429", "Sun, 31 Dec 2000 00:00:00 GMT", "refused, wait 0s"},
		{"500", "", ""},
		{"503", "", ""},
		{"503", "3", "wait 3s"},
	}
	for _, c := range cases {
		_, err := client.Do(t.Context(), Post("/scans").WithQuery(url.Values{"status": {c.status}, "after": {c.after}}))
		same(t, c.status+" "+c.after, marks(err), c.want)
		fails(t, err, "POST /scans: status "+c.status)
		fails(t, err, "you sent [0m ************")
	}
	same(t, "requests", int(requests.Load()), len(cases))
}

func TestOnlyARequestThatWasNeverSentIsRefused(t *testing.T) {
	dropped := serve(t, func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) })
	_, err := dropped.Do(t.Context(), Post("/scans"))
	fails(t, err, "POST /scans")
	same(t, "a dropped connection", marks(err), "")

	// This server does not speak TLS, so the handshake fails before anything is sent.
	plain := listen(t, func(http.ResponseWriter, *http.Request) { t.Error("a request arrived") })
	_, err = clientOf(t, Settings{URL: strings.Replace(plain, "http", "https", 1)}, keyed).Do(t.Context(), Post("/scans"))
	fails(t, err, "POST /scans")
	same(t, "no connection", marks(err), "refused")
}

func TestArgumentsStayInTheirSegment(t *testing.T) {
	client := serve(t, func(w http.ResponseWriter, r *http.Request) { io.WriteString(w, r.URL.EscapedPath()) })
	reply, err := client.Do(t.Context(), Get("/scans/{}/x", "../{}?a#b"))
	ok(t, err)
	same(t, "path", string(reply.Body), "/scans/..%2F%7B%7D%3Fa%23b/x")
	for _, arg := range []string{"", ".", ".."} {
		_, err := client.Do(t.Context(), Delete("/scans/{}", arg))
		fails(t, err, "cannot be part of a path")
	}
}

func TestRedirects(t *testing.T) {
	var elsewhere atomic.Int32
	other := listen(t, func(w http.ResponseWriter, r *http.Request) {
		elsewhere.Add(1)
		fmt.Fprint(w, r.Method, " ", r.URL, " ", r.Header.Get("X-ApiKeys"), r.Header.Get("X-Own"), r.Header.Get("Referer"))
	})
	client := serve(t, func(w http.ResponseWriter, r *http.Request) {
		status, _ := strconv.Atoi(r.FormValue("status"))
		switch body, _ := io.ReadAll(r.Body); {
		case status != 0:
			http.Redirect(w, r, r.FormValue("to"), status)
		case r.URL.Path == "/loop":
			http.Redirect(w, r, "/loop", http.StatusFound)
		case r.URL.Path == "/absent":
			http.NotFound(w, r)
		default:
			fmt.Fprintf(w, "%s %s %s %s", r.Method, r.URL, r.Header.Get("X-ApiKeys"), body)
		}
	})
	via := func(r Request, status, to string) Request {
		r.Header = map[string]string{"X-Own": "private"}
		return r.WithQuery(url.Values{"status": {status}, "to": {to}})
	}
	post := Post("/a").WithJSON(1)

	reply, err := client.Do(t.Context(), via(post, "307", "/b"))
	ok(t, err)
	same(t, "within the origin", string(reply.Body), "POST /b?token="+apiKey+" accessKey="+apiKey+" 1")
	_, err = client.Do(t.Context(), Get("/loop"))
	fails(t, err, "more than 10 redirects")
	for status, want := range map[string]string{"302": "a write was redirected", "303": "status 404"} {
		_, err = client.Do(t.Context(), via(post, status, "/absent"))
		fails(t, err, want)
		same(t, "a write that may have been done", marks(err), "")
	}

	_, err = client.Do(t.Context(), via(Get("/a"), "302", other))
	fails(t, err, "only downloads are followed")
	_, err = fetch(t.Context(), client, via(post, "307", other))
	fails(t, err, "not sent on to another origin")
	_, err = fetch(t.Context(), client, via(Get("/a"), "302", other+"/"+apiKey))
	fails(t, err, "would take a credential")
	same(t, "requests to the other origin", elsewhere.Load(), 0)

	body, err := fetch(t.Context(), client, via(Get("/a"), "302", other+"/f?token="+apiKey+"&sig=1"))
	ok(t, err)
	same(t, "a download", body, "GET /f?sig=1 ")
}

func TestRepliesAreLimited(t *testing.T) {
	client := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if size := r.FormValue("announce"); size != "" {
			w.Header().Set("Content-Length", size)
			return
		}
		w.Header().Set("Content-Encoding", "gzip")
		packed, _ := gzip.NewWriterLevel(w, gzip.BestSpeed)
		packed.Write(make([]byte, MaxReplySize+1))
		packed.Close()
	})
	_, err := client.Do(t.Context(), Get("/"))
	fails(t, err, "over the limit of 64 MiB")
	huge := Get("/").WithQuery(url.Values{"announce": {fmt.Sprint(int64(MaxDownloadSize + 1))}})
	_, err = client.Do(t.Context(), huge)
	fails(t, err, "over the limit of 64 MiB")
	_, err = fetch(t.Context(), client, huge)
	fails(t, err, "over the limit of 16 GiB")
}

func TestSilenceEndsARequest(t *testing.T) {
	client := clientOf(t, Settings{RequestTimeout: 200 * time.Millisecond, URL: listen(t, func(w http.ResponseWriter, r *http.Request) {
		w.Write(make([]byte, 4*headSize))
		<-r.Context().Done()
	})}, keyed)
	_, err := client.Do(t.Context(), Get("/"))
	fails(t, err, "timed out")
	_, err = fetch(t.Context(), client, Get("/"))
	fails(t, err, "silent for 200ms")
}

func TestCertificates(t *testing.T) {
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	defer server.Close()
	sum := sha256.Sum256(server.Certificate().Raw)
	file := filepath.Join(t.TempDir(), "ca.pem")
	encoded := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	ok(t, os.WriteFile(file, []byte("\ufeff"+strings.ReplaceAll(string(encoded), "\n", "\r\n")), 0o600))
	get := func(settings Settings) error {
		settings.URL = server.URL
		_, err := clientOf(t, settings, keyed).Do(t.Context(), Get("/"))
		return err
	}
	fails(t, get(Settings{}), fmt.Sprintf("pin it: %x", sum))
	ok(t, get(Settings{CAFile: file}))
	ok(t, get(Settings{Fingerprint: fmt.Sprintf("%x", sum)}))
	ok(t, get(Settings{Fingerprint: "sha256 Fingerprint=" + strings.ReplaceAll(fmt.Sprintf("% X", sum), " ", ":")}))
	fails(t, get(Settings{CAFile: file, Fingerprint: strings.Repeat("00", 32)}), "not the pinned")
}

func TestManyRequestsShareOneLogin(t *testing.T) {
	var valid, logins atomic.Int32
	address := listen(t, func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("X-Session") != fmt.Sprint("session-", valid.Load()) {
			w.WriteHeader(http.StatusUnauthorized)
		}
	})
	client := clientOf(t, Settings{URL: address}, Protocol{Login: func(context.Context, *Client) (Session, error) {
		valid.Store(logins.Add(1))
		return Session{Header: map[string]string{"X-Session": fmt.Sprint("session-", valid.Load())}}, nil
	}})
	for round := range int32(3) {
		var group sync.WaitGroup
		for range 20 {
			group.Go(func() {
				if _, err := client.Do(t.Context(), Post("/")); err != nil {
					t.Error(err)
				}
			})
		}
		group.Wait()
		same(t, "logins", logins.Load(), round+1)
		valid.Store(-1)
	}
	same(t, "old tokens", client.Mask("session-1 session-3"), "********* *********")
}

func TestFailedLoginIsNotRepeatedAtOnce(t *testing.T) {
	logins := 0
	client := clientOf(t, Settings{URL: listen(t, http.NotFound)}, Protocol{Login: func(ctx context.Context, c *Client) (Session, error) {
		logins++
		_, err := c.Do(ctx, Post("/login"))
		return Session{}, err
	}})
	for range 200 {
		_, err := client.Do(t.Context(), Get("/scans/1"))
		// The login's 404 must not pass for the scan's.
		if !errors.Is(err, ErrDenied) || NotFound(err) || marks(err) != "refused" {
			t.Fatalf("got %v, marked %s", err, marks(err))
		}
	}
	if logins > 10 {
		t.Errorf("there were %d logins", logins)
	}
}
