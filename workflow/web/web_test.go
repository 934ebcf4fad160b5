package web_test

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tarry-go/tarry/poller"
	"github.com/tarry-go/tarry/steps"
	"github.com/tarry-go/tarry/store/pgtest"
	"github.com/tarry-go/tarry/workflow"
	"github.com/tarry-go/tarry/workflow/metrics"
	"github.com/tarry-go/tarry/workflow/web"
)

const secret = "sixteen-or-more-characters"

// mount is how a program serves all of these.
func mount(client *workflow.Client, workflows []workflow.Definition, hookURL string) (*workflow.Worker, *web.Waker, http.Handler, error) {
	measured := metrics.New(client)
	hook, hookErr := web.Webhook{Name: "pager", URL: hookURL, Secret: secret}.Hook()
	waker, wakerErr := web.NewWaker(client, secret)
	worker, err := workflow.NewWorker(client, workflow.WorkerConfig{
		Workflows: workflows, Hooks: []workflow.Hook{hook}, Observer: measured,
	})
	mux := http.NewServeMux()
	mux.Handle("/metrics", measured.Handler())
	mux.Handle("/healthz", web.Live())
	mux.Handle("/readyz", web.Ready(worker))
	mux.Handle("/wake/", waker)
	return worker, waker, mux, errors.Join(hookErr, wakerErr, err)
}

func call(t *testing.T, method, url, bearer string, want int) string {
	t.Helper()
	request, _ := http.NewRequestWithContext(t.Context(), method, url, nil)
	request.Header.Set("Authorization", "Bearer "+bearer)
	reply, err := http.DefaultClient.Do(request)
	if err != nil {
		t.Fatal(err)
	}
	defer reply.Body.Close()
	body, _ := io.ReadAll(reply.Body)
	if reply.StatusCode != want {
		t.Fatalf("%s %s: got %d %s, want %d", method, url, reply.StatusCode, body, want)
	}
	return string(body)
}

func TestWebhooksInAndOut(t *testing.T) {
	ctx, stop := context.WithTimeout(t.Context(), time.Minute)
	defer stop()
	client, err := workflow.Connect(ctx, workflow.Config{URL: pgtest.URL(t)})
	if err != nil {
		t.Fatal(err)
	}
	defer client.Close()
	polled, notices := make(chan struct{}, 10), make(chan workflow.Notice, 10)
	var done, failedOnce atomic.Bool
	wf := workflow.New("scan", steps.Remote("scan", steps.Task[int]{
		Every:  poller.FixedDelay(time.Hour),
		Create: func(context.Context, *int, string) (string, error) { return "1", nil },
		Poll: func(context.Context, int, string) (poller.Status, error) {
			defer func() { polled <- struct{}{} }()
			return poller.DoneIf(done.Load()), nil
		},
	}))
	pager := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		mac := hmac.New(sha256.New, []byte(secret))
		mac.Write(body)
		var notice workflow.Notice
		if r.Header.Get("Tarry-Signature") != "sha256="+hex.EncodeToString(mac.Sum(nil)) || json.Unmarshal(body, &notice) != nil || r.URL.Path != "/hook" {
			t.Errorf("%s got a bad notice: %s", r.URL, body)
		}
		if !failedOnce.Swap(true) {
			http.Redirect(w, r, "/elsewhere", http.StatusTemporaryRedirect)
			return
		}
		notices <- notice
	}))
	defer pager.Close()
	worker, waker, handler, err := mount(client, []workflow.Definition{wf}, pager.URL+"/hook")
	if err != nil {
		t.Fatal(err)
	}
	server := httptest.NewServer(handler)
	defer server.Close()
	call(t, "GET", server.URL+"/healthz", "", 200)
	call(t, "GET", server.URL+"/readyz", "", 503)
	ended := make(chan error)
	go func() { ended <- worker.Run(ctx) }()
	defer func() { stop(); <-ended }()

	run, err := wf.Start(ctx, client, 0)
	if err != nil {
		t.Fatal(err)
	}
	<-polled
	call(t, "GET", server.URL+"/readyz", "", 200)
	call(t, "POST", server.URL+"/wake/1", "wrong", 403)
	call(t, "POST", server.URL+"/wake/1"+waker.Token(2)[1:], "", 403)
	call(t, "POST", server.URL+"/wake/x", secret, 400)
	call(t, "POST", server.URL+"/wake/1", secret, 204) // early, and harmless
	<-polled
	done.Store(true)
	call(t, "POST", server.URL+"/wake/"+waker.Token(run.ID), "", 204)
	if notice := <-notices; notice.RunID != run.ID || notice.State != workflow.Succeeded {
		t.Errorf("the notice is %+v", notice)
	}
	call(t, "POST", server.URL+"/wake/"+waker.Token(run.ID), "", 204) // repeated, and harmless
	page := call(t, "GET", server.URL+"/metrics", "", 200)
	for _, line := range []string{
		`tarry_runs{state="succeeded"} 1`, `tarry_stuck_runs{cause="orphan"} 0`, `tarry_poll_lateness_seconds_count{account=""} 3`,
		`tarry_calls_total{account="",kind="poll",result="ok",workflow="scan"} 3`, `tarry_commit_errors_total 0`,
	} {
		if !strings.Contains(page, line+"\n") {
			t.Errorf("the metrics lack %s", line)
		}
	}
}

func TestWebhookErrorsDoNotShowTheURL(t *testing.T) {
	closed := httptest.NewServer(nil)
	closed.Close()
	hook, err := web.Webhook{Name: "pager", URL: closed.URL + "/T000/hunter2"}.Hook()
	if err != nil {
		t.Fatal(err)
	}
	if err := hook.Notify(t.Context(), workflow.Notice{}); err == nil || strings.Contains(err.Error(), "hunter2") {
		t.Errorf("got %v", err)
	}
}
