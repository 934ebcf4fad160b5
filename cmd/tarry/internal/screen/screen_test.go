package screen

import (
	"encoding/json"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/charmbracelet/x/ansi"
	"pgregory.net/rapid"
)

var foreignText = rapid.Custom(func(t *rapid.T) string {
	pieces := []string{"\x1b[31m", "\x1b]0;", "\x1b", "\a", "\r", "\n", "\t", "\x00", "\x7f", "\u009b", "\x9b", "\u202e", "\u2028", "漢字", "é", "word ", "Ü"}
	return strings.Join(rapid.SliceOfN(rapid.SampledFrom(pieces), 0, 40).Draw(t, "pieces"), "")
})

func TestSafe(t *testing.T) {
	for text, want := range map[string]string{
		"plain, 漢字 and Ü":               "plain, 漢字 and Ü",
		"\x1b[1;31mÜber\x1b[0m\tnext\n": "Über next ",
		"a\x1b]0;title\ab":              "ab",
		"gpj.\u202eexe\xff":             "gpj.exe\uFFFD",
	} {
		if got := Safe(text); got != want {
			t.Errorf("Safe(%q) = %q, want %q", text, got, want)
		}
	}
	rapid.Check(t, func(t *rapid.T) {
		if safe := Safe(foreignText.Draw(t, "text")); strings.ContainsFunc(safe, steers) || !utf8.ValidString(safe) || Safe(safe) != safe {
			t.Fatalf("%q", safe)
		}
	})
}

func TestJSONKeepsTextAndSteersNothing(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		text := strings.ToValidUTF8(foreignText.Draw(t, "text"), "")
		var out strings.Builder
		New(&out).JSON(text)
		var back string
		if err := json.Unmarshal([]byte(out.String()), &back); err != nil || back != text || strings.ContainsFunc(strings.TrimSpace(out.String()), steers) {
			t.Fatalf("%q: %v", out.String(), err)
		}
	})
}

func TestTableFitsATerminalAndIsWholeInAPipe(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		rows := rapid.SliceOfN(rapid.SliceOfN(foreignText, 3, 3), 1, 4).Draw(t, "rows")
		print := func(s Screen) []string {
			var out strings.Builder
			s.Writer = &out
			table := s.Table("ID", "A", "B", "C").Whole("ID").Styled("A", func(string) Style { return Red })
			for _, row := range rows {
				table.Row(append([]string{"123456789012"}, row...)...)
			}
			table.Flush()
			return strings.Split(strings.TrimSuffix(out.String(), "\n"), "\n")
		}
		lines := print(Screen{Terminal: true, Colour: true, Width: 80})
		for i, line := range lines {
			if len(lines) != len(rows)+1 || ansi.StringWidth(line) > 80 || i > 0 && !strings.HasPrefix(line, "123456789012") {
				t.Fatalf("%q", lines)
			}
		}
		for i, line := range print(Screen{}) {
			if cells := strings.Split(line, "\t"); len(cells) != 4 || cells[3] != Safe(rows[i][2]) {
				t.Fatalf("%q", line)
			}
		}
	})
}

func TestValues(t *testing.T) {
	now := time.Date(2030, 1, 2, 3, 4, 5, 0, time.UTC)
	terminal := Screen{Terminal: true, Now: func() time.Time { return now }}
	for want, got := range map[string]string{
		"3m12s ago":            terminal.Time(now.Add(-192 * time.Second)),
		"in 2d4h":              terminal.Time(now.Add(52*time.Hour + time.Minute)),
		"2030-01-02T03:04:05Z": New(nil).Time(now),
		"99%":                  Percent(new(99.9)),
		"██░░":                 Bar(50, 4),
		"1.5 MB":               Size(1_500_000),
		"no colour":            terminal.Paint(Red, "no colour"),
	} {
		if got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestParseSpan(t *testing.T) {
	for text, want := range map[string]time.Duration{"90s": 90 * time.Second, " 30d ": 720 * time.Hour, "1d12h": 36 * time.Hour, "0": 0} {
		if got, err := ParseSpan(text); got != want || err != nil {
			t.Errorf("%q: %v, %v", text, got, err)
		}
	}
	for _, text := range []string{"", "5", "-1h", "d", "1.5d", "1ds", "1dms", "1days", "1d-2h", "999999d"} {
		if got, err := ParseSpan(text); err == nil {
			t.Errorf("%q is taken for %v", text, got)
		}
	}
}

func TestLiveKeepsPrintedLinesAboveDrawnOnes(t *testing.T) {
	t.Setenv("TERM", "xterm")
	var out strings.Builder
	live := (&Screen{Writer: &out, Terminal: true, Width: 6}).Live()
	live.Draw("one", "too long")
	live.Write([]byte("stays\n"))
	live.Draw()
	const erase = "\r\x1b[2A\x1b[J"
	if want := "one\ntoo …\n" + erase + "stays\none\ntoo …\n" + erase; out.String() != want {
		t.Errorf("got %q", out.String())
	}
}
