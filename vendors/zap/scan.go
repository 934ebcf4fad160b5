package zap

import (
	"cmp"
	"context"
	"fmt"
	"net/url"

	"github.com/tarry-go/tarry/poller"
	"github.com/tarry-go/tarry/steps"
	"github.com/tarry-go/tarry/vendors"
)

func (s *Scanner) crawlStep() vendors.Step {
	// Without subtreeOnly the crawl would go to the host's other ports, and to
	// the domains that ZAP counts as always in scope.
	task := s.task(spider, func(vendors.Scan) url.Values { return url.Values{"subtreeOnly": {"true"}} })
	task.Collect = func(ctx context.Context, scan *vendors.Scan, id string) error {
		if err := spider.record(ctx, scan, id); err != nil {
			return err
		}
		return s.noteNext(ctx, scan, ascan)
	}
	return steps.Remote("crawl", task)
}

// judgeCrawl fails a finished crawl if none of its requests got a reply. The
// site tree may still hold the target from an earlier one.
func (s *Scanner) judgeCrawl(ctx context.Context, id number) (poller.Status, error) {
	type page struct{ ReasonNotProcessed string }
	parts, err := view[[]struct{ URLsInScope, URLsIOError []page }](ctx, s, "spider/view/fullResults", url.Values{"scanId": {id.String()}})
	if err != nil {
		return poller.Status{}, err
	}
	reason := "the crawl fetched no page"
	for _, part := range parts {
		if len(part.URLsInScope) > 0 {
			return poller.Done(), nil
		}
		if len(part.URLsIOError) > 0 {
			reason = "the target did not answer ZAP: " + cmp.Or(part.URLsIOError[0].ReasonNotProcessed, "I/O error")
		}
	}
	return poller.Failed("nothing was scanned: " + reason), nil
}

func (s *Scanner) attackStep() vendors.Step {
	task := s.task(ascan, func(scan vendors.Scan) url.Values {
		form := url.Values{"recurse": {"true"}}
		if policy := s.options(scan).Template; policy != "" {
			form.Set("scanPolicyName", policy)
		}
		return form
	})
	return steps.Remote("attack", task)
}

// passiveStep waits until the passive scanner has read all that was fetched.
// There is nothing to start or stop.
func (s *Scanner) passiveStep() vendors.Step {
	return steps.Remote("passive", vendors.Task{
		Create:     func(context.Context, *vendors.Scan, string) (string, error) { return "backlog", nil },
		Cancel:     func(context.Context, vendors.Scan, string) error { return nil },
		Idempotent: true,
		Poll:       s.pollBacklog,
		Collect: func(ctx context.Context, scan *vendors.Scan, _ string) error {
			return s.bookmark(ctx, scan, idAlertsBefore)
		},
	})
}

func (s *Scanner) pollBacklog(ctx context.Context, scan vendors.Scan, _ string) (poller.Status, error) {
	left, err := s.backlog(ctx)
	if err != nil || left > 0 {
		return poller.Working().WithText(fmt.Sprintf("%d records to scan", left)), err
	}
	// A restart empties the backlog too.
	_, gone, err := s.ours(ctx, scan, ascan, scan.IDs[string(ascan)])
	if gone != "" {
		return poller.Gone(gone), nil
	}
	return poller.DoneIf(err == nil), err
}

func (s *Scanner) backlog(ctx context.Context) (number, error) {
	return view[number](ctx, s, "pscan/view/recordsToScan", nil)
}
