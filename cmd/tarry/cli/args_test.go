package cli

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"pgregory.net/rapid"
)

func TestIDsSurviveTheirHints(t *testing.T) {
	if got := formatIDs([]int64{9, 1, 2, 3, 4, 7, 8}); got != "1-4 7 8 9" {
		t.Errorf("got %q", got)
	}
	rapid.Check(t, func(t *rapid.T) {
		ids := rapid.SliceOfDistinct(rapid.Int64Range(1, 20), rapid.ID).Draw(t, "ids")
		back, err := parseIDs(strings.Fields(formatIDs(ids)))
		if slices.Sort(ids); err != nil || !slices.Equal(back, ids) {
			t.Fatal(back, err)
		}
	})
}

func TestFailedWriteLeavesNoTrace(t *testing.T) {
	dir, cut := t.TempDir(), errors.New("cut short")
	os.WriteFile(filepath.Join(dir, "old"), []byte("kept"), 0o600)
	for _, name := range []string{"old", "new"} {
		err := writeFile(filepath.Join(dir, name), true, func(w io.Writer) error {
			io.WriteString(w, "half")
			return cut
		})
		files, _ := os.ReadDir(dir)
		if old, _ := os.ReadFile(filepath.Join(dir, "old")); !errors.Is(err, cut) || len(files) != 1 || string(old) != "kept" {
			t.Errorf("%s: %v, %v, %q", name, err, files, old)
		}
	}
}

func TestEveryCommandHasAnExampleAndIsInTheManual(t *testing.T) {
	manual, err := os.ReadFile("../../../docs/cli.md")
	if err != nil {
		t.Fatal(err)
	}
	var visit func(*cobra.Command)
	visit = func(cmd *cobra.Command) {
		if cmd.Short == "" || cmd.Example == "" && !cmd.HasSubCommands() {
			t.Errorf("%s lacks a summary or an example", cmd.CommandPath())
		}
		for _, child := range cmd.Commands() {
			if visit(child); !cmd.HasParent() && !strings.Contains(string(manual), "`"+child.Name()) {
				t.Errorf("docs/cli.md lacks %s", child.Name())
			}
		}
	}
	visit(Command(Options{}))
}
