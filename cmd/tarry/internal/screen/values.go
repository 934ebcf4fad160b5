package screen

import (
	"fmt"
	"strings"
	"time"
)

// Time returns "3m ago" or "in 2h5m" on a terminal, and RFC 3339 in a pipe. The zero time is empty.
func (s *Screen) Time(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	if !s.Terminal {
		return t.UTC().Format(time.RFC3339)
	}
	d := t.Sub(s.Now())
	switch {
	case d.Abs() < time.Second:
		return "now"
	case d > 0:
		return "in " + Span(d)
	}
	return Span(d) + " ago"
}

// Span returns a duration's size in its two largest units, such as "45s", "3m12s" or "2d4h".
func Span(d time.Duration) string {
	two := func(large time.Duration, largeUnit string, small time.Duration, smallUnit string) string {
		if rest := d % large / small; rest > 0 {
			return fmt.Sprintf("%d%s%d%s", d/large, largeUnit, rest, smallUnit)
		}
		return fmt.Sprintf("%d%s", d/large, largeUnit)
	}
	switch d = d.Abs(); {
	case d < time.Second:
		return d.Truncate(time.Millisecond).String()
	case d < time.Minute:
		return d.Truncate(time.Second).String()
	case d < time.Hour:
		return two(time.Minute, "m", time.Second, "s")
	case d < 24*time.Hour:
		return two(time.Hour, "h", time.Minute, "m")
	}
	return two(24*time.Hour, "d", time.Hour, "h")
}

// Percent returns "42%", or nothing for nil. It rounds down, so 100% means done.
func Percent(progress *float64) string {
	if progress == nil {
		return ""
	}
	return fmt.Sprintf("%d%%", int(*progress))
}

// Bar draws progress from 0 to 100 in the given number of columns.
func Bar(progress float64, width int) string {
	full := min(max(int(progress*float64(width)/100), 0), width)
	return strings.Repeat("█", full) + strings.Repeat("░", width-full)
}

// Size returns a number of bytes as "812 B" or "1.4 MB".
func Size(bytes int64) string {
	size, unit := float64(bytes), "B"
	for _, larger := range []string{"kB", "MB", "GB"} {
		if size >= 1000 {
			size, unit = size/1000, larger
		}
	}
	if unit == "B" {
		return fmt.Sprintf("%d B", bytes)
	}
	return fmt.Sprintf("%.1f %s", size, unit)
}
