package vendors

import (
	"fmt"
	"strings"
)

// Severity is how grave a finding is.
type Severity string

// The severities. Unknown is for a vendor's word that means nothing to us.
const (
	Info     Severity = "info"
	Low      Severity = "low"
	Medium   Severity = "medium"
	High     Severity = "high"
	Critical Severity = "critical"
	Unknown  Severity = "unknown"
)

// ParseSeverity reads a severity or one of its common synonyms, in any letter
// case. Anything else is [Unknown] and an error. So are numbers, whose scales
// differ from vendor to vendor.
func ParseSeverity(word string) (Severity, error) {
	switch s := Severity(strings.ToLower(strings.TrimSpace(word))); s {
	case Info, Low, Medium, High, Critical, Unknown:
		return s, nil
	case "informational", "information", "none", "note":
		return Info, nil
	case "moderate", "med":
		return Medium, nil
	case "important":
		return High, nil
	case "crit":
		return Critical, nil
	}
	return Unknown, fmt.Errorf("%q is not a severity: use info, low, medium, high or critical", word)
}

// SeverityOfCVSS returns the band of CVSS v3 that a score lies in.
func SeverityOfCVSS(score float64) Severity {
	switch {
	case !(score >= 0 && score <= 10):
		return Unknown
	case score >= 9:
		return Critical
	case score >= 7:
		return High
	case score >= 4:
		return Medium
	case score > 0:
		return Low
	}
	return Info
}

// Rank orders severities: 0 for [Unknown], then 1 for [Info] up to 5 for [Critical].
func (s Severity) Rank() int {
	for i, known := range [...]Severity{Info, Low, Medium, High, Critical} {
		if s == known {
			return i + 1
		}
	}
	return 0
}

// AtLeast reports whether s may be as grave as a threshold. [Unknown] may be
// as grave as any, so that it never slips through a gate.
func (s Severity) AtLeast(threshold Severity) bool {
	return s.Rank() == 0 || s.Rank() >= threshold.Rank()
}
