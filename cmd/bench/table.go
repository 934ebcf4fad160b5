package main

import (
	"fmt"
	"io"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"

	"github.com/prometheus/procfs"
)

// sample is one measurement's figures. The first is what systems are compared by.
type sample struct {
	names  []string
	values []float64
	cutOff bool
}

func (s *sample) add(name string, value float64) {
	s.names, s.values = append(s.names, name), append(s.values, value)
}

func (s sample) String() string {
	var parts []string
	for i, name := range s.names {
		parts = append(parts, number(s.values[i])+" "+name)
	}
	if s.cutOff {
		parts = append(parts, "cut off")
	}
	return strings.Join(parts, "; ")
}

func (c *cell) values(name string) (values []float64) {
	for _, s := range c.samples {
		if i := slices.Index(s.names, name); i >= 0 {
			values = append(values, s.values[i])
		}
	}
	return values
}

const legend = `Figures are medians of n measurements, with their range. Peak MB is the worker's resident memory.
† Cut off by time. Its calls until then count as their share of chains, or the runs that it had started are watched.
`

func printTables(out io.Writer, cells []*cell) {
	for _, name := range workloadNames() {
		rows := slices.DeleteFunc(slices.Clone(cells), func(c *cell) bool { return c.name != name || len(c.samples) == 0 && c.err == nil })
		if len(rows) > 0 {
			printTable(out, rows)
		}
	}
	fmt.Fprint(out, legend, "\n")
}

func printTable(out io.Writer, rows []*cell) {
	var columns []string
	var base float64
	for _, c := range rows {
		if len(c.samples) == 0 {
			continue
		}
		names := c.samples[0].names
		if len(names) > len(columns) {
			columns = names
		}
		if c.system == riverQueue && strings.HasSuffix(names[0], "/s") {
			base = quantile(c.values(names[0]), 0.5)
		}
	}
	line := func(fields []string) { fmt.Fprintln(out, "|", strings.Join(fields, " | "), "|") }
	header := append([]string{"System", "n"}, columns...)
	if base > 0 {
		header = append(header, "× River")
	}
	fmt.Fprintf(out, "### %s (`%s`)\n\n", rows[0].title, rows[0].name)
	line(header)
	line(append([]string{"---"}, slices.Repeat([]string{"---:"}, len(header)-1)...))
	for _, c := range rows {
		fields := []string{contenderNamed(c.system).title, fmt.Sprint(len(c.samples))}
		if slices.ContainsFunc(c.samples, func(s sample) bool { return s.cutOff }) {
			fields[0] += " †"
		}
		if c.err != nil {
			fields[0] += " (failed)"
		}
		for _, name := range columns {
			fields = append(fields, spread(c.values(name)))
		}
		if base > 0 && len(c.samples) > 0 {
			fields = append(fields, number(quantile(c.values(columns[0]), 0.5)/base))
		}
		line(fields)
	}
	fmt.Fprintln(out)
}

// machine describes the hardware and the versions, as far as they can be read.
func machine() string {
	model, memory := "an unknown CPU", 0.0
	if proc, err := procfs.NewDefaultFS(); err == nil {
		if cpus, err := proc.CPUInfo(); err == nil && len(cpus) > 0 {
			model = cpus[0].ModelName
		}
		if info, err := proc.Meminfo(); err == nil && info.MemTotalBytes != nil {
			memory = float64(*info.MemTotalBytes) / (1 << 30)
		}
	}
	versions := []string{runtime.Version() + " " + runtime.GOOS + "/" + runtime.GOARCH}
	titles := map[string]string{
		"github.com/riverqueue/river": "River", "github.com/dbos-inc/dbos-transact-golang": "DBOS",
		"github.com/jackc/pgx/v5": "pgx", "github.com/go-resty/resty/v2": "resty",
	}
	if build, ok := debug.ReadBuildInfo(); ok {
		for _, dependency := range build.Deps {
			if title := titles[dependency.Path]; title != "" {
				versions = append(versions, title+" "+dependency.Version)
			}
		}
	}
	return fmt.Sprintf("%d cores of %s and %.0f GiB, shared by worker, scanner and Postgres.\n%s.", runtime.NumCPU(), model, memory, strings.Join(versions, ", "))
}
