package cron_test

import (
	"math"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/tarry-go/tarry/poller/cron"
)

func TestAdvanceAgreesWithNext(t *testing.T) {
	// Each is a few days before the zone's clocks change; Lord Howe's move by half an hour.
	changes := [][2]string{
		{"UTC", "2027-02-26"}, {"Europe/Amsterdam", "2027-03-26"}, {"Europe/Amsterdam", "2027-10-29"},
		{"Australia/Lord_Howe", "2027-04-02"}, {"Australia/Lord_Howe", "2027-10-01"},
		{"America/Santiago", "2027-04-02"}, {"America/Santiago", "2027-09-03"}, {"Pacific/Apia", "2011-12-28"},
	}
	rapid.Check(t, func(t *rapid.T) {
		pick := func(name string, choices ...string) string { return rapid.SampledFrom(choices).Draw(t, name) }
		expr := strings.Join([]string{
			pick("second", "0", "59", "10,40"), pick("minute", "*/10", "0", "29-31", "59"),
			pick("hour", "*", "0", "2", "1-3", "*/2", "0,23"), "*", "*", pick("weekday", "*", "SUN", "MON-SAT"),
		}, " ")
		if rapid.IntRange(0, 9).Draw(t, "every") == 0 {
			expr = "@every 17m"
		}
		change := rapid.SampledFrom(changes).Draw(t, "change")
		schedule := cron.MustParse(expr, cron.Options{Zone: change[0]})
		day, _ := time.Parse(time.DateOnly, change[1])
		const days = 24 * 60 * 60 * 1000
		from := day.Add(time.Duration(rapid.Int64Range(0, 3*days).Draw(t, "from")) * time.Millisecond)
		to := from.Add(time.Duration(rapid.Int64Range(1, 4*24).Draw(t, "hours")) * 61 * time.Minute)
		limit := rapid.SampledFrom([]int64{0, 1, 7, 100, math.MaxInt64}).Draw(t, "limit")

		want, wantLast := int64(0), from
		for next := schedule.Next(from); want < limit && !next.After(to); next = schedule.Next(next) {
			want, wantLast = want+1, next
		}
		if n, last := schedule.Advance(from, to, limit); n != want || !last.Equal(wantLast) {
			t.Fatalf("%q from %s to %s: got %d up to %s, want %d up to %s", expr, from, to, n, last, want, wantLast)
		}
	})
}

func TestAdvanceCountsEverySecondOfAYear(t *testing.T) {
	schedule := cron.MustParse("* * * * * *", cron.Options{Zone: "Europe/Amsterdam"})
	from := time.Date(2027, 1, 4, 11, 22, 33, 0, time.UTC)
	to := from.AddDate(1, 0, 0)
	if n, last := schedule.Advance(from, to, math.MaxInt64); n != 365*24*60*60 || !last.Equal(to) {
		t.Errorf("got %d up to %s", n, last)
	}
}
