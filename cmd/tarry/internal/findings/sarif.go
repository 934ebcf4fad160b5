package findings

import (
	"bufio"
	"cmp"
	"encoding/json"
	"net/url"
	"strconv"
	"strings"

	"github.com/tarry-go/tarry/cmd/tarry/internal/screen"
	"github.com/tarry-go/tarry/vendors"
)

const sarifOpening = `{"$schema":"https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json",` +
	`"version":"2.1.0","runs":[{"results":`

type (
	sarifText struct {
		Text string `json:"text"`
	}
	sarifResult struct {
		RuleID        string            `json:"ruleId"`
		RuleIndex     int               `json:"ruleIndex"`
		Level         string            `json:"level"`
		Message       sarifText         `json:"message"`
		Locations     []sarifLocation   `json:"locations"`
		Fingerprints  map[string]string `json:"partialFingerprints"`
		BaselineState string            `json:"baselineState,omitempty"`
		Properties    sarifProperties   `json:"properties"`
	}
	sarifLocation struct {
		Physical struct {
			Artifact struct {
				URI string `json:"uri"`
			} `json:"artifactLocation"`
		} `json:"physicalLocation"`
	}
	sarifProperties struct {
		RunID    int64            `json:"run_id"`
		Severity vendors.Severity `json:"severity"`
		Host     string           `json:"host"`
		Port     int              `json:"port,omitempty"`
		Protocol string           `json:"protocol,omitempty"`
		Location string           `json:"location,omitempty"`
		CVEs     []string         `json:"cves,omitempty"`
		CVSS     *float64         `json:"cvss,omitempty"`
	}
	sarifRule struct {
		ID         string    `json:"id"`
		Short      sarifText `json:"shortDescription"`
		Full       sarifText `json:"fullDescription,omitzero"`
		Help       sarifText `json:"help,omitzero"`
		Properties struct {
			Tags  []string `json:"tags"`
			Score string   `json:"security-severity,omitempty"`
		} `json:"properties"`
		score float64
	}
	sarifNotice struct {
		Level   string    `json:"level"`
		Message sarifText `json:"message"`
	}
	sarifInvocation struct {
		Successful bool          `json:"executionSuccessful"`
		Notices    []sarifNotice `json:"toolExecutionNotifications,omitempty"`
	}
	// sarifRest is what follows the results in a run.
	sarifRest struct {
		Tool struct {
			Driver struct {
				Name    string      `json:"name"`
				Version string      `json:"version,omitempty"`
				Rules   []sarifRule `json:"rules,omitempty"`
			} `json:"driver"`
		} `json:"tool"`
		Invocations []sarifInvocation `json:"invocations"`
	}
)

// grades gives each severity its level, and a score for findings whose own is
// missing or lies in another band. Unknown may be as grave as any.
var grades = map[vendors.Severity]struct {
	level string
	score float64
}{
	vendors.Critical: {"error", 9.5}, vendors.High: {"error", 8}, vendors.Medium: {"warning", 5.5},
	vendors.Low: {"note", 2}, vendors.Info: {"note", 0}, vendors.Unknown: {"error", 0},
}

var baselineStates = map[Change]string{New: "new", Worse: "updated", Gone: "absent"}

// sarifWriter writes the results first, so that it has only the rules to hold.
type sarifWriter struct {
	results   list[sarifResult]
	version   string
	rules     []sarifRule
	ruleIndex map[string]int
}

func newSARIF(out *screen.Screen, options Options) Writer {
	results := list[sarifResult]{out: bufio.NewWriterSize(out, bufferSize), opening: sarifOpening}
	return &sarifWriter{results: results, version: options.Version, ruleIndex: map[string]int{}}
}

// In a message, braces are placeholders and [text](target) is a link.
var literal = strings.NewReplacer("{", "{{", "}", "}}", "](", "] (")

func message(text string) sarifText { return sarifText{literal.Replace(text)} }

func (w *sarifWriter) Write(row Row) error {
	title := cmp.Or(row.Title, row.Rule, "Untitled finding")
	index := w.rule(row, title)
	text := title + " on " + row.where()
	if row.Location != "" {
		text += " at " + row.Location
	}
	// Viewers want a file. The host, as a relative path, stands in for one.
	var location sarifLocation
	location.Physical.Artifact.URI = url.QueryEscape(cmp.Or(strings.Trim(row.where(), "."), "unknown"))
	return w.results.add(sarifResult{
		RuleID: w.rules[index].ID, RuleIndex: index, Level: grades[row.Severity].level, Message: message(text),
		Locations: []sarifLocation{location}, Fingerprints: map[string]string{"tarry/v1": row.ID}, BaselineState: baselineStates[row.Change],
		Properties: sarifProperties{row.RunID, row.Severity, row.Host, row.Port, row.Protocol, row.Location, row.CVEs, row.CVSS},
	})
}

// rule returns the index of a finding's rule, whose score is that of its gravest finding.
func (w *sarifWriter) rule(row Row, title string) int {
	id := cmp.Or(row.Rule, title)
	index, known := w.ruleIndex[id]
	if !known {
		index, w.ruleIndex[id] = len(w.rules), len(w.rules)
		w.rules = append(w.rules, sarifRule{ID: id, Short: message(title), Full: message(row.Description), Help: message(row.Solution)})
	}
	score := grades[row.Severity].score
	if row.CVSS != nil && (row.Severity == vendors.Unknown || vendors.SeverityOfCVSS(*row.CVSS) == row.Severity) {
		score = *row.CVSS
	}
	rule := &w.rules[index]
	if rule.Properties.Tags = []string{"security"}; score > rule.score {
		rule.score, rule.Properties.Score = score, strconv.FormatFloat(score, 'f', 1, 64)
	}
	return index
}

func (w *sarifWriter) Close(incomplete string) error {
	rest := sarifRest{Invocations: []sarifInvocation{{Successful: incomplete == ""}}}
	if incomplete != "" {
		rest.Invocations[0].Notices = []sarifNotice{{"error", message(incomplete)}}
	}
	driver := &rest.Tool.Driver
	driver.Name, driver.Version, driver.Rules = "Tarry", w.version, w.rules
	text, err := json.Marshal(rest)
	if err != nil {
		return err
	}
	return w.results.end(",\n" + string(screen.SafeJSON(text[1:])) + "]}")
}
