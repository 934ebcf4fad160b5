//go:build unix

package embedded_test

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tarry-go/tarry/store/embedded"
)

func expectRefusal(t *testing.T, opts embedded.Options, wants ...string) {
	t.Helper()
	server, err := embedded.Open(t.Context(), opts)
	if err == nil {
		server.Close()
		t.Fatalf("Open succeeded, want an error with %q", wants)
	}
	for _, want := range wants {
		if !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "\n") {
			t.Errorf("got %q, want one line with %q", err, want)
		}
	}
}

// fakeInstall makes programs that can only tell their version.
func fakeInstall(t *testing.T, root, version string) string {
	bin := filepath.Join(must(filepath.EvalSymlinks(root)), version, "bin")
	check(t, os.MkdirAll(bin, 0o755))
	for _, name := range []string{"initdb", "postgres"} {
		check(t, os.WriteFile(filepath.Join(bin, name), []byte("#!/bin/sh\necho '"+name+" (PostgreSQL) "+version+"'\n"), 0o755))
	}
	return bin
}

func TestChoiceOfPrograms(t *testing.T) {
	root := t.TempDir()
	old, v14, v16, v18 := fakeInstall(t, root, "9.6.1"), fakeInstall(t, root, "14.2"), fakeInstall(t, root, "16.1"), fakeInstall(t, root, "18beta1")
	embedded.LookOnlyIn(t, root+"/*/bin")
	for _, c := range []struct {
		name, path, variable string
		data                 int
		want                 string
	}{
		{name: "the newest", want: v18},
		{name: "the PATH first", path: v16, want: v16},
		{name: "none too old", path: old, want: v18},
		{name: "the data's version", path: v16, data: 14, want: v14},
		{name: "the variable before all", path: v16, variable: v14, want: v14},
	} {
		t.Setenv("PATH", c.path)
		t.Setenv("TARRY_POSTGRES_BIN", c.variable)
		if got, err := embedded.FindPrograms(t.Context(), c.data, "data"); got != c.want {
			t.Errorf("%s: got %q, %v; want %q", c.name, got, err, c.want)
		}
	}
}

func TestMissingProgramsSayWhatToInstallOrSet(t *testing.T) {
	embedded.LookOnlyIn(t)
	opts := embedded.Options{Dir: t.TempDir()}
	expectRefusal(t, opts, "Postgres 14 or later", "apt install postgresql", "TARRY_POSTGRES_BIN", "TARRY_DATABASE_URL")
	t.Setenv("TARRY_POSTGRES_BIN", t.TempDir())
	expectRefusal(t, opts, "TARRY_POSTGRES_BIN must name the folder")
	t.Setenv("TARRY_POSTGRES_BIN", fakeInstall(t, t.TempDir(), "13.4"))
	expectRefusal(t, opts, "Postgres 14 or later", "names Postgres 13")
}

func TestDataThatCannotBeServedIsLeftAlone(t *testing.T) {
	t.Parallel()
	for file, want := range map[string]string{"PG_VERSION": "needs Postgres 99", "other": "not a whole database"} {
		dir := t.TempDir()
		path := inCluster(dir, "server/data", file)
		check(t, os.MkdirAll(filepath.Dir(path), 0o700))
		check(t, os.WriteFile(path, []byte("99\n"), 0o600))
		expectRefusal(t, embedded.Options{Dir: dir}, want)
		if got, err := os.ReadFile(path); string(got) != "99\n" {
			t.Errorf("%s became %q, %v", file, got, err)
		}
	}
}

func TestFailedStartsNameTheCause(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	expectRefusal(t, embedded.Options{}, "Dir is empty")
	check(t, os.WriteFile(dir+"/file", nil, 0o600))
	expectRefusal(t, embedded.Options{Dir: dir + "/file"}, dir+"/file", "not a directory")
	expectRefusal(t, embedded.Options{Dir: dir, Settings: map[string]string{"no_such_setting": "1"}}, "postgres.log", "no_such_setting")

	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := embedded.Open(ctx, embedded.Options{Dir: dir}); !errors.Is(err, context.Canceled) {
		t.Errorf("a cancelled Open gave %v", err)
	}
	if !stopped(dir) {
		t.Error("a failed Open left a process behind")
	}
}
