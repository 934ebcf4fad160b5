package vendortest

import "testing"

// Faults plays what Run does, and returns "scenario: fault" for each that it would report.
func Faults(t *testing.T, subject Subject) (faults []string) {
	for _, x := range play(t, subject) {
		for _, fault := range x.faults {
			faults = append(faults, x.name+": "+fault)
		}
	}
	return faults
}
