package console

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/tarry-go/tarry/cmd/tarry/internal/screen"
)

// These read optional fields, where empty is zero. Their errors begin with what.

func parsePositive(what, text string) (int64, error) {
	n, err := strconv.ParseInt(text, 10, 64)
	if text != "" && (err != nil || n <= 0) {
		return 0, fmt.Errorf("%s must be a positive whole number, not %.80q", what, text)
	}
	return n, nil
}

func parseSpan(what, text string) (time.Duration, error) {
	d, err := screen.ParseSpan(strings.ReplaceAll(text, " ", ""))
	if text != "" && err != nil {
		return 0, fmt.Errorf("%s must be a duration such as 90s, 30m, 4h or 7d, not %.80q", what, text)
	}
	return d, nil
}

// parseTime reads a time in UTC, unless it has an offset.
func parseTime(what, text string) (time.Time, error) {
	if text == "" {
		return time.Time{}, nil
	}
	for _, layout := range []string{"2006-01-02 15:04", "2006-01-02 15:04Z07:00", time.DateTime, time.DateTime + "Z07:00"} {
		if t, err := time.Parse(layout, strings.Replace(strings.TrimSuffix(text, " UTC"), "T", " ", 1)); err == nil {
			return t, nil
		}
	}
	return time.Time{}, fmt.Errorf("%s must be a time such as 2030-01-31 14:00, not %.80q", what, text)
}

// exactSpan writes a duration briefly if that loses nothing.
func exactSpan(d time.Duration) string {
	if brief, err := screen.ParseSpan(screen.Span(d)); err == nil && brief == d {
		return screen.Span(d)
	}
	return d.String()
}
