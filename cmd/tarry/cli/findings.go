package cli

import (
	"context"
	"errors"
	"io"
	"math"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tarry-go/tarry/cmd/tarry/internal/findings"
	"github.com/tarry-go/tarry/cmd/tarry/internal/screen"
	"github.com/tarry-go/tarry/vendors"
	"github.com/tarry-go/tarry/workflow"
)

type findingsFlags struct {
	format, path     string
	force            bool
	least, failOn    vendors.Severity
	since            []string
	hosts, cves      []string
	ports            []int
	title            string
	ids, earlierRuns []int64
}

func (a *app) findingsCommand() *cobra.Command {
	var f findingsFlags
	cmd := &cobra.Command{
		Use:   "findings ID…",
		Short: "Print what scans found",
		Long: `Print the findings of runs, and of their children.

Findings that are missing never pass for a clean scan. The scans that have not
delivered are named, and the status is 3 after the findings of the others, or 1
if that leaves nothing to print.`,
		Example: `  tarry findings 42 --severity high
  tarry findings 42 --format sarif -o scan.sarif --fail-on critical
  tarry findings 57 --since 42
  tarry findings 100-599 --format csv --cve CVE-2021-44228`,
		Args: takes("ID…"),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			if err := f.check(a.json, cmd.Flags().Changed("format"), args); err != nil {
				return err
			}
			client, err := a.connect(cmd.Context())
			if err != nil {
				return err
			}
			return a.printFindings(cmd.Context(), client, &f)
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&f.format, "format", "table", "`format`: table, json, csv or sarif")
	flags.StringVarP(&f.path, "output", "o", "-", "write to this `file`, whole or not at all")
	flags.BoolVar(&f.force, "force", false, "replace the file if it exists")
	addSeverity(cmd, &f.least, "severity", "print only findings this grave or graver")
	addSeverity(cmd, &f.failOn, "fail-on", "exit 3 on a finding this grave or graver")
	flags.StringSliceVar(&f.since, "since", nil, "only what is new, worse or gone since these `runs` of the same vendor")
	flags.StringSliceVar(&f.hosts, "host", nil, "only findings on these `hosts`")
	flags.IntSliceVar(&f.ports, "port", nil, "only findings on these `ports`")
	flags.StringSliceVar(&f.cves, "cve", nil, "only findings with one of these `CVEs`")
	flags.StringVar(&f.title, "title", "", "only findings with this `text` in their title")
	completeWith(cmd, "format", "table", "json", "csv", "sarif")
	return cmd
}

func (f *findingsFlags) check(asJSON, formatGiven bool, args []string) (err error) {
	f.format, f.title = strings.ToLower(f.format), strings.ToLower(f.title)
	switch {
	case findings.Formats[f.format] == nil:
		return usagef("--format %.40q must be table, json, csv or sarif", f.format)
	case asJSON && !formatGiven:
		f.format = "json"
	case asJSON && f.format != "json" && f.format != "sarif":
		return usagef("--json and --format %s disagree", f.format)
	}
	for i, text := range f.cves {
		ids := vendors.CVEs(text)
		if len(ids) != 1 {
			return usagef("--cve %.40q is not an id such as CVE-2021-44228", text)
		}
		f.cves[i] = ids[0]
	}
	for _, port := range f.ports {
		if port < 0 || port > math.MaxUint16 {
			return usagef("--port %d must be from 0 to %d", port, math.MaxUint16)
		}
	}
	if f.earlierRuns, err = parseIDs(f.since); err != nil {
		return err
	}
	f.ids, err = parseIDs(args)
	return err
}

// picks applies the filters, but for --severity, which only hides: --fail-on still sees what it leaves out.
func (f *findingsFlags) picks(found vendors.Finding) bool {
	return (len(f.hosts) == 0 || slices.ContainsFunc(f.hosts, func(host string) bool { return strings.EqualFold(host, found.Host) })) &&
		(len(f.ports) == 0 || slices.Contains(f.ports, found.Port)) &&
		(len(f.cves) == 0 || slices.ContainsFunc(f.cves, func(cve string) bool { return slices.Contains(found.CVEs, cve) })) &&
		(f.title == "" || strings.Contains(strings.ToLower(found.Title), f.title))
}

// listing is one pass over the findings that were asked for.
type listing struct {
	*findingsFlags
	client *workflow.Client
	out    findings.Writer
	// standing counts the findings that --fail-on judges.
	standing      tally
	printed, gone int64
	missing       []workflow.Run
}

func (a *app) printFindings(ctx context.Context, client *workflow.Client, f *findingsFlags) error {
	l := &listing{findingsFlags: f, client: client, standing: tally{}}
	write := func(out *screen.Screen) error {
		l.out = findings.Formats[f.format](out, findings.Options{Changes: len(f.earlierRuns) > 0, Version: version()})
		return l.run(ctx, a.err)
	}
	var err error
	if f.path == "-" {
		err = write(a.out)
	} else {
		err = writeFile(f.path, f.force, func(w io.Writer) error { return write(screen.New(w)) })
	}
	if err != nil {
		return err
	}
	if a.out.Terminal && (f.format == "table" || f.path != "-") {
		a.err.Linef("%s.", l.summary())
	}
	err = l.standing.gate(f.failOn)
	if len(l.missing) > 0 {
		err = errors.Join(err, badNewsf("this is not the whole result, as %s", describeMissing(l.missing)))
	}
	return err
}

func (l *listing) summary() string {
	text := l.standing.String()
	if len(l.earlierRuns) > 0 {
		text = "New or worse: " + strings.ToLower(text) + ". Gone: " + strings.ToLower(screen.Count(l.gone, "finding"))
	}
	if hidden := l.standing.total() + l.gone - l.printed; hidden > 0 {
		text += ". Hidden by --severity: " + screen.Count(hidden, "finding")
	}
	if len(l.hosts)+len(l.ports)+len(l.cves)+len(l.title) > 0 {
		text = "With these filters: " + strings.ToLower(text[:1]) + text[1:]
	}
	return text
}

func (l *listing) run(ctx context.Context, notes *screen.Screen) error {
	earlier, err := l.baseline(ctx, notes)
	if err != nil {
		return err
	}
	stillThere, hosts := map[string]bool{}, map[string]bool{}
	l.missing, err = eachFinding(ctx, l.client, l.ids, func(found vendors.Finding) error {
		row := findings.Row{Finding: found}
		if earlier != nil && found.Host != "" {
			hosts[strings.ToLower(found.Host)] = true
		}
		switch was, known := earlier[found.ID]; {
		case known && !worse(found.Severity, was):
			stillThere[found.ID] = true
			return nil
		case known:
			stillThere[found.ID], row.Change = true, findings.Worse
		case earlier != nil:
			row.Change = findings.New
		}
		return l.add(row)
	})
	switch {
	case err != nil:
		return err
	case len(l.missing) > 0 && l.printed == 0:
		return errors.New(describeMissing(l.missing))
	case len(l.missing) > 0:
		// What was not scanned cannot be called gone.
		return l.out.Close(describeMissing(l.missing))
	case len(stillThere) < len(earlier):
		if err := l.addGone(ctx, notes, stillThere, hosts); err != nil {
			return err
		}
	}
	return l.out.Close("")
}

// addGone lists, once each, the earlier findings that were looked for again and are not among the settled.
func (l *listing) addGone(ctx context.Context, notes *screen.Screen, settled, hosts map[string]bool) error {
	scanned, err := newCoverage(ctx, l.client, l.earlierRuns, l.ids)
	if err != nil {
		return err
	}
	unknown := map[string]bool{}
	_, err = eachFinding(ctx, l.client, l.earlierRuns, func(found vendors.Finding) error {
		switch {
		case settled[found.ID] || !l.picks(found):
		case !scanned.covers(found, hosts[strings.ToLower(found.Host)]):
			unknown[found.ID] = true
		default:
			delete(unknown, found.ID)
			settled[found.ID] = true
			return l.add(findings.Row{Change: findings.Gone, Finding: found})
		}
		return nil
	})
	if len(unknown) > 0 {
		notes.Linef("Not called gone: %s of targets that were not scanned again in the same way.", screen.Count(int64(len(unknown)), "finding"))
	}
	return err
}

// worse reports whether a severity has risen. As unknown may be as grave as any, a change to or from it counts.
func worse(now, was vendors.Severity) bool { return now != was && now.AtLeast(was) }

func (l *listing) add(row findings.Row) error {
	switch {
	case !l.picks(row.Finding):
		return nil
	case row.Change == findings.Gone:
		l.gone++
	default:
		l.standing[row.Severity]++
	}
	if l.least != "" && !row.Severity.AtLeast(l.least) {
		return nil
	}
	l.printed++
	return l.out.Write(row)
}

// baseline returns the severity of each finding of --since by its id, or nil without that flag.
func (l *listing) baseline(ctx context.Context, notes *screen.Screen) (map[string]vendors.Severity, error) {
	if len(l.earlierRuns) == 0 {
		return nil, nil
	}
	if err := checkComparable(ctx, l.client, slices.Concat(l.ids, l.earlierRuns)); err != nil {
		return nil, err
	}
	earlier := map[string]vendors.Severity{}
	missing, err := eachFinding(ctx, l.client, l.earlierRuns, func(found vendors.Finding) error {
		if was, twice := earlier[found.ID]; !twice || worse(found.Severity, was) {
			earlier[found.ID] = found.Severity
		}
		return nil
	})
	switch {
	case err != nil:
		return nil, err
	case len(missing) > 0 && len(earlier) == 0:
		return nil, errors.New("--since has nothing to compare with, as " + describeMissing(missing))
	case len(missing) > 0:
		notes.Linef("Some of what is listed as new may not be, as %s", describeMissing(missing))
	}
	return earlier, nil
}

// eachFinding visits the findings of runs and their descendants, and returns the scans that delivered none.
func eachFinding(ctx context.Context, client *workflow.Client, ids []int64, visit func(vendors.Finding) error) (missing []workflow.Run, err error) {
	for found, err := range vendors.Findings(ctx, client, ids...) {
		if lack, ok := errors.AsType[*vendors.MissingError](err); ok {
			return lack.Runs, nil
		}
		if err == nil {
			err = visit(found)
		}
		if err != nil {
			return nil, err
		}
	}
	return nil, nil
}
