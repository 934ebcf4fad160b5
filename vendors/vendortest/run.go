package vendortest

import (
	"cmp"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tarry-go/tarry/workflow"
)

const (
	plannedFindings = 5
	// atOnce is how many scenarios run together. They mostly wait, so the
	// limit of t.Parallel, which is the number of cores, would be too low.
	atOnce = 32
)

// scenario is one run against a new fake.
type scenario struct {
	name string
	plan Plan
	// fault, if set, befalls request number at.
	fault fault
	at    int
	// act is done while the fault holds its request or, with no fault, once the scan has started.
	act func(*trial)
	// timeout, if set, is that of the scan stage.
	timeout time.Duration
	expect  func(*trial)
}

var (
	usual   = Plan{Ending: Succeeds, Findings: plannedFindings}
	success = scenario{name: "success", plan: usual, expect: (*trial).expectSuccess}

	endings = []scenario{
		{name: "no findings", plan: Plan{Ending: Succeeds}, expect: (*trial).expectSuccess},
		{name: "nothing scanned", plan: Plan{Ending: ScansNothing}, expect: ends(workflow.Failed)},
		{name: "scan fails", plan: Plan{Ending: Fails}, expect: ends(workflow.Failed)},
		{name: "cancel", plan: Plan{Ending: NeverEnds}, act: (*trial).cancel, expect: ends(workflow.Cancelled)},
		{name: "timeout", plan: Plan{Ending: NeverEnds}, timeout: 2 * time.Second, expect: ends(workflow.Failed)},
	}

	// mishaps are each played at every request of a success.
	mishaps = []scenario{
		{name: "crash before", plan: usual, fault: loseRequest, act: (*trial).crash, expect: (*trial).expectRecovery},
		{name: "crash after", plan: usual, fault: loseReply, act: (*trial).crash, expect: (*trial).expectRecovery},
		{name: "cut reply to", plan: usual, fault: cutReply, expect: (*trial).expectRecovery},
		{name: "outage at", plan: usual, fault: goDown, expect: (*trial).expectRecovery},
		{name: "throttle at", plan: usual, fault: askForPause, expect: (*trial).expectSuccess},
		{name: "cancel at", plan: usual, fault: delayReply, act: (*trial).cancel, expect: (*trial).expectCancelOrSuccess},
	}
)

// kit plays scenarios for one subject, on one database.
type kit struct {
	subject Subject
	client  *workflow.Client
	played  atomic.Int64
}

func newKit(t *testing.T, subject Subject) *kit {
	subject.Scan.Target = cmp.Or(subject.Scan.Target, "192.0.2.10")
	return &kit{subject: subject, client: connect(t)}
}

// Run puts an adapter through every scenario, each as a subtest.
//
// It first scans once with nothing in the way, and counts the requests. At each
// of them in turn it then crashes the worker (before the fake gets the request,
// and after), cuts the reply short, has an outage, throttles, and cancels. It
// also plays a scan with no findings, one that scans nothing, one that fails,
// and an endless one that is cancelled or times out.
//
// Throughout, no second scan may start and no task be left running. A success
// must have each finding once, a report if the chain makes one, and no leftovers.
// No other run may pass for a whole result.
func Run(t *testing.T, subject Subject) {
	t.Helper()
	k := newKit(t, subject)
	// Not a subtest, which -run could leave out: the others are made from its requests.
	first := k.play(t, success)
	if first.report(t); t.Failed() {
		return
	}
	var group errgroup.Group
	group.SetLimit(atOnce)
	requests, _ := first.gate.seen()
	for _, s := range k.scenarios(requests) {
		group.Go(func() error {
			t.Run(s.name, func(t *testing.T) { k.play(t, s).report(t) })
			return nil
		})
	}
	_ = group.Wait() // subtests report for themselves
}

func (k *kit) scenarios(requests []string) (all []scenario) {
	for _, s := range endings {
		if s.plan.Ending != Fails || !k.subject.NeverFails {
			all = append(all, s)
		}
	}
	for _, s := range mishaps {
		kind := s.name
		for i, request := range requests {
			s.at = i + 1
			s.name = fmt.Sprintf("%s %d %s", kind, s.at, strings.ReplaceAll(request, "/", "."))
			all = append(all, s)
		}
	}
	return all
}
