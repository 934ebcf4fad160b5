package workflow

import (
	"context"
	"errors"
	"fmt"
	"io"
	"iter"

	"github.com/tarry-go/tarry/store"
)

const recordsPage = 1000

var errChanged = errors.New("it was pruned or retried while it was being read")

// Records returns the records of one kind from runs and their descendants, by
// run and then in the order they were emitted. It holds no connection between pages.
func (c *Client) Records(ctx context.Context, kind string, runIDs ...int64) iter.Seq2[Record, error] {
	return func(yield func(Record, error) bool) {
		sources, err := c.store.Sources(ctx, runIDs, kind)
		if err != nil {
			yield(Record{}, err)
			return
		}
		for spans, size := range pages(sources) {
			records, err := c.store.Records(ctx, spans)
			if err == nil && int64(len(records)) != size {
				err = fmt.Errorf("run %d: %w", spans[0].RunID, errChanged)
			}
			if err != nil {
				yield(Record{}, err)
				return
			}
			for _, r := range records {
				if !yield(Record{r.RunID, kind, r.Class, r.Subject, r.Data, r.Raw}, nil) {
					return
				}
			}
		}
	}
}

// pages cuts and joins sources into pages, and gives the number of records in each.
func pages(sources []store.Source) iter.Seq2[[]store.Span, int64] {
	return func(yield func([]store.Span, int64) bool) {
		var page []store.Span
		var size int64
		for _, source := range sources {
			for from := int64(0); from < source.Size; {
				to := min(source.Size, from+recordsPage-size)
				page = append(page, store.Span{RunID: source.RunID, Token: source.Token, From: from, To: to})
				size, from = size+to-from, to
				if size == recordsPage {
					if !yield(page, size) {
						return
					}
					page, size = nil, 0
				}
			}
		}
		if size > 0 {
			yield(page, size)
		}
	}
}

// CountRecords counts the records of one kind in runs and their descendants, by Class.
func (c *Client) CountRecords(ctx context.Context, kind string, runIDs ...int64) (map[string]int64, error) {
	counts, err := c.store.CountRecords(ctx, runIDs, kind)
	byClass := make(map[string]int64, len(counts))
	for _, count := range counts {
		byClass[count.Class] = count.N
	}
	return byClass, err
}

// Missing returns the runs that have contributed nothing to [Client.Records]:
// those in the trees that have no children, and in which no step has emitted or
// declared the kind.
func (c *Client) Missing(ctx context.Context, kind string, runIDs ...int64) ([]Run, error) {
	if unknown, err := c.store.Unknown(ctx, runIDs); err != nil {
		return nil, err
	} else if len(unknown) > 0 {
		return nil, fmt.Errorf("run %d %w", unknown[0].ID, ErrNotFound)
	}
	return runsOf(c.store.Missing(ctx, runIDs, kind))
}

// File is a stored file, open for reading. It needs no closing.
type File struct {
	Name, ContentType string
	Size              int64

	next   func() ([]byte, error)
	unread []byte
}

// OpenFile opens a file that a step of the run saved, or returns [ErrNotFound].
// Reading uses ctx too.
func (c *Client) OpenFile(ctx context.Context, runID int64, name string) (*File, error) {
	stored, err := c.store.File(ctx, runID, name)
	if errors.Is(err, ErrNotFound) {
		return nil, fmt.Errorf("file %q of run %d %w", name, runID, err)
	} else if err != nil {
		return nil, err
	}
	var n, read int64
	next := func() (piece []byte, err error) {
		switch stored.Size - read {
		case 0:
			return nil, io.EOF
		case int64(len(stored.Tail)):
			piece = stored.Tail
		default:
			if piece, err = c.store.Chunk(ctx, runID, stored.Token, n); errors.Is(err, ErrNotFound) {
				return nil, fmt.Errorf("file %q of run %d: %w", name, runID, errChanged)
			} else if err != nil {
				return nil, err
			}
		}
		n, read = n+1, read+int64(len(piece))
		return piece, nil
	}
	return &File{Name: name, ContentType: stored.ContentType, Size: stored.Size, next: next}, nil
}

func (f *File) Read(p []byte) (n int, err error) {
	if len(f.unread) == 0 {
		f.unread, err = f.next()
	}
	n = copy(p, f.unread)
	f.unread = f.unread[n:]
	return n, err
}
