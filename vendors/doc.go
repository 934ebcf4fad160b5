// Package vendors drives security scanners through scan → result → report.
//
// A [Scanner] lists the steps of each stage in a [Chain], and [New] makes the
// workflows "scan:NAME" and "scan-all:NAME" of it. A run carries a [Scan].
// [Findings] and [OpenReport] read what it brought back.
//
// An adapter embeds [Config] in its own, talks to its vendor through a
// [Client], and stores what it gets with [Client.SaveFindings] and
// [Client.SaveReport]. The client keeps to the account's limits, marks errors
// for the engine, and keeps credentials out of all that is stored or logged.
//
// Package rest, below this one, is a scanner described by configuration alone.
package vendors
