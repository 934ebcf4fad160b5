// Package workflow defines workflows and drives their runs, with all state in Postgres.
//
// A [Workflow] is a list of steps, most easily made with package steps, over a
// state that is stored as JSON. [Workflow.Start] makes a run of it, a [Worker]
// moves the run from step to step, and a [Client] watches and repairs it.
//
// Nothing is replayed, so steps need not be deterministic. A run remembers the
// name of its step and its state, and whichever worker holds it carries on from
// there. Every call but a task's Create may repeat after a crash.
package workflow
