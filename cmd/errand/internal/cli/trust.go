package cli

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/errand/errand/agentfile"
	"github.com/errand/errand/cmd/errand/internal/term"
	"github.com/errand/errand/internal/pathutil"
)

// dotenvModeVariable is "trust" or "ignore" for every .env, or empty to ask.
const dotenvModeVariable = "ERRAND_DOTENV"

// A dotenvFile is a .env, with the record of the user's trust in it.
type dotenvFile struct {
	dir      string // absolute, with symbolic links resolved
	values   map[string]string
	warnings []string
	// recordPath holds a hash of each trusted assignment, so a changed value is no longer trusted.
	recordPath string
}

func loadDotenv(home, dir string) (file dotenvFile, err error) {
	if dir, err = filepath.Abs(dir); err != nil {
		return file, err
	}
	file.dir = pathutil.Resolve(dir)
	file.recordPath = filepath.Join(home, "trusted", hashText(file.dir))
	switch mode := os.Getenv(dotenvModeVariable); mode {
	case "", "trust":
		file.values, file.warnings, err = readDotenv(dir)
	case "ignore":
	default:
		err = usagef("%s is %q; use trust or ignore", dotenvModeVariable, mode)
	}
	return file, err
}

func hashText(text string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(text))) }

func (f dotenvFile) path() string { return filepath.Join(f.dir, ".env") }

func (f dotenvFile) hashAssignment(name string) string {
	return hashText(name+"="+f.values[name]) + "\n"
}

// listUntrusted returns the sensitive variables of spec that the user has not trusted.
func (f dotenvFile) listUntrusted(spec *agentfile.Spec, options agentfile.Options) []string {
	if os.Getenv(dotenvModeVariable) == "trust" || len(f.values) == 0 {
		return nil
	}
	options.Dotenv = f.values
	record, _ := os.ReadFile(f.recordPath) // without one, nothing is trusted
	return slices.DeleteFunc(spec.ListUntrustedVariables(options, f.dir), func(name string) bool {
		return strings.Contains(string(record), f.hashAssignment(name))
	})
}

func (f dotenvFile) recordTrust(names []string) error {
	if err := os.MkdirAll(filepath.Dir(f.recordPath), 0o700); err != nil {
		return err
	}
	record, err := os.OpenFile(f.recordPath, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	for _, name := range names {
		if _, err = record.WriteString(f.hashAssignment(name)); err != nil {
			break
		}
	}
	return errors.Join(err, record.Close())
}

// describeVariables shows the model and the host of each address. It shows no other value, since that may be a secret.
func (f dotenvFile) describeVariables(names []string) string {
	descriptions := slices.Clone(names)
	for i, name := range names {
		if address, err := url.Parse(f.values[name]); err == nil && address.Host != "" {
			descriptions[i] += " (" + address.Host + ")"
		} else if name == "ERRAND_MODEL" || name == "OLLAMA_HOST" && !strings.Contains(f.values[name], "@") {
			descriptions[i] += " (" + f.values[name] + ")"
		}
	}
	return term.SanitizeLine(strings.Join(descriptions, ", "))
}

func (f dotenvFile) describeUntrusted(names []string) string {
	return fmt.Sprintf("%s sets %s, which can decide where your data goes", f.path(), f.describeVariables(names))
}

const trustRemediation = "If the file is yours, run errand trust in its directory; if not, set " + dotenvModeVariable + "=ignore"

// authorizeDotenv returns the values of file that may apply to spec. It asks before it returns any that are untrusted.
func (a *app) authorizeDotenv(ctx context.Context, file dotenvFile, spec *agentfile.Spec, options agentfile.Options) (map[string]string, error) {
	a.trustMu.Lock()
	defer a.trustMu.Unlock()
	if slices.Contains(a.declinedDotenvDirs, file.dir) {
		return nil, nil
	}
	untrusted := file.listUntrusted(spec, options)
	if len(untrusted) == 0 {
		return file.values, nil
	}
	if a.keyboard == nil { // to ignore the file would send the data elsewhere than its owner meant
		return nil, usagef("%s.\n%s", file.describeUntrusted(untrusted), trustRemediation)
	}
	a.progress.SetSuspended(true)
	defer a.progress.SetSuspended(false)
	a.stderr.PrintLine(term.Yellow, "%s.", file.describeUntrusted(untrusted))
	if isTrusted, err := a.confirm(ctx, "Do you trust this file? If not, it is ignored."); !isTrusted {
		a.declinedDotenvDirs = append(a.declinedDotenvDirs, file.dir)
		return nil, err
	}
	return file.values, file.recordTrust(untrusted)
}

func (a *app) trustCommand() *cobra.Command {
	var revoke bool
	cmd := &cobra.Command{
		Use:   "trust",
		Short: "Let this directory's .env choose the model and addresses",
		Long:  "\nA value that changes later needs to be trusted again.",
		Args:  a.requireArgCount(0, 0),
		RunE:  func(*cobra.Command, []string) error { return a.runTrust(revoke) },
	}
	cmd.Flags().BoolVar(&revoke, "revoke", false, "stop trusting it")
	return cmd
}

func (a *app) runTrust(revoke bool) error {
	home, err := findHomeDirectory()
	if err != nil {
		return err
	}
	file, err := loadDotenv(home, ".")
	if !revoke && err != nil {
		return err
	}
	if !revoke && len(file.values) == 0 {
		return usagef("there is nothing to trust: %s is missing, empty or ignored", file.path())
	}
	if err := os.Remove(file.recordPath); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if revoke {
		a.progress.PrintNote(term.Plain, "%s is not trusted.", file.path())
		return nil
	}
	names := slices.Sorted(maps.Keys(file.values))
	if err := file.recordTrust(names); err != nil {
		return err
	}
	a.progress.PrintNote(term.Plain, "Trusted in %s: %s.", file.path(), file.describeVariables(names))
	return nil
}
