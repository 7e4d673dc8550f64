package cli

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/gofrs/flock"
	"github.com/spf13/cobra"

	"github.com/errand/errand/cmd/errand/internal/term"
	"github.com/errand/errand/internal/pyruntime"
	"github.com/errand/errand/python"
)

// setupTimeout bounds each program that errand setup runs.
const setupTimeout = 30 * time.Minute

// A pythonPackage has the name that pip installs and the module to announce to the model, if any.
type pythonPackage struct{ Distribution, Module string }

var setupPackages = []pythonPackage{
	{"numpy", "numpy"}, {"pandas", "pandas"}, {"matplotlib", "matplotlib"}, {"openpyxl", "openpyxl"},
	{"python-docx", "docx"}, {"scipy", "scipy"}, {"statsmodels", "statsmodels"}, {"scikit-learn", "sklearn"},
	{"cloudpickle", ""}, // for snapshots
}

// emptyMarkerPackages are the distributions of an environment whose marker file lists none.
const emptyMarkerPackages = "numpy pandas matplotlib openpyxl"

// A venv is the directory of Errand's own Python environment.
type venv string

func homeVenv(home string) venv { return venv(filepath.Join(home, "python")) }

func (v venv) pythonPath() string {
	if runtime.GOOS == "windows" {
		return filepath.Join(string(v), "Scripts", "python.exe")
	}
	return filepath.Join(string(v), "bin", "python")
}

// markerPath is the file that setup writes last, so that an incomplete environment is never used.
func (v venv) markerPath() string { return filepath.Join(string(v), "errand-setup") }

func (v venv) isReady() bool { return isFile(v.markerPath()) && isFile(v.pythonPath()) }

// checkPackages divides setupPackages by the marker file, into the modules that are installed and the distributions that are not.
func (v venv) checkPackages() (installedModules, missingDistributions []string) {
	var installed []string
	if marker, err := os.ReadFile(v.markerPath()); err == nil && v.isReady() {
		installed = strings.Fields(cmp.Or(string(marker), emptyMarkerPackages))
	}
	for _, p := range setupPackages {
		if !slices.Contains(installed, p.Distribution) {
			missingDistributions = append(missingDistributions, p.Distribution)
		} else if p.Module != "" {
			installedModules = append(installedModules, p.Module)
		}
	}
	return installedModules, missingDistributions
}

// defaultPython returns the path of the interpreter, or "" to search PATH.
func defaultPython(home string) string {
	named := os.Getenv("ERRAND_PYTHON")
	if v := homeVenv(home); named == "" && v.isReady() {
		return v.pythonPath()
	}
	return named
}

func (a *app) setupCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "setup [PACKAGE…]",
		Short: "Make Errand's own Python environment",
		Long: `
It gets numpy, pandas, matplotlib, openpyxl, python-docx, scipy, statsmodels,
scikit-learn and cloudpickle, by uv if that is installed. Agents then use it,
unless ERRAND_PYTHON is set. Name more packages to install them too.`,
		RunE: func(cmd *cobra.Command, extra []string) error {
			home, err := findHomeDirectory()
			if err != nil {
				return err
			}
			v := homeVenv(home)
			if _, missing := v.checkPackages(); len(missing)+len(extra) > 0 {
				if err := a.setUpVenv(cmd.Context(), v, extra); err != nil {
					return err
				}
			}
			a.progress.PrintNote(term.Plain, "Errand's Python is ready: %s", v.pythonPath())
			if named := os.Getenv("ERRAND_PYTHON"); named != "" && named != v.pythonPath() {
				a.warn("ERRAND_PYTHON is set, so agents will use %s instead.", named)
			}
			return nil
		},
	}
}

func (a *app) setUpVenv(ctx context.Context, v venv, extra []string) error {
	defer a.progress.ClearStatus()
	if err := os.MkdirAll(filepath.Dir(string(v)), 0o700); err != nil {
		return err
	}
	a.progress.SetStatus("Waiting for another errand setup")
	lock := flock.New(string(v) + ".lock")
	if _, err := lock.TryLockContext(ctx, 200*time.Millisecond); err != nil {
		return err
	}
	defer lock.Close()

	uv, _ := exec.LookPath("uv") // pip does without it
	_, missing := v.checkPackages()
	packages := append(missing, extra...)
	if !v.isReady() {
		if err := a.createVenv(ctx, v, uv); err != nil {
			return err
		}
	}
	if len(packages) == 0 {
		return nil
	}
	// Compiling now matters: the sandbox lets Python write no cache, so each run would compile pandas anew.
	install := []string{v.pythonPath(), "-m", "pip", "install", "--disable-pip-version-check", "--no-input", "--"}
	if uv != "" {
		install = []string{uv, "pip", "install", "--compile-bytecode", "--python", v.pythonPath(), "--"}
	}
	if err := a.runSetupCommand(ctx, v, "Installing "+strings.Join(packages, ", "), "", append(install, packages...)...); err != nil {
		return err
	}
	var marker strings.Builder
	for _, p := range setupPackages {
		marker.WriteString(p.Distribution + "\n")
	}
	return os.WriteFile(v.markerPath(), []byte(marker.String()), 0o600)
}

func (a *app) createVenv(ctx context.Context, v venv, uv string) error {
	if entries, _ := os.ReadDir(string(v)); len(entries) > 0 && !isFile(filepath.Join(string(v), "pyvenv.cfg")) {
		return fmt.Errorf("%s holds something other than a Python environment; move it away, or set ERRAND_HOME", v)
	}
	python, err := pyruntime.Find(ctx, os.Getenv("ERRAND_PYTHON"))
	var command []string
	switch {
	case uv != "" && err == nil:
		command = []string{uv, "venv", "--python", python.Executable, string(v)}
	case uv != "":
		command = []string{uv, "venv", "--python", ">=3.10", string(v)} // which uv fetches
	case err == nil:
		command = []string{python.Executable, "-m", "venv", string(v)}
	default:
		return usagef("%w; with uv on PATH, errand setup fetches one itself", err)
	}
	if err := os.RemoveAll(string(v)); err != nil {
		return err
	}
	return a.runSetupCommand(ctx, v, "Making a Python environment in "+string(v), "Install uv, or on Debian and Ubuntu python3-venv.", command...)
}

// runSetupCommand runs command, and includes its output only in an error.
func (a *app) runSetupCommand(ctx context.Context, v venv, description, remediation string, command ...string) error {
	a.progress.PrintNote(term.Dim, "%s", description)
	a.progress.SetStatus("Working")
	ctx, cancel := context.WithTimeoutCause(ctx, setupTimeout, fmt.Errorf("timed out after %s", setupTimeout))
	defer cancel()
	cmd := exec.CommandContext(ctx, command[0], command[1:]...)
	cmd.Dir, cmd.WaitDelay = filepath.Dir(string(v)), time.Second // not the working directory, whose modules could shadow pip
	output, err := cmd.CombinedOutput()
	if err != nil {
		output = bytes.TrimSpace(output[max(0, len(output)-2000):])
		remediation = cmp.Or(remediation, "Check the names and the network, and run errand setup again.")
		return fmt.Errorf("%s failed (%w):\n%s\n%s", filepath.Base(command[0]), cmp.Or(context.Cause(ctx), err), output, remediation)
	}
	return nil
}

// withSetupRemediation adds errand setup to the remediation of a missing package. A system Python often rejects pip, and uv's
// has none.
func withSetupRemediation(err error) error {
	missing, ok := errors.AsType[*python.MissingPackageError](err)
	if !ok || os.Getenv("ERRAND_PYTHON") != "" {
		return err
	}
	return fmt.Errorf("%w\nOr, with no need of pip: errand setup %s", err, strings.Join(missing.Distributions, " "))
}
