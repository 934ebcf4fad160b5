package rest_test

import (
	"context"
	"net/http"
	"os"
	"regexp"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/tarry-go/tarry/store/pgtest"
	"github.com/tarry-go/tarry/workflow"
)

// work runs a worker until the returned function is called.
func work(t *testing.T, client *workflow.Client, config workflow.WorkerConfig) (stop func()) {
	worker, err := workflow.NewWorker(client, config)
	ok(t, err)
	ctx, cancel := context.WithCancel(t.Context())
	stopped := make(chan error, 1)
	go func() { stopped <- worker.Run(ctx) }()
	return func() {
		cancel()
		ok(t, <-stopped)
	}
}

func TestManualsQueryReadsTheView(t *testing.T) {
	t.Parallel()
	database := pgtest.URL(t)
	client, vendor := connect(t, database, listen(t, instant(text(`{"findings":[
		{"title":"a\u0000\ud800`+"\xff"+`","severity":"high","cves":"CVE-2021-44228","cvss":8.1},
		{"title":"b","severity":"critical","cves":["CVE-2014-0160","CVE-2021-44228"],"cvss":10},
		{"title":"c","severity":"low","cves":["CVE-2021-44228"]},
		{"title":"d","severity":"high"}]}`), text("report"))))
	defer work(t, client, workflow.WorkerConfig{Workflows: vendor.Workflows()})()
	run, err := vendor.Scan.Start(t.Context(), client, host)
	ok(t, err)
	_, err = run.Wait(t.Context())
	ok(t, err)

	manual, err := os.ReadFile("../../docs/findings.md")
	ok(t, err)
	conn, err := pgx.Connect(t.Context(), database)
	ok(t, err)
	defer conn.Close(t.Context())
	var name string
	var count, worst float64
	ok(t, conn.QueryRow(t.Context(), string(regexp.MustCompile("(?s)```sql\n(.*?)```").FindSubmatch(manual)[1])).Scan(&name, &count, &worst))
	same(t, "row", []any{name, count, worst}, []any{host.Target, 2, 10})
}

func TestRetryAfterOnALaterPagePausesTheAccount(t *testing.T) {
	t.Parallel()
	database, requests := pgtest.URL(t), 2
	client, vendor := connect(t, database, listen(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.FormValue("from") == "" {
			paged(&requests)(w, r)
			return
		}
		w.Header().Set("Retry-After", "100")
		w.WriteHeader(http.StatusTooManyRequests)
	})), "result: {pages: {by: link}}")
	defer work(t, client, workflow.WorkerConfig{Workflows: vendor.Workflows()})()
	_, err := vendor.Scan.Start(t.Context(), client, host)
	ok(t, err)

	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	conn, err := pgx.Connect(ctx, database)
	ok(t, err)
	defer conn.Close(ctx)
	for paused := false; !paused; time.Sleep(20 * time.Millisecond) {
		ok(t, conn.QueryRow(ctx, `SELECT EXISTS (SELECT FROM tarry.accounts WHERE throttled_until > now())`).Scan(&paused))
	}
}
