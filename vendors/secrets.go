package vendors

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"html"
	"io"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"unicode/utf16"
)

const (
	// A secret under shortestSecret bytes cannot be told from other text, and
	// one under distinctSecret only where it stands as a word of its own.
	shortestSecret = 4
	distinctSecret = 8
	// sessionsKept is how many logins' tokens stay masked.
	sessionsKept = 8
	// A stream's window starts small, as most are short, and doubles as it fills.
	firstWindow   = 512
	largestWindow = 64 << 10
)

// spelling is one way to write a secret, in both forms so that no search converts it.
type spelling struct {
	text  string
	bytes []byte
}

// secrets masks credentials in the spellings that a vendor may echo them in.
// A mask is as long as what it hides, so offsets within a file stay right.
type secrets struct {
	spellings atomic.Pointer[[]spelling] // longest first

	mu       sync.Mutex // guards the rest
	fixed    []string
	sessions [][]string
}

func newSecrets(fixed []string) *secrets {
	s := &secrets{fixed: fixed}
	s.addSession(nil)
	return s
}

func (s *secrets) addSession(tokens []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.sessions = append(s.sessions[max(0, len(s.sessions)-sessionsKept+1):], tokens)
	var all []string
	for _, secret := range slices.Concat(s.fixed, slices.Concat(s.sessions...)) {
		if secret = strings.TrimSpace(secret); len(secret) >= shortestSecret {
			all = append(all, spell(secret)...)
		}
	}
	slices.Sort(all)
	all = slices.Compact(all)
	slices.SortStableFunc(all, func(a, b string) int { return len(b) - len(a) })
	spellings := make([]spelling, len(all))
	for i, text := range all {
		spellings[i] = spelling{text, []byte(text)}
	}
	s.spellings.Store(&spellings)
}

var percentEscape = regexp.MustCompile(`%[0-9A-F]{2}`)

// spell returns a secret as it looks in plain text, a URL, JSON, HTML, XML and base64.
func spell(secret string) []string {
	all := []string{secret, html.EscapeString(secret)}
	for _, apostrophe := range []string{"'", "&apos;", "&#x27;", "&#39;"} {
		all = append(all, strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;", `"`, "&quot;", "'", apostrophe).Replace(secret))
	}
	query := url.QueryEscape(secret)
	spaced := strings.ReplaceAll(query, "+", "%20")
	for _, escaped := range []string{query, spaced, strings.ReplaceAll(spaced, "%2F", "/"), url.PathEscape(secret), url.QueryEscape(query)} {
		all = append(all, escaped, percentEscape.ReplaceAllStringFunc(escaped, strings.ToLower))
	}
	quoted, _ := json.Marshal(secret) // a string always encodes
	plain := strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(secret)
	all = append(all, string(quoted[1:len(quoted)-1]), plain, strings.ReplaceAll(plain, "/", `\/`))
	// Encoders escape more than JSON asks for: Java's, .NET's, and Python's or PHP's.
	for _, escapes := range []func(rune) bool{
		func(r rune) bool { return strings.ContainsRune(`<>&='`, r) },
		func(r rune) bool { return r > '~' || strings.ContainsRune("<>&'+\"`", r) },
		func(r rune) bool { return r > '~' },
	} {
		for _, format := range []string{`\u%04x`, `\u%04X`} {
			escaped := escapeJSON(secret, escapes, format)
			all = append(all, escaped, strings.ReplaceAll(escaped, "/", `\/`))
		}
	}
	for _, encoding := range []*base64.Encoding{base64.RawStdEncoding, base64.RawURLEncoding} {
		all = append(all, encoding.EncodeToString([]byte(secret)))
		// Within longer text a secret starts at one of three offsets, and the
		// characters at its ends depend on its neighbours.
		for offset := range 3 {
			encoded := encoding.EncodeToString(append(make([]byte, offset), secret...))
			if inner := encoded[(offset*8+5)/6 : (offset+len(secret))*8/6]; len(inner) >= distinctSecret {
				all = append(all, inner)
			}
		}
	}
	return all
}

// escapeJSON returns text as in a JSON string that has \u escapes for some characters.
func escapeJSON(text string, escapes func(rune) bool, format string) string {
	var b strings.Builder
	for _, r := range text {
		switch {
		case escapes(r):
			for _, unit := range utf16.AppendRune(nil, r) {
				fmt.Fprintf(&b, format, unit)
			}
		case r == '"' || r == '\\':
			b.WriteString(`\` + string(r))
		default:
			b.WriteRune(r)
		}
	}
	return b.String()
}

// bytes returns b with secrets masked. It is b itself if there are none.
func (s *secrets) bytes(b []byte) []byte {
	masked, _ := s.mask(b, 0, len(b))
	return masked
}

// mask hides the secrets that begin in b[from:to], in a copy if there are any.
func (s *secrets) mask(b []byte, from, to int) (masked []byte, found bool) {
	masked = b
	for _, spelling := range *s.spellings.Load() {
		for at := from; at < to; at++ {
			i := bytes.Index(b[at:], spelling.bytes)
			if at += i; i < 0 || at >= to {
				break
			}
			end := at + len(spelling.bytes)
			if end-at < distinctSecret && (at > 0 && isWordByte(b[at-1]) || end < len(b) && isWordByte(b[end])) {
				continue
			}
			if !found {
				masked, found = bytes.Clone(b), true
			}
			for j := at; j < end; j++ {
				masked[j] = '*'
			}
		}
	}
	return masked, found
}

func isWordByte(c byte) bool {
	return '0' <= c && c <= '9' || 'a' <= c|0x20 && c|0x20 <= 'z'
}

func (s *secrets) text(text string) string {
	if s.occurIn(text, 0) {
		return string(s.bytes([]byte(text)))
	}
	return text
}

// occurIn reports whether text holds a spelling of at least the given size.
func (s *secrets) occurIn(text string, size int) bool {
	return slices.ContainsFunc(*s.spellings.Load(), func(spelling spelling) bool {
		return size <= len(spelling.text) && strings.Contains(text, spelling.text)
	})
}

// maskedError has another error's marks, but not its secrets.
type maskedError struct {
	text  string
	cause error
}

func (e *maskedError) Error() string { return e.text }

func (e *maskedError) Unwrap() error { return e.cause }

func (s *secrets) error(err error) error {
	if err == nil {
		return nil
	}
	if text := s.text(err.Error()); text != err.Error() {
		return &maskedError{text, err}
	}
	return err
}

// maskedReader masks a stream. It holds back enough of each read to see a
// secret that straddles two.
type maskedReader struct {
	secrets *secrets
	source  io.Reader
	keep    int    // bytes held back
	window  []byte // unmasked: the last byte passed on, if any, then those held back
	from    int    // where in window the bytes not yet passed on begin
	held    []byte // the bytes held back, with the ends of earlier secrets masked
	ready   []byte
	out     []byte // backs ready
	err     error
}

func (s *secrets) reader(r io.Reader) io.Reader {
	spellings := *s.spellings.Load()
	if len(spellings) == 0 {
		return r
	}
	keep := len(spellings[0].bytes)
	return &maskedReader{secrets: s, source: r, keep: keep, window: make([]byte, 0, firstWindow+2*keep)}
}

func (r *maskedReader) Read(p []byte) (int, error) {
	for len(r.ready) == 0 {
		if r.err != nil {
			return 0, r.err
		}
		r.fill()
	}
	n := copy(p, r.ready)
	r.ready = r.ready[n:]
	return n, nil
}

func (r *maskedReader) fill() {
	var n int
	n, r.err = r.source.Read(r.window[len(r.window):cap(r.window)])
	r.window = r.window[:len(r.window)+n]
	to := len(r.window)
	if r.err == nil {
		to -= r.keep
	}
	if to <= r.from {
		return
	}
	masked, _ := r.secrets.mask(r.window, r.from, to)
	r.out = append(r.out[:0], masked[r.from:]...)
	for i, c := range r.held {
		if c == '*' {
			r.out[i] = c
		}
	}
	r.ready = r.out[:to-r.from]
	r.held = append(r.held[:0], r.out[to-r.from:]...)
	next := r.window[:0]
	if size := cap(r.window); len(r.window) == size && size < largestWindow {
		next = make([]byte, 0, 2*size)
	}
	r.window, r.from = append(next, r.window[to-1:]...), 1
}
