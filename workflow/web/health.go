package web

import (
	"fmt"
	"net/http"

	"github.com/tarry-go/tarry/workflow"
)

// Live answers 200 for as long as the process serves. A worker rides out
// database outages by itself, so they are no reason to restart it.
func Live() http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") })
}

// Ready answers 200 while the worker holds its lease, and otherwise 503 with the cause.
func Ready(worker *workflow.Worker) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if err := worker.Health(); err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
			return
		}
		fmt.Fprintln(w, "ok")
	})
}
