package embedded

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
)

const (
	binVariable = "TARRY_POSTGRES_BIN"
	oldestMajor = 14
)

// usualPlaces are patterns for the folders where packages put the programs.
var usualPlaces = []string{
	"/usr/lib/postgresql/*/bin",         // Debian, Ubuntu
	"/usr/pgsql-*/bin",                  // RHEL, Fedora
	"/usr/lib/postgresql*/bin",          // SUSE
	"/usr/libexec/postgresql*",          // Alpine
	"/usr/local/pgsql/bin",              // built from source
	"/opt/homebrew/opt/postgresql*/bin", // Homebrew
	"/usr/local/opt/postgresql*/bin",
	"/home/linuxbrew/.linuxbrew/opt/postgresql*/bin",
	"/Applications/Postgres.app/Contents/Versions/*/bin",
	"${CONDA_PREFIX}/bin",
	"${CONDA_PREFIX}/Library/bin",
	"${ProgramFiles}/PostgreSQL/*/bin",
}

// An install is a folder with initdb and postgres.
type install struct {
	bin   string
	major int
}

// findPrograms returns the folder of the programs that can serve the data in
// dir, which is of the given major version; 0 means that there is no data yet.
func findPrograms(ctx context.Context, major int, dir string) (string, error) {
	fits := func(in install) bool { return in.major == major || major == 0 && in.major >= oldestMajor }
	need := fmt.Sprintf("Postgres %d or later is needed", oldestMajor)
	if major != 0 {
		need = fmt.Sprintf("the data in %s needs Postgres %d and was left as it is", dir, major)
	}

	if bin := os.Getenv(binVariable); bin != "" {
		in, err := inspect(ctx, bin)
		if err != nil {
			return "", fmt.Errorf("%s must name the folder that holds initdb and postgres: %w", binVariable, err)
		}
		if !fits(in) {
			return "", fmt.Errorf("%s, but %s names Postgres %d: change or unset it", need, binVariable, in.major)
		}
		return in.bin, nil
	}

	for _, bin := range filepath.SplitList(os.Getenv("PATH")) {
		if !filepath.IsAbs(bin) {
			continue
		}
		if in, err := inspect(ctx, bin); err == nil && fits(in) {
			return in.bin, nil
		}
	}
	found := usualInstalls(ctx)
	if i := slices.IndexFunc(found, fits); i >= 0 {
		return found[i].bin, nil
	}
	if err := ctx.Err(); err != nil {
		return "", err
	}
	return "", fmt.Errorf("%s, but no such install was found: install it (apt install postgresql, dnf install postgresql-server, brew install postgresql), "+
		"set %s to the folder that holds its initdb, or set TARRY_DATABASE_URL to use a server of your own", need, binVariable)
}

// usualInstalls lists the newest first.
func usualInstalls(ctx context.Context) []install {
	var found []install
	for _, place := range usualPlaces {
		bins, _ := filepath.Glob(os.ExpandEnv(place))
		for _, bin := range bins {
			if in, err := inspect(ctx, bin); err == nil {
				found = append(found, in)
			}
		}
	}
	slices.SortStableFunc(found, func(a, b install) int { return cmp.Compare(b.major, a.major) })
	return found
}

var versionPattern = regexp.MustCompile(`\(PostgreSQL\) (\d+)`)

func inspect(ctx context.Context, bin string) (install, error) {
	bin, err := filepath.Abs(bin)
	if err != nil {
		return install{}, err
	}
	initdb, err := exec.LookPath(filepath.Join(bin, "initdb"))
	if err != nil {
		return install{}, err
	}
	// A link on the PATH leads to the folder with the rest of the programs.
	if initdb, err = filepath.EvalSymlinks(initdb); err != nil {
		return install{}, err
	}
	bin = filepath.Dir(initdb)
	out, err := exec.CommandContext(ctx, filepath.Join(bin, "postgres"), "--version").Output()
	if err != nil {
		return install{}, fmt.Errorf("postgres --version: %w", err)
	}
	match := versionPattern.FindSubmatch(out)
	if match == nil {
		return install{}, fmt.Errorf("postgres --version printed %q", out)
	}
	major, err := strconv.Atoi(string(match[1]))
	return install{bin: bin, major: major}, err
}
