package zap

import (
	"context"
	"encoding/json"
	"net/url"

	"github.com/tarry-go/tarry/vendors"
)

// Alerts belong to ZAP's session, so a site that was scanned before has old
// ones. They cannot just be left out by id: an alert that is raised again is
// stored under a new id, but ZAP's list shows only the first of equal alerts.
// For such a site the run notes the last id beforehand, and reads the later
// ones one by one.

const (
	// idLastAlert is set only if the site had alerts before the run.
	idLastAlert = "last_alert"
	// pageSize is large because ZAP goes through all earlier pages to serve one.
	pageSize = 2000
)

func (s *Scanner) markAlerts(ctx context.Context, scan *vendors.Scan) error {
	site, err := parseSite(scan.Target)
	if err != nil {
		return err
	}
	last, found, err := s.lastAlert(ctx, site)
	if found {
		scan.SetID(idLastAlert, last.String())
	}
	return err
}

// lastAlert returns an id in use whose successor is not, and which is no lower
// than any that ZAP lists for the site. It finds none if ZAP lists none.
func (s *Scanner) lastAlert(ctx context.Context, site site) (last number, found bool, err error) {
	count, err := view[number](ctx, s, "alert/view/numberOfAlerts", url.Values{"baseurl": {site.base}})
	if err != nil || count == 0 {
		return 0, false, err
	}
	listed, err := view[[]alert](ctx, s, "alert/view/alerts", pageQuery(site, count, 1))
	if err != nil || len(listed) == 0 {
		return 0, false, err
	}
	// Strides double until one misses, and then halve.
	last = listed[0].ID
	for stride, growing := number(1), true; stride > 0; {
		raw, err := s.alert(ctx, last+stride)
		if err != nil {
			return 0, false, err
		}
		if raw != nil {
			last += stride
		}
		if growing = growing && raw != nil; growing {
			stride *= 2
		} else {
			stride /= 2
		}
	}
	return last, true, nil
}

// alert returns one alert's record, or nil if there is none with that id.
func (s *Scanner) alert(ctx context.Context, id number) (raw json.RawMessage, err error) {
	err = vendors.Persist(ctx, func() error {
		raw, err = view[json.RawMessage](ctx, s, "alert/view/alert", url.Values{"id": {id.String()}})
		return err
	})
	if absent(err) {
		return nil, nil
	}
	return raw, err
}

// pageQuery asks for alerts from the given one, counted from 1.
func pageQuery(site site, start, count number) url.Values {
	return url.Values{"baseurl": {site.base}, "start": {start.String()}, "count": {count.String()}}
}

func (s *Scanner) saveAlerts(ctx context.Context, scan *vendors.Scan) error {
	site, err := parseSite(scan.Target)
	if err != nil {
		return err
	}
	return s.client.SaveFindings(ctx, func(save func(vendors.Finding) error) error {
		keep := newSieve(site, save).add
		whole, err := s.readNewer(ctx, site, scan.IDs[idLastAlert], keep)
		if err == nil && !whole {
			err = s.readListed(ctx, site, keep)
		}
		if err != nil {
			return err
		}
		// A ZAP that has just restarted has no alerts, and that is no clean scan.
		return s.sameSession(ctx, *scan)
	})
}

// readNewer reads the alerts after the noted one. They are whole only if their
// ids follow it without a gap: where alerts were deleted, the end of the ids
// cannot be told, and an old finding is better than a lost one.
func (s *Scanner) readNewer(ctx context.Context, site site, noted string, keep func([]byte) error) (whole bool, err error) {
	if noted == "" {
		return false, nil
	}
	before, err := parseNumber(noted)
	if err != nil {
		return false, err
	}
	last, _, err := s.lastAlert(ctx, site)
	if err != nil {
		return false, err
	}
	for id := before + 1; id <= last; id++ {
		raw, err := s.alert(ctx, id)
		if err != nil || raw == nil {
			return false, err
		}
		if err := keep(raw); err != nil {
			return false, err
		}
	}
	return last > before, nil
}

// readListed reads ZAP's list. It gives no contextName, which ZAP applies after
// paging, so that a short page is the last.
func (s *Scanner) readListed(ctx context.Context, site site, keep func([]byte) error) error {
	for start := number(1); ; start += pageSize {
		var count int
		err := vendors.Persist(ctx, func() (err error) {
			count, err = s.readPage(ctx, site, start, keep)
			return err
		})
		if err != nil || count < pageSize {
			return err
		}
	}
}

func (s *Scanner) readPage(ctx context.Context, site site, start number, keep func([]byte) error) (count int, err error) {
	request := get("alert/view/alerts", pageQuery(site, start, pageSize))
	request.Timeout = s.client.Config().Result.Timeout // ZAP is silent until it has the whole page
	page, err := s.client.Open(ctx, request)
	if err != nil {
		return 0, err
	}
	defer page.Close()
	_, err = vendors.Items(page, []string{"alerts"}, func(raw []byte) error {
		count++
		return keep(raw)
	})
	return count, err
}
