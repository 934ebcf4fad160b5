// Package store holds all of Tarry's SQL. It serves package workflow, and its
// Go API may change in any release; the stored data always carries over.
//
// migrations/001_schema.sql opens with a tour of the tables. A worker takes
// runs with [Store.Claim] and moves them with [Store.Commit]; everyone else
// reads, or appends with [Store.Send].
//
// Everything here works behind PgBouncer in transaction mode: names are
// qualified, and settings and locks last for one transaction.
package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
)

const (
	// DefaultSchema is the schema that the SQL in this package is written for.
	DefaultSchema = "tarry"

	// Every query has a deadline, as a half-open connection would hang for ever.
	quickTimeout = 10 * time.Second
	bulkTimeout  = 5 * time.Minute

	connectTimeout = 5 * time.Second
	pingTimeout    = 2 * time.Second
	poolSize       = 10
)

// ErrNotFound means that what was asked for does not exist.
var ErrNotFound = errors.New("not found")

var schemaName = regexp.MustCompile(`^[a-z_][a-z0-9_]{0,62}$`)

// Store is one schema in one database.
type Store struct {
	pool     *pgxpool.Pool
	ownsPool bool
	schema   string
	notifier *notifier
}

// Open uses the pool, or makes one for the URL if it is nil. It does not connect yet.
func Open(ctx context.Context, url string, pool *pgxpool.Pool, schema string) (*Store, error) {
	s := &Store{pool: pool, ownsPool: pool == nil, schema: cmp.Or(schema, DefaultSchema)}
	s.notifier = &notifier{store: s}
	if !schemaName.MatchString(s.schema) {
		return nil, fmt.Errorf("schema %q: a name has up to 63 lower-case letters, digits and underscores, and starts with no digit", schema)
	}
	if pool != nil {
		return s, nil
	}
	config, err := pgxpool.ParseConfig(url)
	if err != nil {
		// pgx's message quotes the URL, and cannot always tell where a bad one's password is.
		return nil, errors.New("the database URL is not valid: it looks like postgres://user:password@host:5432/database, with special characters percent-encoded")
	}
	if !strings.Contains(url, "default_query_exec_mode") {
		config.ConnConfig.DefaultQueryExecMode = pgx.QueryExecModeCacheDescribe
	}
	if !strings.Contains(url, "pool_max_conns") {
		config.MaxConns = poolSize
	}
	config.ConnConfig.ConnectTimeout = cmp.Or(config.ConnConfig.ConnectTimeout, connectTimeout)
	config.PingTimeout = cmp.Or(config.PingTimeout, pingTimeout)
	s.pool, err = pgxpool.NewWithConfig(context.WithoutCancel(ctx), config)
	return s, err
}

// Apart returns a store with n connections of its own, which other work cannot use up.
func (s *Store) Apart(ctx context.Context, n int32) (*Store, error) {
	config := s.pool.Config()
	config.MaxConns, config.MinConns, config.MinIdleConns = n, 0, 0
	config.ConnConfig.ConnectTimeout = cmp.Or(config.ConnConfig.ConnectTimeout, connectTimeout)
	config.PingTimeout = cmp.Or(config.PingTimeout, pingTimeout)
	pool, err := pgxpool.NewWithConfig(context.WithoutCancel(ctx), config)
	return &Store{pool: pool, ownsPool: true, schema: s.schema, notifier: s.notifier}, err
}

// Close closes the connections, unless they are the caller's.
func (s *Store) Close() {
	if s.notifier.store == s {
		s.notifier.senders.Wait()
	}
	if s.ownsPool {
		s.pool.Close()
	}
}

// sql puts the configured schema into a statement.
func (s *Store) sql(statement string) string {
	if s.schema == DefaultSchema {
		return statement
	}
	return strings.ReplaceAll(statement, DefaultSchema+".", `"`+s.schema+`".`)
}

// Invalid reports whether Postgres rejected what was sent, so that sending it again is no use.
func Invalid(err error) bool {
	e, ok := errors.AsType[*pgconn.PgError](err)
	return ok && (strings.HasPrefix(e.Code, "22") || strings.HasPrefix(e.Code, "23") || strings.HasPrefix(e.Code, "54"))
}

// Text makes s fit for a text column: valid UTF-8 with no NUL, cut to about limit bytes.
func Text(s string, limit int) string {
	if len(s) > limit {
		s = strings.ToValidUTF8(s[:limit], "") + "…"
	}
	return strings.ReplaceAll(strings.ToValidUTF8(s, "\uFFFD"), "\x00", "\uFFFD")
}
