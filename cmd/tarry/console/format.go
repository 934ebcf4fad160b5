package console

import (
	"bytes"
	"encoding/json"
	"fmt"
	"html/template"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/tidwall/gjson"
	"golang.org/x/text/language"
	"golang.org/x/text/message"

	"github.com/tarry-go/tarry/workflow"
)

// formats are the functions that pages call. All return plain text, which the templates escape.
var formats = template.FuncMap{
	"span":     span,
	"relative": relative,
	"instant":  func(t time.Time) string { return t.UTC().Format(time.RFC3339) },
	"clock":    func(t time.Time) string { return t.UTC().Format("2006-01-02 15:04:05") + " UTC" },
	"number":   number[int64],
	"count":    number[int],
	"percent":  func(p float64) string { return fmt.Sprintf("%d%%", int(p)) },
	"size":     size,
	"clip":     clip,
	"subject":  subject,
	"indent":   indent,
	"sentence": sentence,
	"join":     strings.Join,
	"doing":    doing,
}

// span writes a duration in its two largest units.
func span(d time.Duration) string {
	const day = 24 * time.Hour
	switch d = d.Abs(); {
	case d < time.Second:
		return fmt.Sprintf("%dms", d.Milliseconds())
	case d < time.Minute:
		return fmt.Sprintf("%ds", d/time.Second)
	case d < time.Hour:
		return strings.TrimSuffix(fmt.Sprintf("%dm %ds", d/time.Minute, d%time.Minute/time.Second), " 0s")
	case d < day:
		return strings.TrimSuffix(fmt.Sprintf("%dh %dm", d/time.Hour, d%time.Hour/time.Minute), " 0m")
	}
	return strings.TrimSuffix(fmt.Sprintf("%dd %dh", d/day, d%day/time.Hour), " 0h")
}

func relative(t time.Time) string {
	switch d := time.Until(t); {
	case d.Abs() < time.Second:
		return "now"
	case d > 0:
		return "in " + span(d)
	default:
		return span(d) + " ago"
	}
}

func number[N int | int64](n N) string { return message.NewPrinter(language.English).Sprint(n) }

func size(n int64) string {
	value, unit := float64(n), ""
	for _, next := range []string{"KiB", "MiB", "GiB"} {
		if value >= 1024 {
			value, unit = value/1024, next
		}
	}
	if unit == "" {
		return fmt.Sprintf("%d bytes", n)
	}
	return fmt.Sprintf("%.1f %s", value, unit)
}

// clip cuts text to about limit bytes. Characters that would reorder the text
// around them, or that are invisible commands, are replaced.
func clip(limit int, text string) string {
	if len(text) > limit {
		for limit > 0 && !utf8.RuneStart(text[limit]) {
			limit--
		}
		text = text[:limit] + "…"
	}
	return strings.Map(func(r rune) rune {
		if unicode.Is(unicode.Bidi_Control, r) || unicode.IsControl(r) && !unicode.IsSpace(r) {
			return utf8.RuneError
		}
		return r
	}, text)
}

// subject says in a few words what a run is about: a scan's target, or else the start of its input.
func subject(input json.RawMessage) string {
	const limit = 80
	if target := gjson.GetBytes(input, "target"); target.Type == gjson.String {
		return clip(limit, target.Str)
	}
	if targets := gjson.GetBytes(input, "targets.#").Int(); targets > 1 {
		return number(targets) + " targets"
	}
	if text := string(input); text != "{}" && text != "null" {
		return clip(limit, text)
	}
	return ""
}

// indent lays out JSON that is small enough to read, and leaves any other as it is.
func indent(input json.RawMessage) string {
	var out bytes.Buffer
	if len(input) > 8<<10 || json.Indent(&out, input, "", "  ") != nil {
		return string(input)
	}
	return out.String()
}

// sentence turns a Go error's text into one with a capital and a full stop.
func sentence(text string) string {
	first, n := utf8.DecodeRuneInString(text)
	if n == 0 {
		return ""
	}
	return string(unicode.ToUpper(first)) + strings.TrimSuffix(text[n:], ".") + "."
}

// doing says what an open run is busy with, within its step.
func doing(run workflow.Run) string {
	switch {
	case run.State == workflow.Blocked:
		return ""
	case run.Paused:
		return "paused"
	case run.Phase == "slot":
		return "awaiting a slot"
	case run.Phase == "children":
		return number(run.Children.Ended) + " of " + number(run.Children.Total) + " ended"
	}
	return run.Phase
}
