package poller_test

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/tarry-go/tarry/poller"
	"github.com/tarry-go/tarry/poller/cron"
)

func ExampleUntil() {
	ctx, percent := context.Background(), 0.0

	status, err := poller.Until(ctx, poller.FixedDelay(10*time.Millisecond), func(context.Context) (poller.Status, error) {
		percent += 25 // ask the other side here
		return poller.DoneIf(percent == 100).WithProgress(percent), nil
	})
	fmt.Println(status.State, err)
	// Output: done <nil>
}

func ExamplePool() {
	ctx := context.Background()
	neverDone := func(context.Context) (poller.Status, error) { return poller.Working().WithText("queued"), nil }

	pool := poller.NewPool(16)
	export := pool.Start(ctx, poller.Job{
		Poll:     neverDone,
		Every:    poller.Backoff(time.Second, time.Minute),
		Deadline: time.Now().Add(50 * time.Millisecond),
	})
	status, err := export.Wait()
	fmt.Println(status.Text, errors.Is(err, poller.ErrDeadline))
	// Output: queued true
}

func ExampleCron() {
	officeHours := poller.Cron(cron.MustParse("*/5 9-17 * * MON-FRI", cron.Options{Zone: "Europe/London"}))

	var plan poller.Plan
	saturday := time.Date(2027, time.January, 2, 12, 0, 0, 0, time.UTC)
	fmt.Println(plan.Start(officeHours, saturday, saturday, time.Time{}))
	// Output: 2027-01-04 09:00:00 +0000 GMT
}
