package cron

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// monthDays is the day-of-month field.
type monthDays struct {
	plain, beforeLast         set // 15; L-3
	nearest, nearestBeforeEnd set // 15W; L-3W
	// lastSundayIsFriday moves a 31W that falls on a Sunday at the end of a month
	// back to Friday, as Quartz does. Spring skips that month, but not for LW.
	lastSundayIsFriday bool
}

var lastDay = regexp.MustCompile(`^L(?:-(\d+))?(W?)$`)

func parseMonthDays(text string, d Dialect) (monthDays, error) {
	days := monthDays{lastSundayIsFriday: d != Spring}
	err := dayField.each(text, func(item string) error {
		if m := lastDay.FindStringSubmatch(item); m != nil {
			n, err := field{max: 30}.value("0" + m[1])
			if err != nil {
				return errors.New("the number after L- must be at most 30")
			}
			if m[2] == "" {
				days.beforeLast |= 1 << n
			} else {
				days.nearestBeforeEnd |= 1 << n
			}
			return nil
		}
		if day, ok := strings.CutSuffix(item, "W"); ok && day != "" {
			n, err := dayField.value(day)
			days.nearest |= 1 << n
			return err
		}
		r, err := dayField.span(item, d)
		days.plain |= dayField.expand(r)
		return err
	})
	return days, err
}

// month is all that the day fields need to know about a month.
type month struct {
	length int
	first  time.Weekday
}

func (m month) weekday(day int) time.Weekday { return (m.first + time.Weekday(day-1)) % 7 }

func (d monthDays) in(m month) (days set) {
	for day := 1; day <= m.length; day++ {
		if d.plain.has(day) || d.beforeLast.has(m.length-day) {
			days |= 1 << day
		}
		if fromEnd := d.nearestBeforeEnd.has(m.length - day); fromEnd || d.nearest.has(day) {
			days |= m.workdayNear(day, fromEnd || d.lastSundayIsFriday)
		}
	}
	return days
}

func (m month) workdayNear(day int, lastSundayIsFriday bool) set {
	switch weekday := m.weekday(day); {
	case weekday == time.Saturday && day == 1:
		day += 2
	case weekday == time.Saturday:
		day--
	case weekday != time.Sunday:
	case day < m.length:
		day++
	case lastSundayIsFriday:
		day -= 2
	default:
		return 0
	}
	return 1 << day
}

// weekdays is the day-of-week field: for each weekday from Sunday, which of
// its occurrences in a month fire. Bits 1 to 5 are the first to the fifth.
type weekdays [7]uint8

const (
	lastWeek  = 1
	everyWeek = 1<<6 - 1
)

var (
	quartzWeekday = field{name: "day of week", min: 1, max: 7, names: strings.Fields("SUN MON TUE WED THU FRI SAT")}
	unixWeekday   = field{name: "day of week", min: 0, max: 7, names: quartzWeekday.names}
)

// parseWeekdays returns no days with an error.
func parseWeekdays(text string, d Dialect) (weekdays, error) {
	f := unixWeekday
	if d == Quartz {
		f = quartzWeekday
	}
	var w weekdays
	if err := f.each(text, func(item string) error { return w.add(item, f, d) }); err != nil {
		return weekdays{}, err
	}
	return w, nil
}

func (w *weekdays) add(item string, f field, d Dialect) error {
	if item == "L" && d == Quartz {
		item = "SAT"
	}
	day, weeks, err := cutWeek(item)
	if err != nil {
		return err
	}
	if weeks != everyWeek {
		n, err := f.value(day)
		if err == nil {
			w[(n-f.min)%7] |= weeks
		}
		return err
	}
	r, err := weekdaySpan(item, f, d)
	for days, n := f.expand(r), f.min; n <= f.max; n++ {
		if days.has(n) {
			w[(n-f.min)%7] = everyWeek
		}
	}
	return err
}

// cutWeek splits "FRI#2" and "5L".
func cutWeek(item string) (day string, weeks uint8, err error) {
	if day, nth, ok := strings.Cut(item, "#"); ok {
		n, err := strconv.Atoi(nth)
		if err != nil || n < 1 || n > 5 || day == "" {
			return "", 0, errors.New("# takes a weekday before it and 1 to 5 after, as in FRI#2")
		}
		return day, 1 << n, nil
	}
	if day, ok := strings.CutSuffix(item, "L"); ok && day != "" {
		return day, lastWeek, nil
	}
	return item, everyWeek, nil
}

// weekdaySpan settles whether a Sunday is the 0 or the 7 of Unix and Spring.
func weekdaySpan(item string, f field, d Dialect) (span, error) {
	r, err := f.span(item, Quartz)
	if err != nil || d == Quartz {
		return r, err
	}
	if d == Spring { // whose week, and so its steps, begin on Monday
		switch start, _, _ := strings.Cut(item, "/"); {
		case start == "" || isAny(start):
			r.first = 1
		case start == "SUN":
			r.first, r.last = 7, 7
		case strings.HasSuffix(start, "-SUN"):
			r.last = 7
		}
	}
	switch {
	case r.first == 7 && strings.Contains(item, "-"):
		r.first = 0
	case r.last == 0 && r.first > 0:
		r.last = 7
	case r.last < r.first:
		return span{}, errBackwards
	}
	return r, nil
}

func (w weekdays) in(m month) (days set) {
	for day := 1; day <= m.length; day++ {
		weeks := w[m.weekday(day)]
		if weeks>>((day+6)/7)&1 != 0 || weeks&lastWeek != 0 && day+7 > m.length {
			days |= 1 << day
		}
	}
	return days
}

// String lists the days in words, for errors.
func (w weekdays) String() string {
	var days []string
	for day, weeks := range w {
		if weeks == everyWeek {
			days = append(days, time.Weekday(day).String())
			continue
		}
		for n, which := range []string{"last", "first", "second", "third", "fourth", "fifth"} {
			if weeks>>n&1 != 0 {
				days = append(days, fmt.Sprint("the ", which, " ", time.Weekday(day)))
			}
		}
	}
	if days == nil {
		return "invalid"
	}
	return strings.Join(days, ", ")
}
