package workflow

import (
	"regexp"
	"strconv"
	"strings"

	"github.com/tarry-go/tarry/store"
)

// mostIDsInFix is how many runs a fix names before it picks them with a filter instead.
const mostIDsInFix = 5

// Repair is the call that a [Diagnosis] recommends.
type Repair struct {
	// Action is "retry", "adopt", "wake", "settle" or "cancel" for the runs in
	// IDs, "resume" for the Account, or "worker" if one must be started.
	Action  string
	IDs     []int64
	Account string
	Retry   RetryOptions
}

// command spells out a repair of runs that share the group of a.
func (e *examination) command(r Repair, a *ailment) string {
	words := []string{"tarry", r.Action}
	switch {
	case r.Action == "resume" && strings.HasPrefix(r.Account, "-"):
		words = []string{"tarry", "limits", "resume", "--", r.Account}
	case r.Action == "resume":
		words = []string{"tarry", "limits", "resume", r.Account}
	case len(r.IDs) > mostIDsInFix:
		words = append(words, e.filterWords(a)...)
	default:
		words = append(words, idWords(r.IDs)...)
	}
	switch r.Action {
	case store.Adopt:
		words = append(words, "TASK_ID")
	case store.Extend:
		words = append(words, "1h")
	}
	if r.Retry.From != "" {
		words = append(words, "--from", r.Retry.From)
	}
	if r.Retry.RiskSecondTask {
		words = append(words, "--risk-second-task")
	}
	for i, word := range words {
		words[i] = shellWord(word)
	}
	return strings.Join(words, " ")
}

// filterWords picks the group of a, by the thresholds that found it.
func (e *examination) filterWords(a *ailment) []string {
	key, words := a.key(), []string{"--cause", string(a.cause())}
	add := func(wanted bool, flag, value string) {
		if wanted {
			words = append(words, flag, value)
		}
	}
	add(key.account != "", "--account", key.account)
	add(key.workflow != "", "--workflow", key.workflow)
	add(key.step != "", "--step", key.step)
	add(e.thresholds.FailingFor != DefaultFailingFor, "--failing-for", e.thresholds.FailingFor.String())
	add(e.thresholds.QuietFor != DefaultQuietFor, "--quiet-for", e.thresholds.QuietFor.String())
	return words
}

func idWords(ids []int64) []string {
	words := make([]string, len(ids))
	for i, id := range ids {
		words[i] = strconv.FormatInt(id, 10)
	}
	return words
}

var plainWord = regexp.MustCompile(`^[\w@+:,./-]+$`)

func shellWord(word string) string {
	if plainWord.MatchString(word) {
		return word
	}
	return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
}
