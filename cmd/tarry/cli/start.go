package cli

import (
	"bufio"
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/tarry-go/tarry/cmd/tarry/internal/screen"
	"github.com/tarry-go/tarry/workflow"
)

// startFlags are those that scan and start share.
type startFlags struct {
	key            string
	labels         []string
	delay, timeout time.Duration
	wait           bool
}

func (f *startFlags) add(cmd *cobra.Command, keyUsage string) {
	flags := cmd.Flags()
	flags.StringVar(&f.key, "key", "", keyUsage)
	flags.StringArrayVar(&f.labels, "label", nil, "attach a label, as `NAME=VALUE`; may be repeated")
	flags.Var(span{&f.delay}, "delay", "begin this long from now")
	flags.Var(span{&f.timeout}, "timeout", "give each run a deadline, which stops its task")
	flags.BoolVar(&f.wait, "wait", false, "drive the runs here, until they end or are blocked")
}

// options returns all but the key.
func (f *startFlags) options() ([]workflow.StartOption, error) {
	if err := checkLength("--key", f.key, workflow.MaxKeySize); err != nil {
		return nil, err
	}
	labels, err := parseLabels(f.labels)
	options := []workflow.StartOption{workflow.Delay(f.delay), workflow.Timeout(f.timeout)}
	for name, value := range labels {
		options = append(options, workflow.Label(name, value))
	}
	return options, err
}

func (a *app) startCommand() *cobra.Command {
	var flags startFlags
	var inputText string
	cmd := &cobra.Command{
		Use:   "start WORKFLOW",
		Short: "Start a run of any workflow",
		Long: `Start a run of a workflow that is in the config or that a worker has
registered, and print its id.

With --wait, a workflow that this program knows is driven here; any other is
left to its workers.`,
		Example: `  tarry start scan-all:acme --input '{"targets": ["a.example", "b.example"]}'
  tarry start export --input @job.json --key 2030-01 --wait`,
		Args:              takes("WORKFLOW"),
		ValidArgsFunction: a.completeFirst((*catalog).workflowNames),
		RunE: func(cmd *cobra.Command, args []string) error {
			ctx, name := cmd.Context(), args[0]
			options, err := flags.options()
			if err != nil {
				return err
			}
			input, err := readInput(cmd, inputText)
			if err != nil {
				return err
			}
			c, err := a.catalog()
			if err != nil {
				return err
			}
			drive := flags.wait && c.workflow(name) != nil
			client, err := a.open(ctx, drive)
			if err != nil {
				return err
			}
			if err := c.checkStart(ctx, client, name, input); err != nil {
				return err
			}
			run, err := client.Start(context.WithoutCancel(ctx), name, input, append(options, workflow.Key(flags.key))...)
			if err != nil {
				return err
			}
			ids := announce(a, run)
			w := waiting{client: client, ids: ids, single: true}
			if drive {
				w.driver = c
			}
			return a.afterStart(ctx, w, flags.wait)
		},
	}
	cmd.Flags().StringVar(&inputText, "input", "", "the run's input: `JSON`, @FILE, or - for stdin")
	flags.add(cmd, "start nothing if the workflow has a run with this `key`")
	return cmd
}

// announce prints the ids of runs that have just been started, and returns them.
func announce[S any](a *app, runs ...workflow.Handle[S]) []int64 {
	var ids, existed []int64
	out := bufio.NewWriter(a.out)
	for _, run := range runs {
		ids = append(ids, run.ID)
		if run.Existed {
			existed = append(existed, run.ID)
		}
		if !a.json {
			fmt.Fprintln(out, run.ID)
		}
	}
	if err := out.Flush(); err != nil {
		a.err.Linef("Started %s, and could not print the ids: %v", formatIDs(ids), err)
	}
	if len(existed) > 0 {
		a.err.Linef("Not started again, as the key is taken: %s (%s).", screen.Count(len(existed), "run"), screen.Cut(formatIDs(existed), 40))
	}
	return ids
}

// afterStart waits for new runs if asked to, and otherwise says if nothing will move them.
func (a *app) afterStart(ctx context.Context, w waiting, wait bool) error {
	if wait {
		return a.await(ctx, w)
	}
	if a.json {
		runs, err := findRuns(context.WithoutCancel(ctx), w.client, w.ids)
		if err != nil {
			return fmt.Errorf("started %s: %w", formatIDs(w.ids), err)
		}
		return a.printRuns(runs, w.single)
	}
	if a.err.Terminal {
		if run, err := w.client.Run(ctx, w.ids[0]); err == nil && unserved(ctx, w.client, run) {
			a.hintUnserved(a.err.Linef, run.Workflow, w.ids)
		}
	}
	return nil
}

func (a *app) printRuns(runs []workflow.Run, single bool) error {
	if single {
		return a.out.JSON(runs[0])
	}
	return a.out.JSON(runs)
}
