package workflow

import (
	"context"
	"sync"
	"time"

	"github.com/tarry-go/tarry/store"
)

const (
	largestBatch      = 1000
	largestBatchBytes = 8 << 20

	// News is written once it is newsDelay old, which also bounds how often one
	// run's is. At most largestBatch runs are told of every newsInterval.
	newsDelay    = time.Second
	newsInterval = 200 * time.Millisecond
)

// committer writes the changes that have gathered while it wrote the last ones.
type committer struct {
	wake chan struct{}

	mu      sync.Mutex
	waiting []*write
	news    []newsItem
}

type write struct {
	*store.Change
	done chan error
}

type newsItem struct {
	run *run
	at  time.Duration
}

// submit starts writing a change. Use [tenure.result] for how it went.
func (t *tenure) submit(c *store.Change) *write {
	w := &write{c, make(chan error, 1)}
	c.Written = false
	if c.Solitary() {
		go t.write(t.store, []*write{w})
		return w
	}
	t.committer.mu.Lock()
	t.committer.waiting = append(t.committer.waiting, w)
	t.committer.mu.Unlock()
	signal(t.committer.wake)
	return w
}

func (t *tenure) result(w *write) error {
	select {
	case err := <-w.done:
		return err
	case <-t.alive.Done():
		return errLost
	}
}

func (t *tenure) commitLoop() {
	tick := time.NewTicker(newsInterval)
	defer tick.Stop()
	for {
		select {
		case <-t.committer.wake:
			if batch := t.committer.next(); len(batch) > 0 {
				t.write(t.own, batch)
			}
		case <-tick.C:
			// On this goroutine, so that news never holds a row that a transition wants.
			t.tellNews(t.alive, t.own, newsDelay)
		case <-t.alive.Done():
			return
		}
	}
}

func (c *committer) next() []*write {
	c.mu.Lock()
	defer c.mu.Unlock()
	n := 0
	for size := 0; n < min(len(c.waiting), largestBatch) && size < largestBatchBytes; n++ {
		size += weight(c.waiting[n].Change)
	}
	batch := c.waiting[:n:n]
	if c.waiting = c.waiting[n:]; len(c.waiting) > 0 {
		signal(c.wake)
	} else {
		c.waiting = nil
	}
	return batch
}

func weight(c *store.Change) (size int) {
	if c.NewData {
		size = len(c.Data)
	}
	for _, o := range c.Outputs {
		size += len(o.Tail)
		for _, r := range o.Records {
			size += len(r.Data) + len(r.Raw) + recordOverhead
		}
	}
	if c.Spawn != nil {
		for _, input := range c.Spawn.Inputs {
			size += len(input)
		}
	}
	return size
}

func (t *tenure) write(s *store.Store, batch []*write) {
	changes := make([]*store.Change, len(batch))
	for i, w := range batch {
		changes[i] = w.Change
	}
	t.jumps.catchUp()
	began := uptime()
	woke, err := s.Commit(t.alive, t.id, changes)
	if o := t.config.Observer; o != nil {
		o.Committed(len(batch), uptime()-began, err)
	}
	if store.Invalid(err) && len(batch) > 1 {
		// The bad change must fail alone.
		t.write(s, batch[:len(batch)/2])
		t.write(s, batch[len(batch)/2:])
		return
	}
	if !rejected(err) {
		t.warn("cannot write to the database", err)
	}
	for _, w := range batch {
		w.done <- err
	}
	if woke {
		t.nudge()
	}
}

func (t *tenure) hasNews(r *run) {
	t.committer.mu.Lock()
	defer t.committer.mu.Unlock()
	t.committer.news = append(t.committer.news, newsItem{r, uptime()})
}

// tellNews writes one batch of the news that is old enough, and reports whether there may be more.
func (t *tenure) tellNews(ctx context.Context, s *store.Store, age time.Duration) bool {
	var rows []*store.Run
	var runs []*run
	for before := uptime() - age; len(rows) < largestBatch; {
		r := t.committer.nextNews(before)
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

func (c *committer) nextNews(before time.Duration) (r *run) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.news) == 0 || c.news[0].at > before {
		return nil
	}
	r, c.news[0].run = c.news[0].run, nil
	c.news = c.news[1:]
	return r
}
