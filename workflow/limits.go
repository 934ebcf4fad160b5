package workflow

import (
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"
)

const (
	// MaxStateSize is the largest input or state, in bytes of JSON.
	MaxStateSize = 16 << 20
	// MaxRecordSize is the largest [Record], in bytes.
	MaxRecordSize = 16 << 20
	// MaxFileSize is the largest file that [SaveFile] takes.
	MaxFileSize = 16 << 30
	// MaxDepth is how many generations of children a run may have.
	MaxDepth = 16
	// MaxChildren is the most children that one step may start.
	MaxChildren = 1_000_000
	// MaxNameSize is the longest name, such as a step's or a label's, in bytes.
	MaxNameSize = 200
	// MaxKeySize is the longest key or label value, in bytes.
	MaxKeySize = 1000
	// MaxLabels is the most labels that a run may have.
	MaxLabels = 32

	// Longer texts are cut.
	maxError   = 4000
	maxNote    = 500
	maxSubject = 1000
)

func checkName(kind, name string) error {
	switch {
	case name == "":
		return fmt.Errorf("a %s needs a name", kind)
	case len(name) > MaxNameSize:
		return fmt.Errorf("the %s name %.40q… is longer than %d bytes", kind, name, MaxNameSize)
	case !utf8.ValidString(name) || strings.ContainsFunc(name, func(r rune) bool { return unicode.IsSpace(r) || !unicode.IsGraphic(r) }):
		return fmt.Errorf("the %s name %q must not hold blanks or control characters", kind, name)
	}
	return nil
}

func checkText(what, text string) error {
	switch {
	case len(text) > MaxKeySize:
		return fmt.Errorf("the %s %.40q… is longer than %d bytes", what, text, MaxKeySize)
	case !utf8.ValidString(text) || strings.Contains(text, "\x00"):
		return fmt.Errorf("the %s %q holds NUL or invalid UTF-8", what, text)
	}
	return nil
}
