package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"os"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/tidwall/gjson"
	"github.com/valyala/fasthttp"
)

const (
	findingsPerScan = 3
	resultBody      = `{"findings":[{"title":"Outdated TLS version","severity":"medium"},` +
		`{"title":"Default password","severity":"critical"},{"title":"Open port 22","severity":"info"}]}`
)

var reportBody = strings.Repeat("One line of a small scan report\n", 32)

// The scan and the report of run i both have the id i.
const targetPrefix, targetSuffix = "host-", ".example.test"

func targetOf(run int) string { return targetPrefix + strconv.Itoa(run) + targetSuffix }

// scanner is the fake vendor. It shares the cores with what is measured, so it
// does as little as it can.
type scanner struct {
	born time.Time
	mu   sync.Mutex // guards book
	book *ledger
}

// serveScanner prints its URL, and serves until standard input ends.
func serveScanner(j job) error {
	runtime.GOMAXPROCS(1) // a second thread would only spin for work
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	fmt.Println("http://" + listener.Addr().String())
	s := &scanner{born: time.Now(), book: newLedger(j)}
	server := &fasthttp.Server{Handler: s.handle, NoDefaultServerHeader: true, NoDefaultDate: true}
	ended := make(chan error, 2)
	go func() { ended <- server.Serve(listener) }()
	go func() {
		_, err := io.Copy(io.Discard, os.Stdin)
		ended <- err
	}()
	return <-ended
}

func (s *scanner) handle(c *fasthttp.RequestCtx) {
	kind, rest, _ := bytes.Cut(c.Path()[1:], []byte("/"))
	control := string(kind) == "ledger"
	if !control {
		time.Sleep(s.book.VendorDelay)
	}
	c.SetContentType("application/json")
	s.mu.Lock()
	defer s.mu.Unlock()
	now := time.Since(s.born)
	if control {
		s.control(c, string(rest), now)
		return
	}
	s.book.Calls++
	id, part, _ := bytes.Cut(rest, []byte("/"))
	scans, reports := string(kind) == "scans", string(kind) == "reports"
	switch {
	case scans && c.IsPost():
		name := gjson.GetBytes(c.PostBody(), "target").Str
		s.create(c, runNamed(strings.TrimSuffix(strings.TrimPrefix(name, targetPrefix), targetSuffix)), unstarted, now)
	case reports && c.IsPost():
		s.create(c, runNamed(gjson.GetBytes(c.PostBody(), "scan_id").String()), fetched, now)
	case string(kind) == "statuses":
		s.pollMany(c, now)
	case scans && c.IsGet() && len(part) == 0:
		c.SetBodyString(statusBody(s.book.poll(runNamed(string(id)), scanning, now)))
	case reports && c.IsGet() && len(part) == 0:
		c.SetBodyString(statusBody(s.book.poll(runNamed(string(id)), reporting, now)))
	case scans && string(part) == "result":
		s.book.advance(runNamed(string(id)), scanned, now)
		c.SetBodyString(resultBody)
	case reports && string(part) == "download":
		s.book.advance(runNamed(string(id)), reported, now)
		c.SetContentType("text/plain")
		c.SetBodyString(reportBody)
	default:
		s.book.fault("unexpected %s %s", c.Method(), c.Path())
		c.NotFound()
	}
}

// runNamed returns -1, which the ledger takes for a fault, if id is no number.
func runNamed(id string) int {
	run, err := strconv.Atoi(id)
	if err != nil {
		return -1
	}
	return run
}

func statusBody(done bool) string {
	if done {
		return `{"status":"done"}`
	}
	return `{"status":"running"}`
}

func (s *scanner) create(c *fasthttp.RequestCtx, run int, from stage, now time.Duration) {
	s.book.advance(run, from, now)
	c.SetBodyString(`{"id":"` + strconv.Itoa(run) + `"}`)
}

// pollMany answers a body of {"ids": […]}.
func (s *scanner) pollMany(c *fasthttp.RequestCtx, now time.Duration) {
	ids := gjson.GetBytes(c.PostBody(), "ids").Array()
	if len(ids) > s.book.Batch {
		s.book.fault("one call asked about %d scans, and the limit is %d", len(ids), s.book.Batch)
	}
	out := &c.Response
	out.AppendBodyString(`{"scans":[`)
	for i, id := range ids {
		if i > 0 {
			out.AppendBodyString(",")
		}
		out.AppendBodyString(`{"id":`)
		out.AppendBodyString(id.Raw)
		out.AppendBodyString(",")
		out.AppendBodyString(statusBody(s.book.poll(runNamed(id.String()), scanning, now))[1:])
	}
	out.AppendBodyString("]}")
}

// control serves the harness's own questions and notices.
func (s *scanner) control(c *fasthttp.RequestCtx, verb string, now time.Duration) {
	var reply any = &s.book.tally
	switch verb {
	case "announce":
		s.book.announce(c.QueryArgs().GetUintOrZero("run"), now)
	case "killed":
		s.book.forgiven = now
		s.book.open(now)
	case "open":
		s.book.open(now)
	case "timing":
		reply = s.book.timing(now)
	}
	if err := json.NewEncoder(c).Encode(reply); err != nil {
		c.Error(err.Error(), fasthttp.StatusInternalServerError)
	}
}
