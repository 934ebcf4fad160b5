package config

import (
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/tarry-go/tarry/poller/cron"
	"github.com/tarry-go/tarry/workflow"
)

// Schedule is an entry under the key schedules. See [workflow.Schedule] for its fields.
type Schedule struct {
	Workflow string           `yaml:"workflow"`
	Input    json.RawMessage  `yaml:"input"`
	Cron     string           `yaml:"cron"`
	Dialect  cron.Dialect     `yaml:"dialect"`
	Zone     string           `yaml:"zone"`
	Every    time.Duration    `yaml:"every"`
	Delay    time.Duration    `yaml:"delay"`
	At       time.Time        `yaml:"at"`
	Start    time.Time        `yaml:"start"`
	End      time.Time        `yaml:"end"`
	Times    int              `yaml:"times"`
	Jitter   time.Duration    `yaml:"jitter"`
	Missed   workflow.Missed  `yaml:"missed"`
	CatchUp  int              `yaml:"catch_up"`
	Grace    time.Duration    `yaml:"grace"`
	Overlap  workflow.Overlap `yaml:"overlap"`
	Keep     int              `yaml:"keep"`
}

// schedules checks the entries, and returns them by name. The worker checks their workflows and inputs.
func (f *File) schedules(entries map[string]Schedule) (list []workflow.Schedule, err error) {
	for _, name := range slices.Sorted(maps.Keys(entries)) {
		e, key := entries[name], "schedules."+name
		s := workflow.Schedule{
			Name: name, Workflow: e.Workflow, Input: e.Input, Cron: e.Cron, Dialect: e.Dialect, Zone: e.Zone,
			Every: e.Every, Delay: e.Delay, At: e.At, Start: e.Start, End: e.End, Times: e.Times, Jitter: e.Jitter,
			Missed: e.Missed, CatchUp: e.CatchUp, Grace: e.Grace, Overlap: e.Overlap, Keep: e.Keep,
		}
		if err := f.refuseCredentials(key); err != nil {
			return nil, err
		}
		if err := s.Check(); err != nil {
			return nil, f.BlameSchedule(name, err)
		}
		list = append(list, s)
	}
	return list, nil
}

// BlameSchedule is [File.Blame] for what is wrong with the named schedule.
func (f *File) BlameSchedule(name string, err error) error {
	if e, ok := errors.AsType[*workflow.ScheduleError](err); ok {
		err = e.Err
	}
	return f.Blame("schedules."+name, err)
}
