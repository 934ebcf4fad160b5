package main

import (
	"fmt"
	"os"
	"slices"
	"testing"
)

// host is as much of a test as package pgtest needs, for use outside of one.
type host struct {
	testing.TB
	cleanups []func()
}

func (h *host) Helper() {}

func (h *host) Cleanup(f func()) { h.cleanups = append(h.cleanups, f) }

func (h *host) TempDir() string {
	dir, err := os.MkdirTemp("", "tarry-chaos-")
	if err != nil {
		h.Fatal(err)
	}
	h.Cleanup(func() { _ = os.RemoveAll(dir) })
	return dir
}

func (h *host) Fatalf(format string, args ...any) { h.Fatal(fmt.Sprintf(format, args...)) }

func (h *host) Fatal(args ...any) {
	fmt.Fprintln(os.Stderr, "chaos:", fmt.Sprint(args...))
	h.close()
	os.Exit(1)
}

func (h *host) close() {
	cleanups := h.cleanups
	h.cleanups = nil
	for _, f := range slices.Backward(cleanups) {
		f()
	}
}
