package workflow

import (
	"sync/atomic"

	"github.com/tarry-go/tarry/poller"
	"github.com/tarry-go/tarry/store"
)

const controlBatch = 500

// ticket is a run's place in a lane. It is void once the run has been given another.
type ticket struct {
	run    *run
	number uint32
	action action
}

type lane = poller.Queue[ticket]

// lanes are the pools for the calls of one account, or of one step that has
// none. Each kind of call has its own, so that none starves another.
type lanes struct {
	gate                     *gate
	create, poll, work, stop *lane
	// trial makes the calls of runs that are suspected of crashing workers, one at a time.
	trial *lane
	// pollMany and gatherAt belong to one step.
	pollMany *lane
	gatherAt atomic.Int64
}

func (t *tenure) makeLanes() {
	t.control = &lane{Size: 1, Batch: controlBatch, Take: ticket.take, Run: t.steer}
	t.commands = &lane{Size: 1, Batch: controlBatch, Take: ticket.take, Run: t.steer}
	t.lanes, t.gates = map[*node]*lanes{}, map[string]*gate{}
	shared := map[string]*lanes{}
	for _, account := range t.profile.Accounts {
		t.gates[account.Name] = t.newGate(account)
		shared[account.Name] = t.newLanes(t.gates[account.Name])
	}
	for _, p := range t.programs {
		for _, n := range p.nodes {
			base := shared[n.account.Name]
			if base == nil {
				base = t.newLanes(t.newGate(store.Account{}))
			}
			l := &lanes{gate: base.gate, create: base.create, poll: base.poll, work: base.work, stop: base.stop, trial: base.trial}
			if n.task != nil && n.task.pollMany != nil {
				l.pollMany = &lane{Size: t.config.Concurrency, Batch: n.task.batchSize, Admit: l.gate.admit, Take: ticket.take}
				l.pollMany.Run = func(tickets []ticket) { t.pollMany(n, l, tickets) }
			}
			t.lanes[n] = l
		}
	}
}

func (t *tenure) newLanes(g *gate) *lanes {
	pool := func(size int) *lane {
		l := &lane{Size: size, Admit: g.admit, Take: ticket.take}
		l.Run = func(tickets []ticket) {
			if t.enter() {
				defer t.exit()
				tickets[0].run.perform(tickets[0].action, l)
			}
		}
		return l
	}
	size := t.config.Concurrency
	return &lanes{gate: g, create: pool(size), poll: pool(size), work: pool(size), stop: pool(size), trial: pool(1)}
}

func (r *run) laneFor(a action) *lane {
	if a == doMail {
		return r.tenure.commands
	} else if a < firstCall {
		return r.tenure.control
	}
	l := r.tenure.lanes[r.node]
	switch {
	case r.suspect(a) && r.Crashes >= crashesForSolitary:
		return l.trial
	case a == doPoll && l.pollMany != nil && !r.suspect(a) && !r.alone:
		return l.pollMany
	case a == doPoll:
		return l.poll
	case a == doCreate:
		return l.create
	case a == doStop || a == doFind || a == doResend:
		return l.stop
	}
	return l.work
}
