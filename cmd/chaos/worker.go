package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"time"

	"go.uber.org/zap"

	"github.com/tarry-go/tarry/workflow"
)

// workerVariable holds an assignment as JSON, and makes this program a worker.
const workerVariable = "TARRY_CHAOS_WORKER"

type assignment struct {
	form
	Name, ScannerURL, DatabaseURL string
}

// serveIfWorker does not return in a worker's process.
func serveIfWorker() {
	encoded := os.Getenv(workerVariable)
	if encoded == "" {
		return
	}
	if err := serve(encoded); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	os.Exit(0)
}

// serve works until standard input ends, and then shuts down cleanly.
func serve(encoded string) error {
	var a assignment
	if err := json.Unmarshal([]byte(encoded), &a); err != nil {
		return err
	}
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin)
		stop()
	}()
	log, err := zap.NewDevelopment(zap.IncreaseLevel(zap.InfoLevel), zap.AddStacktrace(zap.FatalLevel), zap.WithCaller(false))
	if err != nil {
		return err
	}
	flows, err := newWorkflows(a.form, a.ScannerURL, a.Name)
	if err != nil {
		return err
	}
	config := workflow.WorkerConfig{Workflows: flows.all, Name: a.Name, Lease: a.Lease, Logger: log.Named(a.Name)}
	// Connect and Run fail only if the database is down when they begin.
	for ; ctx.Err() == nil; pause(ctx, 200*time.Millisecond) {
		client, err := workflow.Connect(ctx, workflow.Config{URL: a.DatabaseURL})
		if err == nil {
			var worker *workflow.Worker
			if worker, err = workflow.NewWorker(client, config); err != nil {
				return err
			}
			err = worker.Run(ctx)
			client.Close()
		}
		if err != nil {
			config.Logger.Warn("cannot begin", zap.Error(err))
		}
	}
	return nil
}

// pause reports whether d passed before ctx ended.
func pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return ctx.Err() == nil
	case <-ctx.Done():
		return false
	}
}
