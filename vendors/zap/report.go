package zap

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/url"
	"path"
	"strings"

	"github.com/tarry-go/tarry/vendors"
)

// transferDir is ZAP's word for the one folder that it serves files from.
const transferDir = "${XFER}"

var templates = map[string]string{
	"pdf": "traditional-pdf", "html": "traditional-html", "json": "traditional-json",
	"xml": "traditional-xml", "md": "traditional-md", "sarif": "sarif-json",
}

var contentTypes = map[string]string{
	".pdf": "application/pdf", ".html": "text/html", ".json": "application/json",
	".xml": "application/xml", ".md": "text/markdown",
}

// templateOf returns the template that a format stands for. Any other word names one itself.
func templateOf(format string) string { return cmp.Or(templates[strings.ToLower(format)], format) }

// saveReport has a report written and fetches it. Doing so again overwrites the file.
func (s *Scanner) saveReport(ctx context.Context, scan *vendors.Scan) error {
	site, err := parseSite(scan.Target)
	if err != nil {
		return err
	}
	mark := scan.IDs[idSession]
	if err := s.narrow(ctx, mark, site); absent(err) {
		return errNewSession
	} else if err != nil {
		return err
	}
	request := post("reports/action/generate", url.Values{
		"title":               {"Scan of " + site.url},
		"template":            {templateOf(s.options(*scan).ReportFormat)},
		"sites":               {site.origin},
		"contexts":            {mark},
		"includedConfidences": {"Low|Medium|High|Confirmed"}, // not false positives, as with findings
		"reportDir":           {transferDir},
		"reportFileName":      {mark},
	})
	request.Timeout = s.client.Config().Report.Timeout // it answers when the file is written
	file, err := answer[string](ctx, s, request, "generate")
	if err != nil {
		return explainTransfer(err)
	}
	name := file[strings.LastIndexAny(file, `/\`)+1:] // ZAP has added the extension
	download, err := s.client.Open(ctx, vendors.Get("/OTHER/core/other/fileDownload/").WithQuery(url.Values{"fileName": {name}}))
	if err != nil {
		return explainTransfer(err)
	}
	defer download.Close()
	return s.client.SaveReport(ctx, contentTypes[path.Ext(name)], download)
}

// narrow makes the run's context the report's filter, since "sites" would let
// in other ports and longer names. It leaves ZAP's scope as it was.
func (s *Scanner) narrow(ctx context.Context, mark string, site site) error {
	if err := s.act(ctx, "context/action/setContextInScope", url.Values{"contextName": {mark}, "booleanInScope": {"false"}}); err != nil {
		return err
	}
	return s.act(ctx, "context/action/includeInContext", url.Values{"contextName": {mark}, "regex": {site.pattern()}})
}

func explainTransfer(err error) error {
	if code := codeOf(err); vendors.StatusCode(err) == http.StatusBadRequest && (code == "" || code == "illegal_parameter") {
		return fmt.Errorf("reports need ZAP 2.14 or later, started with -config api.filexfer=true: %w", err)
	}
	return err
}
