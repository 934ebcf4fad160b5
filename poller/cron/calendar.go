package cron

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
)

// lastYear is the last that RFC 3339 can write.
const lastYear = 9999

// calendar is the set of wall-clock readings that an expression matches. It
// knows no zone: a reading is held as the Unix time at which UTC shows it.
type calendar struct {
	seconds, minutes, hours, months set
	days                            monthDays
	weekdays                        weekdays
	years                           []span
	eitherDay                       bool // one day field is enough
	wildcardHour                    bool
}

func parseCalendar(fields []string, d Dialect) (calendar, error) {
	if d == Unix {
		fields = slices.Insert(fields, 0, "0")
	}
	fields = append(fields, "*")
	hour, day, weekday := fields[2], fields[3], fields[5]
	var c calendar
	var errs [7]error
	c.seconds, errs[0] = secondField.parse(fields[0], d)
	c.minutes, errs[1] = minuteField.parse(fields[1], d)
	c.hours, errs[2] = hourField.parse(hour, d)
	c.days, errs[3] = parseMonthDays(day, d)
	c.months, errs[4] = monthField.parse(fields[4], d)
	c.weekdays, errs[5] = parseWeekdays(weekday, d)
	c.years, errs[6] = parseYears(fields[6])
	if err := cmp.Or(errs[:]...); err != nil {
		return c, err
	}
	if d == Quartz && !isAny(day) && !isAny(weekday) {
		return c, errors.New("quartz takes a day of month or a day of week, not both: put ? in one of them")
	}
	c.eitherDay = d == Unix && !isWildcard(day) && !isWildcard(weekday)
	c.wildcardHour = isWildcard(strings.TrimPrefix(hour, "0")) || c.hours == 1<<24-1 // 0/2 is Quartz's */2
	return c, c.checkFires(fields)
}

func isWildcard(text string) bool { return strings.IndexAny(text, "*?/") == 0 }

func (c *calendar) checkFires(fields []string) error {
	// These 28 years have every month at each of its lengths, beginning on every weekday.
	fires := func(c calendar) bool {
		c.years = []span{{2000, 2027, 1}}
		_, ok := c.next(0)
		return ok
	}
	if _, ok := c.next(0); ok {
		return nil
	}
	anyWeekday := *c
	anyWeekday.weekdays, _ = parseWeekdays("*", Unix)
	switch {
	case fires(*c):
		return fmt.Errorf("%w: year %q has no such day", ErrNever, fields[6])
	case fires(anyWeekday):
		return fmt.Errorf("%w: day of week %q never falls on day of month %q in month %q", ErrNever, fields[5], fields[3], fields[4])
	}
	return fmt.Errorf("%w: month %q has no day of month %q", ErrNever, fields[4], fields[3])
}

// next returns the first matching reading at or after from.
func (c *calendar) next(from int64) (int64, bool) {
	t := time.Unix(from, 0).UTC()
	year, month, day := t.Date()
	hour, minute, second := t.Clock()
	if _, ok := c.timeOfDay(hour, minute, second); !ok {
		day, hour, minute, second = day+1, 0, 0, 0
	}
	date, ok := c.date(year, int(month), day)
	if !ok {
		return 0, false
	}
	if date > from {
		hour, minute, second = 0, 0, 0
	}
	clock, _ := c.timeOfDay(hour, minute, second)
	return date + int64(clock), true
}

// timeOfDay returns the first match at or after a time, in seconds since midnight.
func (c *calendar) timeOfDay(hour, minute, second int) (int, bool) {
	if c.seconds.from(second) > 59 {
		minute, second = minute+1, 0
	}
	if c.minutes.from(minute) > 59 {
		hour, minute, second = hour+1, 0, 0
	}
	if !c.hours.has(hour) {
		hour, minute, second = c.hours.from(hour), 0, 0
	}
	if !c.minutes.has(minute) {
		minute, second = c.minutes.from(minute), 0
	}
	return hour*3600 + minute*60 + c.seconds.from(second), hour < 24
}

// date returns the midnight that begins the first matching day at or after a date.
func (c *calendar) date(year, number, day int) (int64, bool) {
	// No date and weekday are more than 40 years apart: 29 February, across a century.
	for end := min(max(year+40, yearField.max), lastYear); year <= end; year, number, day = year+1, 1, 1 {
		if !c.hasYear(year) {
			continue
		}
		for ; number <= 12; number, day = number+1, 1 {
			if !c.months.has(number) {
				continue
			}
			first := time.Date(year, time.Month(number), 1, 0, 0, 0, 0, time.UTC)
			if day = c.daysIn(month{first.AddDate(0, 1, -1).Day(), first.Weekday()}).from(day); day <= 31 {
				return first.AddDate(0, 0, day-1).Unix(), true
			}
		}
	}
	return 0, false
}

func (c *calendar) hasYear(year int) bool {
	return c.years == nil || slices.ContainsFunc(c.years, func(r span) bool {
		return year >= r.first && year <= r.last && (year-r.first)%r.step == 0
	})
}

func (c *calendar) daysIn(m month) set {
	if c.eitherDay {
		return c.days.in(m) | c.weekdays.in(m)
	}
	return c.days.in(m) & c.weekdays.in(m)
}
