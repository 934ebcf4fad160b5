package vendors

import (
	"context"
	"math"
	"testing"
	"time"

	"github.com/tarry-go/tarry/poller"
	"github.com/tarry-go/tarry/steps"
	"github.com/tarry-go/tarry/workflow"
)

func TestURLIsCheckedWithoutBeingQuoted(t *testing.T) {
	for address, want := range map[string]string{
		"":                                   "url: is required",
		"127.0.0.1/" + apiKey:                "url: is not an http or https URL",
		"https://u:" + apiKey + "@127.0.0.1": "url: must not hold a user name",
		"https://127.0.0.1?k=" + apiKey:      "url: must not have a query",
		"https://127.0.0.1/" + apiKey:        "url: must not hold a credential",
	} {
		_, err := NewClient(Config{Settings: Settings{URL: address}}, keyed)
		fails(t, err, want)
	}
	same(t, "one spelling", clientOf(t, Settings{URL: " HTTPS://LocalHost:443/api/ "}, keyed).prefix, "https://localhost/api")
}

func TestRates(t *testing.T) {
	for text, want := range map[string]workflow.Rate{
		"5/s": {N: 5, Per: time.Second}, "300 / Hour": {N: 300, Per: time.Hour}, "1/10s": {N: 1, Per: 10 * time.Second},
		"5": {}, "0/s": {}, "0.5/s": {}, "5/-1s": {}, "5/week": {},
	} {
		got, err := Settings{MaxRate: text}.rate()
		same(t, text, []any{got, err != nil}, []any{want, want.N == 0})
	}
}

type chainOnly Chain

func (c chainOnly) Chain() Chain              { return Chain(c) }
func (chainOnly) Check(context.Context) error { return nil }

func TestTimingReachesTheStep(t *testing.T) {
	defaults := Config{Scan: Timing{Every: time.Minute, MaxEvery: time.Hour}}
	for given, want := range map[Timing]poller.Cadence{
		{}:                   poller.Adaptive(time.Minute, time.Hour),
		{Every: time.Second}: poller.FixedDelay(time.Second),
		{Every: time.Second, MaxEvery: time.Minute}: poller.Adaptive(time.Second, time.Minute),
		{MaxEvery: time.Second}:                     poller.Adaptive(time.Second, time.Second),
	} {
		given.Timeout, given.StallAfter = 4*time.Hour, 30*time.Minute
		client, err := NewClient(Config{Settings: Settings{URL: "http://127.0.0.1"}, Scan: given}.WithDefaults(defaults), Protocol{})
		ok(t, err)
		vendor, err := New("acme", chainOnly{Client: client, Scan: []Step{steps.Remote("x", Task{})}})
		ok(t, err)
		step := vendor.steps()[0]
		same(t, "step", []any{step.Name, step.Task.Every, step.Timeout, step.Task.StallAfter}, []any{"scan", want, given.Timeout, given.StallAfter})
	}
}

func TestSeverities(t *testing.T) {
	for score, want := range map[float64]Severity{0: Info, 0.1: Low, 3.9: Low, 4: Medium, 6.9: Medium, 7: High, 9: Critical, 10: Critical, 10.1: Unknown, math.NaN(): Unknown} {
		same(t, "band", SeverityOfCVSS(score), want)
	}
	same(t, "gates at high", []bool{Medium.AtLeast(High), High.AtLeast(High), Unknown.AtLeast(High)}, []bool{false, true, true})
	same(t, "CVEs", CVEs("cve-2021-44228, CVE-2014-0160", "CVE-2021-44228 CVE-1-2"), []string{"CVE-2014-0160", "CVE-2021-44228"})
}
