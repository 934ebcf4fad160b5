package target

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
)

// ErrNotAllowed means that a well-formed target lies outside an [AllowList].
var ErrNotAllowed = errors.New("not in allow_targets")

// AllowList is the set of targets that may be scanned. The zero value allows
// any text. It is safe for concurrent use.
type AllowList struct {
	hosts   map[string]bool
	domains map[string]bool // the names below these are allowed
	spans   []span          // sorted; none touches another
}

type span struct{ first, last netip.Addr }

// NewAllowList takes host names ("example.com", that name alone), domains
// ("*.example.com", the names below it; ".example.com", those and the name
// itself), IP addresses, CIDR blocks and IP ranges.
//
// A nil list allows everything. An empty one could mean all or nothing, and is refused.
func NewAllowList(entries []string) (AllowList, error) {
	if entries == nil {
		return AllowList{}, nil
	}
	if len(entries) == 0 {
		return AllowList{}, errors.New("allow_targets is empty: add an entry, or leave it out to allow every target")
	}
	a := AllowList{hosts: map[string]bool{}, domains: map[string]bool{}}
	for _, entry := range entries {
		if err := a.add(strings.TrimSpace(entry)); err != nil {
			return AllowList{}, fmt.Errorf("allow_targets entry %.100q: %w", entry, err)
		}
	}
	a.spans = merge(a.spans)
	return a, nil
}

func (a *AllowList) add(entry string) error {
	text, onlyBelow := strings.CutPrefix(entry, "*.")
	domain := onlyBelow
	if !domain {
		text, domain = strings.CutPrefix(entry, ".")
	}
	t, err := parse(text)
	switch {
	case err != nil:
		return err
	case t.Kind == KindURL:
		return fmt.Errorf("the list holds hosts, not URLs: write %s", t.Host)
	case t.Kind == KindHost:
		a.domains[t.Host] = a.domains[t.Host] || domain
		a.hosts[t.Host] = a.hosts[t.Host] || !onlyBelow
	case domain:
		return errors.New("only a host name can follow a leading dot or *")
	case t.Kind == KindCIDR && netip.MustParsePrefix(text).Addr() != t.First:
		// Rounding down would allow more than a mistyped length was meant to.
		return fmt.Errorf("the address is not the first of its block: write %s, or the address alone", t)
	default:
		a.spans = append(a.spans, span{t.First, t.Last})
	}
	return nil
}

func merge(spans []span) []span {
	slices.SortFunc(spans, func(a, b span) int { return a.first.Compare(b.first) })
	var merged []span
	for _, s := range spans {
		end := len(merged) - 1
		switch {
		case end < 0 || merged[end].last.Less(s.first) && merged[end].last.Next() != s.first:
			merged = append(merged, s)
		case merged[end].last.Less(s.last):
			merged[end].last = s.last
		}
	}
	return merged
}

// Check returns nil if text is one target that lies wholly inside the list.
// Otherwise it returns the error of [Parse], or one that wraps [ErrNotAllowed].
// Names are judged by the names in the list and addresses by its addresses.
func (a AllowList) Check(text string) error {
	if a.hosts == nil {
		return nil
	}
	t, err := Parse(text)
	switch {
	case err != nil:
		return err
	case a.hasAddresses(t) || a.hasName(t):
		return nil
	case t.First != t.Last:
		return fmt.Errorf("target %.100q: some or all of its addresses are %w", text, ErrNotAllowed)
	}
	return fmt.Errorf("target %.100q: %s is %w", text, t.Host, ErrNotAllowed)
}

func (a AllowList) hasAddresses(t Target) bool {
	i, _ := slices.BinarySearchFunc(a.spans, t.Last, func(s span, last netip.Addr) int { return s.last.Compare(last) })
	return i < len(a.spans) && !t.First.Less(a.spans[i].first)
}

func (a AllowList) hasName(t Target) bool {
	for parent := t.Host; parent != ""; {
		if _, parent, _ = strings.Cut(parent, "."); a.domains[parent] {
			return true
		}
	}
	return a.hosts[t.Host]
}
