package cli

import (
	"bytes"
	"context"
	"os"
	"strings"
	"time"

	"golang.org/x/term"

	"github.com/tarry-go/tarry/cmd/tarry/internal/screen"
)

const redrawInterval = time.Second

// redraw draws once or, to watch, until draw says that it is over or ctx ends.
// A terminal is painted over, and left with the last picture. A pipe gets each
// picture that differs. An error after the first picture is shown and outlasted.
func (a *app) redraw(ctx context.Context, watch bool, draw func(*screen.Screen) (over bool, err error)) error {
	if !watch {
		_, err := draw(a.out)
		return err
	}
	if a.json {
		return usagef("--watch cannot go with --json, which prints one value")
	}
	last := ""
	if a.out.Terminal {
		const enter, leave = "\x1b[?1049h", "\x1b[?1049l" // the alternate screen
		_, _ = a.out.Write([]byte(enter))
		defer func() { _, _ = a.out.Write([]byte(leave + last)) }()
	}
	for first := true; ; first = false {
		var picture bytes.Buffer
		s := *screen.New(a.out.Writer) // its size may have changed
		s.Writer = &picture
		over, err := draw(&s)
		text := picture.String()
		switch {
		case ctx.Err() != nil:
			return nil
		case err != nil && first:
			return err
		case err != nil:
			text = s.Wrap("", "Cannot refresh, and will try again: "+screen.Safe(err.Error())) + "\n"
		}
		if err := a.paint(text, last); err != nil {
			return err
		}
		if last = text; over {
			return nil
		}
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(redrawInterval):
		}
	}
}

func (a *app) paint(text, last string) (err error) {
	file, _ := a.out.Writer.(*os.File)
	switch {
	case a.out.Terminal:
		lines := strings.Split(strings.TrimSuffix(text, "\n"), "\n")
		if _, height, err := term.GetSize(int(file.Fd())); err == nil && height > 1 && len(lines) >= height {
			lines = append(lines[:height-2], "…")
		}
		// Erasing each line before it is written, and not the whole screen, does not flicker.
		_, err = file.WriteString("\x1b[H\x1b[K" + strings.Join(lines, "\n\x1b[K") + "\n\x1b[J")
	case text != last && last != "":
		_, err = a.out.Write([]byte("\n" + text))
	case text != last:
		_, err = a.out.Write([]byte(text))
	}
	return err
}
