package vendors

import (
	"context"
	"encoding/base64"
	"regexp"
	"strings"

	"github.com/tarry-go/tarry/poller"
	"github.com/tarry-go/tarry/workflow"
)

// Mask returns text with the client's secrets masked. The errors and statuses
// of a [Chain] are masked already; use it before cutting a vendor's text
// short, as half a secret is not recognised.
func (c *Client) Mask(text string) string { return c.secrets.text(text) }

// HoldsSecret reports whether text, such as an id that must be stored as it is,
// holds a secret that is too long to be there by chance.
func (c *Client) HoldsSecret(text string) bool { return c.secrets.occurIn(text, distinctSecret) }

var (
	credentialName = regexp.MustCompile(`(?i)pass(word|wd|phrase|code)?$|pwd|secret|token$|credential|cookie|session([-_]?id)?$|signature|(^|[-_])auth(orization|entication)?$|^(x-)?key$|(api|app|auth|access|private|licen[cs]e|subscription)[-_]?keys?$`)
	// credentialPart finds the values in "Bearer V", "token=V" and "a=V; b=V".
	credentialPart = regexp.MustCompile(`^\w+ +([^\s;,]+)$|\w=+"?([^\s;,"=][^\s;,"]*)`)
)

// Credentials returns the secrets in a header, parameter or field, if its name
// says that it holds any: the whole value and, of "Bearer V" or "a=V; b=V", each V.
func Credentials(name, value string) []string {
	if !credentialName.MatchString(name) {
		return nil
	}
	return credentialsIn(value)
}

func credentialsIn(value string) []string {
	found := []string{value}
	for _, match := range credentialPart.FindAllStringSubmatch(value, -1) {
		found = append(found, match[1]+match[2])
	}
	if encoded, ok := strings.CutPrefix(value, "Basic "); ok {
		if pair, err := base64.StdEncoding.DecodeString(encoded); err == nil {
			_, password, _ := strings.Cut(string(pair), ":")
			found = append(found, password)
		}
	}
	return found
}

// step returns a copy of a step, and of its task, whose errors and status
// texts hold no secret, whatever an adapter puts into them.
func (s *secrets) step(step Step) Step {
	if call := step.Call; call != nil {
		step.Call = func(ctx context.Context, scan *Scan) (workflow.Move, error) {
			move, err := call(ctx, scan)
			return move, s.error(err)
		}
	}
	if step.Task != nil {
		step.Task = s.task(*step.Task)
	}
	return step
}

func (s *secrets) task(t Task) *Task {
	masked := t
	if t.Create != nil {
		masked.Create = func(ctx context.Context, scan *Scan, key string) (string, error) {
			id, err := t.Create(ctx, scan, key)
			return id, s.error(err)
		}
	}
	if t.Find != nil {
		masked.Find = func(ctx context.Context, scan Scan, key string) (string, bool, error) {
			id, found, err := t.Find(ctx, scan, key)
			return id, found, s.error(err)
		}
	}
	if t.Poll != nil {
		masked.Poll = func(ctx context.Context, scan Scan, id string) (poller.Status, error) {
			status, err := t.Poll(ctx, scan, id)
			return status.WithText(s.text(status.Text)), s.error(err)
		}
	}
	if t.PollMany != nil {
		masked.PollMany = func(ctx context.Context, scans map[string]Scan) (map[string]poller.Status, error) {
			statuses, err := t.PollMany(ctx, scans)
			for id, status := range statuses {
				statuses[id] = status.WithText(s.text(status.Text))
			}
			return statuses, s.error(err)
		}
	}
	if t.Collect != nil {
		masked.Collect = func(ctx context.Context, scan *Scan, id string) error { return s.error(t.Collect(ctx, scan, id)) }
	}
	if t.Cancel != nil {
		masked.Cancel = func(ctx context.Context, scan Scan, id string) error { return s.error(t.Cancel(ctx, scan, id)) }
	}
	return &masked
}
