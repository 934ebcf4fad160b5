package cli

import (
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
