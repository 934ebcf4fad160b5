package poller_test

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/tarry-go/tarry/poller"
)

// A shape draws a scan's progress, in percent, against the share of its time
// that has passed. NaN is no figure.
type shape func(*rand.Rand) func(share float64) float64

func steady(*rand.Rand) func(float64) float64 { return func(x float64) float64 { return 100 * x } }

// stalling stands still for 20 to 70% of the time, anywhere from 10 to 99%.
func stalling(r *rand.Rand) func(float64) float64 {
	level, stall := 0.1+0.89*r.Float64(), 0.2+0.5*r.Float64()
	return func(x float64) float64 { return 100 * max(min(x/(1-stall), level), (x-stall)/(1-stall)) }
}

// jumping moves in four leaps of random size, at random times.
func jumping(r *rand.Rand) func(float64) float64 {
	at := []float64{r.Float64(), r.Float64(), r.Float64(), r.Float64()}
	to := []float64{0, r.Float64(), r.Float64(), r.Float64(), r.Float64()}
	slices.Sort(at)
	slices.Sort(to)
	return func(x float64) float64 {
		leaps, _ := slices.BinarySearch(at, x)
		return 100 * to[leaps]
	}
}

func silent(*rand.Rand) func(float64) float64 { return func(float64) float64 { return math.NaN() } }

// simulate returns how many calls it takes to see a scan's end, and how late that is.
func simulate(every poller.Cadence, length time.Duration, progress func(float64) float64) (calls int, late time.Duration) {
	var plan poller.Plan
	now := plan.Start(every, epoch, epoch, time.Time{})
	for calls = 1; now.Sub(epoch) < length; calls++ {
		status := poller.Working().WithProgress(math.Floor(progress(float64(now.Sub(epoch)) / float64(length))))
		now, _ = plan.Next(every, poller.Answer{Began: now, Ended: now, Status: status}, time.Time{})
	}
	return calls, now.Sub(epoch) - length
}

// With -v this prints the table in docs/poller.md.
func TestAdaptiveMakesAFifthOfTheCalls(t *testing.T) {
	const scans, longest = 1000, 5 * time.Minute
	adaptive, fixed := poller.Adaptive(10*time.Second, longest), poller.FixedDelay(10*time.Second)
	for _, kind := range []struct {
		name string
		draw shape
	}{{"Steady", steady}, {"Stalling", stalling}, {"Jumping", jumping}, {"None", silent}} {
		r := rand.New(rand.NewPCG(1, 2))
		var calls, fixedCalls int
		var later []time.Duration
		var shares []float64
		for range scans {
			length := time.Duration(float64(time.Minute) * math.Pow(240, r.Float64()))
			progress := kind.draw(r)
			n, late := simulate(adaptive, length, progress)
			fixedN, fixedLate := simulate(fixed, length, progress)
			if late > min(longest, max(10*time.Second, length/5)) {
				t.Errorf("%s: a scan of %s was noticed %s late", kind.name, length, late)
			}
			calls, fixedCalls = calls+n, fixedCalls+fixedN
			later, shares = append(later, late-fixedLate), append(shares, float64(late-fixedLate)/float64(length))
		}
		slices.Sort(later)
		slices.Sort(shares)
		t.Logf("| %s | %.1f%% | %.0f s | %.0f s | %.0f s | %.0f%% |", kind.name, 100*float64(calls)/float64(fixedCalls),
			later[scans/2].Seconds(), later[scans*95/100].Seconds(), later[scans-1].Seconds(), 100*shares[scans*95/100])
		if 5*calls > fixedCalls {
			t.Errorf("%s: %d calls, more than a fifth of %d", kind.name, calls, fixedCalls)
		}
	}
}
