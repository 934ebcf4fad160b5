package cli

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/tarry-go/tarry/cmd/tarry/internal/screen"
)

const redrawInterval = time.Second

// redraw draws once or, to watch, until draw says that it is over or ctx ends.
// A terminal is painted over, and a pipe gets each picture that differs. An
// error after the first picture is shown and outlasted.
func (a *app) redraw(ctx context.Context, watch bool, draw func(*screen.Screen) (over bool, err error)) error {
	if !watch {
		_, err := draw(a.out)
		return err
	}
	if a.json {
		return usagef("--watch cannot go with --json, which prints one value")
	}
	live := a.out.Live()
	for last, first := "", true; ; first = false {
		var picture strings.Builder
		s := *a.out
		room, width := live.Room()
		s.Writer, s.Width = &picture, width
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
		if live.Drawn() && !over {
			lines := strings.Split(strings.TrimSuffix(text, "\n"), "\n")
			if len(lines) > room {
				lines = append(lines[:room-1], "…")
			}
			live.Draw(lines...)
		} else if live.Draw(); text != last {
			if _, err := fmt.Fprint(a.out, text); err != nil {
				return err
			}
			if !over {
				a.out.Linef("")
			}
			last = text
		}
		if over {
			return nil
		}
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(redrawInterval):
		}
	}
}
