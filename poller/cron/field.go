package cron

import (
	"cmp"
	"errors"
	"fmt"
	"math/bits"
	"regexp"
	"slices"
	"strconv"
	"strings"

	robfig "github.com/robfig/cron/v3"
)

// set holds numbers from 0 to 63.
type set uint64

func (s set) has(n int) bool { return n >= 0 && s>>n&1 != 0 }

// from returns the least member that is n or more, or 64.
func (s set) from(n int) int { return bits.TrailingZeros64(uint64(s >> n << n)) }

// field is one position in an expression.
type field struct {
	name     string
	min, max int
	names    []string // of the values from min up
}

var (
	secondField = field{name: "second", max: 59}
	minuteField = field{name: "minute", max: 59}
	hourField   = field{name: "hour", max: 23}
	dayField    = field{name: "day of month", min: 1, max: 31}
	monthField  = field{name: "month", min: 1, max: 12, names: strings.Fields("JAN FEB MAR APR MAY JUN JUL AUG SEP OCT NOV DEC")}
	yearField   = field{name: "year", min: 1970, max: 2199}
)

// each calls parse with each item of a list, and names the field in an error.
func (f field) each(text string, parse func(item string) error) error {
	for item := range strings.SplitSeq(text, ",") {
		if err := parse(item); err != nil {
			return fmt.Errorf("%s %.60q: %w", f.name, text, err)
		}
	}
	return nil
}

func (f field) parse(text string, d Dialect) (all set, err error) {
	err = f.each(text, func(item string) error {
		r, err := f.span(item, d)
		all |= f.expand(r)
		return err
	})
	return all, err
}

// span is every step-th value from first to last. With last below first it
// wraps round the end of its field. The zero span is empty.
type span struct{ first, last, step int }

var itemShape = regexp.MustCompile(`^(?:[*?]?|(\w+)(?:-(\w+))?)(?:/(\d+))?$`)

// span reads one item. robfig/cron alone would take "*-5", "+5" and "*/90",
// and knows neither Quartz's numbering nor its ranges that wrap.
func (f field) span(item string, d Dialect) (r span, err error) {
	m := itemShape.FindStringSubmatch(item)
	if m == nil || item == "" {
		return span{}, fmt.Errorf("%.20q is not a value, a range such as 1-5 or a step such as */2", item)
	}
	first, last, step := m[1], m[2], m[3]
	r = span{f.min, f.max, 1}
	if first != "" {
		if r.first, err = f.value(first); err != nil {
			return span{}, err
		}
		if last != "" || step == "" {
			if r.last, err = f.value(cmp.Or(last, first)); err != nil {
				return span{}, err
			}
		}
	}
	if size := f.max - f.min + 1; step != "" {
		if r.step, err = strconv.Atoi(step); err != nil || r.step < 1 || r.step > size {
			return span{}, fmt.Errorf("the step must be from 1 to %d", size)
		}
	}
	if r.last < r.first && d != Quartz {
		return span{}, errBackwards
	}
	return r, nil
}

var errBackwards = errors.New("the range ends before it begins")

func (f field) value(text string) (int, error) {
	if i := slices.Index(f.names, text); i >= 0 {
		return f.min + i, nil
	}
	if n, err := strconv.Atoi(text); err == nil && n >= f.min && n <= f.max {
		return n, nil
	}
	if f.names != nil {
		return 0, fmt.Errorf("%.20s is not a number from %d to %d or a name such as %s", text, f.min, f.max, f.names[1])
	}
	return 0, fmt.Errorf("%.20s is not a number from %d to %d", text, f.min, f.max)
}

// numbers parses any list of numbers below 60, which serves every field but the year.
var numbers = robfig.NewParser(robfig.Second)

func (f field) expand(r span) set {
	ranges := fmt.Sprintf("%d-%d/%d", r.first, r.last, r.step)
	if r.last < r.first {
		ranges = fmt.Sprintf("%d-%d/%d", r.first, f.max, r.step)
		if resume := f.min + r.step - 1 - (f.max-r.first)%r.step; resume <= r.last {
			ranges += fmt.Sprintf(",%d-%d/%d", resume, r.last, r.step)
		}
	}
	parsed, _ := numbers.Parse(ranges) // only the zero span fails
	if spec, ok := parsed.(*robfig.SpecSchedule); ok {
		return set(spec.Second)
	}
	return 0
}

// parseYears returns nil for every year.
func parseYears(text string) (years []span, err error) {
	if isAny(text) {
		return nil, nil
	}
	err = yearField.each(text, func(item string) error {
		r, err := yearField.span(item, "")
		years = append(years, r)
		return err
	})
	return years, err
}

func isAny(text string) bool { return text == "*" || text == "?" }
