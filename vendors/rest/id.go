package rest

import (
	"fmt"
	"net/url"
	"strings"
	"unicode/utf8"

	"github.com/tidwall/gjson"

	"github.com/tarry-go/tarry/vendors"
)

const (
	maxIDSize = 1024
	// escapedID begins the stored form of an id that a database could not hold as text.
	escapedID = "escaped:"
	// typeSuffix names the entry in [vendors.Scan.IDs] which says that an id
	// that looks like a number is a string.
	typeSuffix = ".type"
	// madeSuffix names the entry that lists the ids of all the run's tasks of one kind.
	madeSuffix = ".made"
)

func storedID(text string) string {
	if !utf8.ValidString(text) || strings.Contains(text, "\x00") || strings.HasPrefix(text, escapedID) {
		return escapedID + url.PathEscape(text)
	}
	return strings.Clone(text)
}

// recall returns the value of a stored id that goes by the given placeholder.
func recall(scan vendors.Scan, name, stored string) value {
	if escaped, ok := strings.CutPrefix(stored, escapedID); ok {
		if text, err := url.PathUnescape(escaped); err == nil {
			return value{text: text}
		}
	}
	return value{text: stored, bare: isNumber(stored) && scan.IDs[name+typeSuffix] == ""}
}

func remember(scan *vendors.Scan, name string, v value) {
	scan.SetID(name, storedID(v.text))
	rememberType(scan, name, v)
}

func rememberType(scan *vendors.Scan, name string, v value) {
	if !v.bare && isNumber(v.text) && scan.IDs[name+typeSuffix] == "" {
		scan.SetID(name+typeSuffix, "string")
	}
}

// idOf returns a string or number of the vendor's, if it can be stored and sent back.
func (s *Scanner) idOf(r gjson.Result, where string) (value, error) {
	text, _ := scalar(r)
	switch {
	case text == "" || r.IsBool():
		return value{}, fmt.Errorf("the reply has no id at %q", where)
	case len(text) > maxIDSize:
		return value{}, fmt.Errorf("the id at %q is %d bytes long, and the limit is %d", where, len(text), maxIDSize)
	case s.client.HoldsSecret(text):
		return value{}, fmt.Errorf("the id at %q holds a credential, so it cannot be stored", where)
	}
	return value{text: text, bare: r.Type == gjson.Number}, nil
}
