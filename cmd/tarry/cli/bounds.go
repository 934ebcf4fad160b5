package cli

import (
	"encoding/json"
	"net"
	"strconv"
	"strings"
	"unicode"

	"github.com/tarry-go/tarry/vendors"
	"github.com/tarry-go/tarry/workflow"
)

// checkLength refuses text over one of package workflow's limits. That package's
// own refusal could not be told from a database's failure, and this is wrong usage.
func checkLength(what, text string, most int) error {
	if len(text) > most {
		return usagef("%s %.40q… is %d bytes long, and the limit is %d", what, text, len(text), most)
	}
	return nil
}

// parseLabels reads the values of --label.
func parseLabels(pairs []string) (map[string]string, error) {
	labels := make(map[string]string, len(pairs))
	for _, pair := range pairs {
		name, value, ok := strings.Cut(pair, "=")
		if !ok || name == "" || strings.ContainsFunc(name, func(r rune) bool { return unicode.IsSpace(r) || !unicode.IsGraphic(r) }) {
			return nil, usagef("--label %.80q is not NAME=VALUE, with no blank or control character in the name", pair)
		}
		if err := checkLength("the label name", name, workflow.MaxNameSize); err != nil {
			return nil, err
		}
		if err := checkLength("the label value", value, workflow.MaxKeySize); err != nil {
			return nil, err
		}
		if old, twice := labels[name]; twice && old != value {
			return nil, usagef("--label %.80q is given two values", name)
		}
		labels[name] = value
	}
	if len(labels) > workflow.MaxLabels {
		return nil, usagef("there are %d labels, and the limit is %d", len(labels), workflow.MaxLabels)
	}
	return labels, nil
}

// checkBatch refuses more targets than one run's input can hold.
func checkBatch(batch vendors.Batch) error {
	input, err := json.Marshal(batch)
	if len(input) > workflow.MaxStateSize {
		return usagef("the targets of one --batch must fit in %d MiB: split them, or leave --batch out", workflow.MaxStateSize>>20)
	}
	return err
}

// isHostPort reports whether addr is HOST:PORT or :PORT, with a port from 0 to 65535.
func isHostPort(addr string) bool {
	_, port, splitErr := net.SplitHostPort(addr)
	_, err := strconv.ParseUint(port, 10, 16)
	return splitErr == nil && err == nil
}

// checkAddr checks the console's --addr, which is optional.
func checkAddr(addr string) error {
	if addr != "" && !isHostPort(addr) {
		return usagef("--addr %.80q is not HOST:PORT, with a port up to 65535", addr)
	}
	return nil
}
