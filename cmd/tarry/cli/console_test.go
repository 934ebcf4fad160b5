package cli

import (
	"bufio"
	"context"
	"io"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"strings"
	"testing"

	"github.com/tarry-go/tarry/store/pgtest"
)

func TestConsolePrintsTheURLThatSignsIn(t *testing.T) {
	t.Parallel()
	stdout, printed := io.Pipe()
	var stderr strings.Builder
	cmd := Command(Options{})
	cmd.SetArgs([]string{"console", "--addr", ":0", "--read-only", "--database-url", pgtest.URL(t)})
	cmd.SetOut(printed)
	cmd.SetErr(&stderr)
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	done := make(chan error, 1)
	go func() {
		done <- cmd.ExecuteContext(ctx)
		printed.Close()
	}()

	line, err := bufio.NewReader(stdout).ReadString('\n')
	if err != nil {
		t.Fatalf("nothing was printed: %v", <-done)
	}
	address, err := url.Parse(strings.TrimSpace(line))
	if err != nil || address.Hostname() != "127.0.0.1" {
		t.Fatalf("the first line is %q", line)
	}
	jar, _ := cookiejar.New(nil)
	client := &http.Client{Jar: jar, Transport: &http.Transport{DisableKeepAlives: true}}
	base := ""
	for _, step := range []struct {
		method, path string
		want         int
	}{{"GET", "/runs", 401}, {"GET", address.RequestURI(), 200}, {"GET", "/runs", 200}, {"POST", "/runs/1/cancel", 403}} {
		request, _ := http.NewRequestWithContext(ctx, step.method, "http://"+address.Host+base+step.path, nil)
		reply, err := client.Do(request)
		if err != nil {
			t.Fatal(err)
		}
		if reply.Body.Close(); reply.StatusCode != step.want {
			t.Errorf("%s %s: status %d, want %d", step.method, step.path, reply.StatusCode, step.want)
		}
		if step.path == address.RequestURI() {
			base = strings.TrimSuffix(reply.Request.URL.Path, "/")
		}
	}
	stop()
	if err := <-done; err != nil || strings.Contains(stderr.String(), address.Query().Get("token")) {
		t.Errorf("it returned %v after logging %q", err, stderr.String())
	}
}
