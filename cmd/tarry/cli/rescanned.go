package cli

import (
	"context"
	"encoding/json"
	"strings"

	"github.com/tarry-go/tarry/vendors"
	"github.com/tarry-go/tarry/workflow"
)

// unscanned returns the scans among earlier, and below them, whose target no scan among or below later has.
func unscanned(ctx context.Context, client *workflow.Client, earlier, later []int64) (map[int64]bool, error) {
	again, left := map[string]bool{}, map[int64]bool{}
	err := eachTarget(ctx, client, later, func(_ int64, target string) { again[target] = true })
	if err == nil {
		err = eachTarget(ctx, client, earlier, func(scan int64, target string) { left[scan] = !again[target] })
	}
	return left, err
}

func eachTarget(ctx context.Context, client *workflow.Client, ids []int64, visit func(scan int64, target string)) error {
	runs, err := findRuns(ctx, client, ids)
	for i := 0; i < len(runs) && err == nil; i++ {
		err = eachTargetBelow(ctx, client, runs[i], visit)
	}
	return err
}

func eachTargetBelow(ctx context.Context, client *workflow.Client, run workflow.Run, visit func(scan int64, target string)) error {
	if strings.HasPrefix(run.Workflow, "scan:") {
		var scan vendors.Scan
		err := json.Unmarshal(run.Input, &scan)
		visit(run.ID, strings.ToLower(scan.Target))
		return err
	}
	children := runPicker{filter: workflow.Filter{Parent: run.ID}}
	for child, err := range children.runs(ctx, client, 0) {
		if err == nil {
			err = eachTargetBelow(ctx, client, child, visit)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
