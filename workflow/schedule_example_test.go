package workflow_test

import (
	"context"
	"encoding/json"
	"fmt"
	"log"
	"time"

	"github.com/tarry-go/tarry/steps"
	"github.com/tarry-go/tarry/store/embedded"
	"github.com/tarry-go/tarry/workflow"
)

func ExampleSchedule_Upcoming() {
	nightly := workflow.Schedule{Name: "nightly", Workflow: "audit", Cron: "30 2 * * *", Zone: "Europe/Amsterdam"}
	times, err := nightly.Upcoming(time.Date(2027, 3, 27, 0, 0, 0, 0, time.UTC), 3)
	if err != nil {
		log.Fatal(err)
	}
	for _, t := range times {
		fmt.Println(t.Format(time.RFC3339))
	}
	// Output:
	// 2027-03-27T02:30:00+01:00
	// 2027-03-28T03:30:00+02:00
	// 2027-03-29T02:30:00+02:00
}

func ExampleSchedule_function() {
	client, closeDatabase := throwawayClient()
	defer closeDatabase()
	ctx, stop := context.WithCancel(context.Background())
	refresh := func(context.Context) error {
		fmt.Println("refreshing")
		stop()
		return nil
	}

	worker, err := workflow.NewWorker(client, workflow.WorkerConfig{Schedules: []workflow.Schedule{
		{Name: "refresh", Delay: time.Second, Func: refresh},
	}})
	if err != nil {
		log.Fatal(err)
	}
	err = worker.Run(ctx)

	fmt.Println(err)
	// Output:
	// refreshing
	// <nil>
}

func ExampleClient_AddSchedule() {
	client, closeDatabase := throwawayClient()
	defer closeDatabase()
	ctx := context.Background()
	audit := workflow.New("audit", steps.Sleep[struct{ Target string }]("scan", time.Hour))

	status, err := client.AddSchedule(ctx, workflow.Schedule{
		Name:     "nightly",
		Workflow: audit.Name(),
		Input:    json.RawMessage(`{"Target": "example.com"}`),
		Cron:     "30 2 * * *",
		Zone:     "Europe/Amsterdam",
	})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(status.State, status.Timing())

	status, err = client.EditSchedule(ctx, "nightly", func(s *workflow.Schedule) error {
		s.Cron, s.Overlap = "0 4 * * MON-FRI", workflow.OverlapQueue
		return nil
	})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(status.State, status.Timing())

	if _, err := client.RunSchedule(workflow.WithActor(ctx, "ops"), "nightly"); err != nil {
		log.Fatal(err)
	}
	history, err := client.Firings(ctx, "nightly", 0, 10)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(history[0].Outcome, history[0].Reason)
	// Output:
	// active cron 30 2 * * * Europe/Amsterdam
	// active cron 0 4 * * MON-FRI Europe/Amsterdam
	// queued run now by ops
}

func throwawayClient() (client *workflow.Client, closeDatabase func()) {
	server, err := embedded.Open(context.Background(), embedded.Options{Throwaway: true})
	if err != nil {
		log.Fatal(err)
	}
	if client, err = workflow.Connect(context.Background(), workflow.Config{URL: server.URL()}); err != nil {
		log.Fatal(err)
	}
	return client, func() {
		client.Close()
		server.Close()
	}
}
