package vendors

import (
	"context"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"time"
)

// thawed is a context whose deadline has passed, and whose timer has yet to fire.
type thawed struct{ context.Context }

func (thawed) Deadline() (time.Time, bool) { return time.Now().Add(-time.Second), true }

func TestNothingIsSentAfterTheDeadline(t *testing.T) {
	var requests atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { requests.Add(1) }))
	defer server.Close()
	client, err := NewClient(Config{Settings: Settings{URL: server.URL}}, Protocol{})
	if err != nil {
		t.Fatal(err)
	}
	create := Request{Method: http.MethodPost, Path: "/scans"}
	for _, ctx := range []context.Context{t.Context(), thawed{t.Context()}, t.Context()} {
		_, late := ctx.(thawed)
		if _, err := client.Do(ctx, create); (err != nil) != late {
			t.Errorf("late is %t, and the error %v", late, err)
		}
	}
	if requests.Load() != 2 {
		t.Errorf("the vendor got %d requests, want 2", requests.Load())
	}
}
