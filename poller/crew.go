package poller

import (
	"slices"
	"sync"
	"time"
)

// linger is the least time that a goroutine, and the stack it has grown, waits for more work.
const linger = 200 * time.Millisecond

// crew runs functions on goroutines that it keeps for a moment.
type crew struct {
	mu   sync.Mutex
	idle []chan func() // the last is the one most likely to be in a cache
	// spare is how many have been idle ever since the timer was set.
	spare int
	timed bool
}

func (c *crew) start(job func()) {
	c.mu.Lock()
	last := len(c.idle) - 1
	if last < 0 {
		c.mu.Unlock()
		go c.serve(job)
		return
	}
	jobs := c.idle[last]
	c.idle, c.spare = c.idle[:last], min(c.spare, last)
	c.mu.Unlock()
	jobs <- job
}

func (c *crew) serve(job func()) {
	for jobs := make(chan func(), 1); job != nil; job = <-jobs {
		job()
		c.mu.Lock()
		c.idle = append(c.idle, jobs)
		c.watch()
		c.mu.Unlock()
	}
}

func (c *crew) watch() {
	if !c.timed && len(c.idle) > 0 {
		c.timed, c.spare = true, len(c.idle)
		time.AfterFunc(linger, c.dismiss)
	}
}

func (c *crew) dismiss() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, jobs := range c.idle[:c.spare] {
		close(jobs)
	}
	c.idle, c.spare, c.timed = slices.Delete(c.idle, 0, c.spare), 0, false
	c.watch()
}
