package main

import (
	"context"
	"errors"
	"fmt"
	"net/url"

	"github.com/jackc/pgx/v5"
	"github.com/prometheus/procfs"

	"github.com/tarry-go/tarry/store/embedded"
	"github.com/tarry-go/tarry/workflow"
)

// database is the Postgres server that every system uses.
type database struct {
	server     *embedded.Server
	admin      *pgx.Conn
	postmaster int
}

func openDatabase(ctx context.Context, dir string) (_ *database, err error) {
	d := new(database)
	// No checkpoint falls inside a short measurement.
	settings := map[string]string{"shared_buffers": "512MB", "max_wal_size": "8GB", "checkpoint_timeout": "30min"}
	if d.server, err = embedded.Open(ctx, embedded.Options{Dir: dir, Settings: settings}); err != nil {
		return nil, err
	}
	if d.admin, err = pgx.Connect(ctx, d.server.URL()); err != nil {
		return nil, errors.Join(err, d.server.Close())
	}
	backend, err := procfs.NewProc(int(d.admin.PgConn().PID()))
	if err == nil {
		var stat procfs.ProcStat
		stat, err = backend.Stat()
		d.postmaster = stat.PPID
	}
	if err != nil {
		d.close()
		return nil, err
	}
	return d, nil
}

func (d *database) close() {
	_ = d.admin.Close(context.Background())
	_ = d.server.Crash() // its data is about to be removed
}

func (d *database) describe(ctx context.Context) (text string, err error) {
	err = d.admin.QueryRow(ctx, `
		SELECT 'Postgres ' || split_part(current_setting('server_version'), ' ', 1) || ' on loopback TCP, with ' ||
		       string_agg(name || ' ' || current_setting(name), ', ') || '.'
		FROM unnest(ARRAY['fsync', 'synchronous_commit', 'shared_buffers', 'max_wal_size', 'checkpoint_timeout']) name`).Scan(&text)
	return text, err
}

// fresh replaces the last measurement's database with an empty one.
func (d *database) fresh(ctx context.Context) (*url.URL, error) {
	for _, statement := range []string{`DROP DATABASE IF EXISTS bench WITH (FORCE)`, `CREATE DATABASE bench`} {
		if _, err := d.admin.Exec(ctx, statement); err != nil {
			return nil, err
		}
	}
	u, err := url.Parse(d.server.URL())
	if err != nil {
		return nil, errors.New("the server's URL is not valid")
	}
	u.Path = "/bench"
	return u, nil
}

// prepareTarry makes Tarry's schema, with some finished runs in it. They have
// no tasks, history or outputs, which are only ever looked up by run.
func prepareTarry(ctx context.Context, url string, conn *pgx.Conn, finished int) error {
	client, err := workflow.Connect(ctx, workflow.Config{URL: url})
	if err != nil {
		return err
	}
	if client.Close(); finished == 0 {
		return nil
	}
	_, err = conn.Exec(ctx, `
		INSERT INTO tarry.runs (workflow, state, step, begun, version, ended_at, input, data)
		SELECT $1, 'succeeded', 'report', true, 8, now(), format('{"target":"old-%s.example.test"}', n)::json,
		       format('{"target":"old-%1$s.example.test","ids":{"scan":"%1$s","report":"%1$s"}}', n)::json
		FROM generate_series(1, $2::int) n`, "scan:"+vendorName, finished)
	if err == nil {
		_, err = conn.Exec(ctx, `VACUUM ANALYZE tarry.runs`) // as autovacuum would have long ago
	}
	return err
}

// usage returns the server's CPU seconds, ended processes included, and its place in the WAL.
func (d *database) usage(ctx context.Context) (cpu, wal float64, err error) {
	if err := d.admin.QueryRow(ctx, `SELECT (pg_current_wal_insert_lsn() - '0/0')::float8`).Scan(&wal); err != nil {
		return 0, 0, err
	}
	procs, err := procfs.AllProcs()
	if err != nil {
		return 0, 0, fmt.Errorf("read the server's CPU time: %w", err)
	}
	for _, proc := range procs {
		if stat, err := proc.Stat(); err == nil && (stat.PID == d.postmaster || stat.PPID == d.postmaster) {
			stat.UTime, stat.STime = stat.UTime+uint(stat.CUTime), stat.STime+uint(stat.CSTime)
			cpu += stat.CPUTime()
		}
	}
	return cpu, wal, nil
}
