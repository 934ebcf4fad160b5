package poller_test

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tarry-go/tarry/poller"
	"github.com/tarry-go/tarry/poller/cron"
)

var errDown = errors.New("down")

type throttled time.Duration

func (throttled) Error() string               { return "throttled" }
func (d throttled) RetryAfter() time.Duration { return time.Duration(d) }

// bubble runs a test on a fake clock, which starts at a midnight.
func bubble(t *testing.T, test func(*testing.T)) {
	synctest.Test(t, func(t *testing.T) {
		defer time.Sleep(time.Hour) // for idle and abandoned goroutines to end
		test(t)
	})
}

// A reply is how a scripted job answers one call.
type reply func(context.Context) (poller.Status, error)

func say(s poller.Status) reply {
	return func(context.Context) (poller.Status, error) { return s, nil }
}

func fail(err error) reply {
	return func(context.Context) (poller.Status, error) { return poller.Done(), err }
}

func after(d time.Duration, r reply) reply {
	return func(ctx context.Context) (poller.Status, error) { time.Sleep(d); return r(ctx) }
}

func hang(ctx context.Context) (poller.Status, error) {
	<-ctx.Done()
	return poller.Status{}, ctx.Err()
}

var working, done = say(poller.Working()), say(poller.Done())

// script gives the replies in turn, repeating the last, and notes when each call began.
func script(replies ...reply) (reply, *[]time.Duration) {
	start, calls := time.Now(), make(chan []time.Duration, 1)
	var began []time.Duration
	calls <- nil // orders an abandoned call before the next
	return func(ctx context.Context) (poller.Status, error) {
		began = append(<-calls, time.Since(start))
		next := replies[min(len(began), len(replies))-1]
		calls <- began
		return next(ctx)
	}, &began
}

func TestWhenCallsAreMade(t *testing.T) {
	const s = time.Second
	delay, rate := poller.FixedDelay(10*s), poller.FixedRate(10*s)
	tens := poller.Cron(cron.MustParse("*/10 * * * * *", cron.Options{}))
	slow := after(12*s, working)
	for _, c := range []struct {
		name     string
		every    poller.Cadence
		deadline time.Duration
		replies  []reply
		want     string
		err      error
	}{
		{"fixed delay counts from the end", delay, 0, []reply{slow, working, done}, "[0s 22s 32s]", nil},
		{"fixed rate counts from the start", rate, 0, []reply{after(3*s, working), working, done}, "[0s 10s 20s]", nil},
		{"fixed rate after an overrun", rate, 0, []reply{slow, working, working, done}, "[0s 12s 22s 32s]", nil},
		{"fixed rate never bursts", rate, 0, []reply{after(35*s, working), working, working, done}, "[0s 35s 45s 55s]", nil},
		{"cron skips what it missed", tens, 0, []reply{slow, working, done}, "[10s 30s 40s]", nil},
		{"the zero cadence", poller.Cadence{}, 0, []reply{working, done}, "[0s 10s]", nil},
		{"an initial delay", rate.After(3 * s), 0, []reply{working, done}, "[3s 13s]", nil},
		{"an initial delay on cron", tens.After(25 * s), 0, []reply{done}, "[30s]", nil},
		{"a number of times", delay.Times(2), 0, []reply{working}, "[0s 10s]", poller.ErrExhausted},
		{"done on the last time", delay.Times(2), 0, []reply{working, done}, "[0s 10s]", nil},
		{"cron runs out", poller.Cron(cron.MustParse("5 0 0 1 1 ? 2000", cron.Options{})), 0, []reply{working}, "[5s]", poller.ErrExhausted},
		{"a poll names its own wait", delay, 0, []reply{say(poller.Working().WithWait(s)), working, done}, "[0s 1s 11s]", nil},
		{"paused goes on", delay, 0, []reply{say(poller.Paused()), say(poller.Failed("no"))}, "[0s 10s]", nil},
		{"gone ends", delay, 0, []reply{say(poller.Gone("expired"))}, "[0s]", nil},
		{"retry-after outranks the cadence", delay, 0, []reply{fail(fmt.Errorf("get: %w", throttled(45*s))), done}, "[0s 45s]", nil},
		{"the last wait is cut", delay, 25 * s, []reply{working}, "[0s 10s 20s 25s]", poller.ErrDeadline},
		{"the last poll counts", delay, 5 * s, []reply{working, done}, "[0s 5s]", nil},
		{"a deadline already past gets a poll", delay, -time.Hour, []reply{done}, "[0s]", nil},
		{"a hung call is cut for the last poll", delay, 25 * s, []reply{hang, done}, "[0s 25s]", nil},
		{"a deaf call is abandoned", delay, 25 * s, []reply{after(time.Minute, working), done}, "[0s 26s]", nil},
		{"the last poll is retried", delay, 5 * s, []reply{working, fail(errDown), done}, "[0s 5s 5.625s]", nil},
		{"but not past the grace", delay, 5 * s, []reply{working, hang}, "[0s 5s]", poller.ErrDeadline},
	} {
		t.Run(c.name, func(t *testing.T) {
			bubble(t, func(t *testing.T) {
				poll, began := script(c.replies...)
				job := poller.Job{Poll: poll, Every: c.every}
				if c.deadline != 0 {
					job.Deadline = time.Now().Add(c.deadline)
				}
				status, err := poller.NewPool(0).Start(t.Context(), job).Wait()
				if got := fmt.Sprint(*began); got != c.want || !errors.Is(err, c.err) || status.Ended() != (err == nil) {
					t.Errorf("calls at %s ended %v, %v; want %s, %v", got, status.State, err, c.want, c.err)
				}
			})
		})
	}
}

func TestBackoff(t *testing.T) {
	down := fail(errDown)
	for name, c := range map[string]struct {
		every   poller.Cadence
		replies []reply
		seconds []int
	}{
		"as a cadence": {poller.Backoff(time.Second, 5*time.Second), []reply{working, working, working, working, working, done}, []int{1, 2, 4, 5, 5}},
		"after errors": {poller.FixedDelay(10 * time.Second), []reply{down, down, down, down, working, down, done}, []int{10, 20, 30, 30, 10, 10}},
	} {
		bubble(t, func(t *testing.T) {
			poll, began := script(c.replies...)
			poller.Until(t.Context(), c.every, poll)
			jittered := false
			for i, seconds := range c.seconds {
				got, most := (*began)[i+1]-(*began)[i], time.Duration(seconds)*time.Second
				if got > most || got < most*4/5 {
					t.Errorf("%s: wait %d is %s, want up to a fifth under %s", name, i, got, most)
				}
				jittered = jittered || got != most
			}
			if !jittered {
				t.Errorf("%s: no jitter", name)
			}
		})
	}
}

func TestWake(t *testing.T) {
	bubble(t, func(t *testing.T) {
		poll, began := script(working, after(5*time.Second, working), working, done)
		p := poller.NewPool(4).Start(t.Context(), poller.Job{Poll: poll, Every: poller.FixedDelay(time.Minute)})
		for range 3 { // once while it waits, and twice during the call
			time.Sleep(time.Second)
			p.Wake()
		}
		<-p.Done()
		p.Wake()
		synctest.Wait()
		if got, want := fmt.Sprint(*began), "[0s 1s 6s 1m6s]"; got != want {
			t.Errorf("calls at %s, want %s", got, want)
		}
	})
}

func TestAnEarlierTimerIsNotHeldUpByALaterOne(t *testing.T) {
	bubble(t, func(t *testing.T) {
		pool := poller.NewPool(1)
		pool.Start(t.Context(), poller.Job{Poll: done, Every: poller.Cadence{}.After(time.Minute)})
		synctest.Wait()
		poll, began := script(done)
		pool.Start(t.Context(), poller.Job{Poll: poll, Every: poller.Cadence{}.After(time.Second)}).Wait()
		if got := fmt.Sprint(*began); got != "[1s]" {
			t.Errorf("calls at %s, want [1s]", got)
		}
	})
}

func TestAPanicIsThatCallsError(t *testing.T) {
	bubble(t, func(t *testing.T) {
		boom := func(context.Context) (poller.Status, error) { panic("boom") }
		exit := func(context.Context) (poller.Status, error) { runtime.Goexit(); return poller.Done(), nil }
		poll, began := script(boom, exit, done)
		if status, err := poller.Until(t.Context(), poller.Cadence{}, poll); status.State != poller.StateDone || err != nil || len(*began) != 3 {
			t.Errorf("got %v, %v after %d calls", status.State, err, len(*began))
		}
		_, err := poller.Until(t.Context(), poller.Cadence{}.Times(1), boom)
		if p, ok := errors.AsType[*poller.PanicError](err); !ok || p.Value != "boom" || !strings.Contains(string(p.Stack), "pool_test.go") {
			t.Errorf("got %v, want the panic and its stack", err)
		}
	})
}

func TestCancelEndsAtOnceWithTheLastStatus(t *testing.T) {
	for name, second := range map[string]reply{"waiting": working, "in a call": hang} {
		bubble(t, func(t *testing.T) {
			ctx, cancel := context.WithCancel(t.Context())
			time.AfterFunc(15*time.Second, cancel)
			poll, began := script(working, second)
			start, ended := time.Now(), make(chan error, 2)
			status, err := poller.NewPool(1).Start(ctx, poller.Job{
				Poll: func(ctx context.Context) (poller.Status, error) {
					s, err := poll(ctx)
					return s.WithText("busy"), err
				},
				Ended: func(_ poller.Status, err error) { ended <- err },
			}).Wait()
			if !errors.Is(err, context.Canceled) || status.Text != "busy" || time.Since(start) != 15*time.Second {
				t.Errorf("%s: got %q, %v after %s", name, status.Text, err, time.Since(start))
			}
			time.Sleep(time.Minute)
			if len(*began) != 2 || len(ended) != 1 {
				t.Errorf("%s: %d calls, and Ended ran %d times", name, len(*began), len(ended))
			}
		})
	}
}

func TestBadJobsAreRefusedWithoutACall(t *testing.T) {
	poll, began := script(done)
	for want, job := range map[string]poller.Job{
		"must be positive":   {Poll: poll, Every: poller.FixedDelay(0)},
		"below the shortest": {Poll: poll, Every: poller.Backoff(time.Minute, time.Second)},
		"initial delay":      {Poll: poll, Every: poller.Cadence{}.After(-1)},
		"number of times":    {Poll: poll, Every: poller.Cadence{}.Times(-1)},
		"schedule is nil":    {Poll: poll, Every: poller.Cron(nil)},
		"no Poll":            {},
	} {
		if _, err := poller.NewPool(1).Start(t.Context(), job).Wait(); err == nil || !strings.Contains(err.Error(), want) || *began != nil {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestWaitingCostsNoGoroutineAndCallsAreBounded(t *testing.T) {
	bubble(t, func(t *testing.T) {
		const jobs, size = 10_000, 8
		var open, calls atomic.Int64
		var full atomic.Bool
		poll := func(context.Context) (poller.Status, error) {
			defer open.Add(-1)
			if n := open.Add(1); n > size {
				t.Errorf("%d calls at once", n)
			} else if n == size {
				full.Store(true)
			}
			calls.Add(1)
			time.Sleep(time.Millisecond)
			return poller.Working(), nil
		}
		before, pool := runtime.NumGoroutine(), poller.NewPool(size)
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		for range jobs {
			pool.Start(ctx, poller.Job{Poll: poll, Every: poller.FixedDelay(time.Minute)})
		}
		time.Sleep(90 * time.Second)
		// The runtime's count lags a little behind goroutines that have just ended.
		if extra := runtime.NumGoroutine() - before; extra > 2*size || calls.Load() != 2*jobs || !full.Load() {
			t.Errorf("%d more goroutines after %d calls; pool filled: %t", extra, calls.Load(), full.Load())
		}
	})
}

// BenchmarkPool polls each job ten times.
func BenchmarkPool(b *testing.B) {
	for _, jobs := range []int{10_000, 100_000} {
		b.Run(fmt.Sprint(jobs), func(b *testing.B) {
			pool, pollers := poller.NewPool(0), make([]*poller.Poller, jobs)
			for b.Loop() {
				for i := range pollers {
					pollers[i] = pool.Start(b.Context(), poller.Job{Poll: working, Every: poller.FixedDelay(time.Millisecond).Times(10)})
				}
				for _, p := range pollers {
					p.Wait()
				}
			}
			b.ReportMetric(float64(10*jobs*b.N)/b.Elapsed().Seconds(), "polls/s")
		})
	}
}
