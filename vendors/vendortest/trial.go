package vendortest

import (
	"fmt"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tarry-go/tarry/vendors"
	"github.com/tarry-go/tarry/workflow"
)

const (
	// callTimeout replaces the adapter's. After a crash the engine waits this
	// long before it believes that a create was never sent.
	callTimeout = 1500 * time.Millisecond
	// notice is how long a held request stays held for a cancel to reach the worker.
	notice = 100 * time.Millisecond
)

// trial is a [scenario] being played.
type trial struct {
	scenario
	t       *testing.T
	subject Subject
	gate    *gate
	config  vendors.Config
	rig     *Rig
	id      int64

	outcome Outcome
	ledger  Ledger
	faults  []string
}

func (k *kit) play(t *testing.T, s scenario) *trial {
	g := &gate{
		fake: k.subject.NewFake(t, s.plan), throttle: k.subject.Throttle, fault: s.fault, at: s.at,
		reached: make(chan struct{}), release: make(chan struct{}),
	}
	server := httptest.NewServer(g)
	defer server.Close()
	release := sync.OnceFunc(func() { close(g.release) })
	defer release()

	x := &trial{scenario: s, t: t, subject: k.subject, gate: g, config: Config(server.URL)}
	x.config.Scan.Timeout = s.timeout
	x.rig = newRig(t, k.client, fmt.Sprint("vendor-", k.played.Add(1)), x.scanner())
	defer func() { x.rig.kill() }()
	if s.name == success.name {
		x.check()
	}
	x.id = x.rig.Start(k.subject.Scan)
	if s.act != nil {
		x.rig.Until(x.id, func(run workflow.Run) bool { return x.due() || settled(run) })
		if x.due() {
			s.act(x)
		}
	}
	release()
	x.outcome = x.rig.Wait(x.id)
	x.ledger = g.fake.Ledger()
	x.judge()
	return x
}

// check calls Check on a fake of its own, so that the run's requests keep their numbers.
func (x *trial) check() {
	fake := x.subject.NewFake(x.t, x.plan)
	server := httptest.NewServer(fake)
	defer server.Close()
	scanner, err := x.subject.NewScanner(Config(server.URL))
	if err == nil {
		err = scanner.Check(x.t.Context())
	}
	x.must(err == nil, "Check failed: %v", err)
	x.must(fake.Ledger().Scans == 0, "Check started a scan")
}

func (x *trial) scanner() vendors.Scanner {
	scanner, err := x.subject.NewScanner(x.config)
	if err != nil {
		x.t.Fatalf("make the scanner: %v", err)
	}
	return hurried{scanner}
}

// hurried is a scanner with a short CallTimeout.
type hurried struct{ vendors.Scanner }

func (h hurried) Chain() vendors.Chain {
	chain := h.Scanner.Chain()
	chain.CallTimeout = callTimeout
	return chain
}

// due reports whether the moment to act has come.
func (x *trial) due() bool {
	select {
	case <-x.gate.reached:
		return true
	default:
		return x.fault == nil && x.gate.fake.Ledger().Running > 0
	}
}

func (x *trial) crash() { x.rig.Crash(x.scanner()) }

func (x *trial) cancel() {
	x.rig.Cancel(x.id)
	time.Sleep(notice)
}

func (x *trial) must(ok bool, format string, args ...any) {
	if !ok {
		x.faults = append(x.faults, fmt.Sprintf(format, args...))
	}
}

func (x *trial) judge() {
	x.expect(x)
	_, tooEarly := x.gate.seen()
	x.must(len(tooEarly) == 0, "the vendor asked for a pause, and got %q during it", tooEarly)
	x.must(x.ledger.Scans <= 1, "%d scans were started for one run", x.ledger.Scans)
	x.must(x.ledger.Running == 0 || x.blocked(), "tasks left running: %d", x.ledger.Running)
}

func (x *trial) blocked() bool { return x.subject.MayBlock && x.outcome.State == workflow.Blocked }

func (x *trial) expectSuccess() {
	if x.outcome.State != workflow.Succeeded {
		x.must(false, "the run did not succeed")
		return
	}
	chain := x.rig.Vendor.Scanner.Chain()
	x.must(x.ledger.Scans > 0, "the run succeeded with no scan at the vendor")
	x.must(len(chain.Report) == 0 || len(x.outcome.Report) > 0, "there is no report")
	x.must(len(x.ledger.Leftovers) == 0, "left at the vendor: %q", x.ledger.Leftovers)
	x.expectFindings()
}

func (x *trial) expectFindings() {
	distinct := map[string]bool{}
	for _, f := range x.outcome.Findings {
		x.must(!distinct[f.ID], "finding %q on %q is doubled", f.Title, f.Host)
		x.must(len(f.Raw) > 0, "finding %q has no raw record", f.Title)
		distinct[f.ID] = true
	}
	x.must(x.outcome.Whole, "the findings count as missing")
	x.must(len(distinct) == x.plan.Findings, "there are %d findings, and the vendor has %d", len(distinct), x.plan.Findings)
}

func (x *trial) expectRecovery() {
	if !x.blocked() {
		x.expectSuccess()
	}
}

// expectCancelOrSuccess is for a cancel that may come too late.
func (x *trial) expectCancelOrSuccess() {
	if x.outcome.State != workflow.Cancelled {
		x.expectRecovery()
	} else if x.outcome.Whole {
		x.expectFindings()
	}
}

func ends(state workflow.State) func(*trial) {
	return func(x *trial) {
		x.must(x.outcome.State == state, "the run should have ended as %s", state)
		x.must(!x.outcome.Whole, "its %d findings pass for a whole result", len(x.outcome.Findings))
		// A deadline may pass before the scan starts, on a busy machine.
		x.must(x.ledger.Scans > 0 || x.timeout > 0, "the run ended before it started a scan")
	}
}

func (x *trial) report(t *testing.T) {
	t.Helper()
	if len(x.faults) == 0 {
		return
	}
	requests, _ := x.gate.seen()
	t.Errorf("%s: %s\nthe run is %s at step %q, with error %q, after these requests:\n\t%s", x.name,
		strings.Join(x.faults, "; "), x.outcome.State, x.outcome.Step, x.outcome.Error, strings.Join(requests, "\n\t"))
}
