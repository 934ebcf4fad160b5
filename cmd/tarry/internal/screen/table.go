package screen

import (
	"bufio"
	"slices"
	"strings"

	"github.com/charmbracelet/x/ansi"
)

const (
	gap = 2
	// narrowest is how far a column is cut before the table is left to wrap.
	narrowest = 8
	// sampleRows is how many rows decide the widths. Later ones are printed as they come.
	sampleRows = 1000
)

// Table prints rows as they are added. A terminal gets a header and columns cut
// to fit, without those that are empty; a pipe gets every cell whole, between
// tabs, and no header. Cells are made [Safe].
type Table struct {
	screen *Screen
	out    *bufio.Writer
	header []string
	whole  map[int]bool
	styles map[int]func(cell string) Style
	held   [][]string
	widths []int
}

// Table begins a table with the given columns. End it with [Table.Flush].
func (s *Screen) Table(header ...string) *Table {
	return &Table{screen: s, out: bufio.NewWriter(s), header: header, whole: map[int]bool{}, styles: map[int]func(string) Style{}}
}

// Whole keeps the named columns from being cut, as ids and commands must be.
func (t *Table) Whole(columns ...string) *Table {
	for _, column := range columns {
		t.whole[slices.Index(t.header, column)] = true
	}
	return t
}

// Styled gives each cell of the named column a style that depends on its text.
func (t *Table) Styled(column string, style func(cell string) Style) *Table {
	t.styles[slices.Index(t.header, column)] = style
	return t
}

// Row adds a row, with one cell for each column.
func (t *Table) Row(cells ...string) {
	row := make([]string, len(t.header))
	for i, cell := range cells {
		row[i] = Safe(cell)
	}
	switch {
	case !t.screen.Terminal:
		_, _ = t.out.WriteString(strings.Join(row, "\t") + "\n") // Flush reports the error
	case t.widths != nil:
		t.print(row, false)
	default:
		if t.held = append(t.held, row); len(t.held) == sampleRows {
			t.release(true)
		}
	}
}

// Flush prints what is left. A table with no rows prints nothing.
func (t *Table) Flush() error {
	if len(t.held) > 0 {
		t.release(false)
	}
	return t.out.Flush()
}

// release fixes the widths and prints the rows held so far.
func (t *Table) release(more bool) {
	t.widths = make([]int, len(t.header))
	total := -gap
	for i, name := range t.header {
		for _, row := range t.held {
			t.widths[i] = max(t.widths[i], ansi.StringWidth(row[i]))
		}
		if t.widths[i] > 0 || more {
			t.widths[i] = max(t.widths[i], len(name))
			total += t.widths[i] + gap
		}
	}
	for ; total > t.screen.Width; total-- {
		widest := -1
		for i, width := range t.widths {
			if !t.whole[i] && width > max(narrowest, len(t.header[i])) && (widest < 0 || width > t.widths[widest]) {
				widest = i
			}
		}
		if widest < 0 {
			break
		}
		t.widths[widest]--
	}
	t.print(t.header, true)
	for _, row := range t.held {
		t.print(row, false)
	}
	t.held = nil
}

func (t *Table) print(row []string, header bool) {
	var line strings.Builder
	for i, cell := range row {
		if t.widths[i] == 0 {
			continue
		}
		style := Plain
		if header {
			style = Dim
		} else if choose := t.styles[i]; choose != nil {
			style = choose(cell)
		}
		if !t.whole[i] {
			cell = Cut(cell, t.widths[i])
		}
		line.WriteString(t.screen.Paint(style, cell))
		line.WriteString(strings.Repeat(" ", max(t.widths[i]-ansi.StringWidth(cell), 0)+gap))
	}
	_, _ = t.out.WriteString(strings.TrimRight(line.String(), " ") + "\n")
}
