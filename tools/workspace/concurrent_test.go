package workspace_test

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"

	"github.com/errand/errand"
	"github.com/errand/errand/errandtest"
	"github.com/errand/errand/tools/workspace"
)

const (
	editorProcessCount = 2
	sessionsPerProcess = 10
)

// editOwnLines runs sessionsPerProcess sessions at once, each of which edits its own line of one file.
func editOwnLines(t *testing.T, dir, process string) {
	var sessions sync.WaitGroup
	for i := range sessionsPerProcess {
		sessions.Go(func() {
			edit := errandtest.Call("edit_file", args{"path": "list", "old": fmt.Sprintf("todo %s.%d;", process, i), "new": "done"})
			agent := &errand.Agent{Model: errandtest.Script(edit, errandtest.Say("ok")), Tools: (&workspace.Workspace{Dir: dir}).Tools()}
			session := errand.NewSession()
			_, err := agent.In(session).Run(t.Context(), "Go.")
			if err := errors.Join(err, session.Delete(t.Context())); err != nil {
				t.Error(err)
			}
		})
	}
	sessions.Wait()
}

func TestConcurrentEditsAcrossProcesses(t *testing.T) {
	if dir := os.Getenv("EDITOR_WORKSPACE"); dir != "" {
		editOwnLines(t, dir, os.Getenv("EDITOR_PROCESS"))
		return
	}
	var list strings.Builder
	for i := range editorProcessCount * sessionsPerProcess {
		fmt.Fprintf(&list, "todo %d.%d;\n", i/sessionsPerProcess, i%sessionsPerProcess)
	}
	r := newFixture(t, files{"list": list.String()})
	var processes sync.WaitGroup
	for i := range editorProcessCount {
		processes.Go(func() {
			child := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
			child.Env = append(os.Environ(), "EDITOR_WORKSPACE="+r.Dir, fmt.Sprint("EDITOR_PROCESS=", i))
			if output, err := child.CombinedOutput(); err != nil {
				t.Errorf("%v: %s", err, output)
			}
		})
	}
	processes.Wait()
	assertEqual(t, r.readFile("list"), strings.Repeat("done\n", editorProcessCount*sessionsPerProcess))
}

func TestCreateStaleFile(t *testing.T) {
	r := newFixture(t, files{"a": "1\n", "unread": "x"})
	create := args{"path": "a", "content": "new\n"}
	r.mustCall("read_file", args{"path": "a"})
	r.writeFiles(files{"a": "1\nuser\n", "unread": "yy"})
	assertNoError(t, r.session.Close()) // the journal is rebuilt from the log, as in another process
	r.assertFails("create_file", create, "read it again")
	r.mustCall("edit_file", args{"path": "a", "old": "1", "new": "2"})
	r.mustCall("rename_file", args{"path": "a", "new_path": "b"})
	r.assertFails("create_file", args{"path": "b", "content": ""}, "read it again")
	assertEqual(t, r.readFile("b"), "2\nuser\n")

	r.mustCall("read_file", args{"path": "b"})
	for _, name := range []string{"b", "b", "a", "unread"} {
		r.mustCall("create_file", args{"path": name, "content": "new\n"})
	}
	r.undoLast()
	r.mustCall("create_file", args{"path": "unread", "content": "again"})

	// The agent's own content counts as read, and so does a read by its code.
	r.writeFiles(files{"a": "new\nuser\n"})
	r.assertFails("create_file", create, "read it again")
	a := r.Access()
	r.runBlock(a, func(c *code) { c.open(a, "a", os.O_RDONLY) })
	assertNoError(t, r.session.Close())
	r.mustCall("create_file", create)
}
