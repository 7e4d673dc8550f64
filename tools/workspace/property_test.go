//go:build unix

package workspace_test

import (
	"flag"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/errand/errand/internal/workspacefs"
	"github.com/errand/errand/tools/workspace"
)

// checkProperty makes the tests repeatable, unless -rapid.seed asks for other cases.
func checkProperty(t *testing.T, property func(*rapid.T)) {
	if flag.Lookup("rapid.seed").Value.String() == "0" {
		assertNoError(t, flag.Set("rapid.seed", "1"))
		if raceEnabled {
			assertNoError(t, flag.Set("rapid.checks", "15"))
		}
	}
	assertNoError(t, flag.Set("rapid.nofailfile", "true"))
	rapid.Check(t, property)
}

// A randomEditor changes a small tree at random. Few names make for many collisions, and many changes are rightly refused.
type randomEditor struct {
	*fixture
	draw   *rapid.T
	access *workspacefs.Access
	open   []*os.File
	count  int
}

func newRandomEditor(t *rapid.T) *randomEditor {
	r := newFixture(t, files{"a": "first a", "b/a": "first b/a", "b/b/文": "first 文", "文/": "", "l": "-> b", "b/l": "-> a"})
	assertNoError(t, os.Chmod(r.path("a"), 0o751))
	assertNoError(t, os.Chmod(r.path("b/b"), 0o710))
	assertNoError(t, os.Chmod(r.path("文"), 0o750))
	return &randomEditor{fixture: r, draw: t, access: r.FS().NewAccess()}
}

func (p *randomEditor) name() string {
	if existing := p.names(""); rapid.Bool().Draw(p.draw, "existing") && len(existing) > 0 {
		return rapid.SampledFrom(existing).Draw(p.draw, "name")
	}
	return strings.Join(rapid.SliceOfN(rapid.SampledFrom([]string{"a", "b", "文", "l"}), 1, 2).Draw(p.draw, "name"), "/")
}

// names lists what is in the workspace and has a mode that starts with the prefix.
func (p *randomEditor) names(prefix string) []string {
	tree := p.snapshot()
	return slices.DeleteFunc(slices.Sorted(maps.Keys(tree)), func(name string) bool {
		return strings.HasPrefix(name, ".") || !strings.HasPrefix(tree[name], prefix)
	})
}

func (p *randomEditor) newContent(who string) string {
	p.count++
	return fmt.Sprintf("<%s %d>", who, p.count)
}

func (p *randomEditor) runRandomBlock() {
	p.runBlock(p.access, func(c *code) {
		for range rapid.IntRange(1, 8).Draw(p.draw, "steps") {
			p.step(c)
		}
	})
}

func (p *randomEditor) step(c *code) {
	steps := []string{"create_file", "edit_file", "rename_file", "delete_file", "open", "write", "mkdir", "remove", "rename", "chmod", "utime", "symlink"}
	switch step := rapid.SampledFrom(steps).Draw(p.draw, "step"); step {
	case "create_file":
		c.call(step, args{"path": p.name(), "content": p.newContent("first")})
	case "edit_file":
		c.call(step, args{"path": p.name(), "old": "first", "new": p.newContent("agent")})
	case "rename_file":
		c.call(step, args{"path": p.name(), "new_path": p.name()})
	case "delete_file":
		c.call(step, args{"path": p.name()})
	case "open":
		flags := []int{overwrite, os.O_WRONLY | os.O_APPEND | os.O_CREATE, os.O_RDWR, os.O_RDWR | os.O_CREATE | os.O_EXCL}
		file, err := p.access.Open(c, p.name(), rapid.SampledFrom(flags).Draw(p.draw, "flag"), 0o640)
		if err != nil {
			return
		}
		if rapid.Bool().Draw(p.draw, "write") {
			c.add(file, p.newContent("agent"))
		}
		if rapid.Bool().Draw(p.draw, "keep") {
			p.open = append(p.open, file)
			p.t.Cleanup(func() { file.Close() })
		} else {
			file.Close()
		}
	case "write":
		if len(p.open) > 0 {
			c.add(p.open[rapid.IntRange(0, len(p.open)-1).Draw(p.draw, "file")], p.newContent("agent"))
		}
	case "mkdir":
		_ = p.access.Mkdir(c, p.name(), 0o755)
	case "remove":
		_ = p.access.Remove(c, p.name(), rapid.Bool().Draw(p.draw, "dir"))
	case "chmod":
		_ = p.access.Chmod(c, p.name(), rapid.SampledFrom([]os.FileMode{0o700, 0o755}).Draw(p.draw, "mode"))
	case "utime":
		_ = p.access.Chtimes(c, p.name(), time.Time{}, time.Unix(int64(p.count), 0))
	case "symlink":
		_ = p.access.Symlink(c, p.name(), p.name())
	case "rename":
		_ = p.access.Rename(c, p.name(), p.name(), rapid.Bool().Draw(p.draw, "replace"))
	}
}

func TestUndoPropertyRestoresTrees(t *testing.T) {
	checkProperty(t, func(t *rapid.T) {
		p := newRandomEditor(t)
		var trees []files
		var seqs []int
		for range rapid.IntRange(1, 5).Draw(t, "blocks") {
			trees, seqs = append(trees, p.snapshot()), append(seqs, p.lastSeq())
			p.runRandomBlock()
		}
		for i, tree := range trees {
			for name, was := range tree {
				if mode, content, _ := strings.Cut(was, " "); mode[0] == '-' && p.readAsOf(name, seqs[i]) != content {
					t.Fatalf("before block %d, %s held %q and not %q", i, name, content, p.readAsOf(name, seqs[i]))
				}
			}
		}
		for i := range slices.Backward(trees) {
			if i > 0 && rapid.Bool().Draw(t, "skip") {
				continue
			}
			if report := p.undo(seqs[i]); len(report.Kept) > 0 {
				t.Fatalf("undo kept %q", report.Kept)
			}
			p.assertTree(trees[i])
		}
		if again, left := p.undo(0), workspace.Changed(p.session, 0); len(again.Restored)+len(again.Kept)+len(left) > 0 {
			t.Fatalf("a second undo did %q, and %q are still changed", again, left)
		}
	})
}

func TestUndoPropertyKeepsUserEdits(t *testing.T) {
	checkProperty(t, func(t *rapid.T) {
		p := newRandomEditor(t)
		var edits []string
		inTree := func(edit string) bool {
			return slices.ContainsFunc(slices.Collect(maps.Values(p.snapshot())), func(s string) bool { return strings.Contains(s, edit) })
		}
		for range rapid.IntRange(1, 5).Draw(t, "blocks") {
			p.runRandomBlock()
			for range rapid.IntRange(0, 2).Draw(t, "edits") {
				edit := p.newContent("user")
				if file, err := os.OpenFile(p.path(p.name()), os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o644); err == nil {
					_, err = file.WriteString(edit)
					assertNoError(t, err)
					assertNoError(t, file.Close())
					edits = append(edits, edit)
				}
			}
		}
		report := p.undo(0)
		for _, edit := range edits {
			// If the agent overwrote an edit and the user then edited the result, only one of the two can have the name.
			if !inTree(edit) && (len(report.Kept) == 0 || !p.hasCopy(edit)) {
				t.Fatalf("%s is lost from %q; the report is %q", edit, p.snapshot(), report)
			}
		}
	})
}
