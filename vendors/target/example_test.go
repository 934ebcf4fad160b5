package target_test

import (
	"fmt"
	"log"
	"strings"

	"github.com/tarry-go/tarry/vendors/target"
)

func Example() {
	file := strings.NewReader("Owner;Host\nweb;WWW.example.com.\nlab;192.0.2.1-50\nlab;192.0.2.0/23\n")
	texts, err := target.Read(file, "assets.csv")
	if err != nil {
		log.Fatal(err)
	}
	allowed, err := target.NewAllowList([]string{"*.example.com", "192.0.2.0/24"})
	if err != nil {
		log.Fatal(err)
	}
	for _, text := range texts {
		if err := allowed.Check(text); err != nil {
			fmt.Println(err)
		} else if t, err := target.Parse(text); err == nil {
			fmt.Println(t.Kind, t)
		}
	}
	// Output:
	// host name www.example.com
	// IP range 192.0.2.1-192.0.2.50
	// target "192.0.2.0/23": some or all of its addresses are not in allow_targets
}
