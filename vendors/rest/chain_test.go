package rest_test

import (
	"testing"

	"github.com/tarry-go/tarry/vendors"
	"github.com/tarry-go/tarry/vendors/vendortest"
	"github.com/tarry-go/tarry/workflow"
)

func TestChainMakesEachCallOnce(t *testing.T) {
	t.Parallel()
	api := newAcme(t, threeFindings)
	const target = `any "text" / with ? & {key} ☃`
	got := ends(t, rigFor(t, api).Scan(vendors.Scan{Target: target}), workflow.Succeeded)
	same(t, "calls", api.counts(), map[string]int{
		"POST /scans": 1, "GET /scans/{id}": 3, "GET /scans/{id}/result": 1,
		"POST /reports": 1, "GET /reports/{id}": 3, "GET /reports/{id}/download": 1,
	})
	same(t, "target", api.jobs["scans"][0].target, target)
	same(t, "report", string(got.Report), "%PDF-report 0\x00\xff")
	same(t, "report type", got.ReportType, "application/pdf")
	if len(got.Findings) != 3 || !got.Whole {
		t.Fatalf("got %d findings, whole: %v", len(got.Findings), got.Whole)
	}
	f := got.Findings[2]
	same(t, "finding", []any{f.Title, f.Severity, f.Host, string(f.Raw)},
		[]any{"Finding 2", vendors.High, target, `{"severity":"High","title":"Finding 2"}`})
}

func TestConformance(t *testing.T) {
	t.Parallel()
	config := load(t, "", acmeConfig, `scan: {poll: {require: hosts}}`)
	vendortest.Run(t, vendortest.Subject{
		NewFake:    func(t vendortest.TB, plan vendortest.Plan) vendortest.Fake { return newAcme(t, plan) },
		NewScanner: func(quick vendors.Config) (vendors.Scanner, error) { return newHurried(config, quick) },
	})
}
