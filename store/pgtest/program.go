package pgtest

import (
	"os"
	"os/exec"
	"testing"
)

// Program returns the path of an optional program, such as rclone. If it is
// not installed the test is skipped, or fails when TARRY_TEST_ALL is 1.
func Program(t testing.TB, name string) string {
	t.Helper()
	// Debian puts PgBouncer in /usr/sbin, which is on root's PATH only.
	for _, candidate := range []string{name, "/usr/sbin/" + name} {
		if path, err := exec.LookPath(candidate); err == nil {
			return path
		}
	}
	if os.Getenv("TARRY_TEST_ALL") == "1" {
		t.Fatalf("pgtest: %s is not installed, and TARRY_TEST_ALL=1 requires it", name)
	}
	t.Skipf("%s is not installed", name)
	return ""
}
