package workflow

import (
	"context"
	"sync"
	"time"

	"github.com/tarry-go/tarry/store"
)

const (
	// News is written once it is newsDelay old, which also bounds how often one
	// run's is. At most largestBatch runs are told of every newsInterval.
	newsDelay    = time.Second
	newsInterval = 200 * time.Millisecond
)

// newsQueue lists the runs that have news, oldest first.
type newsQueue struct {
	mu    sync.Mutex
	items []newsItem
}

type newsItem struct {
	run *run
	at  time.Duration
}

func (t *tenure) hasNews(r *run) {
	t.news.mu.Lock()
	defer t.news.mu.Unlock()
	t.news.items = append(t.news.items, newsItem{r, uptime()})
}

// tellNews writes one batch of the news that is old enough, and reports whether there may be more.
func (t *tenure) tellNews(ctx context.Context, s *store.Store, age time.Duration) bool {
	var rows []*store.Run
	var runs []*run
	for before := uptime() - age; len(rows) < largestBatch; {
		r := t.news.next(before)
		if r == nil {
			break
		}
		if row := r.takeNews(); row != nil {
			rows, runs = append(rows, row), append(runs, r)
		}
	}
	if len(rows) == 0 {
		return false
	}
	if err := s.Tell(ctx, t.id, rows); err != nil {
		for _, r := range runs {
			r.tell(func() {})
		}
		return false
	}
	return true
}

func (q *newsQueue) next(before time.Duration) (r *run) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.items) == 0 || q.items[0].at > before {
		return nil
	}
	r, q.items[0].run = q.items[0].run, nil
	q.items = q.items[1:]
	return r
}
