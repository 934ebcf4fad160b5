package cli

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/tarry-go/tarry/workflow"
)

// checkComparable refuses runs that are not all one vendor's. A finding's id
// is made of the vendor's own rule, so between vendors the same weakness has
// two ids, and one id may stand for two weaknesses.
func checkComparable(ctx context.Context, client *workflow.Client, ids []int64) error {
	runs, err := findRuns(ctx, client, ids)
	if err != nil {
		return err
	}
	found := sources{}
	for _, run := range runs {
		scans, err := found.addScans(ctx, client, run)
		if err != nil {
			return err
		}
		if !scans {
			found.add("the workflow "+run.Workflow, run.ID)
		}
	}
	if len(found) < 2 {
		return nil
	}
	var examples []string
	for _, source := range slices.Sorted(maps.Keys(found)) {
		examples = append(examples, fmt.Sprintf("run %d is of %s", found[source], source))
	}
	return usagef("--since compares only the scans of one vendor, as each has its own names for what it finds: %s", strings.Join(examples, ", and "))
}

// sources holds one run for each vendor, or other workflow, that findings come from.
type sources map[string]int64

func (s sources) add(source string, id int64) {
	if _, known := s[source]; !known {
		s[source] = id
	}
}

// walk visits a run and, unless visit says that it has seen enough, those below it.
func walk(ctx context.Context, client *workflow.Client, run workflow.Run, visit func(workflow.Run) (enough bool, err error)) error {
	if enough, err := visit(run); enough || err != nil {
		return err
	}
	children := runPicker{filter: workflow.Filter{Parent: run.ID}}
	for child, err := range children.runs(ctx, client, 0) {
		if err == nil {
			err = walk(ctx, client, child, visit)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// addScans adds the vendor of a run, or else those of its descendants, and reports whether there was any.
func (s sources) addScans(ctx context.Context, client *workflow.Client, root workflow.Run) (scans bool, err error) {
	err = walk(ctx, client, root, func(run workflow.Run) (bool, error) {
		kind, vendor, ok := strings.Cut(run.Workflow, ":")
		if !ok || kind != "scan" && kind != "scan-all" {
			return false, nil
		}
		s.add(vendor, run.ID)
		scans = true
		return true, nil
	})
	return scans, err
}
