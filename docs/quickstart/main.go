package main

import (
	"context"
	"errors"
	"log"
	"os"
	"time"

	"github.com/go-resty/resty/v2"

	"github.com/tarry-go/tarry/poller"
	"github.com/tarry-go/tarry/steps"
	"github.com/tarry-go/tarry/workflow"
)

type Job struct{ Of string } // a run's state, kept in Postgres

var api = resty.New().SetBaseURL(os.Getenv("API_URL")).OnAfterResponse(func(_ *resty.Client, r *resty.Response) error {
	if r.IsError() {
		return errors.New(r.Status())
	}
	return nil
})

func remote(kind string, timeout time.Duration) workflow.Step[Job] {
	return steps.Remote(kind, steps.Task[Job]{
		Create: func(ctx context.Context, j *Job, key string) (string, error) {
			var task struct{ ID string }
			_, err := api.R().SetContext(ctx).SetBody(j).SetResult(&task).Post(kind)
			return task.ID, err
		},
		Poll: func(ctx context.Context, j Job, id string) (poller.Status, error) {
			var task struct{ Done bool }
			_, err := api.R().SetContext(ctx).SetPathParam("id", id).SetResult(&task).Get(kind + "/{id}")
			return poller.DoneIf(task.Done), err
		},
		Collect: func(ctx context.Context, j *Job, id string) error { j.Of = id; return nil },
		Every:   poller.FixedDelay(time.Second), Timeout: timeout,
	})
}

func main() {
	ctx := context.Background()
	audit := workflow.New("audit", remote("scans", 4*time.Hour), remote("reports", 10*time.Minute))
	client := must(workflow.Connect(ctx, workflow.Config{URL: os.Getenv("DATABASE_URL")}))
	worker := must(workflow.NewWorker(client, workflow.WorkerConfig{Workflows: []workflow.Definition{audit}}))
	go func() { log.Fatal(worker.Run(ctx)) }()
	run := must(audit.Start(ctx, client, Job{Of: "example.com"}))
	log.Println("ready:", must(run.Wait(ctx)).Of)
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}
