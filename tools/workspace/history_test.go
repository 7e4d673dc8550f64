//go:build unix

package workspace_test

import (
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/errand/errand/internal/testenv"
	"github.com/errand/errand/tools/workspace"
)

func TestUndoLastAndRedoStack(t *testing.T) {
	r := newFixture(t, files{"a": "0"})
	r.mustCall("edit_file", args{"path": "a", "old": "0", "new": "1"})
	r.mustCall("create_file", args{"path": "d/b", "content": "2"})
	r.mustCall("list_files", args{})
	final := r.snapshot()
	turn, _ := workspace.FindLastChangingTurn(r.session)
	if assertEqual(t, turn.Paths, []string{"d/b"}); turn.IsLatest {
		t.Error("IsLatest is set for a turn that another has followed")
	}

	assertEqual(t, r.undoLast().Restored, []string{"d/b"})
	assertEqual(t, r.undoLast().Restored, []string{"a"})
	assertEqual(t, r.undoLast(), workspace.Report{})
	assertEqual(t, r.redo().Restored, []string{"a"})
	assertEqual(t, r.redo().Restored, []string{"d/b"})
	assertEqual(t, r.redo(), workspace.Report{})
	r.assertTree(final)

	// Redone changes still belong to their own turns.
	r.undo(0)
	r.redo()
	assertEqual(t, r.undoLast().Restored, []string{"d/b"})
	assertEqual(t, r.readFile("a"), "1")
}

func TestRedoKeepsUserEdit(t *testing.T) {
	r := newFixture(t, files{"a": "0"})
	r.mustCall("create_file", args{"path": "a", "content": "agent"})
	r.undo(0)
	r.writeFiles(files{"a": "user"})
	report := r.redo()
	copied, err := os.ReadFile(report.Kept[0].Copy)
	assertNoError(t, err)
	assertEqual(t, []string{r.readFile("a"), string(copied)}, []string{"user", "agent"})
}

func TestRedoBrief(t *testing.T) {
	r := newFixture(t, nil)
	r.mustCall("create_file", args{"path": "a", "content": "1"})
	r.undo(0)
	r.mustCall("list_files", args{})
	r.redo()
	model, err := r.run(r.Tools())
	assertNoError(t, err)
	messages := model.Requests()[0].Messages
	assertContains(t, messages[len(messages)-1].Text, "The user redid your changes to a")
}

func TestRedoPropertyRestoresTree(t *testing.T) {
	checkProperty(t, func(t *rapid.T) {
		p := newRandomEditor(t)
		original := p.snapshot()
		for range rapid.IntRange(1, 3).Draw(t, "blocks") {
			p.runRandomBlock()
		}
		final := p.snapshot()
		p.undo(0)
		if report := p.redo(); len(report.Kept) > 0 {
			t.Fatalf("redo kept %q", report.Kept)
		}
		p.assertTree(final)
		p.undo(0)
		p.assertTree(original)
	})
}

func TestDiffFormat(t *testing.T) {
	r := newFixture(t, files{"a.txt": "one\ntwo\n", "gone": "x", "d/kept": "k\n", "image": "\x00a", "run.sh": "", "shared": "1\n"})
	a := r.Access()
	r.runBlock(a, func(c *code) {
		c.write(a, "a.tmp", overwrite, "one\n二\n")
		assertNoError(t, a.Rename(c, "a.tmp", "a.txt", true))
		assertNoError(t, a.Remove(c, "gone", false))
		assertNoError(t, a.Rename(c, "d", "e", false))
		assertNoError(t, a.Chmod(c, "run.sh", 0o755))
		assertNoError(t, a.Mkdir(c, "__pycache__", 0o755))
		for name, content := range (files{"image": "\x00b", "new file": "n\n", "__pycache__/m.pyc": "c", "shared": "2\n"}) {
			c.write(a, name, overwrite, content)
		}
	})
	r.writeFiles(files{"shared": "3\n"})
	assertEqual(t, workspace.Changed(r.session, 0), []string{"a.txt", "d", "e", "gone", "image", "new file", "run.sh", "shared"})
	assertEqual(t, r.getDiff(), `diff --git a/a.txt b/a.txt
--- a/a.txt
+++ b/a.txt
@@ -1,2 +1,2 @@
 one
-two
+二
diff --git a/d/kept b/e/kept
rename from d/kept
rename to e/kept
diff --git a/gone b/gone
deleted file mode 100644
--- a/gone
+++ /dev/null
@@ -1,1 +0,0 @@
-x
\ No newline at end of file
diff --git a/image b/image
Binary files a/image and b/image differ
diff --git a/new file b/new file
new file mode 100644
--- /dev/null
+++ b/new file`+"\t"+`
@@ -0,0 +1,1 @@
+n
diff --git a/run.sh b/run.sh
old mode 100644
new mode 100755
# shared may include changes that the session did not make.
diff --git a/shared b/shared
--- a/shared
+++ b/shared
@@ -1,1 +1,1 @@
-1
+3
`)
}

// listGitFiles returns what git tracks of a snapshot: the contents of files and links, and the execute bit.
func listGitFiles(snapshot files) files {
	tracked := files{}
	for name, state := range snapshot {
		if mode, content, _ := strings.Cut(state, " "); mode[0] == '-' || mode[0] == 'L' {
			tracked[name] = mode[:1] + mode[3:4] + content
		}
	}
	return tracked
}

func TestDiffPropertyAppliesWithGit(t *testing.T) {
	git := testenv.RequireProgram(t, "git")
	checkProperty(t, func(rt *rapid.T) {
		p := newRandomEditor(rt)
		p.runRandomBlock()
		p.runRandomBlock()
		diff, expected := p.getDiff(), listGitFiles(p.snapshot())
		p.undo(0)
		// Git keeps an empty directory in the way of a file, and a diff has no directories.
		_ = os.Remove(p.path("文"))
		apply := exec.CommandContext(t.Context(), git, "apply", "--allow-empty")
		apply.Dir, apply.Stdin, apply.Env = p.Dir, strings.NewReader(diff), append(os.Environ(), "GIT_CEILING_DIRECTORIES="+filepath.Dir(p.Dir))
		if output, err := apply.CombinedOutput(); err != nil {
			rt.Fatalf("git apply: %v: %s\n%s", err, output, diff)
		}
		if actual := listGitFiles(p.snapshot()); !maps.Equal(actual, expected) {
			rt.Fatalf("got %q, expected %q, from\n%s", actual, expected, diff)
		}
	})
}
