package cli

import "github.com/spf13/cobra"

// consoleCommands returns the console command.
func (a *app) consoleCommands() []*cobra.Command { return nil }
