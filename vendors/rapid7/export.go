package rapid7

import (
	"cmp"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/tarry-go/tarry/vendors"
	"github.com/tarry-go/tarry/workflow"
)

// positive are the statuses of a test that make it a finding.
var positive = []string{"vulnerable-exploited", "vulnerable-version", "vulnerable-potential", "potential"}

// export reads an XML export. The hosts' tests come before the definitions that
// give them a title and a severity, so both wait on disk until the end.
type export struct {
	*document
	tests, definitions *spool
	defined            map[string]span // by id, in lower case

	scans          []string
	liveHosts      int
	host           string
	port, protocol string
}

// readExport passes the findings in the export of a scan to save.
func readExport(r io.Reader, scanID string, save func(vendors.Finding) error) (err error) {
	e := &export{document: newDocument(r), defined: map[string]span{}}
	if e.tests, err = newSpool(); err != nil {
		return err
	}
	defer e.tests.close()
	if e.definitions, err = newSpool(); err != nil {
		return err
	}
	defer e.definitions.close()

	switch err := e.read("NexposeReport", e.enter, e.leave); {
	case err != nil:
		return fmt.Errorf("read the export: %w", err)
	case !slices.Contains(e.scans, scanID):
		return workflow.Permanent(fmt.Errorf("the export does not cover scan %s, but %.20q", scanID, e.scans))
	case e.liveHosts == 0:
		return workflow.Permanent(errors.New("nothing was scanned: the export has no live host"))
	}
	return e.join(save)
}

func (e *export) enter(element xml.StartElement) error {
	switch element.Name.Local {
	case "scan":
		e.scans = append(e.scans, attribute(element, "id"))
	case "node":
		e.host = attribute(element, "address")
		if attribute(element, "status") != "dead" {
			e.liveHosts++
		}
	case "endpoint":
		e.port, e.protocol = attribute(element, "port"), attribute(element, "protocol")
	case "test":
		return e.keepTest(element)
	case "vulnerability":
		return e.keepDefinition(element)
	}
	return nil
}

func (e *export) leave(name string) {
	if name == "endpoint" {
		e.port, e.protocol = "", ""
	}
}

func (e *export) keepTest(test xml.StartElement) error {
	raw, err := e.skip()
	if err == nil && slices.Contains(positive, attribute(test, "status")) {
		_, err = e.tests.add(attribute(test, "id"), attribute(test, "key"), e.host, e.port, e.protocol, raw)
	}
	return err
}

func (e *export) keepDefinition(element xml.StartElement) error {
	var d struct {
		Description prose `xml:"description"`
		Solution    prose `xml:"solution"`
		References  []struct {
			Source string `xml:"source,attr"`
			Text   string `xml:",chardata"`
		} `xml:"references>reference"`
	}
	if err := e.decoder.DecodeElement(&d, &element); err != nil {
		return err
	}
	var cves []string
	for _, reference := range d.References {
		if reference.Source == "CVE" {
			cves = append(cves, reference.Text)
		}
	}
	at, err := e.definitions.add(attribute(element, "title"), attribute(element, "severity"), attribute(element, "cvssScore"),
		strings.Join(cves, " "), string(d.Description), string(d.Solution))
	e.defined[strings.ToLower(attribute(element, "id"))] = at
	return err
}

// join saves each test with its definition. One that has none is kept, with an unknown severity.
func (e *export) join(save func(vendors.Finding) error) error {
	var rule, key, host, port, protocol, raw string
	return e.tests.each(func() error {
		f := vendors.Finding{Rule: strings.ToLower(rule), Location: key, Host: host, Protocol: protocol, Raw: []byte(raw), Severity: vendors.Unknown}
		f.Port, _ = strconv.Atoi(port) // none means the host as a whole
		var severity, score, cves string
		if at, ok := e.defined[f.Rule]; ok {
			if err := e.definitions.get(at, &f.Title, &severity, &score, &cves, &f.Description, &f.Solution); err != nil {
				return err
			}
		}
		if number := vendors.ParseCVSS(severity); number != nil {
			f.Severity = vendors.SeverityOfCVSS(*number)
		}
		f.Title, f.CVSS, f.CVEs = cmp.Or(f.Title, rule), vendors.ParseCVSS(score), strings.Fields(cves)
		return save(f)
	}, &rule, &key, &host, &port, &protocol, &raw)
}
