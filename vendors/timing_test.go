package vendors

import (
	"testing"
	"time"
)

func TestVendorsTimingStandsInForItsStages(t *testing.T) {
	config := Config{Settings: Settings{Every: time.Second, Timeout: time.Minute, StallAfter: time.Hour}, Result: Timing{Every: 2 * time.Second}}
	got := config.WithDefaults(Config{Scan: Timing{Every: time.Minute, MaxEvery: time.Hour}})
	for stage, pair := range map[string][2]Timing{
		"scan":   {got.Scan, {Every: time.Second, Timeout: time.Minute, StallAfter: time.Hour}},
		"result": {got.Result, {Every: 2 * time.Second, Timeout: DefaultResultTimeout, StallAfter: time.Hour}},
		"report": {got.Report.Timing, {Every: time.Second, Timeout: DefaultReportTimeout, StallAfter: time.Hour}},
	} {
		if pair[0] != pair[1] {
			t.Errorf("%s: got %+v, want %+v", stage, pair[0], pair[1])
		}
	}
}
