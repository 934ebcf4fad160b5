package tenable

import (
	"bytes"
	"cmp"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/tarry-go/tarry/vendors"
	"github.com/tarry-go/tarry/vendors/internal/xmltape"
	"github.com/tarry-go/tarry/workflow"
)

const (
	rootElement = "NessusClientData_v2"
	maxDepth    = 100

	// These plugins report a host that was then left alone.
	pluginPing    = "10180"
	pluginFragile = "11933"
)

var (
	severities = map[string]vendors.Severity{
		"0": vendors.Info, "1": vendors.Low, "2": vendors.Medium, "3": vendors.High, "4": vendors.Critical,
	}
	errNothingScanned = workflow.Permanent(errors.New("nothing was scanned: the export has no host that answered and was examined"))
)

type reportItem struct {
	Port        string   `xml:"port,attr"`
	Protocol    string   `xml:"protocol,attr"`
	Severity    string   `xml:"severity,attr"`
	PluginID    string   `xml:"pluginID,attr"`
	PluginName  string   `xml:"pluginName,attr"`
	CVEs        []string `xml:"cve"`
	CVSS2       string   `xml:"cvss_base_score"`
	CVSS3       string   `xml:"cvss3_base_score"`
	CVSS4       string   `xml:"cvss4_base_score"`
	Synopsis    string   `xml:"synopsis"`
	Description string   `xml:"description"`
	Solution    string   `xml:"solution"`
	// One compliance plugin reports many checks on a host.
	Check         string `xml:"compliance-check-name"`
	CheckSolution string `xml:"compliance-solution"`
}

func (item reportItem) finding(host string, raw []byte) vendors.Finding {
	port, _ := strconv.Atoi(item.Port) // none means the host as a whole
	return vendors.Finding{
		Title:       cmp.Or(item.Check, item.PluginName),
		Severity:    cmp.Or(severities[item.Severity], vendors.Unknown),
		Host:        host,
		Port:        port,
		Protocol:    item.Protocol,
		Rule:        item.PluginID,
		Location:    item.Check,
		CVEs:        item.CVEs,
		CVSS:        cmp.Or(vendors.ParseCVSS(item.CVSS4), vendors.ParseCVSS(item.CVSS3), vendors.ParseCVSS(item.CVSS2)),
		Description: cmp.Or(item.Description, item.Synopsis),
		Solution:    cmp.Or(item.Solution, item.CheckSolution),
		Raw:         raw,
	}
}

// exportReader walks an export in the nessus format, holding one element at a time.
type exportReader struct {
	tape    *xmltape.Tape
	decoder *xml.Decoder
	byName  bool
	save    func(vendors.Finding) error

	name, address string // of the current host
	passedOver    bool   // the current host was not scanned
	scanned       int
}

// readFindings passes on each ReportItem of an export. Hosts go by name if
// byName is set and else by address, so that they are spelt as the target was.
func readFindings(export io.Reader, byName bool, save func(vendors.Finding) error) error {
	r := exportReader{tape: xmltape.New(export), byName: byName, save: save}
	r.decoder = xml.NewDecoder(r.tape)
	err := r.walk()
	if syntax, ok := errors.AsType[*xml.SyntaxError](err); ok && !strings.Contains(syntax.Msg, "EOF") && r.name != "" {
		return workflow.Permanent(fmt.Errorf("the export is malformed: %w", err))
	}
	switch {
	case err != nil:
		return fmt.Errorf("read the export: %w", err)
	case r.scanned == 0:
		return errNothingScanned
	}
	return nil
}

func (r *exportReader) walk() error {
	for depth := 0; ; {
		r.tape.Forget(r.decoder.InputOffset())
		token, err := r.decoder.Token()
		if errors.Is(err, io.EOF) {
			return errors.New("it is empty, or not XML")
		} else if err != nil {
			return err
		}
		switch token := token.(type) {
		case xml.StartElement:
			if depth == 0 && token.Name.Local != rootElement {
				return fmt.Errorf("it begins with <%.40s>, not <%s>", token.Name.Local, rootElement)
			}
			consumed, err := r.element(token)
			if err != nil {
				return err
			}
			if !consumed {
				depth++
			}
			if depth > maxDepth {
				return workflow.Permanent(fmt.Errorf("it is nested more than %d deep", maxDepth))
			}
		case xml.EndElement:
			if token.Name.Local == "ReportHost" && !r.passedOver {
				r.scanned++
			}
			if depth--; depth == 0 {
				return nil
			}
		}
	}
}

// element takes in a start tag, and says whether it has read on to the element's end.
func (r *exportReader) element(start xml.StartElement) (consumed bool, err error) {
	switch name := start.Name.Local; {
	case name == "ReportHost":
		r.name, r.address, r.passedOver = attribute(start, "name"), "", false
	case name == "tag" && attribute(start, "name") == "host-ip":
		return true, r.decoder.DecodeElement(&r.address, &start)
	case name == "tag" && attribute(start, "name") == "ping_failed":
		r.passedOver = true
	case name == "ReportItem":
		return true, r.item(start)
	}
	return false, nil
}

func (r *exportReader) item(start xml.StartElement) error {
	var item reportItem
	if err := r.decoder.DecodeElement(&item, &start); err != nil {
		return err
	}
	raw := r.tape.UpTo(r.decoder.InputOffset())
	if item.PluginID == pluginFragile || item.PluginID == pluginPing && bytes.Contains(raw, []byte("considered as dead")) {
		r.passedOver = true
	}
	host := cmp.Or(r.address, r.name)
	if r.byName {
		host = cmp.Or(r.name, r.address)
	}
	return r.save(item.finding(host, raw))
}

func attribute(start xml.StartElement, name string) string {
	for _, a := range start.Attr {
		if a.Name.Local == name {
			return a.Value
		}
	}
	return ""
}
