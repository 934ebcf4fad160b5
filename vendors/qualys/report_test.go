package qualys

import (
	"net/http"
	"slices"
	"testing"

	"github.com/tarry-go/tarry/vendors"
	"github.com/tarry-go/tarry/workflow"
)

func TestTheReportWaitsForProcessing(t *testing.T) {
	t.Parallel()
	f := newFake(t, usual)
	f.unprocessed = 3 // the fake rejects a report before then
	o := f.rig(t, withTemplate, func(c *Config) { c.KeepReports = true }).Scan(vendors.Scan{Target: "192.0.2.10", Options: vendors.Options{ReportFormat: "DOCX"}})
	succeeded(t, o)
	launch := f.sent("report launch")[0]
	equal(t, "template and format", launch.Get("template_id")+" "+launch.Get("output_format"), "91 docx")
	equal(t, "extension", vendors.ReportExtension(o.ReportType), ".docx")
	equal(t, "reports kept", len(f.Ledger().Leftovers), 1)
}

func TestAnExpiredReportIsMadeAgain(t *testing.T) {
	t.Parallel()
	f := newFake(t, usual)
	f.instead["report fetch"] = func(http.ResponseWriter) bool {
		f.reports[1].deleted = true
		return false
	}
	o := f.rig(t, withTemplate).Scan(oneHost)
	succeeded(t, o)
	mentions(t, string(o.Report), "report 5002")
}

func TestFindingsOutliveAReportThatIsNotAllowed(t *testing.T) {
	t.Parallel()
	for _, route := range []string{"templates", "report launch"} {
		t.Run(route, func(t *testing.T) {
			t.Parallel()
			f := newFake(t, usual)
			f.say(route, -1, http.StatusOK, coded(2011, "Not authorized"))
			o := f.rig(t, withTemplate).Scan(oneHost)
			if o.State != workflow.Succeeded || !o.Whole || !slices.Contains(o.Skipped, "report") {
				t.Errorf("the run is %s, and skipped %q", o.State, o.Skipped)
			}
		})
	}
}

func TestSomeoneElsesReportIsNeverDeleted(t *testing.T) {
	f := newFake(t, usual)
	adopted := vendors.Scan{IDs: map[string]string{idReport: othersReport}}
	equal(t, "clean-up", f.scanner(t, withTemplate).deleteReport(t.Context(), &adopted), nil)
	equal(t, "deletes", len(f.sent("report delete")), 0)
}
