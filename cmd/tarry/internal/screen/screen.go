// Package screen prints for whoever reads a stream: aligned columns, colour and
// relative times on a terminal; tabs and RFC 3339 in a pipe. Text from users
// and vendors passes through [Safe], so it cannot steer the terminal.
package screen

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"time"

	"golang.org/x/term"
)

// Screen is an output stream, and what is known of its reader.
type Screen struct {
	io.Writer
	// Terminal says that a person is reading.
	Terminal bool
	// Colour says that [Screen.Paint] has an effect.
	Colour bool
	// Width is a terminal's number of columns.
	Width int
	// Now is what relative times count from.
	Now func() time.Time
}

// New looks at a stream. Colour needs a terminal, and NO_COLOR unset or empty.
func New(w io.Writer) *Screen {
	s := &Screen{Writer: w, Width: 80, Now: time.Now}
	if file, ok := w.(*os.File); ok && term.IsTerminal(int(file.Fd())) {
		s.Terminal = true
		s.Colour = os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb"
		s.Width, _ = s.size()
	}
	return s
}

// size asks the terminal, whose window may have been resized since [New].
func (s *Screen) size() (width, height int) {
	if file, ok := s.Writer.(*os.File); ok {
		if width, height, err := term.GetSize(int(file.Fd())); err == nil && width > 0 && height > 0 {
			return width, height
		}
	}
	return s.Width, 24
}

// Linef prints one line as it is: pass foreign text through [Safe] first.
func (s *Screen) Linef(format string, args ...any) { _, _ = fmt.Fprintf(s, format+"\n", args...) }

// JSON prints one value, indented. Pass an empty slice, not a nil one, for an empty list.
func (s *Screen) JSON(value any) error {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	if err := encoder.Encode(value); err != nil {
		return err
	}
	_, err := s.Write(SafeJSON(text.Bytes()))
	return err
}

// Style is a way to set text off.
type Style string

// The styles, as the parameters of their escape sequences.
const (
	Plain  Style = ""
	Bold   Style = "1"
	Dim    Style = "2"
	Red    Style = "31"
	Green  Style = "32"
	Yellow Style = "33"
	Cyan   Style = "36"
	Alarm  Style = "1;31"
)

// Paint returns text in a style, if the screen has colour.
func (s *Screen) Paint(style Style, text string) string {
	if !s.Colour || style == Plain || text == "" {
		return text
	}
	return "\x1b[" + string(style) + "m" + text + "\x1b[0m"
}
