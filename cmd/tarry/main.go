// Command tarry drives long remote jobs to their end, with all state in Postgres.
package main

import "github.com/tarry-go/tarry/cmd/tarry/cli"

func main() { cli.Main(cli.Options{}) }
