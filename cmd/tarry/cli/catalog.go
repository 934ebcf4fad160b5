package cli

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/spf13/cobra"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/tarry-go/tarry/cmd/tarry/internal/config"
	"github.com/tarry-go/tarry/vendors"
	"github.com/tarry-go/tarry/workflow"
)

const defaultConfig = "tarry.yaml"

// catalog is what this program can run: the config file's vendors, and its own workflows.
type catalog struct {
	// file has no Path if there is no config file.
	file      *config.File
	vendors   []*vendors.Vendor
	workflows []workflow.Definition
}

// catalog reads the config file. Only one that was asked for by name has to exist.
// An empty TARRY_CONFIG never stands for the default file.
func (a *app) catalog() (*catalog, error) {
	named, errBlank := setting(a.configPath, "TARRY_CONFIG", "use "+defaultConfig)
	file, err := config.Load(cmp.Or(named, defaultConfig), os.LookupEnv)
	if named == "" && errors.Is(err, fs.ErrNotExist) {
		file, err = &config.File{}, nil
	} else if errBlank != nil {
		return nil, errBlank
	}
	if err != nil {
		return nil, usagef("%w", err)
	}
	return newCatalog(file, a.options)
}

func newCatalog(file *config.File, options Options) (*catalog, error) {
	c := &catalog{file: file, vendors: slices.Concat(file.Vendors, options.Vendors)}
	for _, vendor := range c.vendors {
		if c.workflow(vendor.Scan.Name()) != nil {
			return nil, usagef("%w", file.Blame("vendors."+vendor.Name, errors.New("this program has a vendor of that name built in")))
		}
		c.workflows = append(c.workflows, vendor.Workflows()...)
	}
	c.workflows = append(c.workflows, options.Workflows...)
	for i := 0; i < len(c.workflows); i++ {
		for _, child := range c.workflows[i].Children() {
			if c.workflow(child.Name()) == nil {
				c.workflows = append(c.workflows, child)
			}
		}
	}
	return c, nil
}

// workflow returns the definition of that name, or nil.
func (c *catalog) workflow(name string) workflow.Definition {
	if i := slices.IndexFunc(c.workflows, func(w workflow.Definition) bool { return w.Name() == name }); i >= 0 {
		return c.workflows[i]
	}
	return nil
}

func (c *catalog) vendorNames() (names []string) {
	for _, vendor := range c.vendors {
		names = append(names, vendor.Name)
	}
	return names
}

func (c *catalog) workflowNames() (names []string) {
	for _, w := range c.workflows {
		names = append(names, w.Name())
	}
	return names
}

func (c *catalog) vendor(name string) (*vendors.Vendor, error) {
	names := c.vendorNames()
	switch i := slices.Index(names, name); {
	case i >= 0:
		return c.vendors[i], nil
	case len(names) == 0:
		return nil, c.errEmpty()
	}
	return nil, usagef("there is no vendor %.80q: the vendors are %s", name, strings.Join(names, ", "))
}

func (c *catalog) errEmpty() error {
	if c.file.Path != "" {
		return usagef("%s has no vendors", c.file.Path)
	}
	return usagef("there is no %s here: name a config file with --config or TARRY_CONFIG.\n`tarry vendors --help` shows one to start from", defaultConfig)
}

// checkStart says why a workflow cannot be started with an input. One that is
// only known from a worker has its input checked by that worker.
func (a *app) checkStart(ctx context.Context, client *workflow.Client, name string, input json.RawMessage) error {
	c, err := a.catalog()
	if err != nil {
		return err
	}
	return c.checkStart(ctx, client, name, input)
}

func (c *catalog) checkStart(ctx context.Context, client *workflow.Client, name string, input json.RawMessage) error {
	if definition := c.workflow(name); definition != nil {
		if err := definition.CheckInput(input); err != nil {
			return usagef("the input does not suit %s: %w", name, err)
		}
		return nil
	}
	known, err := client.Workflows(ctx)
	if err != nil || slices.Contains(known, name) {
		return err
	}
	known = slices.Compact(slices.Sorted(slices.Values(append(known, c.workflowNames()...))))
	if len(known) == 0 {
		return usagef("there is no workflow %.80q: none is in a config file, and no worker has registered one", name)
	}
	return usagef("there is no workflow %.80q: the workflows are %s", name, strings.Join(known, ", "))
}

// readInput returns the value of --input: JSON, "@FILE", or "-" for stdin. Empty is {}.
func readInput(cmd *cobra.Command, text string) (json.RawMessage, error) {
	input := []byte(cmp.Or(text, "{}"))
	if path, isFile := strings.CutPrefix(text, "@"); isFile || text == "-" {
		in, err := openInput(cmd, path)
		if err != nil {
			return nil, usagef("--input: %w", err)
		}
		defer in.Close()
		decoded := transform.NewReader(in, unicode.BOMOverride(transform.Nop))
		if input, err = io.ReadAll(io.LimitReader(decoded, workflow.MaxStateSize+1)); err != nil {
			return nil, usagef("--input: %w", err)
		}
	}
	if len(input) > workflow.MaxStateSize {
		return nil, usagef("--input is larger than %d MiB", workflow.MaxStateSize>>20)
	}
	if !utf8.Valid(input) {
		return nil, usagef("--input is not valid UTF-8")
	}
	if err := json.Unmarshal(input, new(json.RawMessage)); err != nil {
		return nil, usagef(`--input is not JSON, such as '{"target": "example.com"}', nor @FILE: %w`, err)
	}
	return bytes.TrimSpace(input), nil
}

// openInput opens a file, or stdin for "-". Reading it ends with the command's context.
func openInput(cmd *cobra.Command, path string) (io.ReadCloser, error) {
	if path != "-" {
		return os.Open(path)
	}
	// A read from a terminal cannot be interrupted, but one from this pipe can.
	r, w := io.Pipe()
	go func() {
		_, err := io.Copy(w, cmd.InOrStdin())
		w.CloseWithError(err)
	}()
	context.AfterFunc(cmd.Context(), func() { w.CloseWithError(errors.New("interrupted")) })
	return r, nil
}

// completeFirst completes a command's first argument with names from the catalog.
func (a *app) completeFirst(names func(*catalog) []string) cobra.CompletionFunc {
	return func(_ *cobra.Command, args []string, _ string) ([]string, cobra.ShellCompDirective) {
		if c, err := a.catalog(); err == nil && len(args) == 0 {
			return names(c), cobra.ShellCompDirectiveNoFileComp
		}
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
}
