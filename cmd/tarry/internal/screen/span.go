package screen

import (
	"errors"
	"strconv"
	"strings"
	"time"
)

var errSpan = errors.New("is not a duration such as 90s, 4h or 30d")

// ParseSpan reads a duration that is not negative. Beside Go's units it knows
// whole days, which come first: "30d", "1d12h". Its error does not quote the text.
func ParseSpan(text string) (time.Duration, error) {
	text = strings.TrimSpace(text)
	if days, rest, ok := strings.Cut(text, "d"); ok {
		n, err := strconv.ParseUint(days, 10, 32)
		if err != nil || strings.IndexAny(rest, "0123456789") > 0 || rest != "" && !strings.ContainsAny(rest, "0123456789") {
			return 0, errSpan
		}
		text = strconv.FormatUint(24*n, 10) + "h" + rest
	}
	d, err := time.ParseDuration(text)
	if err != nil || d < 0 {
		return 0, errSpan
	}
	return d, nil
}
