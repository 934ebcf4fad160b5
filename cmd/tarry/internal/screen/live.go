package screen

import (
	"fmt"
	"os"
	"strings"
	"sync"
)

// Live is a few lines at the bottom of a terminal that are drawn again and
// again. In a pipe it draws nothing. It is safe for concurrent use.
type Live struct {
	screen *Screen

	mu    sync.Mutex
	lines []string
}

// Live begins an empty set of lines.
func (s *Screen) Live() *Live { return &Live{screen: s} }

// Drawn reports whether the screen can draw over what it has shown.
func (l *Live) Drawn() bool { return l.screen.Terminal && os.Getenv("TERM") != "dumb" }

// Room returns how many lines fit, and how wide each may be.
func (l *Live) Room() (lines, width int) {
	width, height := l.screen.size()
	return max(height-2, 1), width - 1
}

// Draw replaces the lines. With none, it clears them.
func (l *Live) Draw(lines ...string) {
	if !l.Drawn() {
		return
	}
	room, width := l.Room()
	lines = lines[max(len(lines)-room, 0):]
	for i, line := range lines {
		lines[i] = Cut(line, width)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	_ = l.replace("", lines) // progress is not worth stopping for
}

// Write prints whole lines that stay, above those that are drawn.
func (l *Live) Write(text []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(text), l.replace(string(text), l.lines)
}

// replace writes once, so that nothing flickers.
func (l *Live) replace(above string, lines []string) error {
	var frame strings.Builder
	if len(l.lines) > 0 {
		fmt.Fprintf(&frame, "\r\x1b[%dA\x1b[J", len(l.lines))
	}
	frame.WriteString(above)
	for _, line := range lines {
		frame.WriteString(line + "\n")
	}
	l.lines = lines
	_, err := fmt.Fprint(l.screen, frame.String())
	return err
}
