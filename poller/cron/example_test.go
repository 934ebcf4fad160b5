package cron_test

import (
	"fmt"
	"log"
	"time"

	"github.com/tarry-go/tarry/poller/cron"
)

func ExampleSchedule_Upcoming() {
	from := time.Date(2027, time.March, 27, 0, 0, 0, 0, time.UTC)

	nightly, err := cron.Parse("30 2 * * *", cron.Options{Zone: "Europe/Amsterdam"})
	if err != nil {
		log.Fatal(err)
	}
	times, err := nightly.Upcoming(from, 3)
	if err != nil {
		log.Fatal(err)
	}
	for _, at := range times {
		fmt.Println(at.Format("Mon 2 Jan 15:04 MST"))
	}
	// Output:
	// Sat 27 Mar 02:30 CET
	// Sun 28 Mar 03:30 CEST
	// Mon 29 Mar 02:30 CEST
}

func ExampleParse_ambiguous() {
	_, err := cron.Parse("0 0 9 ? * 2", cron.Options{})
	fmt.Println(err)
	// Output:
	// cron expression "0 0 9 ? * 2": day of week "2" is Tuesday in spring and Monday in quartz: give the dialect, or use names such as MON-FRI
}
