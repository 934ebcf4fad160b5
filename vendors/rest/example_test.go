package rest_test

import (
	"context"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"

	"github.com/tarry-go/tarry/vendors"
	"github.com/tarry-go/tarry/vendors/rest"
)

func ExampleNew() {
	api := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { io.WriteString(w, "{}") }))
	defer api.Close()
	url, token := api.URL, "s3cret-token"

	scanner, err := rest.New(rest.Config{
		Settings: vendors.Settings{URL: url, MaxTasks: 10, AllowTargets: []string{"*.example.com"}},
		Headers:  map[string]string{"Authorization": "Bearer " + token},
		Scan: rest.Scan{
			Create: rest.Create{Call: rest.Call{Post: "/scans", JSON: map[string]string{"target": "{target}"}}, ID: "id"},
			Poll:   rest.Poll{Call: rest.Call{Get: "/scans/{id}"}, Status: "status", Done: []string{"done"}},
		},
		Result: &rest.Result{Call: rest.Call{Get: "/scans/{scan_id}/result"}, Items: "findings"},
	})
	if err != nil {
		log.Fatal(err)
	}
	acme, err := vendors.New("acme", scanner) // give acme.Workflows() to a worker
	if err != nil {
		log.Fatal(err)
	}

	fmt.Println(acme.Scan.Name(), acme.ScanAll.Name())
	fmt.Println("check:", acme.Check(context.Background()))
	fmt.Println("allowed:", acme.Accept(vendors.Scan{Target: "www.example.com"}) == nil)
	fmt.Println("allowed:", acme.Accept(vendors.Scan{Target: "www.example.net"}) == nil)
	// Output:
	// scan:acme scan-all:acme
	// check: <nil>
	// allowed: true
	// allowed: false
}
