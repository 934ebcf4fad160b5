package cli

import (
	"encoding/json"
	"strings"

	"github.com/tarry-go/tarry/cmd/tarry/internal/screen"
	"github.com/tarry-go/tarry/workflow"
)

// stateStyle is the style of a run's state, wherever it is shown.
func stateStyle(state string) screen.Style {
	switch workflow.State(state) {
	case workflow.Succeeded:
		return screen.Green
	case workflow.Failed:
		return screen.Red
	case workflow.Blocked:
		return screen.Yellow
	case workflow.Running:
		return screen.Cyan
	}
	return screen.Dim
}

// subject says what a run is about: a scan's target, a batch's size, or else its key.
func subject(run workflow.Run) string {
	var input struct {
		Target  string
		Targets []json.RawMessage
	}
	_ = json.Unmarshal(run.Input, &input) // any other input has no subject
	switch {
	case input.Target != "":
		return input.Target
	case len(input.Targets) > 0:
		return screen.Count(len(input.Targets), "target")
	}
	return run.Key
}

// gaps says what a run went on without, such as "report missing", or nothing.
func gaps(run workflow.Run) string {
	words := make([]string, len(run.Skipped))
	for i, step := range run.Skipped {
		words[i] = step + " skipped"
		if step == "report" {
			words[i] = "report missing"
		}
	}
	return strings.Join(words, ", ")
}
