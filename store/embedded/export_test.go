package embedded

import "testing"

// LookOnlyIn replaces the usual places and the PATH for the length of a test.
func LookOnlyIn(t *testing.T, places ...string) {
	t.Setenv(binVariable, "")
	t.Setenv("PATH", "")
	usual := usualPlaces
	usualPlaces = places
	t.Cleanup(func() { usualPlaces = usual })
}

var FindPrograms = findPrograms
