package cron

import (
	"cmp"
	"fmt"
	"regexp"
	"sync"
	"time"
	_ "time/tzdata" // for containers that have no zone files
)

var (
	zonePrefix = regexp.MustCompile(`^(?i)(?:CRON_)?TZ=(.*)$`)
	// The machine's own zone is no name to store: workers would disagree on it.
	machineZone = regexp.MustCompile(`^(?i)local(time)?$`)
	locations   sync.Map // by name; loading reads a file, and a location is kilobytes
)

// cutZone takes a TZ= prefix off words, and returns the zone to use.
func cutZone(words []string, name string) ([]string, *time.Location, error) {
	if len(words) > 0 {
		switch m := zonePrefix.FindStringSubmatch(words[0]); {
		case m == nil:
		case m[1] == "":
			return nil, nil, fmt.Errorf("%s has no zone after it", m[0])
		case name != "" && name != m[1]:
			return nil, nil, fmt.Errorf("it names the zone %q, but the zone given is %q", m[1], name)
		default:
			name, words = m[1], words[1:]
		}
	}
	location, err := loadZone(cmp.Or(name, "UTC"))
	return words, location, err
}

func loadZone(name string) (*time.Location, error) {
	if known, ok := locations.Load(name); ok {
		return known.(*time.Location), nil
	}
	location, err := time.LoadLocation(name)
	if err != nil || machineZone.MatchString(name) {
		return nil, fmt.Errorf("the zone %.60q is not an IANA name such as Europe/Amsterdam or UTC", name)
	}
	locations.Store(name, location)
	return location, nil
}

// period is a stretch of Unix time in which a zone keeps one offset from UTC.
type period struct {
	start, end     int64
	offset, before int64 // seconds east of UTC, in it and just before it
}

func periodAt(unix int64, location *time.Location) period {
	t := time.Unix(unix, 0).In(location)
	start, end := t.ZoneBounds()
	_, offset := t.Zone()
	_, before := start.Add(-time.Second).Zone()
	p := period{start.Unix(), end.Unix(), int64(offset), int64(before)}
	if start.IsZero() {
		p.before = p.offset
	}
	switch {
	case end.IsZero():
		p.end = 1 << 62
	case p.end <= unix:
		// Where a zone is a yearly rule, Go ends a leap year's last period a day early.
		p.end += 24 * 60 * 60
	}
	return p
}
