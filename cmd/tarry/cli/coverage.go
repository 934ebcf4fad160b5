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
	roots, err := findRuns(ctx, client, ids)
	for i := 0; i < len(roots) && err == nil; i++ {
		err = walk(ctx, client, roots[i], func(run workflow.Run) (bool, error) {
			if !strings.HasPrefix(run.Workflow, "scan:") {
				return false, nil
			}
			var scan vendors.Scan
			err := json.Unmarshal(run.Input, &scan)
			visit(run.ID, scan)
			return true, err
		})
	}
	return err
}
