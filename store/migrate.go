package store

import (
	"context"
	"embed"
	"fmt"
	"io/fs"

	"github.com/jackc/pgx/v5"
)

const oldestPostgres = 140000

//go:embed migrations/*.sql
var migrations embed.FS

// Migrate sets up an empty database and, if upgrade is set, brings an older
// schema up to date. It refuses any other schema that is not this program's.
// Several processes may call it at once.
func (s *Store) Migrate(ctx context.Context, upgrade bool) (from, to int, err error) {
	files, err := fs.Glob(migrations, "migrations/*.sql")
	if err != nil {
		return 0, 0, err
	}
	to = len(files)
	quick, cancel := context.WithTimeout(ctx, quickTimeout)
	defer cancel()
	if from, err = s.version(quick, s.pool); err != nil || from == to {
		return from, to, err
	}
	ctx, cancel = context.WithTimeout(ctx, bulkTimeout)
	defer cancel()
	err = pgx.BeginTxFunc(ctx, s.pool, pgx.TxOptions{IsoLevel: pgx.ReadCommitted}, func(tx pgx.Tx) error {
		if _, err := tx.Exec(ctx, `SELECT pg_advisory_xact_lock(hashtext('tarry migration'), hashtext($1))`, s.schema); err != nil {
			return err
		}
		switch from, err = s.version(ctx, tx); {
		case err != nil:
			return err
		case from > to:
			return fmt.Errorf("schema %q is at version %d, and this program knows only up to %d: use a newer Tarry", s.schema, from, to)
		case from > 0 && from < to && !upgrade:
			return fmt.Errorf("schema %q is at version %d, and this program needs %d: run `tarry migrate` or start a worker", s.schema, from, to)
		}
		return s.apply(ctx, tx, files, from)
	})
	return from, to, err
}

func (s *Store) version(ctx context.Context, db sender) (version int, err error) {
	var server int
	var exists bool
	var encoding string
	b := s.batch()
	scanInto(b.add(`
		SELECT current_setting('server_version_num')::int, current_setting('server_encoding'),
		       EXISTS (SELECT FROM pg_tables WHERE schemaname = $1 AND tablename = 'migrations')`, s.schema),
		&server, &encoding, &exists)
	switch err := b.send(ctx, db); {
	case err != nil:
		return 0, fmt.Errorf("reach the database: %w", err)
	case server < oldestPostgres:
		return 0, fmt.Errorf("the database is Postgres %d, and Tarry needs %d or later", server/10000, oldestPostgres/10000)
	case encoding != "UTF8" && encoding != "SQL_ASCII":
		return 0, fmt.Errorf("the database's encoding is %s, and Tarry needs UTF8", encoding)
	case !exists:
		return 0, nil
	}
	scanInto(b.add(`SELECT coalesce(max(tarry_version), 0) FROM tarry.migrations`), &version)
	if err := b.send(ctx, db); err != nil {
		return 0, fmt.Errorf("read the version of schema %q: %w", s.schema, err)
	}
	return version, nil
}

func (s *Store) apply(ctx context.Context, tx pgx.Tx, files []string, from int) error {
	script := ""
	if from == 0 {
		// CREATE SCHEMA IF NOT EXISTS needs a right that the owner of an existing schema may lack.
		script = fmt.Sprintf(`
			DO $$ BEGIN IF to_regnamespace('"%[1]s"') IS NULL THEN CREATE SCHEMA "%[1]s"; END IF; END $$;
			CREATE TABLE tarry.migrations (tarry_version integer PRIMARY KEY, at timestamptz NOT NULL DEFAULT now());`, s.schema)
	}
	for i := from; i < len(files); i++ {
		text, err := migrations.ReadFile(files[i])
		if err != nil {
			return err
		}
		script += fmt.Sprintf("\n%s\nINSERT INTO tarry.migrations VALUES (%d);", text, i+1)
	}
	if _, err := tx.Conn().PgConn().Exec(ctx, s.sql(script)).ReadAll(); err != nil {
		return fmt.Errorf("set up schema %q: %w", s.schema, err)
	}
	return nil
}
