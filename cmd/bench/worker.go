package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"runtime"
	"runtime/pprof"
)

// assignment is what a worker process is started with.
type assignment struct {
	job
	Contender              string
	VendorURL, DatabaseURL string
	// CPUProfile and HeapProfile name files to write, if set.
	CPUProfile, HeapProfile string
}

// order is one message from the harness to a worker: the measured time begins,
// or start Count runs from First on and say when they have all ended.
type order struct {
	Measure      bool
	First, Count int
}

// A worker prints each of these on a line of its own.
const saidReady, saidEnded = "ready", "ended"

// startAtOnce is how many runs a system with a bulk insert is given in one call.
const startAtOnce = 10_000

// runner starts a run for each target, and returns when all have ended.
type runner func(targets []string) error

var peerLogger = slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelError}))

// serveWorker obeys orders until standard input ends. It shuts nothing down,
// as its database is about to be dropped.
func serveWorker(a assignment) error {
	run, err := contenderNamed(a.Contender).open(context.Background(), a)
	if err != nil {
		return err
	}
	fmt.Println(saidReady)
	over := make(chan error)
	go func() { over <- obey(a, run, over) }()
	if err := <-over; !errors.Is(err, io.EOF) {
		return err
	}
	pprof.StopCPUProfile()
	if a.HeapProfile == "" {
		return nil
	}
	file, err := os.Create(a.HeapProfile)
	if err != nil {
		return err
	}
	runtime.GC()
	return errors.Join(pprof.WriteHeapProfile(file), file.Close())
}

func obey(a assignment, run runner, failed chan<- error) error {
	orders := json.NewDecoder(os.Stdin)
	for {
		var o order
		if err := orders.Decode(&o); err != nil {
			return err
		}
		if o.Measure && a.CPUProfile != "" {
			file, err := os.Create(a.CPUProfile) // closed by the process's exit
			if err != nil {
				return err
			}
			if err := pprof.StartCPUProfile(file); err != nil {
				return err
			}
		}
		if o.Count == 0 {
			continue
		}
		go func() {
			if err := run(targetsOf(o.First, o.Count)); err != nil {
				failed <- err
				return
			}
			fmt.Println(saidEnded)
		}()
	}
}

func targetsOf(first, count int) []string {
	targets := make([]string, count)
	for i := range targets {
		targets[i] = targetOf(first + i)
	}
	return targets
}
