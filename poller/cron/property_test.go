package cron_test

import (
	"errors"
	"flag"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/tarry-go/tarry/poller/cron"
)

func TestMain(m *testing.M) {
	// Defaults, which the command line overrides.
	flag.Set("rapid.seed", "1")
	flag.Set("rapid.checks", "1000")
	m.Run()
}

// A term is part of an expression, with its meaning written out plainly.
type term struct {
	text    string
	matches func(time.Time) bool
}

var anything = term{"*", func(time.Time) bool { return true }}

func list(t *rapid.T, item func() term) term {
	var texts []string
	var items []term
	for range rapid.IntRange(1, 3).Draw(t, "items") {
		items = append(items, item())
		texts = append(texts, items[len(items)-1].text)
	}
	return term{strings.Join(texts, ","), func(at time.Time) bool {
		return slices.ContainsFunc(items, func(item term) bool { return item.matches(at) })
	}}
}

func numbers(t *rapid.T, low, high int, of func(time.Time) int) term {
	first := rapid.IntRange(low, high).Draw(t, "first")
	last, step := first, 1
	text := fmt.Sprint(first)
	if rapid.Bool().Draw(t, "range") {
		last, step = rapid.IntRange(first, high).Draw(t, "last"), rapid.IntRange(1, 4).Draw(t, "step")
		text = fmt.Sprintf("%d-%d/%d", first, last, step)
	}
	return term{text, func(at time.Time) bool { n := of(at); return n >= first && n <= last && (n-first)%step == 0 }}
}

func field(t *rapid.T, low, high int, of func(time.Time) int) term {
	if rapid.IntRange(0, 2).Draw(t, "wildcard") == 0 {
		return anything
	}
	return list(t, func() term { return numbers(t, low, high, of) })
}

func daysInMonth(at time.Time) int { return at.AddDate(0, 1, -at.Day()).Day() }

// nearestWorkday searches outwards from a day, within the month.
func nearestWorkday(in time.Time, day int) int {
	for _, near := range []int{day, day - 1, day + 1, day - 2, day + 2} {
		at := in.AddDate(0, 0, near-in.Day())
		if day <= daysInMonth(in) && at.Month() == in.Month() && at.Weekday() != time.Saturday && at.Weekday() != time.Sunday {
			return near
		}
	}
	return 0
}

func dayOfMonth(t *rapid.T) term {
	n := rapid.IntRange(1, 27).Draw(t, "n")
	return rapid.SampledFrom([]term{
		numbers(t, 1, 31, time.Time.Day),
		{"L", func(at time.Time) bool { return at.AddDate(0, 0, 1).Day() == 1 }},
		{fmt.Sprint("L-", n), func(at time.Time) bool { return at.Day() == daysInMonth(at)-n }},
		{fmt.Sprint(n, "W"), func(at time.Time) bool { return at.Day() == nearestWorkday(at, n) }},
		{"LW", func(at time.Time) bool { return at.Day() == nearestWorkday(at, daysInMonth(at)) }},
		{fmt.Sprint("L-", n, "W"), func(at time.Time) bool { return at.Day() == nearestWorkday(at, daysInMonth(at)-n) }},
	}).Draw(t, "day")
}

func dayOfWeek(t *rapid.T, sunday int) term {
	day, nth := rapid.IntRange(0, 6).Draw(t, "weekday"), rapid.IntRange(1, 5).Draw(t, "nth")
	is := func(at time.Time) bool { return int(at.Weekday()) == day }
	return rapid.SampledFrom([]term{
		numbers(t, sunday, sunday+6, func(at time.Time) int { return sunday + int(at.Weekday()) }),
		{time.Weekday(day).String()[:3], is},
		{fmt.Sprint(sunday+day, "L"), func(at time.Time) bool { return is(at) && at.AddDate(0, 0, 7).Month() != at.Month() }},
		{fmt.Sprint(sunday+day, "#", nth), func(at time.Time) bool { return is(at) && (at.Day()-1)/7 == nth-1 }},
	}).Draw(t, "weekday")
}

func TestNextAgreesWithADayByDayMatcher(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		dialect := rapid.SampledFrom([]cron.Dialect{cron.Unix, cron.Spring, cron.Quartz}).Draw(t, "dialect")
		second, minute, hour := field(t, 0, 59, time.Time.Second), field(t, 0, 59, time.Time.Minute), field(t, 0, 23, time.Time.Hour)
		month := field(t, 1, 12, func(at time.Time) int { return int(at.Month()) })
		day, weekday, year := anything, anything, anything
		if rapid.Bool().Draw(t, "by day") {
			day = list(t, func() term { return dayOfMonth(t) })
		}
		if rapid.Bool().Draw(t, "by weekday") && (dialect != cron.Quartz || day.text == "*") {
			weekday = list(t, func() term { return dayOfWeek(t, map[cron.Dialect]int{cron.Quartz: 1}[dialect]) })
		}
		fields := []string{second.text, minute.text, hour.text, day.text, month.text, weekday.text}
		switch dialect {
		case cron.Unix:
			fields, second.matches = fields[1:], func(at time.Time) bool { return at.Second() == 0 }
		case cron.Quartz:
			year = field(t, 2020, 2045, time.Time.Year)
			fields = append(fields, year.text)
		}
		from := time.Unix(rapid.Int64Range(1_700_000_000, 2_100_000_000).Draw(t, "from"), 0).UTC()

		var want time.Time
		for date := from.Truncate(24 * time.Hour); want.IsZero() && date.Year() < from.Year()+30; date = date.AddDate(0, 0, 1) {
			if !month.matches(date) || !year.matches(date) {
				continue
			}
			d, w := day.matches(date), weekday.matches(date)
			if either := dialect == cron.Unix && day.text != "*" && weekday.text != "*"; !(d && w || either && (d || w)) {
				continue
			}
			for at := date; want.IsZero() && at.Day() == date.Day(); at = at.Add(time.Second) {
				if at.After(from) && hour.matches(at) && minute.matches(at) && second.matches(at) {
					want = at
				}
			}
		}

		var got time.Time
		s, err := cron.Parse(strings.Join(fields, " "), cron.Options{Dialect: dialect})
		if err == nil {
			got = s.Next(from)
		} else if !errors.Is(err, cron.ErrNever) {
			t.Fatal(err)
		}
		if !got.Equal(want) {
			t.Fatalf("%s %q after %s: got %s, want %s", dialect, fields, from, got, want)
		}
	})
}

// The model watches the wall clock minute by minute through a change of offset.
func TestNextAgreesWithAClockWatcher(t *testing.T) {
	t.Parallel()
	zones := []string{"Europe/Amsterdam", "America/New_York", "America/Santiago", "America/Havana", "Australia/Lord_Howe", "Antarctica/Troll"}
	rapid.Check(t, func(t *rapid.T) {
		minute, hour := numbers(t, 0, 59, time.Time.Minute), field(t, 0, 22, time.Time.Hour)
		s := cron.MustParse(minute.text+" "+hour.text+" * * *", cron.Options{Zone: rapid.SampledFrom(zones).Draw(t, "zone")})
		_, change := time.Date(rapid.IntRange(2020, 2060).Draw(t, "year"), rapid.SampledFrom([]time.Month{2, 7}).Draw(t, "month"), 1, 0, 0, 0, 0, s.Location()).ZoneBounds()
		from := change.Add(time.Duration(rapid.IntRange(-180, 180).Draw(t, "from")) * time.Minute)

		_, before := change.Add(-time.Second).Zone()
		_, after := change.Zone()
		jump := time.Duration(after-before) * time.Second
		matches := func(at time.Time) bool { return hour.matches(at) && minute.matches(at) }
		fires := func(at time.Time) bool {
			switch since := at.Sub(change); {
			case hour.text == "*" || since < 0 || since >= jump.Abs():
				return matches(at)
			case jump < 0: // these readings were shown before
				return false
			default: // the readings that were skipped fire now too
				return matches(at) || matches(at.In(time.FixedZone("", before)))
			}
		}
		want := from.Add(time.Minute)
		for !fires(want) {
			want = want.Add(time.Minute)
		}
		if got := s.Next(from); !got.Equal(want) {
			t.Fatalf("%q in %s after %s: got %s, want %s", s, s.Zone(), from, got, want)
		}
	})
}

func TestAnyTextIsRefusedOrCanBeStored(t *testing.T) {
	t.Parallel()
	noise := rapid.OneOf(rapid.String(), rapid.StringMatching(`([*?/,#LW@=-]|[0-9]{1,3}|SUN|fri|DEC|TZ=|@every|2030| ){1,5}`))
	rapid.Check(t, func(t *rapid.T) {
		fields := strings.Fields("* * * * * * *")[:rapid.IntRange(5, 7).Draw(t, "fields")]
		for range rapid.IntRange(1, 2).Draw(t, "changes") {
			fields[rapid.IntRange(0, len(fields)-1).Draw(t, "at")] = noise.Draw(t, "text")
		}
		s, err := cron.Parse(strings.Join(fields, " "), cron.Options{Zone: "Europe/Amsterdam"})
		if err != nil {
			if strings.ContainsFunc(err.Error(), func(r rune) bool { return r < ' ' }) {
				t.Fatalf("the error %q has a control character", err)
			}
			return
		}
		from := time.Unix(rapid.Int64Range(0, 1<<33).Draw(t, "from"), 0)
		next := s.Next(from)
		stored := cron.MustParse(s.String(), cron.Options{Dialect: s.Dialect(), Zone: s.Zone()})
		if !next.IsZero() && !next.After(from) || !stored.Next(from).Equal(next) {
			t.Fatalf("%q after %s fires at %s, and once stored at %s", s, from, next, stored.Next(from))
		}
	})
}
