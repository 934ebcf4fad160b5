// Command tarry drives long remote jobs to their end, with all state in Postgres.
package main

import (
	"runtime"

	"github.com/tarry-go/tarry/cmd/tarry/cli"
)

// A busy worker with a small heap spends a fifth of its time collecting it.
// This much, never touched, makes collections rarer.
const ballastSize = 24 << 20

func main() {
	ballast := make([]byte, ballastSize)
	defer runtime.KeepAlive(ballast)
	cli.Main(cli.Options{})
}
