package cli

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tarry-go/tarry/cmd/tarry/internal/screen"
	"github.com/tarry-go/tarry/vendors"
	"github.com/tarry-go/tarry/workflow"
)

// gravestFirst is the order in which severities are listed.
var gravestFirst = []vendors.Severity{vendors.Critical, vendors.High, vendors.Medium, vendors.Low, vendors.Info, vendors.Unknown}

// severityFlag is a flag for a threshold.
type severityFlag struct{ s *vendors.Severity }

func (f severityFlag) Type() string   { return "severity" }
func (f severityFlag) String() string { return string(*f.s) }

func (f severityFlag) Set(word string) error {
	severity, err := vendors.ParseSeverity(word)
	if err != nil || severity == vendors.Unknown {
		return usagef("must be info, low, medium, high or critical")
	}
	*f.s = severity
	return nil
}

func addSeverity(cmd *cobra.Command, s *vendors.Severity, name, usage string) {
	cmd.Flags().Var(severityFlag{s}, name, usage)
	completeWith(cmd, name, "info", "low", "medium", "high", "critical")
}

// completeWith gives shell completion the words that a flag takes.
func completeWith(cmd *cobra.Command, flag string, words ...string) {
	_ = cmd.RegisterFlagCompletionFunc(flag, cobra.FixedCompletions(words, cobra.ShellCompDirectiveNoFileComp)) // fails only for an unknown flag
}

// tally counts findings by severity.
type tally map[vendors.Severity]int64

func (t tally) total() (n int64) {
	for _, count := range t {
		n += count
	}
	return n
}

// String returns "3 findings: 1 high, 2 info".
func (t tally) String() string {
	var parts []string
	for _, severity := range gravestFirst {
		if t[severity] > 0 {
			parts = append(parts, fmt.Sprint(t[severity], " ", severity))
		}
	}
	if parts == nil {
		return "No findings"
	}
	return screen.Count(t.total(), "finding") + ": " + strings.Join(parts, ", ")
}

// gate returns bad news if a finding meets --fail-on.
func (t tally) gate(failOn vendors.Severity) error {
	met := tally{}
	for severity, n := range t {
		if failOn != "" && severity.AtLeast(failOn) {
			met[severity] = n
		}
	}
	if met.total() == 0 {
		return nil
	}
	return badNewsf("--fail-on %s is met by %s", failOn, met)
}

// judge sums up runs that have ended or are blocked, and returns bad news if there is any.
func (a *app) judge(ctx context.Context, w waiting, runs []workflow.Run) error {
	var verdict error
	if slices.ContainsFunc(runs, func(run workflow.Run) bool { return run.State != workflow.Succeeded }) {
		verdict = errBadNews
	}
	found, missing, err := countFindings(ctx, w.client, w.ids)
	if err != nil {
		return err
	}
	if found.total() > 0 || len(missing) == 0 {
		a.err.Linef("%s.", found)
	}
	if found.total() > 0 && a.err.Terminal {
		a.err.Linef("See them with: %s findings %s", a.again(), formatIDs(w.ids))
	}
	if err := found.gate(w.failOn); err != nil {
		return err
	}
	if w.failOn != "" && len(missing) > 0 {
		return badNewsf("--fail-on cannot pass, as %s", describeMissing(missing))
	}
	return verdict
}

// countFindings counts those of the runs and their descendants, and lists the scans that delivered none.
func countFindings(ctx context.Context, client *workflow.Client, ids []int64) (found tally, missing []workflow.Run, err error) {
	if missing, err = client.Missing(ctx, vendors.FindingKind, ids...); err != nil {
		return nil, nil, err
	}
	counts, err := client.CountRecords(ctx, vendors.FindingKind, ids...)
	found = tally{}
	for class, n := range counts {
		found[vendors.Severity(class)] = n
	}
	return found, missing, err
}

// describeMissing names the scans whose findings are not there, and why.
func describeMissing(runs []workflow.Run) string {
	var text strings.Builder
	fmt.Fprintf(&text, "the findings of %s are missing:", screen.Count(len(runs), "run"))
	for _, run := range runs[:min(len(runs), fewRuns)] {
		why := outcome(run)
		if run.State == workflow.Succeeded {
			why = "succeeded without fetching findings"
		}
		fmt.Fprintf(&text, "\n  %s %s", title(run), why)
	}
	if len(runs) > fewRuns {
		fmt.Fprintf(&text, "\n  … and %d more", len(runs)-fewRuns)
	}
	return text.String()
}
