package cli

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/tarry-go/tarry/cmd/tarry/internal/config"
	"github.com/tarry-go/tarry/workflow"
)

// takes checks the number of arguments against their names, as in
// takes("ID", "DURATION"). A last name may end in "…", and be in brackets if optional.
func takes(names ...string) cobra.PositionalArgs {
	return func(_ *cobra.Command, args []string) error {
		if n := len(args); n < len(names) && !strings.HasPrefix(names[n], "[") {
			return fmt.Errorf("%s is missing", strings.TrimSuffix(names[n], "…"))
		}
		if n := len(names); len(args) > n && (n == 0 || !strings.Contains(names[n-1], "…")) {
			return fmt.Errorf("%.80q is one argument too many", args[n])
		}
		return nil
	}
}

func noSubcommand(cmd *cobra.Command, args []string) error {
	if len(args) == 0 {
		return nil
	}
	cmd.SuggestionsMinimumDistance = 2
	if near := cmd.SuggestionsFor(args[0]); len(near) > 0 {
		return fmt.Errorf("unknown command %.80q: did you mean %s?", args[0], strings.Join(near, " or "))
	}
	return fmt.Errorf("unknown command %.80q", args[0])
}

// parseID reads a run's id.
func parseID(text string) (int64, error) {
	id, err := strconv.ParseInt(strings.TrimSpace(text), 10, 64)
	if err != nil || id <= 0 {
		return 0, usagef("%.80q is not a run's id, which is a number such as 42", text)
	}
	return id, nil
}

// parseIDs reads ids, and drops repeats.
func parseIDs(args []string) ([]int64, error) {
	ids := make([]int64, 0, len(args))
	seen := make(map[int64]bool, len(args))
	for _, arg := range args {
		id, err := parseID(arg)
		if err != nil {
			return nil, err
		}
		if !seen[id] {
			seen[id] = true
			ids = append(ids, id)
		}
	}
	return ids, nil
}

// findRun returns a run, or the error "run 7 not found".
func findRun(ctx context.Context, client *workflow.Client, id int64) (workflow.Run, error) {
	run, err := client.Run(ctx, id)
	if errors.Is(err, workflow.ErrNotFound) {
		err = fmt.Errorf("run %d not found", id)
	}
	return run, err
}

// parseLabels reads the values of --label.
func parseLabels(pairs []string) (map[string]string, error) {
	labels := make(map[string]string, len(pairs))
	for _, pair := range pairs {
		name, value, ok := strings.Cut(pair, "=")
		if !ok || name == "" {
			return nil, usagef("--label %.80q is not NAME=VALUE", pair)
		}
		if old, twice := labels[name]; twice && old != value {
			return nil, usagef("--label %.80q is given two values", name)
		}
		labels[name] = value
	}
	return labels, nil
}

// span is a flag for a duration that is not negative, and may be in days: "90s", "4h", "30d", "1d12h".
type span struct{ d *time.Duration }

func (s span) Type() string { return "duration" }

func (s span) String() string {
	if *s.d == 0 {
		return ""
	}
	return s.d.String()
}

func (s span) Set(text string) (err error) {
	*s.d, err = parseSpan(text)
	return err
}

// parseSpan reads a duration as [span] does.
func parseSpan(text string) (time.Duration, error) {
	d, err := config.ParseSpan(text)
	if err != nil {
		return 0, usagef("%.80q %w", text, err)
	}
	return d, nil
}
