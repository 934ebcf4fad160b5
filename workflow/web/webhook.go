package web

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"

	"github.com/go-resty/resty/v2"

	"github.com/tarry-go/tarry/workflow"
)

// Webhook posts each [workflow.Notice] as JSON, until it gets a 2xx. Redirects
// are not followed. The URL and headers count as secrets, and are never stored or logged.
type Webhook struct {
	Name    string            `yaml:"name"`
	URL     string            `yaml:"url"`
	Headers map[string]string `yaml:"headers"`
	// Secret, if set, signs the body: the header Tarry-Signature is "sha256=" and its HMAC in hex.
	Secret string `yaml:"secret"`
	// Children is as in [workflow.Hook].
	Children bool `yaml:"children"`
}

// Hook returns the webhook as a hook for a worker.
func (w Webhook) Hook() (workflow.Hook, error) {
	if u, err := url.Parse(w.URL); err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
		return workflow.Hook{}, fmt.Errorf("webhook %q: its url must begin with https:// or http:// and name a host", w.Name)
	}
	client := resty.NewWithClient(&http.Client{
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}).SetHeader("Content-Type", "application/json").SetHeaders(w.Headers).SetDoNotParseResponse(true).SetDisableWarn(true)
	notify := func(ctx context.Context, notice workflow.Notice) error { return w.post(ctx, client, notice) }
	return workflow.Hook{Name: w.Name, Children: w.Children, Notify: notify}, nil
}

func (w Webhook) post(ctx context.Context, client *resty.Client, notice workflow.Notice) error {
	body, err := json.Marshal(notice)
	if err != nil {
		return err
	}
	request := client.R().SetContext(ctx).SetBody(body)
	if w.Secret != "" {
		request.SetHeader("Tarry-Signature", "sha256="+sign([]byte(w.Secret), body))
	}
	reply, err := request.Post(w.URL)
	if withURL, ok := errors.AsType[*url.Error](err); ok {
		err = withURL.Err
	}
	if err != nil {
		return err
	}
	defer reply.RawBody().Close()
	_, _ = io.CopyN(io.Discard, reply.RawBody(), 4<<10) // only so that the connection can be used again
	if !reply.IsSuccess() {
		return fmt.Errorf("status %d", reply.StatusCode())
	}
	return nil
}
