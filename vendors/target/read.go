package target

import (
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"

	xunicode "golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// The limits of [Read], beside [MaxLength].
const (
	MaxFileSize = 256 << 20 // bytes, as UTF-8
	MaxTargets  = 5_000_000 // not counting repeats
)

// ErrColumn means that a table's column of targets could not be told. [Column] settles it.
var ErrColumn = errors.New("cannot tell which column holds the targets")

// Option changes how [Read] reads.
type Option func(*reader)

// Column reads the file as a table, and takes the targets from the column
// with this header, in any letter case. The empty name changes nothing.
func Column(name string) Option { return func(r *reader) { r.column = trim(name) } }

// AsList reads every line as a target, even if the file looks like a table.
func AsList() Option { return func(r *reader) { r.asList = true } }

type reader struct {
	column      string
	asList      bool
	spreadsheet bool // the file's name or its sep= line says that it is a table

	seen    map[string]struct{}
	targets []string
}

// Read returns the targets in a list or a CSV, in order and without repeats.
// The name is for errors, and if it ends in .csv or .tsv the file is a table.
// A target is any one line of text; [Parse] is stricter. A file with no
// targets is an error, and so is one that could be read in two ways.
func Read(in io.Reader, name string, options ...Option) ([]string, error) {
	ext := strings.ToLower(filepath.Ext(name))
	r := reader{spreadsheet: ext == ".csv" || ext == ".tsv", seen: map[string]struct{}{}}
	for _, option := range options {
		option(&r)
	}
	if err := r.read(in); err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	return r.targets, nil
}

func (r *reader) read(in io.Reader) error {
	text, err := decode(in)
	if err != nil {
		return err
	}
	if t, ok := r.findTable(text); ok {
		err = r.readTable(t)
	} else {
		err = r.readList(text)
	}
	if err == nil && len(r.targets) == 0 {
		return errors.New("the file has no targets")
	}
	return err
}

var lineEnds = strings.NewReplacer("\r\n", "\n", "\r", "\n")

// decode leaves bytes that are not UTF-8 alone, since in a comment or another
// column they do no harm.
func decode(in io.Reader) (string, error) {
	var all strings.Builder
	n, err := io.Copy(&all, io.LimitReader(transform.NewReader(in, xunicode.BOMOverride(transform.Nop)), MaxFileSize+1))
	switch {
	case err != nil:
		return "", err
	case n > MaxFileSize:
		return "", fmt.Errorf("the file is larger than %d MiB", MaxFileSize>>20)
	case strings.Contains(all.String(), "\x00"):
		return "", errors.New("the file has NUL bytes, as a workbook or UTF-16 with no byte-order mark does: save it as CSV or text in UTF-8")
	}
	return lineEnds.Replace(all.String()), nil
}

func (r *reader) readList(text string) error {
	number := 0
	for line := range strings.Lines(text) {
		number++
		if line = trim(line); line == "" || line[0] == '#' {
			continue
		}
		if err := r.add(cutComment(line), number); err != nil {
			return err
		}
	}
	return nil
}

var trailingComment = regexp.MustCompile(`^(\S+)\s+#(\s|$)?`)

// cutComment shortens "web1 # old" and "example.com #old", but not
// "example.com/#top" or "build #5".
func cutComment(line string) string {
	if !strings.Contains(line, "#") {
		return line
	}
	if m := trailingComment.FindStringSubmatch(line); m != nil && (m[2] != "" || m[0] == line || surelyTarget(m[1])) {
		return m[1]
	}
	return line
}

func (r *reader) add(text string, line int) error {
	if _, repeat := r.seen[text]; repeat {
		return nil
	}
	switch {
	case len(text) > MaxLength:
		return fmt.Errorf("line %d: the target is longer than %d bytes", line, MaxLength)
	case strings.ContainsRune(text, utf8.RuneError):
		return fmt.Errorf("line %d: %.100q is not valid UTF-8: save the file as UTF-8", line, text)
	case strings.ContainsFunc(text, func(c rune) bool { return c != '\t' && unicode.IsControl(c) }):
		return fmt.Errorf("line %d: %.100q has a line break or control character in it", line, text)
	case len(r.targets) == MaxTargets:
		return fmt.Errorf("line %d: the file has more than %d targets", line, MaxTargets)
	}
	text = strings.Clone(text) // or it would keep the whole file in memory
	r.seen[text] = struct{}{}
	r.targets = append(r.targets, text)
	return nil
}

// trim also drops the invisible marks that pasting and joining files leave behind.
func trim(text string) string {
	return strings.TrimFunc(text, func(c rune) bool { return unicode.IsSpace(c) || c == '\ufeff' || c == '\u200b' })
}

// surelyTarget reports whether text is too much like a target to be a title or a header.
func surelyTarget(text string) bool {
	if scheme, _, ok := strings.Cut(text, "://"); ok {
		return !strings.ContainsAny(scheme, " \t,;")
	}
	t, err := parse(text)
	return err == nil && (t.Kind != KindHost || strings.Contains(t.Host, ".") || t.Host == "localhost")
}
