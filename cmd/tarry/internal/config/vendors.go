package config

import (
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/tarry-go/tarry/vendors"
	"github.com/tarry-go/tarry/vendors/qualys"
	"github.com/tarry-go/tarry/vendors/rapid7"
	"github.com/tarry-go/tarry/vendors/rest"
	"github.com/tarry-go/tarry/vendors/tenable"
	"github.com/tarry-go/tarry/vendors/zap"
)

// builder makes a scanner of a vendor's entry, from which the type has been taken.
type builder func(d *decoder, node *yaml.Node, key string) (vendors.Scanner, error)

var vendorTypes = map[string]builder{
	"rest":    builderOf(rest.New),
	"tenable": builderOf(tenable.New),
	"nessus":  builderOf(tenable.NewNessus),
	"rapid7":  builderOf(rapid7.New),
	"zap":     builderOf(zap.New),
	"qualys":  builderOf(qualys.New),
}

var vendorName = regexp.MustCompile(`^[\pL\pN][\pL\pN_.-]{0,63}$`)

func builderOf[C any, S vendors.Scanner](build func(C) (S, error)) builder {
	return func(d *decoder, node *yaml.Node, key string) (vendors.Scanner, error) {
		var config C
		if err := decodeInto(d, node, key, &config); err != nil {
			return nil, err
		}
		if err := d.file.refuseCredentials(key + ".url"); err != nil {
			return nil, err
		}
		// The other types have a key for each credential. This one may have them anywhere.
		if c, ok := any(&config).(*rest.Config); ok {
			c.Secrets = append(c.Secrets, d.file.credentials(key)...)
		}
		scanner, err := build(config)
		if err != nil {
			return nil, d.file.blameVendor(key, err)
		}
		return scanner, nil
	}
}

func (f *File) blameVendor(key string, err error) error {
	if bad, ok := errors.AsType[*vendors.ConfigError](err); ok {
		return f.Blame(join(key, bad.Key), bad.Err)
	}
	return f.Blame(key, err)
}

func (d *decoder) vendors(node *yaml.Node) error {
	if node.IsZero() {
		return nil
	}
	entries, err := d.entries(node, "vendors")
	if err != nil {
		return err
	}
	for _, e := range entries {
		if !vendorName.MatchString(e.name) {
			return d.fail(e.key, "a vendor's name is up to 64 letters, digits, dots, dashes and underscores")
		}
		scanner, err := d.scanner(e.value, e.key)
		if err != nil {
			return err
		}
		vendor, err := vendors.New(e.name, scanner)
		if err != nil {
			return d.file.blameVendor(e.key, err)
		}
		d.file.Vendors = append(d.file.Vendors, vendor)
	}
	return nil
}

func (d *decoder) scanner(node *yaml.Node, key string) (vendors.Scanner, error) {
	entries, err := d.entries(node, key)
	if err != nil {
		return nil, err
	}
	var kind string
	others := &yaml.Node{Kind: yaml.MappingNode}
	for _, e := range entries {
		if e.name != "type" {
			others.Content = append(others.Content, e.nameNode, e.value)
		} else if err := decodeInto(d, e.value, e.key, &kind); err != nil {
			return nil, err
		}
	}
	build := vendorTypes[strings.ToLower(kind)]
	if build == nil {
		return nil, d.file.Blame(key+".type", fmt.Errorf("must be one of %s", strings.Join(slices.Sorted(maps.Keys(vendorTypes)), ", ")))
	}
	return build(d, others, key)
}

// beside resolves the name of a file against the config file's folder.
func (f *File) beside(name string) string {
	if name == "" || filepath.IsAbs(name) {
		return name
	}
	return filepath.Join(filepath.Dir(f.Path), name)
}
