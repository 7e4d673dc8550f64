package workspace_test

import (
	"context"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/errand/errand"
	"github.com/errand/errand/errandtest"
	"github.com/errand/errand/internal/lenientjson"
	"github.com/errand/errand/internal/workspacefs"
	"github.com/errand/errand/tools/workspace"
)

// testingT is what testing.T and rapid.T have in common.
type testingT interface {
	Helper()
	Fatalf(format string, args ...any)
	Cleanup(func())
	Context() context.Context
}

// files maps names to contents. A name that ends in a slash is a directory, and a content that starts with "-> " is a link.
type files = map[string]string

// A fixture is a workspace named "test" in a directory of its own, with a session.
type fixture struct {
	*workspace.Workspace
	t               testingT
	parentDirectory string
	session         *errand.Session
}

func newFixture(t testingT, initial files) *fixture {
	t.Helper()
	parentDirectory, err := os.MkdirTemp("", "workspace-")
	assertNoError(t, err)
	parentDirectory, err = filepath.EvalSymlinks(parentDirectory)
	assertNoError(t, err)
	r := &fixture{&workspace.Workspace{Dir: filepath.Join(parentDirectory, "test")}, t, parentDirectory, errand.NewSession()}
	session := r.session.Dir()
	t.Cleanup(func() { os.RemoveAll(parentDirectory); os.RemoveAll(session) })
	assertNoError(t, os.Mkdir(r.Dir, 0o755))
	r.writeFiles(initial)
	return r
}

func assertNoError(t testingT, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%v", err)
	}
}

func (r *fixture) path(name string) string { return filepath.Join(r.Dir, name) }

// writeFiles writes files as the user would.
func (r *fixture) writeFiles(contents files) {
	r.t.Helper()
	for name, content := range contents {
		assertNoError(r.t, os.MkdirAll(filepath.Dir(r.path(name)), 0o755))
		if target, mustCall := strings.CutPrefix(content, "-> "); mustCall {
			assertNoError(r.t, os.Symlink(target, r.path(name)))
		} else if strings.HasSuffix(name, "/") {
			assertNoError(r.t, os.MkdirAll(r.path(name), 0o755))
		} else {
			assertNoError(r.t, os.WriteFile(r.path(name), []byte(content), 0o644))
		}
	}
}

func (r *fixture) readFile(name string) string {
	r.t.Helper()
	data, err := os.ReadFile(r.path(name))
	assertNoError(r.t, err)
	return string(data)
}

// snapshot gives the mode and content of all that is in the workspace and beside it.
func (r *fixture) snapshot() files {
	all := files{}
	assertNoError(r.t, filepath.WalkDir(r.parentDirectory, func(name string, entry fs.DirEntry, err error) error {
		assertNoError(r.t, err)
		info, err := entry.Info()
		assertNoError(r.t, err)
		content, _ := os.Readlink(name)
		if entry.Type().IsRegular() {
			data, _ := os.ReadFile(name)
			content = string(data)
		}
		rel, _ := filepath.Rel(r.Dir, name)
		all[filepath.ToSlash(rel)] = fmt.Sprintf("%v %s", info.Mode(), content)
		return nil
	}))
	return all
}

func (r *fixture) assertTree(expected files) {
	r.t.Helper()
	if got := r.snapshot(); !maps.Equal(got, expected) {
		r.t.Fatalf("the tree is\n%q\nand should be\n%q", got, expected)
	}
}

func (r *fixture) lastSeq() int { return len(r.session.Events(0)) }

type args = map[string]any

func (r *fixture) run(tools []errand.Tool, turns ...errandtest.Turn) (*errandtest.Model, error) {
	model := errandtest.Script(append(turns, errandtest.Say("done"))...)
	agent := &errand.Agent{Model: model, Tools: tools}
	_, err := agent.In(r.session).Run(r.t.Context(), "Go.")
	return model, err
}

// call has a model call a tool, as a task of its own.
func (r *fixture) call(tool string, arguments args) *errand.Output {
	r.t.Helper()
	before := r.lastSeq()
	_, err := r.run(r.Tools(), errandtest.Call(tool, arguments))
	assertNoError(r.t, err)
	return r.lastOutput(before)
}

func (r *fixture) lastOutput(after int) (output *errand.Output) {
	for _, event := range r.session.Events(after) {
		if event.Type == errand.EventFinished {
			output = event.Output
		}
	}
	return output
}

func (r *fixture) mustCall(tool string, arguments args) string {
	r.t.Helper()
	output := r.call(tool, arguments)
	if output.Failed {
		r.t.Fatalf("%s(%q) failed: %s", tool, arguments, output)
	}
	return output.String()
}

func (r *fixture) assertFails(tool string, arguments args, substring string) {
	r.t.Helper()
	if output := r.call(tool, arguments); !output.Failed || !strings.Contains(output.Text, substring) {
		r.t.Fatalf("%s(%q) should fail with %q, and gave: %s", tool, arguments, substring, output)
	}
}

// A code is what a block of Python has: a tool's context, and the other tools through the tool executor.
type code struct {
	context.Context
	r     *fixture
	tools []errand.Tool
	calls int
}

// code runs do, on the test's goroutine, while a nested tool is being called.
func (r *fixture) code(do func(c *code)) {
	r.t.Helper()
	entered, leave, ended := make(chan context.Context), make(chan struct{}), make(chan error, 1)
	tool := errand.Func("code", "Run code.", func(ctx context.Context, _ struct{}) (string, error) {
		entered <- ctx
		<-leave
		return "", nil
	})
	tool.Nested = true
	go func() {
		_, err := r.run([]errand.Tool{tool}, errandtest.Call("code", "{}"))
		ended <- err
	}()
	select {
	case ctx := <-entered:
		defer func() { close(leave); <-ended }() //nolint:errcheck // it only waits for the run; do checks the results
		do(&code{Context: ctx, r: r, tools: r.Tools()})
	case err := <-ended:
		r.t.Fatalf("the code did not run: %v", err)
	}
}

// runBlock runs do between Begin and Settle.
func (r *fixture) runBlock(access *workspacefs.Access, do func(c *code)) {
	r.t.Helper()
	r.code(func(c *code) {
		assertNoError(r.t, access.Begin(c))
		do(c)
		assertNoError(r.t, access.Settle(c))
	})
}

func (c *code) call(name string, arguments args) *errand.Output {
	c.r.t.Helper()
	encoded, err := lenientjson.Marshal(arguments)
	assertNoError(c.r.t, err)
	for _, tool := range c.tools {
		if tool.Name == name {
			c.calls++
			output, err := errand.ScopeFrom(c).Call(c, c.calls, &tool, encoded)
			assertNoError(c.r.t, err)
			return output
		}
	}
	return nil
}

const overwrite = os.O_WRONLY | os.O_CREATE | os.O_TRUNC

func (c *code) open(access *workspacefs.Access, name string, flag int) *os.File {
	c.r.t.Helper()
	file, err := access.Open(c, name, flag, 0o644)
	assertNoError(c.r.t, err)
	c.r.t.Cleanup(func() { file.Close() })
	return file
}

func (c *code) write(access *workspacefs.Access, name string, flag int, content string) {
	c.r.t.Helper()
	file := c.open(access, name, flag)
	c.add(file, content)
	assertNoError(c.r.t, file.Close())
}

func (c *code) add(file *os.File, content string) {
	c.r.t.Helper()
	_, err := file.WriteString(content)
	assertNoError(c.r.t, err)
}

func (r *fixture) undo(since int) workspace.Report {
	r.t.Helper()
	report, err := workspace.Undo(r.t.Context(), r.session, since)
	assertNoError(r.t, err)
	return report
}

// readAsOf gives the content, or the error in brackets.
func (r *fixture) readAsOf(name string, lastSeq int) string {
	file, err := r.FS().AsOf(r.session, name, lastSeq)
	if err != nil {
		return "[" + err.Error() + "]"
	}
	defer file.Close()
	data, err := io.ReadAll(file)
	if err != nil {
		return "[" + err.Error() + "]"
	}
	return string(data)
}

func assertEqual(t *testing.T, got, expected any) {
	t.Helper()
	if g, w := fmt.Sprintf("%q", got), fmt.Sprintf("%q", expected); g != w {
		t.Errorf("got  %s\nexpected %s", g, w)
	}
}

func assertContains(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is missing from %q", part, text)
		}
	}
}

// readCopies returns the contents that are kept for undo.
func (r *fixture) readCopies() (contents []string) {
	names, _ := filepath.Glob(filepath.Join(r.session.Dir(), "undo", "*"))
	for _, name := range names {
		data, err := os.ReadFile(name)
		assertNoError(r.t, err)
		contents = append(contents, string(data))
	}
	return contents
}

func (r *fixture) hasCopy(part string) bool {
	return strings.Contains(strings.Join(r.readCopies(), "\x00"), part)
}

func (r *fixture) redo() workspace.Report {
	r.t.Helper()
	report, err := workspace.Redo(r.t.Context(), r.session)
	assertNoError(r.t, err)
	return report
}

func (r *fixture) undoLast() workspace.Report {
	r.t.Helper()
	report, err := workspace.UndoLast(r.t.Context(), r.session)
	assertNoError(r.t, err)
	return report
}

func (r *fixture) getDiff() string {
	r.t.Helper()
	var diff strings.Builder
	assertNoError(r.t, workspace.Diff(r.t.Context(), &diff, r.session, 0))
	return diff.String()
}
