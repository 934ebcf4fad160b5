package vendors

import (
	"errors"
	"fmt"
	"maps"
	"strings"
	"unicode/utf8"
)

const (
	// MaxTargetSize is the longest target or option, in bytes.
	MaxTargetSize = 64 << 10
	// MaxTargets is the most targets in one [Batch].
	MaxTargets = 1_000_000
)

// Options are the choices that may differ from one scan to the next. What they
// mean is up to the vendor. An empty one stands for that of the [Settings].
type Options struct {
	// Template names the scan template, policy or profile.
	Template string `json:"template,omitempty" yaml:"template"`
	// Scanner names the engine or appliance that does the scanning.
	Scanner string `json:"scanner,omitempty" yaml:"scanner"`
	// ReportFormat is the vendor's word for a kind of report, such as "pdf".
	ReportFormat string `json:"report_format,omitempty" yaml:"report_format"`
}

// Scan is the input and the state of a run of "scan:NAME".
type Scan struct {
	Target string `json:"target"`
	Options
	// IDs holds what later steps need to know of earlier ones, such as the
	// vendor's id for the scan. It is stored, so it must hold no secret, and
	// it must be empty in an input. Write it with [Scan.SetID].
	IDs map[string]string `json:"ids,omitempty"`
}

// SetID records an id for later steps. Copies of the state are not affected.
func (s *Scan) SetID(name, id string) {
	ids := make(map[string]string, len(s.IDs)+1)
	maps.Copy(ids, s.IDs)
	ids[name] = id
	s.IDs = ids
}

func (s Scan) validate() error {
	if strings.TrimSpace(s.Target) == "" {
		return errors.New(`there is no target: the input is {"target": "…"}`)
	}
	if len(s.IDs) > 0 {
		// Clean-up deletes what these name, so they may come only from the vendor.
		return errors.New(`"ids" is filled in by the run, and cannot be part of its input`)
	}
	for _, text := range [...]string{s.Target, s.Template, s.Scanner, s.ReportFormat} {
		if len(text) > MaxTargetSize {
			return fmt.Errorf("%.40q… is %d bytes long, and the limit is %d", text, len(text), MaxTargetSize)
		}
		if !utf8.ValidString(text) || strings.Contains(text, "\x00") {
			return fmt.Errorf("%.80q is not text: it holds NUL or invalid UTF-8", text)
		}
	}
	return nil
}

// Batch is the input and the state of a run of "scan-all:NAME".
type Batch struct {
	// Targets get one child scan each. A repeated target is scanned once.
	Targets []string `json:"targets"`
	Options
}

func (b Batch) scans() []Scan {
	scans := make([]Scan, 0, len(b.Targets))
	seen := make(map[string]bool, len(b.Targets))
	for _, target := range b.Targets {
		if !seen[target] {
			seen[target] = true
			scans = append(scans, Scan{Target: target, Options: b.Options})
		}
	}
	return scans
}

func (b Batch) validate(accept func(Scan) error) error {
	switch n := len(b.Targets); {
	case n == 0:
		return errors.New(`there are no targets: the input is {"targets": ["…"]}`)
	case n > MaxTargets:
		return fmt.Errorf("there are %d targets, and the limit is %d", n, MaxTargets)
	}
	for i, target := range b.Targets {
		if err := accept(Scan{Target: target, Options: b.Options}); err != nil {
			return fmt.Errorf("target %d of %d: %w", i+1, len(b.Targets), err)
		}
	}
	return nil
}
