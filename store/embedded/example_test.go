package embedded_test

import (
	"context"
	"fmt"
	"log"

	"github.com/jackc/pgx/v5"

	"github.com/tarry-go/tarry/store/embedded"
)

func ExampleOpen() {
	ctx := context.Background()
	server, err := embedded.Open(ctx, embedded.Options{Throwaway: true})
	if err != nil {
		log.Fatal(err)
	}
	defer server.Close()
	conn, err := pgx.Connect(ctx, server.URL())
	if err != nil {
		log.Fatal(err)
	}
	defer conn.Close(ctx)

	fmt.Println(conn.Ping(ctx))
	// Output: <nil>
}
