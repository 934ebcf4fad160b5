package cli

import (
	"context"
	"encoding/json"
	"strings"

	"github.com/tarry-go/tarry/vendors"
	"github.com/tarry-go/tarry/workflow"
)

// coverage says what later scans have looked at again.
type coverage struct {
	earlier   map[int64]vendors.Scan
	again     map[[2]string]bool // by target and template
	templates map[string]bool
}

func newCoverage(ctx context.Context, client *workflow.Client, earlier, later []int64) (*coverage, error) {
	c := &coverage{map[int64]vendors.Scan{}, map[[2]string]bool{}, map[string]bool{}}
	err := eachScan(ctx, client, earlier, func(id int64, scan vendors.Scan) { c.earlier[id] = scan })
	if err != nil {
		return nil, err
	}
	return c, eachScan(ctx, client, later, func(_ int64, scan vendors.Scan) {
		c.again[subject(scan)], c.templates[scan.Template] = true, true
	})
}

func subject(scan vendors.Scan) [2]string {
	return [2]string{strings.ToLower(scan.Target), scan.Template}
}

// covers reports whether an earlier finding would have been found again. What
// a program's own workflow looks at is not known, and is taken to be the same.
func (c *coverage) covers(found vendors.Finding, hostSeen bool) bool {
	scan, known := c.earlier[found.RunID]
	return !known || c.again[subject(scan)] || hostSeen && c.templates[scan.Template]
}

func eachScan(ctx context.Context, client *workflow.Client, ids []int64, visit func(id int64, scan vendors.Scan)) error {
	runs, err := findRuns(ctx, client, ids)
	for i := 0; i < len(runs) && err == nil; i++ {
		err = eachScanBelow(ctx, client, runs[i], visit)
	}
	return err
}

func eachScanBelow(ctx context.Context, client *workflow.Client, run workflow.Run, visit func(id int64, scan vendors.Scan)) error {
	if strings.HasPrefix(run.Workflow, "scan:") {
		var scan vendors.Scan
		err := json.Unmarshal(run.Input, &scan)
		visit(run.ID, scan)
		return err
	}
	children := runPicker{filter: workflow.Filter{Parent: run.ID}}
	for child, err := range children.runs(ctx, client, 0) {
		if err == nil {
			err = eachScanBelow(ctx, client, child, visit)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
