package rest_test

import (
	"fmt"
	"net/http"
	"strconv"
	"sync"
	"testing"

	"github.com/tarry-go/tarry/vendors"
	"github.com/tarry-go/tarry/vendors/vendortest"
	"github.com/tarry-go/tarry/workflow"
)

const appliancePassword = "p&ss {word}=100%"

// appliance is the fake for docs/examples/appliance.yaml. It answers everything
// with 200, and a token lasts for three requests.
type appliance struct {
	t *testing.T

	mu                    sync.Mutex
	logins, left, creates int
	polls, alive          int
}

func (a *appliance) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	a.mu.Lock()
	defer a.mu.Unlock()
	reply := func(code int, message string, data any) {
		answer(w, 200, object{"ret": code, "msg": message, "data": data})
	}
	call := r.Method + " " + r.URL.Path
	if call == "POST /api/login" {
		if r.PostFormValue("user") != "tarry" || r.PostFormValue("pass") != appliancePassword || r.Header.Get("Authorization") != "" {
			reply(1, "wrong password "+r.PostFormValue("pass"), nil)
			return
		}
		a.logins, a.left = a.logins+1, 3
		reply(0, "", object{"token": fmt.Sprint("session-", a.logins), "ttl": 3600})
		return
	}
	if a.left--; a.left < 0 || r.Header.Get("X-Token") != fmt.Sprint("session-", a.logins) {
		reply(2, "log in again", nil)
		return
	}
	switch call {
	case "GET /api/task/list":
		reply(0, "", nil)
	case "POST /api/task/create":
		if r.PostFormValue("targets") == "192.0.2.99" {
			reply(1, "not licensed for this address", nil)
			return
		}
		a.creates++
		reply(0, "", object{"task": "0042"})
	case "GET /api/task/status/0042":
		if a.polls++; a.polls == 2 {
			reply(9, "busy", nil)
			return
		}
		reply(0, "", object{"state": min(a.polls, 4), "percent": "50%", "alive": a.alive})
	case "GET /api/task/result/0042":
		page, _ := strconv.Atoi(r.FormValue("page"))
		vulns := []object{{"name": "Weak key", "plugin": page, "ip": "192.0.2.7", "port": "22/tcp", "level": page, "refs": []object{{"id": "cve-2008-0166"}}}}
		reply(0, "", object{"total": 4, "vulns": vulns})
	case "GET /api/task/report/0042":
		fmt.Fprint(w, "<html>report</html>")
	default:
		a.t.Errorf("the appliance would not take %s", call)
	}
}

func applianceRig(t *testing.T, fake *appliance, password string) *vendortest.Rig {
	t.Parallel()
	url := listen(t, fake) + "/api"
	return vendortest.NewRig(t, scanner(t, example(t, "appliance", url, map[string]string{"APPLIANCE_PASSWORD": password})))
}

var address = vendors.Scan{Target: "192.0.2.7"}

func TestApplianceExampleGoesOnThroughExpiringTokens(t *testing.T) {
	fake := &appliance{t: t, alive: 1}
	rig := applianceRig(t, fake, appliancePassword)
	ok(t, rig.Vendor.Check(t.Context()))
	got := ends(t, rig.Scan(address), workflow.Succeeded)
	same(t, "creates", fake.creates, 1)
	same(t, "logins for 11 requests", fake.logins, 4)
	var severities []vendors.Severity
	for _, f := range got.Findings {
		severities = append(severities, f.Severity)
		same(t, "finding", []any{f.Title, f.Host, f.Port, f.Protocol, f.CVEs}, []any{"Weak key", "192.0.2.7", 22, "tcp", "[CVE-2008-0166]"})
	}
	same(t, "severities", fmt.Sprint(severities), "[low medium high unknown]")
	same(t, "report", got.ReportType, "text/html")
}

func TestScanOfNothingFails(t *testing.T) {
	got := ends(t, applianceRig(t, &appliance{t: t}, appliancePassword).Scan(address), workflow.Failed)
	holds(t, "the error", got.Error, `without "data.alive"`)
	same(t, "whole", got.Whole, false)
}

func TestErrorInsideA200FailsTheCreate(t *testing.T) {
	got := applianceRig(t, &appliance{t: t}, appliancePassword).Scan(vendors.Scan{Target: "192.0.2.99"})
	holds(t, "the error", ends(t, got, workflow.Failed).Error, "not licensed for this address")
}

func TestWrongPasswordFailsAtOnce(t *testing.T) {
	got := applianceRig(t, &appliance{t: t}, "old-password").Scan(address)
	holds(t, "the error", ends(t, got, workflow.Failed).Error, "wrong password ************")
}

func TestTargetsOutsideTheListStartNothing(t *testing.T) {
	rig := applianceRig(t, &appliance{t: t}, appliancePassword)
	for _, target := range []string{"198.51.100.1", "192.0.2.7,198.51.100.1", "192.0.2.7-192.0.3.1", "https://a.example.com@example.net", "", "a\x00"} {
		if _, err := rig.Vendor.Scan.Start(t.Context(), rig.Client, vendors.Scan{Target: target}); err == nil {
			t.Errorf("a scan of %q was started", target)
		}
		if _, err := rig.Vendor.ScanAll.Start(t.Context(), rig.Client, vendors.Batch{Targets: []string{"192.0.2.7", target}}); err == nil {
			t.Errorf("a batch with %q was started", target)
		}
	}
	runs, err := rig.Client.List(t.Context(), workflow.Filter{})
	ok(t, err)
	same(t, "runs", len(runs), 0)
}
