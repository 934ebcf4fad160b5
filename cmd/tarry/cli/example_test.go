package cli_test

import (
	"context"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tarry-go/tarry/cmd/tarry/cli"
	"github.com/tarry-go/tarry/steps"
	"github.com/tarry-go/tarry/workflow"
)

type Message struct{ Text string }

var shout = workflow.New("shout", steps.Do("upper", func(_ context.Context, m *Message) error {
	m.Text = strings.ToUpper(m.Text)
	return nil
}))

// This is the whole of a program's main function.
func ExampleMain() {
	cli.Main(cli.Options{Name: "mediactl", Workflows: []workflow.Definition{shout}})
}

// The commands can also stand under one's own, here as "platform jobs".
func ExampleCommand() {
	root := &cobra.Command{Use: "platform", SilenceErrors: true, SilenceUsage: true}
	root.AddCommand(cli.Command(cli.Options{Name: "platform jobs", Workflows: []workflow.Definition{shout}}))
	os.Exit(cli.Report(root.ExecuteC()))
}

// Both examples end the process, so the transcript embedding.txtar runs them as programs.
var _ = cli.AddPrograms(map[string]func(){"mediactl": ExampleMain, "platform": ExampleCommand})
