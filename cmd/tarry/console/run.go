package console

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/tarry-go/tarry/vendors"
	"github.com/tarry-go/tarry/workflow"
)

// fewChildren is how many descendants' findings a page waits to have counted.
const fewChildren = 500

type runPage struct {
	frame
	workflow.Description
	// Tone is the colour of the verdict.
	Tone     string
	Advice   []advice
	Repairs  []repair
	Timeline timeline
	// Tally is nil while it is being counted.
	Tally *tally
	// IsScan says that findings are expected, so that having none is worth saying.
	IsScan bool
	Report *workflow.File
}

func (c *console) describe(r *http.Request) (workflow.Description, error) {
	id, err := runID(r)
	if err != nil {
		return workflow.Description{}, err
	}
	return c.client.Describe(r.Context(), id, c.Thresholds)
}

func (c *console) run(w http.ResponseWriter, r *http.Request) error {
	ctx := r.Context()
	d, err := c.describe(r)
	if err != nil {
		return err
	}
	p := &runPage{frame: frame{Title: fmt.Sprintf("Run %d", d.ID), Section: "runs"}, Description: d, Tone: string(d.State)}
	p.IsScan = strings.HasPrefix(d.Workflow, "scan:") || strings.HasPrefix(d.Workflow, "scan-all:")
	if len(d.Diagnoses) > 0 || d.State == workflow.Succeeded && len(d.Skipped) > 0 {
		p.Tone = "stuck"
	}
	for _, diagnosis := range d.Diagnoses {
		p.Advice = append(p.Advice, adviceOn(diagnosis))
	}
	for _, repair := range repairs {
		if repair.offered != nil && repair.offered(d.Run) {
			p.Repairs = append(p.Repairs, repair)
		}
	}
	if p.Timeline, err = c.timeline(ctx, d); err != nil {
		return err
	}
	if p.Report, err = vendors.OpenReport(ctx, c.client, d.ID); err != nil && !errors.Is(err, workflow.ErrNotFound) {
		return err
	}
	if p.Tally, err = c.quickTally(ctx, d); err != nil {
		return err
	}
	counted := p.Tally != nil && (p.Tally.AsOf.IsZero() || p.Tally.AsOf.After(d.EndedAt))
	p.Live = !d.State.Ended() || !counted || len(d.Diagnoses) > 0
	return c.show(w, r, "run", p)
}

// quickTally counts a small tree's findings now, and a large one's in a survey.
func (c *console) quickTally(ctx context.Context, d workflow.Description) (*tally, error) {
	if !hasManyChildren(d) {
		return c.tally(ctx, d.ID)
	}
	shared, asOf, err := c.tallies.latest(ctx, d.ID, func(ctx context.Context) (*tally, error) { return c.tally(ctx, d.ID) })
	if shared == nil {
		return nil, err
	}
	dated := *shared
	dated.AsOf = asOf
	return &dated, nil
}

func hasManyChildren(d workflow.Description) bool {
	size := 0
	for _, step := range d.Steps {
		size += descendants(step.Children)
	}
	return size > fewChildren
}

// descendants estimates the size of a tree, taking folded children to be like those shown.
func descendants(f *workflow.Family) int {
	if f == nil {
		return 0
	}
	below := 0
	for _, child := range f.Shown {
		below = max(below, descendants(child.Family))
	}
	return min(f.Total*(1+below), workflow.MaxChildren)
}
