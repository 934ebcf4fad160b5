package cli

import (
	"cmp"
	"context"
	"errors"
	"net"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/tarry-go/tarry/cmd/tarry/console"
	"github.com/tarry-go/tarry/cmd/tarry/internal/screen"
	"github.com/tarry-go/tarry/workflow"
)

// consoleCommands returns the console command.
func (a *app) consoleCommands() []*cobra.Command {
	var addr string
	var config console.Config
	cmd := &cobra.Command{
		Use:   "console",
		Short: "Serve the web console",
		Long: `Serve the web console until interrupted. The first line printed is the URL that
signs you in. Its token is new each time, unless TARRY_CONSOLE_TOKEN is set.

The console drives no runs: a worker applies the repairs that it sends.`,
		Example: `  tarry console
  tarry console --addr :8080 --read-only`,
		Args: takes(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			var err error
			config.Token, err = setting("", "TARRY_CONSOLE_TOKEN", "get a new token at each start")
			if err = cmp.Or(err, checkAddr(addr)); err != nil {
				return err
			}
			if n := len(config.Token); 0 < n && n < console.MinTokenSize {
				return usagef("TARRY_CONSOLE_TOKEN has %d bytes, and needs at least %d", n, console.MinTokenSize)
			}
			client, err := a.connect(cmd.Context())
			if err != nil {
				return err
			}
			// The console needs only the database: an operator may lack the config's secrets.
			if catalog, err := a.catalog(); err == nil {
				config.Workflows = catalog.workflows
			} else {
				a.err.Linef("Only workers will check the inputs of schedules: %s", screen.Safe(err.Error()))
			}
			return a.serveConsoleWith(cmd.Context(), client, addr, config)
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&addr, "addr", "", "listen on `HOST:PORT` (default "+console.DefaultAddr+", or any free port)")
	flags.BoolVar(&config.ReadOnly, "read-only", false, "refuse every change")
	flags.StringSliceVar(&config.Hosts, "host", nil, "also answer to this host `NAME`, as behind a proxy")
	return []*cobra.Command{cmd}
}

// serveConsole prints the URL that signs a browser in, and serves the console
// until ctx ends. The workflows check the inputs of schedules.
func (a *app) serveConsole(ctx context.Context, client *workflow.Client, addr string, workflows ...workflow.Definition) error {
	return a.serveConsoleWith(ctx, client, addr, console.Config{Workflows: workflows})
}

func (a *app) serveConsoleWith(ctx context.Context, client *workflow.Client, addr string, config console.Config) error {
	server, err := console.Listen(addr, client, config)
	if addr == "" && errors.Is(err, syscall.EADDRINUSE) {
		server, err = console.Listen(":0", client, config)
	}
	if _, network := errors.AsType[*net.OpError](err); network {
		return err
	} else if err != nil {
		return usagef("%w", err)
	}
	if a.json {
		_ = a.out.JSON(map[string]string{"url": server.URL()}) // as with Linef, nobody may be reading
	} else {
		a.out.Linef("%s", server.URL())
	}
	a.err.Linef("Open that URL to sign in. Ctrl-C stops the console.")
	if tcp, ok := server.Addr().(*net.TCPAddr); ok && !tcp.IP.IsLoopback() {
		a.err.Linef("Other machines can reach %s, and it speaks plain HTTP: put a proxy with TLS in front.", tcp)
	}
	return server.Serve(ctx)
}
