package config

import (
	"fmt"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/agext/levenshtein"
	"go.yaml.in/yaml/v3"
)

// entry is one key of a mapping.
type entry struct {
	name string
	// key is the dotted path to it, fit for an error.
	key             string
	nameNode, value *yaml.Node
}

func join(parent, name string) string {
	if parent == "" || name == "" {
		return parent + name
	}
	return parent + "." + name
}

// afterName matches what follows a name where a colon or its space was forgotten: the value, which may be a secret.
var afterName = regexp.MustCompile(`(?s)[\s:=].*`)

// entries returns a mapping's keys, with those that << merges in, and notes their lines.
func (d *decoder) entries(node *yaml.Node, key string) ([]entry, error) {
	node, err := d.enter(node, key)
	defer d.leave()
	switch {
	case err != nil || isNull(node):
		return nil, err
	case node.Kind != yaml.MappingNode:
		return nil, d.fail(key, "must be a mapping, with lines such as `key: value`")
	}
	var own, merged []entry
	seen := map[string]int{}
	for pair := range slices.Chunk(node.Content, 2) {
		name, value := pair[0], pair[1]
		e := entry{name.Value, join(key, afterName.ReplaceAllString(name.Value, "…")), name, value}
		d.file.lines[e.key] = name.Line
		switch first := seen[e.name]; {
		case name.Kind != yaml.ScalarNode:
			return nil, d.fail(key, "has a key that is not text: "+needsQuotes)
		case first > 0:
			return nil, d.fail(e.key, fmt.Sprintf("is given twice, first on line %d", first))
		case name.ShortTag() != "!!merge":
			own, seen[e.name] = append(own, e), name.Line
			continue
		}
		sources := []*yaml.Node{value}
		if value.Kind == yaml.SequenceNode {
			sources = value.Content
		}
		for _, source := range sources {
			more, err := d.entries(source, key)
			if err != nil {
				return nil, err
			}
			merged, d.values = append(merged, more...), d.values+len(more)
		}
	}
	for _, e := range merged {
		if seen[e.name] == 0 {
			own, seen[e.name] = append(own, e), e.nameNode.Line
		}
	}
	for _, e := range own {
		d.file.lines[e.key] = e.nameNode.Line
	}
	return own, nil
}

// fieldsOf returns a struct's fields by their YAML names, with those of inline structs.
func fieldsOf(t reflect.Type) map[string]reflect.StructField {
	fields := map[string]reflect.StructField{}
	for field := range t.Fields() {
		switch name, options, _ := strings.Cut(field.Tag.Get("yaml"), ","); {
		case options == "inline":
			for name, inner := range fieldsOf(field.Type) {
				inner.Index = slices.Concat(field.Index, inner.Index)
				fields[name] = inner
			}
		case name != "" && name != "-":
			fields[name] = field
		}
	}
	return fields
}

// hint says what may have been meant by an unknown key.
func hint(name string, fields map[string]reflect.StructField) string {
	names := slices.Sorted(maps.Keys(fields))
	var parents []string
	nearest, distance := "", min(3, len(name)/2)
	for _, known := range names {
		t := fields[known].Type
		if t.Kind() == reflect.Pointer {
			t = t.Elem()
		}
		if t.Kind() == reflect.Struct && fieldsOf(t)[name].Type != nil {
			parents = append(parents, known)
		}
		if n := levenshtein.Distance(strings.ToLower(name), known, nil); n < distance {
			nearest, distance = known, n
		}
	}
	switch {
	case len(parents) > 0:
		return ": it belongs under " + strings.Join(parents, " or ")
	case nearest != "":
		return ": did you mean " + nearest + "?"
	}
	return ": the keys here are " + strings.Join(names, ", ")
}
