package screen

import (
	"bytes"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/charmbracelet/x/ansi"
)

// Safe returns text as one line that is only text: escape sequences, control
// characters and changes of direction are gone, and line breaks and tabs are spaces.
func Safe(text string) string {
	if !strings.ContainsFunc(text, func(r rune) bool { return steers(r) || r == utf8.RuneError }) {
		return text
	}
	return strings.Map(func(r rune) rune {
		switch {
		case !steers(r):
			return r
		case unicode.IsSpace(r):
			return ' '
		}
		return -1
	}, ansi.Strip(strings.ToValidUTF8(text, "\uFFFD")))
}

// SafeLines is like [Safe], but keeps line breaks.
func SafeLines(text string) string {
	lines := strings.Split(strings.ReplaceAll(text, "\r\n", "\n"), "\n")
	for i, line := range lines {
		lines[i] = Safe(line)
	}
	return strings.Join(lines, "\n")
}

// SafeJSON escapes the characters that JSON allows in a string but a terminal obeys.
func SafeJSON(text []byte) []byte {
	bare := func(r rune) bool { return r >= 0x7f && steers(r) }
	var safe []byte
	for {
		i := bytes.IndexFunc(text, bare)
		switch {
		case i < 0 && safe == nil:
			return text
		case i < 0:
			return append(safe, text...)
		}
		r, size := utf8.DecodeRune(text[i:])
		safe = fmt.Appendf(append(safe, text[:i]...), `\u%04x`, r)
		text = text[i+size:]
	}
}

func steers(r rune) bool {
	return unicode.IsControl(r) || r >= 0x600 && (unicode.Is(unicode.Bidi_Control, r) || r == '\u2028' || r == '\u2029')
}

// Cut shortens text to a number of columns, and marks the cut.
func Cut(text string, width int) string { return ansi.Truncate(text, width, "…") }

// Wrap breaks text into lines that fit a terminal, and indents each. In a pipe it only indents.
func (s *Screen) Wrap(indent, text string) string {
	if s.Terminal {
		text = ansi.Wrap(text, max(s.Width-len(indent), 20), "")
	}
	return indent + strings.ReplaceAll(text, "\n", "\n"+indent)
}

// Count returns "1 run" or "2 runs".
func Count[N int | int64](n N, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// Pad cuts or fills text to exactly a number of columns.
func Pad(text string, width int) string {
	text = Cut(text, width)
	return text + strings.Repeat(" ", max(width-ansi.StringWidth(text), 0))
}
