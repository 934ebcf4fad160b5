//go:build !unix

package main

import (
	"errors"
	"os"
)

func setFrozen(*os.Process, bool) error { return errors.New("freezing a process needs Unix") }
