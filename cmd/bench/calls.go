package main

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"time"

	"github.com/go-resty/resty/v2"
	"github.com/jackc/pgx/v5/pgxpool"
)

// task is the collection that a job at the vendor belongs to.
type task string

const (
	scanTask   task = "/scans"
	reportTask task = "/reports"
)

// calls is the vendor's API, for the floor and the peers.
type calls struct{ client *resty.Client }

// newCalls keeps every connection for reuse, as Tarry's own client does.
func newCalls(a assignment) calls {
	transport := &http.Transport{
		MaxConnsPerHost:     a.concurrency(),
		MaxIdleConnsPerHost: a.concurrency(),
		IdleConnTimeout:     90 * time.Second,
	}
	return calls{resty.NewWithClient(&http.Client{Transport: transport}).SetBaseURL(a.VendorURL)}
}

func checked(reply *resty.Response, err error) ([]byte, error) {
	if err != nil {
		return nil, err
	}
	if !reply.IsSuccess() {
		return nil, fmt.Errorf("%s: %s", reply.Request.URL, reply.Status())
	}
	return reply.Body(), nil
}

func decoded[T any](reply *resty.Response, err error) (v T, _ error) {
	body, err := checked(reply, err)
	if err != nil {
		return v, err
	}
	return v, json.Unmarshal(body, &v)
}

// create starts the scan of a target, or the report of a scan id.
func (c calls) create(ctx context.Context, t task, subject, key string) (id string, err error) {
	body := struct {
		Target string `json:"target,omitempty"`
		ScanID string `json:"scan_id,omitempty"`
		Name   string `json:"name"`
	}{Name: key}
	if t == scanTask {
		body.Target = subject
	} else {
		body.ScanID = subject
	}
	reply, err := decoded[struct{ ID string }](c.client.R().SetContext(ctx).SetBody(body).Post(string(t)))
	return reply.ID, err
}

func (c calls) poll(ctx context.Context, t task, id string) (done bool, err error) {
	reply, err := decoded[struct{ Status string }](c.client.R().SetContext(ctx).Get(string(t) + "/" + id))
	return reply.Status == "done", err
}

type finding struct{ Title, Severity string }

// collect fetches a scan's findings or a report's file, and stores it in one
// statement that is safe to repeat. The floor has no pool, and stores nothing.
func (c calls) collect(ctx context.Context, t task, id string, pool *pgxpool.Pool) error {
	request := c.client.R().SetContext(ctx)
	if t == reportTask {
		file, err := checked(request.Get("/reports/" + id + "/download"))
		if err == nil && pool != nil {
			_, err = pool.Exec(ctx, `INSERT INTO reports VALUES ($1, $2) ON CONFLICT DO NOTHING`, id, file)
		}
		return err
	}
	result, err := decoded[struct{ Findings []finding }](request.Get("/scans/" + id + "/result"))
	if err != nil || pool == nil {
		return err
	}
	var titles, severities []string
	for _, f := range result.Findings {
		titles, severities = append(titles, f.Title), append(severities, f.Severity)
	}
	_, err = pool.Exec(ctx, `
		INSERT INTO findings
		SELECT $1, n, title, severity FROM unnest($2::text[], $3::text[]) WITH ORDINALITY AS f (title, severity, n)
		ON CONFLICT DO NOTHING`, id, titles, severities)
	return err
}

// peerConnections is enough for the peers' commits to share their flushes.
const peerConnections = 50

// peerStored counts the findings and the reports that a peer has stored.
const peerStored = `SELECT (SELECT count(*) FROM findings), (SELECT count(*) FROM reports)`

// openPeerPool connects a peer, and makes the tables that collect writes.
func openPeerPool(ctx context.Context, url string) (*pgxpool.Pool, error) {
	config, err := pgxpool.ParseConfig(url)
	if err != nil {
		return nil, err
	}
	config.MaxConns = peerConnections
	pool, err := pgxpool.NewWithConfig(ctx, config)
	if err != nil {
		return nil, err
	}
	_, err = pool.Exec(ctx, `
		CREATE TABLE findings (scan_id text, n bigint, title text, severity text, PRIMARY KEY (scan_id, n));
		CREATE TABLE reports (report_id text PRIMARY KEY, file bytea)`)
	return pool, err
}
