package store

import "context"

// Output is a step's records of one kind, or one file. It carries whatever
// [Store.Spill] has not written already.
type Output struct {
	Token, Size       int64
	IsFile            bool
	Step              string
	Name, ContentType string
	Tail              []byte
	Records           []Record
}

// Record is one row of an output.
type Record struct {
	RunID, Token, N int64
	Class, Subject  string
	Data, Raw       []byte
}

func (b *batch) outputs(changes []*Change) {
	var records []Record
	var versions []int32
	for _, c := range changes {
		if len(c.Discard) > 0 {
			b.add(`DELETE FROM tarry.outputs WHERE run_id = $1 AND step = ANY ($2)`, c.ID, c.Discard)
			b.add(`UPDATE tarry.fanouts SET current = false WHERE run_id = $1 AND step = ANY ($2)`, c.ID, c.Discard)
			b.sweepOutputs(c.ID)
		}
		for _, o := range c.Outputs {
			records = append(records, o.Records...)
			versions = append(versions, c.Version)
		}
	}
	os := gather(changes, func(c *Change) []Output { return c.Outputs })
	if len(os) == 0 {
		return
	}
	b.add(`
		INSERT INTO tarry.outputs (run_id, version, token, size, is_file, step, name, content_type, tail)
		SELECT * FROM unnest($1::bigint[], $2::int[], $3::bigint[], $4::bigint[], $5::bool[], $6::text[], $7::text[], $8::text[], $9::bytea[])`,
		runsOf(os), versions,
		field(os, func(o *Output) int64 { return o.Token }),
		field(os, func(o *Output) int64 { return o.Size }),
		field(os, func(o *Output) bool { return o.IsFile }),
		field(os, func(o *Output) string { return o.Step }),
		field(os, func(o *Output) string { return o.Name }),
		field(os, func(o *Output) string { return o.ContentType }),
		field(os, func(o *Output) []byte { return o.Tail }))
	b.records(records)
}

func (b *batch) records(rs []Record) {
	if len(rs) == 0 {
		return
	}
	b.add(`
		INSERT INTO tarry.records (run_id, token, n, class, subject, data, raw)
		SELECT * FROM unnest($1::bigint[], $2::bigint[], $3::bigint[], $4::text[], $5::text[], $6::json[], $7::bytea[])`,
		column(rs, func(r Record) int64 { return r.RunID }),
		column(rs, func(r Record) int64 { return r.Token }),
		column(rs, func(r Record) int64 { return r.N }),
		column(rs, func(r Record) string { return r.Class }),
		column(rs, func(r Record) string { return r.Subject }),
		column(rs, func(r Record) []byte { return r.Data }),
		column(rs, func(r Record) []byte { return r.Raw }))
}

// Chunk is one piece of a file.
type Chunk struct {
	RunID, Token, N int64
	Data            []byte
}

// Spill writes records and chunks that do not count yet.
func (s *Store) Spill(ctx context.Context, records []Record, chunks ...Chunk) error {
	b := s.batch()
	b.Queue(durable)
	b.records(records)
	for _, c := range chunks {
		b.add(`INSERT INTO tarry.chunks (run_id, token, n, data) VALUES ($1, $2, $3, $4)`, c.RunID, c.Token, c.N, c.Data)
	}
	return b.run(ctx, 3*quickTimeout)
}

// DropSpills deletes what earlier attempts at a step have spilled. The check of
// the holder shares a snapshot with the deletes, so a worker that has lost the
// run cannot delete what its successor is writing.
func (s *Store) DropSpills(ctx context.Context, worker, run int64, version int32) error {
	b := s.keyed()
	b.add(dropSpills+` AND worker_id = $2 AND version = $3)`+dropUnnamed, run, worker, version)
	return b.run(ctx, bulkTimeout)
}

func (b *batch) sweepOutputs(run int64) { b.add(dropSpills+`)`+dropUnnamed, run) }

const (
	dropSpills = `
WITH run AS (SELECT ARRAY(SELECT token FROM tarry.outputs WHERE run_id = $1) AS named FROM tarry.runs WHERE id = $1`
	dropUnnamed = `,
records AS (DELETE FROM tarry.records USING run WHERE run_id = $1 AND token <> ALL (named))
DELETE FROM tarry.chunks USING run WHERE run_id = $1 AND token <> ALL (named)`
)

// tree lists the runs in $1 and their descendants, each once, except those that a retry has replaced.
const tree = `
WITH RECURSIVE tree(id) AS (
    SELECT unnest($1::bigint[])
    UNION
    SELECT r.id FROM tree,
    LATERAL (SELECT run_id, seq FROM tarry.fanouts WHERE run_id = tree.id AND current OFFSET 0) f,
    LATERAL (SELECT id FROM tarry.runs WHERE parent_id = f.run_id AND parent_seq = f.seq OFFSET 0) r)`

// Source is one output of records.
type Source struct{ RunID, Token, Size int64 }

// Sources lists the outputs of one kind in runs and their descendants.
func (s *Store) Sources(ctx context.Context, runs []int64, kind string) ([]Source, error) {
	return query[Source](ctx, s.keyed(), tree+`
		SELECT o.run_id, o.token, o.size FROM tree, LATERAL (SELECT * FROM tarry.outputs WHERE run_id = tree.id OFFSET 0) o
		WHERE o.name = $2 AND NOT o.is_file AND o.size > 0 ORDER BY o.run_id, o.version, o.token`, runs, kind)
}

// Span is some records of a source: those from From up to but not including To.
type Span struct{ RunID, Token, From, To int64 }

// Records returns the records of the spans, in order.
func (s *Store) Records(ctx context.Context, spans []Span) ([]Record, error) {
	return query[Record](ctx, s.keyed(), `
		SELECT r.* FROM unnest($1::bigint[], $2::bigint[], $3::bigint[], $4::bigint[]) u(run_id, token, low, high),
		LATERAL (SELECT run_id, token, n, class, subject, data, raw FROM tarry.records
		         WHERE run_id = u.run_id AND token = u.token AND n >= u.low AND n < u.high ORDER BY n OFFSET 0) r`,
		column(spans, func(s Span) int64 { return s.RunID }), column(spans, func(s Span) int64 { return s.Token }),
		column(spans, func(s Span) int64 { return s.From }), column(spans, func(s Span) int64 { return s.To }))
}

// Missing lists the runs of some trees that have neither children nor an output of the kind.
func (s *Store) Missing(ctx context.Context, runs []int64, kind string) ([]Status, error) {
	return query[Status](ctx, s.keyed(), tree+`,
		r AS (SELECT r.* FROM tree, LATERAL (SELECT * FROM tarry.runs WHERE id = tree.id OFFSET 0) r
		      WHERE NOT EXISTS (SELECT FROM tarry.outputs WHERE run_id = r.id AND name = $2 AND NOT is_file OFFSET 0)
		        AND NOT EXISTS (SELECT FROM tarry.fanouts WHERE run_id = r.id AND current OFFSET 0))`+statusColumns+` ORDER BY r.id`, runs, kind)
}

// Unknown returns those of the ids that are no run's.
func (s *Store) Unknown(ctx context.Context, ids []int64) ([]struct{ ID int64 }, error) {
	return query[struct{ ID int64 }](ctx, s.keyed(), `
		SELECT id FROM unnest($1::bigint[]) u(id) WHERE NOT EXISTS (SELECT FROM tarry.runs WHERE id = u.id OFFSET 0)`, ids)
}

// Count is how many records are of one class.
type Count struct {
	Class string
	N     int64
}

// CountRecords counts the records of one kind in runs and their descendants.
func (s *Store) CountRecords(ctx context.Context, runs []int64, kind string) ([]Count, error) {
	return query[Count](ctx, s.keyed(), tree+`
		SELECT r.class, count(*) FROM tree, LATERAL (SELECT * FROM tarry.outputs WHERE run_id = tree.id OFFSET 0) o,
		LATERAL (SELECT class FROM tarry.records WHERE run_id = o.run_id AND token = o.token OFFSET 0) r
		WHERE o.name = $2 AND NOT o.is_file GROUP BY 1`, runs, kind)
}

// File is a stored file's description and last bytes.
type File struct {
	Token, Size int64
	ContentType string
	Tail        []byte
}

// File returns the latest file of that name in a run.
func (s *Store) File(ctx context.Context, run int64, name string) (File, error) {
	files, err := query[File](ctx, s.batch(), `
		SELECT token, size, content_type, tail FROM tarry.outputs
		WHERE run_id = $1 AND name = $2 AND is_file ORDER BY version DESC LIMIT 1`, run, name)
	return only(files, err)
}

// Chunk returns the nth piece of a file.
func (s *Store) Chunk(ctx context.Context, run, token, n int64) ([]byte, error) {
	chunk, err := only(query[struct{ Data []byte }](ctx, s.batch(),
		`SELECT data FROM tarry.chunks WHERE run_id = $1 AND token = $2 AND n = $3`, run, token, n))
	return chunk.Data, err
}

func only[T any](rows []T, err error) (row T, _ error) {
	if err != nil {
		return row, err
	}
	if len(rows) == 0 {
		return row, ErrNotFound
	}
	return rows[0], nil
}
