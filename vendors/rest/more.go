package rest

import (
	"encoding/json"
	"fmt"
	"net/url"
	"regexp"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/tarry-go/tarry/vendors"
	"github.com/tarry-go/tarry/workflow"
)

// signDepth is how far into a reply signs of more pages are looked for.
const signDepth = 4

// The usual names of things in paged APIs, as [lettersOf] spells them.
var (
	moreName   = regexp.MustCompile(`^(odata)?(next(page)?(cursor|token|link|url|uri|offset|marker)?|continuationtoken|has(more|next)(pages?)?|istruncated)$`)
	cursorName = regexp.MustCompile(`^(cursor|after|marker|pagetoken)$`)
	totalName  = regexp.MustCompile(`^total(count|items|results|records|elements)?$`)
	sizeName   = regexp.MustCompile(`^(limit|perpage|pagesize|size|maxresults|top)$`)
)

func lettersOf(name string) string {
	return strings.Map(func(r rune) rune {
		if r < 'a' || r > 'z' {
			return -1
		}
		return r
	}, strings.ToLower(name))
}

// doubtOnlyPage returns an error if a first page that leads nowhere shows
// signs that it is not the whole list. A wrong path, or no pages at all in the
// config, would otherwise lose the rest in silence.
func (l *list) doubtOnlyPage(request vendors.Request, doc string, count int, linked bool) error {
	counted := l.by == ByNumber || l.by == ByOffset
	if counted || l.trusted || l.total.isSet() || l.next.in(doc).Exists() {
		return nil
	}
	// With no pages in the config, only what plainly says "more" counts.
	paged := l.by != ""
	sign := search(gjson.Parse(doc), nil, func(name string, value gjson.Result) bool {
		return moreName.MatchString(name) && isSomething(value) ||
			paged && (cursorName.MatchString(name) && isSomething(value) ||
				countsMore(name, value, count) || sizeName.MatchString(name) && fills(value, count))
	})
	switch {
	case !paged && sign == "":
		return nil
	case !paged:
		return workflow.Permanent(fmt.Errorf("the reply is only the first page, to judge by %q: add pages", sign))
	case sign != "":
		sign = fmt.Sprintf("by its %q there may be more", sign)
	case linked:
		sign = "its Link header names a next page"
	case asksFor(request, count):
		sign = fmt.Sprintf("it is full, with %d items", count)
	default:
		return nil
	}
	where := "in its Link header"
	if l.next.isSet() {
		where = fmt.Sprintf("at %q", l.next.text)
	}
	return workflow.Permanent(fmt.Errorf("the first page has no %s %s, but %s: correct pages.next or, if it is right, set pages.trust_next", l.by, where, sign))
}

// doubtFirstNumber returns an error if numbered pages have brought fewer items
// than the last reply seems to count, as they do where the first page is 0.
func (l *list) doubtFirstNumber(doc string, count int) error {
	if !l.firstAssumed || l.total.isSet() {
		return nil
	}
	at := search(gjson.Parse(doc), nil, func(name string, value gjson.Result) bool { return countsMore(name, value, count) })
	if at == "" {
		return nil
	}
	return workflow.Permanent(fmt.Errorf("pages from 1 held %d items, and %q counts more: set pages.first to the number of the first page, 0 or 1", count, at))
}

func countsMore(name string, value gjson.Result, count int) bool {
	n, ok := number(value)
	return ok && n > float64(count) && totalName.MatchString(name)
}

// search returns the path of the first value in nested objects that meets a test, or "".
func search(object gjson.Result, keys []string, met func(name string, value gjson.Result) bool) string {
	if !object.IsObject() || len(keys) == signDepth {
		return ""
	}
	for key, value := range object.ForEach {
		at := append(keys[:len(keys):len(keys)], key.Str)
		if met(lettersOf(key.Str), value) {
			return strings.Join(at, ".")
		}
		if found := search(value, at, met); found != "" {
			return found
		}
	}
	return ""
}

func fills(size gjson.Result, count int) bool {
	n, ok := number(size)
	return ok && count > 0 && n == float64(count)
}

// asksFor reports whether a request's query or body sets the size of a page to count.
func asksFor(request vendors.Request, count int) bool {
	isSize := func(name string, value gjson.Result) bool { return sizeName.MatchString(name) && fills(value, count) }
	_, encoded, _ := strings.Cut(request.Path, "?")
	if json.Valid(request.Body) {
		if search(gjson.ParseBytes(request.Body), nil, isSize) != "" {
			return true
		}
	} else {
		encoded += "&" + string(request.Body)
	}
	parameters, _ := url.ParseQuery(encoded) // what can be read of it is enough
	for name := range parameters {
		if isSize(lettersOf(name), gjson.Result{Type: gjson.String, Str: parameters.Get(name)}) {
			return true
		}
	}
	return false
}
