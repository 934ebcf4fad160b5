package rest_test

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/tarry-go/tarry/vendors"
	"github.com/tarry-go/tarry/vendors/vendortest"
	"github.com/tarry-go/tarry/workflow"
)

// direct returns the scan's task, to be called without a worker.
func direct(t *testing.T, api http.Handler, layers ...string) *vendors.Task {
	t.Helper()
	return scanner(t, load(t, listen(t, api), append([]string{acmeConfig}, layers...)...)).Chain().Scan[0].Task
}

func replying(body string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) { io.WriteString(w, body) }
}

func TestPollReadsStatusAndProgress(t *testing.T) {
	const byProgress = `scan: {poll: {status: "", done: [], failed: []}}`
	for _, c := range []struct{ layer, body, want string }{
		{"{}", `{"status":"running","progress":57}`, "working 57"},
		{"{}", `{"status":"running","progress":"42"}`, "working 42"},
		{"{}", "\ufeff" + `{"status":"running","progress":" 42.5 %"}`, "working 42.5"},
		{"{}", `{"status":"running","progress":100}`, "working 100"},
		{"{}", `{"status":"running","progress":-1}`, "working"},
		{"{}", `{"status":"running","progress":"NaN"}`, "working"},
		{"{}", `{"status":" DONE ","progress":3}`, "done 3"},
		{"{}", `{"status":"failed","progress":100}`, "failed 100"},
		{"{}", `{"progress":100}`, `error: the reply has no status at "status"`},
		{"{}", `{"status":null}`, `error: the reply has no status at "status"`},
		{"{}", `{"status":"done",`, "error: the reply is not JSON"},
		{"{}", `<html>done</html>`, "error: the reply is not JSON"},
		{"scan: {poll: {done: [4], failed: [0]}}", `{"status":4.0}`, "done"},
		{"scan: {poll: {done: [4], failed: [0]}}", `{"status":0}`, "failed"},
		{"scan: {poll: {done: [4], failed: [0]}}", `{"status":40}`, "working"},
		{"scan: {poll: {done: [true]}}", `{"status":true}`, "done"},
		{"scan: {poll: {done: [true]}}", `{"status":false}`, "working"},
		{"scan: {poll: {paused: [held]}}", `{"status":"held"}`, "paused"},
		{"scan: {poll: {status: a.b.1.c}}", `{"a":{"b":[{"c":"x"},{"c":"done"}]}}`, "done"},
		{"scan: {poll: {progress_max: 1}}", `{"status":"x","progress":0.57}`, "working 57"},
		{byProgress, `{"progress":99.9}`, "working 99.9"},
		{byProgress, `{"progress":"100%"}`, "done 100"},
		{byProgress, `{}`, `error: the reply has no progress at "progress"`},
	} {
		status, err := direct(t, replying(c.body), c.layer).Poll(t.Context(), host, "1")
		got := status.State.String()
		if percent, known := status.Progress(); known {
			got += fmt.Sprint(" ", percent)
		}
		if err != nil {
			holds(t, c.body, "error: "+err.Error(), c.want)
		} else {
			same(t, c.body, got, c.want)
		}
	}
}

func TestFindTrustsOnlyAPlainAnswer(t *testing.T) {
	for _, c := range []struct{ layer, body, want string }{
		{"{}", `{"scans":[{"id":0,"name":"K"}]}`, "found 0"},
		{"{}", `{"scans":[{"id":"a"}]}`, "found a"},
		{"{}", `{"scans":[]}`, "missed"},
		{"{}", `{"scans":null}`, "missed"},
		{"{}", `{"error":"busy"}`, "no list there"},
		{"{}", `{"scans":[{"name":"K"}]}`, "no id"},
		{"{}", `{"scans":[{"id":1,"name":"other"}]}`, "ignores the parameter"},
		{"{}", `{"scans":[{"id":1,"name":"other"},{"id":2,"name":"K"}]}`, "found 2"},
		{`scan: {find: {match: {tag: "{key}"}}}`, `{"scans":[{"id":1,"tag":"KK"}]}`, "missed"},
		{`scan: {find: {match: {tag: "{key}"}}}`, `{"scans":[{"id":1}]}`, `no "tag" to match`},
		{`scan: {find: {id: scan.id}}`, `{"scan":null}`, "missed"},
		{`scan: {find: {id: scan.id}}`, `{"scan":{"id":5}}`, "found 5"},
		{`scan: {find: {id: scan.id}}`, `{}`, "no id"},
	} {
		heedsKey := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			io.WriteString(w, map[bool]string{true: c.body, false: `{"scans":[],"scan":null}`}[r.FormValue("name") == "K"])
		})
		id, found, err := direct(t, heedsKey, c.layer).Find(t.Context(), host, "K")
		got := "missed"
		if err != nil {
			got = err.Error()
		} else if found {
			got = "found " + id
		}
		holds(t, c.body, got, c.want)
	}
}

func TestFindAdoptsNothingFromAVendorThatIgnoresTheKey(t *testing.T) {
	_, found, err := direct(t, replying(`{"scans":[{"id":1,"title":"someone else's"}]}`), "{}").Find(t.Context(), host, "K")
	holds(t, "find", fmt.Sprint(found, " ", err), "false the vendor lists a task whatever key")
}

func TestIDGoesBackAsItCame(t *testing.T) {
	t.Parallel()
	ids := []string{`0`, `"0"`, `"007"`, `12345678901234567890123`, `"a/b?c#d e"`, `"nul\u0000"`, "\"\xff\"", `"escaped:%41"`}
	rig := rigFor(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		var i int
		fmt.Sscan(r.URL.Query().Get("n"), &i)
		if want := `{"id":` + ids[i] + `}`; r.URL.Path != "/scans" && string(body) != want {
			t.Errorf("%s got %q, want %q", r.URL.Path, body, want)
		}
		fmt.Fprintf(w, `{"id":%s,"status":"done","findings":[]}`, ids[i])
	}), `
report: null
scan:
  create: {query: {n: "{target}"}}
  poll: {get: "", post: /poll, query: {n: "{target}"}, json: {id: "{id}"}}
result: {get: "", post: /result, query: {n: "{target}"}, json: {id: "{scan_id}"}}`)
	for i := range ids {
		ends(t, rig.Scan(vendors.Scan{Target: fmt.Sprint(i)}), workflow.Succeeded)
	}
}

func TestResultThatIsNotWholeFails(t *testing.T) {
	t.Parallel()
	results := map[string]string{
		`{"vulns":[]}`:                   `items "findings": the reply has no list there`,
		`{"findings":{"a":1}}`:           "no list there",
		`{"findings":null}`:              "null there",
		`{"findings":[{"title":"a"},x]}`: "malformed JSON",
		`{"findings":[]}{"findings":[]}`: "more than one JSON value",
		`{"findings":[], "link":1}`:      "only the first page",
	}
	rig := rigFor(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body := r.URL.Query().Get("body")
		if strings.Contains(body, "link") {
			w.Header().Set("Link", `</more>; rel="next"`)
		}
		instant(text(body), nil).ServeHTTP(w, r)
	}), `result: {query: {body: "{target}"}}`)
	for body, want := range results {
		got := ends(t, rig.Scan(vendors.Scan{Target: body}), workflow.Failed)
		holds(t, body, got.Error, want)
		same(t, body, []any{got.Whole, len(got.Findings)}, []any{false, 0})
	}
}

// paged serves five findings, two to a page, in every way at once. The second
// request for a result meets a 503.
func paged(requests *int) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if !strings.HasSuffix(r.URL.Path, "/result") {
			small.ServeHTTP(w, r)
			return
		}
		if *requests++; *requests == 2 {
			w.WriteHeader(503)
			return
		}
		var from, number int
		fmt.Sscan(r.FormValue("from"), &from)
		if _, err := fmt.Sscan(r.FormValue("page"), &number); err == nil {
			from = 2 * (number - 1)
		}
		reply := object{"findings": findings(from, min(from+2, 5)), "total": 5}
		if link := fmt.Sprint("result?from=", from+2); from+2 < 5 {
			reply["cursor"], reply["link"] = from+2, link
			w.Header().Set("Link", `<result>; rel="first", <`+link+`>; rel="next"`)
		}
		answer(w, 200, reply)
	}
}

func TestPages(t *testing.T) {
	for config, want := range map[string]int{
		`pages: {by: number, param: page}`:               5,
		`pages: {by: number, param: page}, total: total`: 4,
		`pages: {by: offset}, query: {from: "{page}"}`:   5,
		`pages: {by: cursor, param: from, next: cursor}`: 4,
		`pages: {by: link, next: link}`:                  4,
		`pages: {by: link}`:                              4,
	} {
		t.Run(config, func(t *testing.T) {
			t.Parallel()
			var requests int
			got := ends(t, rigFor(t, paged(&requests), "result: {"+config+"}").Scan(host), workflow.Succeeded)
			var titles string
			for _, f := range got.Findings {
				titles += strings.TrimPrefix(f.Title, "Finding ")
			}
			same(t, "findings", titles, "01234")
			same(t, "requests", requests, want)
		})
	}
}

func TestPagingThatDoesNotWorkIsNoResult(t *testing.T) {
	for config, want := range map[string]string{
		`pages: {by: number, param: ignored}`:                        "repeats an earlier one",
		`pages: {by: cursor, param: from, next: typo}, total: total`: "2 items of the 5",
	} {
		t.Run(config, func(t *testing.T) {
			t.Parallel()
			requests := 2
			got := ends(t, rigFor(t, paged(&requests), "result: {timeout: 1s, "+config+"}").Scan(host), workflow.Failed)
			holds(t, "the error", got.Error, want)
			same(t, "findings", len(got.Findings), 0)
		})
	}
}

func TestLoginSendsTheTokenWhereItIsWanted(t *testing.T) {
	for config, want := range map[string]string{
		`token: a.t`:          "Bearer from-body|||",
		`token_header: X-Tok`: "|from-header||",
		`token_cookie: sid`:   "||sid=from-cookie|",
		`token: a.t, send: {query: {s: "{token}"}}`: "|||from-body",
	} {
		task := direct(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path == "/login" {
				w.Header().Set("X-Tok", "from-header")
				w.Header().Set("Set-Cookie", "sid=from-cookie; HttpOnly")
			} else {
				same(t, config, strings.Join([]string{r.Header.Get("Authorization"), r.Header.Get("X-Tok"), r.Header.Get("Cookie"), r.URL.Query().Get("s")}, "|"), want)
			}
			io.WriteString(w, `{"a":{"t":"from-body"},"status":"done"}`)
		}), "headers: null", "login: {post: /login, "+config+"}")
		_, err := task.Poll(t.Context(), host, "1")
		ok(t, err)
	}
}

func TestCheckStartsNothing(t *testing.T) {
	api := newAcme(t, vendortest.Plan{})
	url := listen(t, api)
	ok(t, scanner(t, load(t, url, acmeConfig)).Check(t.Context()))
	err := scanner(t, load(t, url, acmeConfig, "headers: {Authorization: wrong}")).Check(t.Context())
	same(t, "with a wrong key", vendors.StatusCode(err), 401)
	same(t, "calls", api.counts(), map[string]int{"GET /scans": 2})
}
