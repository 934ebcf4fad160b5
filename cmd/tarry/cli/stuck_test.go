package cli

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"os/signal"
	"regexp"
	"strings"
	"time"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/tarry-go/tarry/cmd/tarry/internal/simulator"
	"github.com/tarry-go/tarry/steps"
	"github.com/tarry-go/tarry/workflow"
)

var _ = func() bool {
	programs["chores"] = chores
	return addScriptCommands(map[string]scriptCommand{"diagnosed": diagnosed, "faults": faults, "configure": configure})
}()

// diagnosed CAUSE [FLAG…] waits until stuck reports the cause, and puts the fix that it printed in $FIX, for sh -c.
func diagnosed(ts *testscript.TestScript, _ bool, args []string) {
	entry := regexp.MustCompile(`(?m)^` + args[0] + `\t.*\t(.*)$`)
	await(ts, "stuck to report "+args[0], func() bool {
		err := ts.Exec("tarry", append([]string{"stuck"}, args[1:]...)...)
		match := entry.FindStringSubmatch(ts.ReadFile("stdout"))
		if match == nil {
			return false
		}
		if fmt.Sprint(err) != "exit status 3" {
			ts.Fatalf("stuck ended with %v", err)
		}
		ts.Setenv("FIX", "exec "+match[1])
		return true
	})
}

// configure REGEXP REPLACEMENT changes the first match in the config file. \n is a line break.
func configure(ts *testscript.TestScript, _ bool, args []string) {
	path := ts.Getenv("TARRY_CONFIG")
	text := ts.ReadFile(path)
	at := regexp.MustCompile(args[0]).FindStringIndex(text)
	if at == nil {
		ts.Fatalf("the config has no %s", args[0])
	}
	ts.Check(os.WriteFile(path, []byte(text[:at[0]]+strings.ReplaceAll(args[1], `\n`, "\n")+text[at[1]:]), 0o600))
}

// faults points $VENDOR_URL at another server for the same scanner. While the
// file "fault" exists and reads "METHOD STATUS RETRY-AFTER BODY", that is its answer to the method.
func faults(ts *testscript.TestScript, _ bool, _ []string) {
	scanner, path := ts.Value(scannerKey{}).(*simulator.Scanner).Handler(), ts.MkAbs("fault")
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var method, wait, body string
		var status int
		text, _ := os.ReadFile(path)
		if _, err := fmt.Sscanf(string(text), "%s %d %s %q", &method, &status, &wait, &body); err != nil || method != r.Method {
			scanner.ServeHTTP(w, r)
			return
		}
		if wait != "-" {
			w.Header().Set("Retry-After", wait)
		}
		w.WriteHeader(status)
		fmt.Fprint(w, body)
	}))
	ts.Defer(server.Close)
	ts.Setenv("VENDOR_URL", server.URL)
}

// chores is somebody's own program: a worker for the workflow "chores", of which tarry knows nothing. Its
// arguments name the steps. With $ONCE it drives run 1 until that ends or is blocked, and prints how it went.
func chores() {
	type state struct{ Count int }
	var list []workflow.Step[state]
	for _, name := range os.Args[1:] {
		list = append(list, steps.Do(name, func(ctx context.Context, _ *state) error {
			switch fault, _ := os.ReadFile(name + ".fault"); strings.TrimSpace(string(fault)) {
			case "crash":
				os.Exit(9)
			case "hang":
				<-ctx.Done()
				return ctx.Err()
			case "error":
				return errors.New("the disk is \x1b[31mfull\x1b]0;title\a")
			}
			return nil
		}))
	}
	definition := workflow.Definition(workflow.New("chores", list...))
	if os.Getenv("TEXT_COUNT") != "" {
		definition = workflow.New("chores", steps.Do(os.Args[1], func(context.Context, *struct{ Count string }) error { return nil }))
	}
	config := workflow.WorkerConfig{Workflows: []workflow.Definition{definition}}
	if os.Getenv("ONCE") != "" {
		config.Lease = time.Second
	}
	if os.Getenv("CRAMPED") != "" {
		config.Capacity = 1
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	client, err := workflow.Connect(ctx, workflow.Config{URL: os.Getenv("TARRY_DATABASE_URL")})
	if err != nil {
		log.Fatal(err)
	}
	worker, err := workflow.NewWorker(client, config)
	if err != nil {
		log.Fatal(err)
	}
	if os.Getenv("ONCE") != "" {
		go func() {
			fmt.Println(client.Wait(ctx, 1))
			stop()
		}()
	}
	if err := worker.Run(ctx); err != nil {
		log.Fatal(err)
	}
}
