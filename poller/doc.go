// Package poller asks about a job again and again, in memory, until the job
// ends or a deadline passes.
//
// A poll answers with a [Status], or with an error when it could not ask. A
// [Cadence] says when to ask again. [Until] polls one job and blocks; a [Pool]
// polls any number, with a timer for each and a bounded number of calls at once.
//
// [Plan] and [Queue] are the two halves of a Pool, the decisions and the
// goroutines, for programs that keep their own timers as package workflow does.
package poller
