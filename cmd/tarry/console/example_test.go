package console_test

import (
	"context"
	"log"
	"net/http"
	"os"

	"github.com/tarry-go/tarry/cmd/tarry/console"
	"github.com/tarry-go/tarry/workflow"
)

// signedInOperator stands for a program's own login.
func signedInOperator(*http.Request) (name string, ok bool) { return "", false }

func ExampleNew() {
	client, err := workflow.Connect(context.Background(), workflow.Config{URL: os.Getenv("DATABASE_URL")})
	if err != nil {
		log.Fatal(err)
	}
	defer client.Close()
	mux := http.NewServeMux()

	handler, err := console.New(client, console.Config{
		Path:  "/ops/tarry",
		Hosts: []string{"admin.example.com"},
		User:  signedInOperator, // func(*http.Request) (name string, ok bool)
	})
	if err != nil {
		log.Fatal(err)
	}
	mux.Handle("/ops/tarry/", handler)
}
