package console

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"slices"
	"strconv"
	"time"

	"go.uber.org/zap"

	"github.com/tarry-go/tarry/vendors"
	"github.com/tarry-go/tarry/workflow"
)

// severities is the order in which findings are shown. One that is unknown may be as grave as any.
var severities = []vendors.Severity{vendors.Critical, vendors.High, vendors.Unknown, vendors.Medium, vendors.Low, vendors.Info}

// tally is how many findings a run and its descendants have.
type tally struct {
	RunID  int64
	Counts []severityCount
	Total  int64
	// Missing, if set, says why the counts are not the whole result.
	Missing string
	// AsOf is set if the counts come from a survey.
	AsOf time.Time
}

type severityCount struct {
	Severity vendors.Severity
	N        int64
}

func (c *console) tally(ctx context.Context, id int64) (*tally, error) {
	// Asked first, so that a scan that ends meanwhile is not taken as counted.
	missing, err := c.client.Missing(ctx, id, vendors.FindingKind)
	if err != nil {
		return nil, err
	}
	counts, err := c.client.CountRecords(ctx, id, vendors.FindingKind)
	if err != nil {
		return nil, err
	}
	t := &tally{RunID: id}
	if len(missing) > 0 {
		t.Missing = (&vendors.MissingError{Runs: missing}).Error()
	}
	for _, severity := range severities {
		if n := counts[string(severity)]; n > 0 || severity != vendors.Unknown {
			t.Counts, t.Total = append(t.Counts, severityCount{severity, n}), t.Total+n
		}
	}
	return t, nil
}

type findingsPage struct {
	frame
	Tally    *tally
	Severity vendors.Severity
	Findings []vendors.Finding
	// First and Last number the findings shown, among the Of that match.
	First, Last, Of int64
	Previous, Next  string
}

func (c *console) findings(w http.ResponseWriter, r *http.Request) error {
	id, err := runID(r)
	if err != nil {
		return err
	}
	query := r.URL.Query()
	p := &findingsPage{frame: frame{Title: fmt.Sprintf("Findings of run %d", id), Section: "runs"}}
	n, err := parsePositive("the page", query.Get("page"))
	if word := query.Get("severity"); err == nil && word != "" {
		p.Severity = vendors.Severity(word)
		if !slices.Contains(severities, p.Severity) {
			err = fmt.Errorf("there is no severity %q", word)
		}
	}
	if err != nil {
		return refuse(http.StatusBadRequest, err.Error())
	}
	if p.Tally, err = c.tally(r.Context(), id); err != nil {
		return err
	}
	// next holds each severity's place in the list, which is ordered by severity.
	next := map[vendors.Severity]int64{}
	for _, count := range p.Tally.Counts {
		if p.Severity == "" || p.Severity == count.Severity {
			next[count.Severity], p.Of = p.Of, p.Of+count.N
		}
	}
	n = max(1, min(n, int64(math.Ceil(float64(p.Of)/pageSize))))
	p.First, p.Last = (n-1)*pageSize+1, min(n*pageSize, p.Of)
	if p.Findings, err = c.pick(r.Context(), id, next, p.First-1, p.Last); err != nil {
		return err
	}
	if n > 1 {
		p.Previous = withQuery(query, "page", strconv.FormatInt(n-1, 10))
	}
	if p.Last < p.Of {
		p.Next = withQuery(query, "page", strconv.FormatInt(n+1, 10))
	}
	return c.show(w, r, "findings", p)
}

// pick returns the findings whose places are from low up to but not including
// high. It holds no others in memory, and stops reading once it has them.
func (c *console) pick(ctx context.Context, id int64, next map[vendors.Severity]int64, low, high int64) (picked []vendors.Finding, err error) {
	if low >= high {
		return nil, nil
	}
	for f, err := range vendors.Findings(ctx, c.client, id) {
		if _, missing := errors.AsType[*vendors.MissingError](err); missing {
			break // the tally says so
		} else if err != nil {
			return nil, err
		}
		place, wanted := next[f.Severity]
		if !wanted {
			continue
		}
		next[f.Severity]++
		if low <= place && place < high {
			f.Raw = nil
			if picked = append(picked, f); int64(len(picked)) == high-low {
				break
			}
		}
	}
	slices.SortStableFunc(picked, func(a, b vendors.Finding) int {
		return slices.Index(severities, a.Severity) - slices.Index(severities, b.Severity)
	})
	return picked, nil
}

// report sends a vendor's report as a download, under a type that no browser renders.
func (c *console) report(w http.ResponseWriter, r *http.Request) error {
	id, err := runID(r)
	if err != nil {
		return err
	}
	file, err := vendors.OpenReport(r.Context(), c.client, id)
	if errors.Is(err, workflow.ErrNotFound) {
		return refuse(http.StatusNotFound, fmt.Sprintf("Run %d has no report.", id))
	} else if err != nil {
		return err
	}
	h := w.Header()
	h.Set("Content-Type", "application/octet-stream")
	h.Set("Content-Disposition", fmt.Sprintf(`attachment; filename="report-%d%s"`, id, vendors.ReportExtension(file.ContentType)))
	h.Set("Content-Security-Policy", "default-src 'none'; sandbox")
	// With the length given, a download that breaks off fails in the browser.
	h.Set("Content-Length", strconv.FormatInt(file.Size, 10))
	if r.Method == http.MethodHead {
		return nil
	}
	if _, err := io.Copy(w, file); err != nil && r.Context().Err() == nil {
		c.Logger.Error("console download broke off", zap.Int64("run", id), zap.Error(err))
	}
	return nil
}
