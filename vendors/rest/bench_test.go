package rest_test

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"os"
	"os/exec"
	"os/signal"
	"regexp"
	"runtime"
	"strconv"
	"strings"
	"testing"

	"github.com/go-resty/resty/v2"

	"github.com/tarry-go/tarry/store/pgtest"
	"github.com/tarry-go/tarry/vendors"
	"github.com/tarry-go/tarry/vendors/vendortest"
	"github.com/tarry-go/tarry/workflow"
)

// instant is a vendor whose jobs are done at once, and which keeps nothing.
func instant(result, report func(io.Writer)) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case strings.HasSuffix(r.URL.Path, "/result"):
			result(w)
		case strings.HasSuffix(r.URL.Path, "/download"):
			report(w)
		default:
			io.WriteString(w, `{"id":7,"status":"done","progress":100}`)
		}
	})
}

func text(body string) func(io.Writer) { return func(w io.Writer) { io.WriteString(w, body) } }

var small = instant(text(`{"findings":[{"title":"A","severity":"low"},{"title":"B","severity":"high"}]}`), text("%PDF-report"))

// BenchmarkPoll sets one poll beside a bare resty call. Both include the fake's share.
func BenchmarkPoll(b *testing.B) {
	url := listen(b, small)
	ctx, cancel := context.WithTimeout(b.Context(), vendors.DefaultRequestTimeout) // as in a worker
	defer cancel()
	b.Run("rest", func(b *testing.B) {
		poll := scanner(b, load(b, url, acmeConfig)).Chain().Scan[0].Task.Poll
		b.ReportAllocs()
		for b.Loop() {
			if status, err := poll(ctx, host, "7"); err != nil || !status.Ended() {
				b.Fatal(status, err)
			}
		}
	})
	b.Run("resty", func(b *testing.B) {
		client := resty.NewWithClient(&http.Client{Transport: &http.Transport{}}).SetBaseURL(url).SetAuthToken(acmeToken)
		b.ReportAllocs()
		for b.Loop() {
			var reply struct{ Status string }
			_, err := client.R().SetContext(ctx).SetResult(&reply).ForceContentType("application/json").Get("/scans/7")
			if err != nil || reply.Status != "done" {
				b.Fatal(reply, err)
			}
		}
	})
}

// BenchmarkChain runs whole chains of six requests through a worker.
func BenchmarkChain(b *testing.B) {
	rig := vendortest.NewRig(b, scanner(b, load(b, listen(b, small), acmeConfig)))
	scans := make([]vendors.Scan, b.N)
	for i := range scans {
		scans[i] = host
	}
	b.ReportAllocs()
	b.ResetTimer()
	runs, err := rig.Vendor.Scan.StartMany(b.Context(), rig.Client, scans)
	ok(b, err)
	ids := make([]int64, len(runs))
	for i, run := range runs {
		ids[i] = run.ID
	}
	ok(b, rig.Client.Wait(b.Context(), ids...))
}

const gigabyte = 1 << 30

// BenchmarkGigabyteReport passes a 1 GiB report that does not compress through a worker process.
func BenchmarkGigabyteReport(b *testing.B) {
	api := instant(text(`{"findings":[]}`), func(w io.Writer) { io.CopyN(w, rand.NewChaCha8([32]byte{}), gigabyte) })
	throughWorker(b, api, 100, func(client *workflow.Client, id int64) {
		report, err := vendors.OpenReport(b.Context(), client, id)
		ok(b, err)
		size, err := io.Copy(io.Discard, report)
		ok(b, err)
		same(b, "size", size, gigabyte)
	})
}

// BenchmarkGigabyteExport passes 500,000 findings, in one reply of over 1 GiB, through a worker process.
func BenchmarkGigabyteExport(b *testing.B) {
	const count = 500_000
	export := func(w io.Writer) {
		out, evidence := bufio.NewWriter(w), strings.Repeat("The server answered. ", gigabyte/count/21)
		out.WriteString(`{"findings":[`)
		for i := range count {
			if i > 0 {
				out.WriteByte(',')
			}
			fmt.Fprintf(out, `{"title":"Finding %d","severity":"high","port":443,"cves":["CVE-2024-3094"],"evidence":"%s"}`, i, evidence)
		}
		out.WriteString(`]}`)
		out.Flush()
	}
	throughWorker(b, instant(export, text("%PDF-report")), 200, func(client *workflow.Client, id int64) {
		counts, err := client.CountRecords(b.Context(), vendors.FindingKind, id)
		ok(b, err)
		same(b, "findings", counts, map[string]int64{"high": count})
	})
}

// throughWorker scans with a worker in a process of its own, and reports its peak resident memory.
func throughWorker(b *testing.B, api http.Handler, limitMB float64, check func(*workflow.Client, int64)) {
	if runtime.GOOS != "linux" {
		b.Skip("peak memory is read from /proc")
	}
	database, url := pgtest.URL(b), listen(b, api)
	client, vendor := connect(b, database, url)
	worker := exec.CommandContext(b.Context(), os.Args[0], "-test.run=^TestWorkerProcess$")
	worker.Env, worker.Stdout = append(os.Environ(), "REST_DATABASE="+database, "REST_VENDOR="+url), os.Stderr
	ok(b, worker.Start())
	b.Cleanup(func() { worker.Wait() })
	for b.Loop() {
		run, err := vendor.Scan.Start(b.Context(), client, host)
		ok(b, err)
		_, err = run.Wait(b.Context())
		ok(b, err)
		b.StopTimer()
		check(client, run.ID)
		b.StartTimer()
	}
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", worker.Process.Pid))
	ok(b, err)
	kB, err := strconv.ParseFloat(string(regexp.MustCompile(`VmHWM:\s*(\d+)`).FindSubmatch(status)[1]), 64)
	ok(b, err)
	peak := kB * 1024 / 1e6
	if b.ReportMetric(peak, "peak-MB"); peak > limitMB {
		b.Errorf("the worker peaked at %.0f MB, over the %.0f MB allowed", peak, limitMB)
	}
}

// TestWorkerProcess is the process that throughWorker starts.
func TestWorkerProcess(t *testing.T) {
	if os.Getenv("REST_DATABASE") == "" {
		t.Skip("only benchmarks run this")
	}
	client, vendor := connect(t, os.Getenv("REST_DATABASE"), os.Getenv("REST_VENDOR"))
	worker, err := workflow.NewWorker(client, workflow.WorkerConfig{Workflows: vendor.Workflows()})
	ok(t, err)
	ctx, stop := signal.NotifyContext(t.Context(), os.Interrupt)
	defer stop()
	ok(t, worker.Run(ctx))
}

func connect(t testing.TB, database, url string, layers ...string) (*workflow.Client, *vendors.Vendor) {
	t.Helper()
	client, err := workflow.Connect(t.Context(), workflow.Config{URL: database})
	ok(t, err)
	t.Cleanup(client.Close)
	vendor, err := vendors.New("acme", scanner(t, load(t, url, append([]string{acmeConfig}, layers...)...)))
	ok(t, err)
	return client, vendor
}
