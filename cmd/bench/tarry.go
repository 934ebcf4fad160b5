package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tarry-go/tarry/vendors"
	"github.com/tarry-go/tarry/vendors/rest"
	"github.com/tarry-go/tarry/workflow"
)

const (
	module      = "github.com/tarry-go/tarry"
	vendorName  = "bench"
	tarryStored = `SELECT (SELECT count(*) FROM tarry.findings), (SELECT count(*) FROM tarry.outputs WHERE is_file)`
)

// restConfig and cliConfig say the same.
func restConfig(a assignment) rest.Config {
	create := func(path, field, value string) rest.Create {
		return rest.Create{Call: rest.Call{Post: path, JSON: map[string]string{field: value, "name": "{key}"}}, ID: "id"}
	}
	poll := func(path string) rest.Poll {
		return rest.Poll{Call: rest.Call{Get: path}, Status: "status", Done: []string{"done"}}
	}
	timing := vendors.Timing{Every: a.Every}
	config := rest.Config{
		Settings: vendors.Settings{URL: a.VendorURL},
		Scan:     rest.Scan{Timing: timing, Create: create("/scans", "target", "{target}"), Poll: poll("/scans/{id}")},
		Result:   &rest.Result{Call: rest.Call{Get: "/scans/{scan_id}/result"}, Items: "findings"},
		Report: &rest.Report{
			ReportTiming: vendors.ReportTiming{Timing: timing},
			Create:       create("/reports", "scan_id", "{scan_id}"), Poll: poll("/reports/{id}"),
			Download: rest.Download{Call: rest.Call{Get: "/reports/{id}/download"}},
		},
	}
	if a.Batch > 0 {
		config.Scan.Poll.Batch = &rest.Batch{Call: rest.Call{Post: "/statuses", JSON: map[string]string{"ids": "{ids}"}}, Items: "scans", Size: a.Batch}
	}
	return config
}

const cliConfig = `vendors:
  bench:
    type: rest
    url: %[1]s
    scan:
      every: %[2]s
      create: {post: /scans, json: {target: "{target}", name: "{key}"}, id: id}
      poll: {get: "/scans/{id}", status: status, done: [done]}
    result: {get: "/scans/{scan_id}/result", items: findings}
    report:
      every: %[2]s
      create: {post: /reports, json: {scan_id: "{scan_id}", name: "{key}"}, id: id}
      poll: {get: "/reports/{id}", status: status, done: [done]}
      download: {get: "/reports/{id}/download"}
`

// openTarry leaves every setting at its default, unless the workload names a concurrency.
func openTarry(ctx context.Context, a assignment) (runner, error) {
	scanner, err := rest.New(restConfig(a))
	if err != nil {
		return nil, err
	}
	vendor, err := vendors.New(vendorName, scanner)
	if err != nil {
		return nil, err
	}
	client, err := workflow.Connect(ctx, workflow.Config{URL: a.DatabaseURL})
	if err != nil {
		return nil, err
	}
	worker, err := workflow.NewWorker(client, workflow.WorkerConfig{Workflows: vendor.Workflows(), Concurrency: a.Concurrency})
	if err != nil {
		return nil, err
	}
	go func() { exitIf(worker.Run(ctx)) }()
	return func(targets []string) error {
		var ids []int64
		for some := range slices.Chunk(targets, startAtOnce) {
			scans := make([]vendors.Scan, len(some))
			for i, target := range some {
				scans[i].Target = target
			}
			runs, err := vendor.Scan.StartMany(ctx, client, scans)
			if err != nil {
				return err
			}
			for _, run := range runs {
				ids = append(ids, run.ID)
			}
		}
		if a.DoneOn == 0 {
			return nil // these runs never end
		}
		return client.Wait(ctx, ids...)
	}, nil
}

// buildCLI builds the tarry command in its own module, as a user would.
func buildCLI(ctx context.Context, dir string) (string, error) {
	root, err := exec.CommandContext(ctx, "go", "list", "-m", "-f", "{{.Dir}}", module).Output()
	if err != nil {
		return "", fmt.Errorf("find Tarry's source from the current folder, which must be cmd/bench: %w", err)
	}
	program := filepath.Join(dir, "tarry")
	out, err := exec.CommandContext(ctx, "go", "build", "-C", strings.TrimSpace(string(root)), "-o", program, "./cmd/tarry").CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("build tarry: %w\n%s", err, out)
	}
	return program, nil
}

// scanCommand returns a command that runs all the chains, and writes its output to log.
func (b *bench) scanCommand(ctx context.Context, a assignment, log *os.File) (*exec.Cmd, error) {
	config, targets := filepath.Join(b.dir, "tarry.yaml"), filepath.Join(b.dir, "targets.txt")
	for name, text := range map[string]string{
		config:  fmt.Sprintf(cliConfig, a.VendorURL, a.Every),
		targets: strings.Join(targetsOf(0, a.Runs), "\n"),
	} {
		if err := os.WriteFile(name, []byte(text), 0o600); err != nil {
			return nil, err
		}
	}
	cmd := exec.CommandContext(ctx, b.cli, "scan", vendorName, "--targets", targets, "--wait")
	cmd.Env = append(os.Environ(), "TARRY_CONFIG="+config, "TARRY_DATABASE_URL="+a.DatabaseURL)
	cmd.Stdout, cmd.Stderr = log, log
	return cmd, nil
}
