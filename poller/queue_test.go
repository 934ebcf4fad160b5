package poller_test

import (
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tarry-go/tarry/poller"
)

// drain pushes 0 to n-1 and returns the batches that Run got.
func drain(q *poller.Queue[int], n int) string {
	batches := make(chan string, n)
	q.Run = func(items []int) { batches <- fmt.Sprint(items) }
	for i := range n {
		q.Push(i)
	}
	time.Sleep(time.Minute)
	var all string
	for range len(batches) {
		all += <-batches
	}
	return all
}

func TestQueueBatchesInOrder(t *testing.T) {
	odd := func(n int) bool { return n%2 == 1 }
	refuse := func() (func(), bool) { return nil, false }
	for want, q := range map[string]*poller.Queue[int]{
		"[0][1][2][3][4][5][6]": {Size: 1},
		"[0 1 2][3 4 5][6]":     {Size: 1, Batch: 3},
		"[0 1 2 3 4 5 6]":       {Size: 4, Batch: 100},
		"[1 3][5]":              {Size: 1, Batch: 2, Take: odd},
		"":                      {Size: 2, Admit: refuse},
	} {
		bubble(t, func(t *testing.T) {
			if got := drain(q, 7); got != want {
				t.Errorf("got %s, want %s", got, want)
			}
		})
	}
}

func TestItemsThatArriveDuringAdmissionJoinTheBatch(t *testing.T) {
	bubble(t, func(t *testing.T) {
		var released atomic.Int32
		q := &poller.Queue[int]{Size: 1, Batch: 10, Admit: func() (func(), bool) {
			time.Sleep(time.Second)
			return func() { released.Add(1) }, true
		}}
		time.AfterFunc(time.Second/2, func() { q.Push(9) })
		if got := drain(q, 2); got != "[0 1 9]" || released.Load() != 1 {
			t.Errorf("got %s with %d releases", got, released.Load())
		}
	})
}

func TestAnItemThatJustMissesABatchDoesNotWaitForItsCall(t *testing.T) {
	bubble(t, func(t *testing.T) {
		var began atomic.Int32
		q := &poller.Queue[int]{Size: 2, Batch: 3}
		q.Run = func(items []int) { began.Add(int32(len(items))); time.Sleep(time.Minute) }
		q.Take = func(n int) bool {
			if n == 0 {
				q.Push(3)
			}
			return true
		}
		for n := range 3 {
			q.Push(n)
		}
		if time.Sleep(time.Second); began.Load() != 4 {
			t.Errorf("%d of 4 items have begun, with a goroutine to spare", began.Load())
		}
	})
}

// On the real clock, so that pushes race with goroutines that are leaving.
func TestQueueRunsEveryItemOnce(t *testing.T) {
	for _, batch := range []int{0, 7} {
		var runs [4][500]atomic.Int32
		var left sync.WaitGroup
		left.Add(len(runs) * len(runs[0]))
		q := &poller.Queue[*atomic.Int32]{Size: 3, Batch: batch, Run: func(items []*atomic.Int32) {
			for _, item := range items {
				if item.Add(1) > 1 {
					t.Error("an item ran twice")
				}
				left.Done()
			}
		}}
		for i := range runs {
			go func() {
				for j := range runs[i] {
					q.Push(&runs[i][j])
					time.Sleep(time.Duration(j%3) * time.Microsecond)
				}
			}()
		}
		left.Wait()
	}
}
