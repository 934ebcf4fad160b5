package qualys

import (
	"bufio"
	"cmp"
	"context"
	"encoding/gob"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strings"

	"github.com/tarry-go/tarry/vendors"
)

// qidsPerCall keeps a reply of the KnowledgeBase to a few megabytes.
const qidsPerCall = 1000

// article is what the KnowledgeBase says of one QID.
type article struct {
	QID   text     `xml:"QID"`
	CVEs  []string `xml:"CVE_LIST>CVE>ID"`
	CVSS2 string   `xml:"CVSS>BASE"`
	CVSS3 string   `xml:"CVSS_V3>BASE"`
}

// saveScored saves findings with the scores of the KnowledgeBase. A
// subscription that has no access to it gets them without.
func (s *Scanner) saveScored(ctx context.Context, findings *spool, save func(vendors.Finding) error) error {
	articles := map[string]article{}
	for qids := range slices.Chunk(slices.Sorted(maps.Keys(findings.rules)), qidsPerCall) {
		request := call(http.MethodPost, s.config.Versions.KnowledgeBase, "knowledge_base/vuln", "list", url.Values{"ids": {strings.Join(qids, ",")}})
		request.Timeout = slowCall * s.config.RequestTimeout
		err := vendors.Persist(ctx, func() error {
			return eachElement(ctx, s.client, request, "KNOWLEDGE_BASE_VULN_LIST_OUTPUT", "VULN", func(a article) { articles[string(a.QID)] = a })
		})
		if declined(err) {
			break
		} else if err != nil {
			return fmt.Errorf("look up CVSS scores (skip_knowledge_base does without): %w", err)
		}
	}
	return findings.each(func(f vendors.Finding) error {
		a := articles[f.Rule]
		f.CVSS = cmp.Or(score(a.CVSS3), score(a.CVSS2))
		f.CVEs = append(f.CVEs, a.CVEs...)
		return save(f)
	})
}

// spool keeps findings on disk until the download has ended: a lookup beside
// it would be one call more than the account is allowed at once.
type spool struct {
	file    *os.File // nil while there are no findings
	writer  *bufio.Writer
	encoder *gob.Encoder
	count   int
	rules   map[string]bool
}

func (s *spool) add(f vendors.Finding) (err error) {
	if s.file == nil {
		if s.file, err = os.CreateTemp("", "tarry-qualys-"); err != nil {
			return fmt.Errorf("keep findings until their scores are known (skip_knowledge_base does without): %w", err)
		}
		_ = os.Remove(s.file.Name()) // so that a crash leaves nothing; where an open file cannot go, close removes it
		s.writer = bufio.NewWriter(s.file)
		s.encoder, s.rules = gob.NewEncoder(s.writer), map[string]bool{}
	}
	s.count++
	s.rules[f.Rule] = true
	return s.encoder.Encode(f)
}

func (s *spool) each(do func(vendors.Finding) error) error {
	if s.file == nil {
		return nil
	}
	if err := s.writer.Flush(); err != nil {
		return err
	}
	if _, err := s.file.Seek(0, io.SeekStart); err != nil {
		return err
	}
	decoder := gob.NewDecoder(s.file)
	for range s.count {
		var f vendors.Finding
		if err := decoder.Decode(&f); err != nil {
			return err
		}
		if err := do(f); err != nil {
			return err
		}
	}
	return nil
}

func (s *spool) close() {
	if s.file != nil {
		_ = s.file.Close()
		_ = os.Remove(s.file.Name())
	}
}
