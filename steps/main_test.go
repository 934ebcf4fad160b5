package steps_test

import (
	"context"
	"fmt"
	"log"
	"testing"
	"time"

	"github.com/tarry-go/tarry/store/embedded"
	"github.com/tarry-go/tarry/workflow"
)

var (
	databaseURL string
	schemas     int
)

func TestMain(m *testing.M) {
	server, err := embedded.Open(context.Background(), embedded.Options{Throwaway: true})
	if err != nil {
		log.Fatal(err)
	}
	defer server.Close()
	databaseURL = server.URL()
	m.Run()
}

// serve connects to an empty schema and runs a worker on it, until stop.
func serve(workflows ...workflow.Definition) (ctx context.Context, client *workflow.Client, stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	schemas++
	client, err := workflow.Connect(ctx, workflow.Config{URL: databaseURL, Schema: fmt.Sprint("example", schemas)})
	if err != nil {
		log.Fatal(err)
	}
	worker, err := workflow.NewWorker(client, workflow.WorkerConfig{Workflows: workflows})
	if err != nil {
		log.Fatal(err)
	}
	ended := make(chan error)
	go func() { ended <- worker.Run(ctx) }()
	for worker.Health() != nil { // or joining would use up the examples' short deadlines
		select {
		case err := <-ended:
			log.Fatal(err)
		case <-time.After(5 * time.Millisecond):
		}
	}
	return ctx, client, func() {
		cancel()
		<-ended
		client.Close()
	}
}

// finish runs a workflow once, to its end.
func finish[S any](wf *workflow.Workflow[S], input S) (S, error) {
	ctx, client, stop := serve(wf)
	defer stop()
	run, err := wf.Start(ctx, client, input)
	if err != nil {
		return input, err
	}
	return run.Wait(ctx)
}
