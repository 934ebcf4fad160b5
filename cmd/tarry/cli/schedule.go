package cli

import "github.com/spf13/cobra"

// scheduleCommands returns the schedule command.
func (a *app) scheduleCommands() []*cobra.Command { return nil }
