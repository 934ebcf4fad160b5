package screen

import (
	"encoding/json"
	"strings"

	"github.com/tarry-go/tarry/workflow"
)

// Subject says what a run is about: a scan's target, a batch's size, or else its key.
func Subject(run workflow.Run) string {
	var input struct {
		Target  string
		Targets []json.RawMessage
	}
	_ = json.Unmarshal(run.Input, &input) // any other input has no subject
	switch {
	case input.Target != "":
		return input.Target
	case len(input.Targets) > 0:
		return Count(len(input.Targets), "target")
	}
	return run.Key
}

// Gaps says what a run went on without, such as "report missing", or nothing.
func Gaps(run workflow.Run) string {
	words := make([]string, len(run.Skipped))
	for i, step := range run.Skipped {
		words[i] = step + " skipped"
		if step == "report" {
			words[i] = "report missing"
		}
	}
	return strings.Join(words, ", ")
}
