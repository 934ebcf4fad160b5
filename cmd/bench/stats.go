package main

import (
	"math"
	"slices"
	"strconv"
	"time"

	"golang.org/x/text/language"
	"golang.org/x/text/message"
)

// quantile interpolates between the two nearest values. Of none it is zero.
func quantile(values []float64, q float64) float64 {
	if len(values) == 0 {
		return 0
	}
	sorted := slices.Sorted(slices.Values(values))
	whole, part := math.Modf(q * float64(len(sorted)-1))
	below := int(whole)
	above := min(below+1, len(sorted)-1)
	return sorted[below] + part*(sorted[above]-sorted[below])
}

func millis(d time.Duration) float64 { return d.Seconds() * 1000 }

var english = message.NewPrinter(language.English)

// number writes v with three significant digits, or whole from 100 up.
func number(v float64) string {
	if math.Abs(v) >= 100 {
		return english.Sprintf("%.0f", v)
	}
	rounded, _ := strconv.ParseFloat(strconv.FormatFloat(v, 'g', 3, 64), 64)
	return strconv.FormatFloat(rounded, 'f', -1, 64)
}

// spread writes the median and, of several values, their range.
func spread(values []float64) string {
	switch len(values) {
	case 0:
		return ""
	case 1:
		return number(values[0])
	}
	return number(quantile(values, 0.5)) + " (" + number(slices.Min(values)) + "–" + number(slices.Max(values)) + ")"
}
