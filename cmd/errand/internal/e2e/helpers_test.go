//go:build unix

package e2e

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/errand/errand"
	_ "github.com/errand/errand/cmd/errand/internal/cli" // so that a change to the command voids cached results
	"github.com/errand/errand/errandtest"
	"github.com/errand/errand/internal/pyruntime"
	"github.com/errand/errand/internal/testenv"
	"github.com/errand/errand/sandbox"
)

// sharedDirectory holds the binary, and the cache that all runs share.
var sharedDirectory string

func TestMain(m *testing.M) {
	var err error
	if sharedDirectory, err = os.MkdirTemp("", "errand-e2e"); err != nil {
		panic(err)
	}
	defer os.RemoveAll(sharedDirectory)
	build := exec.Command("go", "build", "-buildvcs=false", "-ldflags=-s -w", "-o", filepath.Join(sharedDirectory, "bin", "errand"), "../../../../cmd/errand")
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	if out, err := build.CombinedOutput(); err != nil {
		panic(fmt.Sprintf("%v: %s", err, out))
	}
	m.Run()
}

// A fixture has a directory to work in, a home, and no keys.
type fixture struct {
	*testing.T
	dir, home string
	env       []string
}

func newFixture(t *testing.T) *fixture {
	u := &fixture{T: t, dir: t.TempDir(), home: t.TempDir()}
	u.env = []string{
		"PATH=" + filepath.Join(sharedDirectory, "bin") + ":" + os.Getenv("PATH"),
		"HOME=" + u.home, "ERRAND_HOME=" + filepath.Join(u.home, "errand"), "TMPDIR=" + t.TempDir(),
		"XDG_CACHE_HOME=" + filepath.Join(sharedDirectory, "cache"), "ERRAND_PYTHON=" + os.Getenv("ERRAND_PYTHON"),
	}
	return u
}

func (u *fixture) requirePython(packages ...string) {
	python, err := pyruntime.Find(u.Context(), os.Getenv("ERRAND_PYTHON"))
	if err = cmp.Or(err, sandbox.Available()); err == nil && len(packages) > 0 {
		err = exec.Command(python.Executable, "-c", "import "+strings.Join(packages, ", ")).Run()
	}
	if err != nil {
		testenv.Missing(u, "needs the sandbox, and ERRAND_PYTHON or python3 with %v: %v", packages, err)
	}
	u.env = append(u.env, "ERRAND_PYTHON="+python.Executable)
}

func (u *fixture) startServer(handler http.Handler) string {
	server := httptest.NewServer(handler)
	u.Cleanup(server.Close)
	return server.URL
}

// setModelScript makes the turn the model of the commands that follow.
func (u *fixture) setModelScript(turn errandtest.Turn) *errandtest.Model {
	model := errandtest.Always(turn)
	u.env = append(u.env, "ERRAND_MODEL=openai/test", "OPENAI_BASE_URL="+u.startServer(errandtest.Handler(model)))
	return model
}

// echoResults replies with all that the model was told since its last reply.
func echoResults(request *errand.Request) (errand.Message, error) {
	var text string
	for _, message := range request.Messages {
		if text += message.Text + "\n"; message.Role == errand.RoleAssistant {
			text = ""
		}
	}
	return errand.Message{Text: text}, nil
}

// withSubAgent tells the two agents apart by the sub-agent's instructions.
func withSubAgent(top errandtest.Turn, instructions string, sub errandtest.Turn) errandtest.Turn {
	return func(request *errand.Request) (errand.Message, error) {
		if strings.Contains(request.System, instructions) {
			return sub(request)
		}
		return top(request)
	}
}

func (u *fixture) newCommand(program string, args ...string) *exec.Cmd {
	ctx, cancel := context.WithTimeout(u.Context(), 5*time.Minute)
	u.Cleanup(cancel)
	if program == "errand" {
		program = filepath.Join(sharedDirectory, "bin", program)
	}
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Dir, cmd.Env, cmd.WaitDelay = u.dir, u.env, time.Minute
	return cmd
}

type commandResult struct {
	status         int
	stdout, stderr string
}

func runToCompletion(cmd *exec.Cmd) commandResult {
	var stdout, stderr bytes.Buffer
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if err := cmd.Run(); err != nil {
		fmt.Fprintln(&stderr, err)
	}
	return commandResult{cmd.ProcessState.ExitCode(), stdout.String(), stderr.String()}
}

func (u *fixture) expectExitStatus(status int, cmd *exec.Cmd) commandResult {
	u.Helper()
	got := runToCompletion(cmd)
	if got.status != status {
		u.Fatalf("%q exited with %d, expected %d\n%s\n%s", cmd.Args, got.status, status, got.stdout, got.stderr)
	}
	return got
}

func (u *fixture) runErrand(status int, args ...string) commandResult {
	u.Helper()
	return u.expectExitStatus(status, u.newCommand("errand", args...))
}

func (u *fixture) readEvents(session string) []errand.Event {
	u.Helper()
	return decodeJSONLines[errand.Event](u, u.runErrand(0, "show", session, "--json").stdout)
}

func (u *fixture) listApprovals() []errand.Approval {
	u.Helper()
	return decodeJSONLines[errand.Approval](u, u.runErrand(0, "approvals", "--json").stdout)
}

func decodeJSONLines[T any](u *fixture, lines string) (values []T) {
	u.Helper()
	for line := range strings.Lines(lines) {
		var value T
		if err := json.Unmarshal([]byte(line), &value); err != nil {
			u.Fatalf("%v in %q", err, line)
		}
		values = append(values, value)
	}
	return values
}

func (u *fixture) assertNoError(err error) {
	u.Helper()
	if err != nil {
		u.Fatal(err)
	}
}

func (u *fixture) assertContains(text string, expectedParts ...string) {
	u.Helper()
	for _, expected := range expectedParts {
		if !strings.Contains(text, expected) {
			u.Errorf("no %q in:\n%s", expected, text)
		}
	}
}

func assertEqual[T comparable](u *fixture, subject string, got, expected T) {
	u.Helper()
	if got != expected {
		u.Errorf("%s:\n got %v\nwant %v", subject, got, expected)
	}
}

func (u *fixture) writeFile(name, content string) {
	path := filepath.Join(u.dir, name)
	u.assertNoError(os.MkdirAll(filepath.Dir(path), 0o755))
	u.assertNoError(os.WriteFile(path, []byte(content), 0o644))
}

// readFile gives "" for a file that is not there.
func (u *fixture) readFile(name string) string {
	data, _ := os.ReadFile(filepath.Join(u.dir, name))
	return string(data)
}

// snapshotTree describes the names, modes and contents under a directory.
func (u *fixture) snapshotTree(directory string) string {
	var lines strings.Builder
	u.assertNoError(fs.WalkDir(os.DirFS(u.dir), directory, func(name string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		info, err := entry.Info()
		if err == nil {
			fmt.Fprintf(&lines, "%s %s %q\n", info.Mode(), name, u.readFile(name))
		}
		return err
	}))
	return lines.String()
}
