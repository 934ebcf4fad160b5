package cli

import "github.com/spf13/cobra"

// operateCommands returns the commands that inspect and repair runs.
func (a *app) operateCommands() []*cobra.Command { return nil }
