//go:build unix

package workspace_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"strings"
	"syscall"
	"testing"

	"github.com/errand/errand"
	"github.com/errand/errand/errandtest"
	"github.com/errand/errand/tools/workspace"
)

func TestAccessErrnos(t *testing.T) {
	r := newFixture(t, files{"f": "1", "g": "2", "d/x": "", "e/": "", "l": "-> f"})
	original, a := r.snapshot(), r.FS().NewAccess()
	r.runBlock(a, func(c *code) {
		open := func(name string, flag int) error {
			_, err := a.Open(c, name, flag, 0o644)
			return err
		}
		for expected, errs := range map[syscall.Errno][]error{
			syscall.ENOENT:       {open("no", 0), open("no", os.O_RDWR), open("no/x", overwrite), open("", 0), a.Mkdir(c, "no/x", 0o755), a.Remove(c, "no", false), a.Rename(c, "no", "x", true), a.Rename(c, "f", "no/x", true)},
			syscall.EEXIST:       {open("f", overwrite|os.O_EXCL), open("l", overwrite|os.O_EXCL), a.Mkdir(c, "d", 0o755), a.Mkdir(c, ".", 0o755), a.Rename(c, "f", "g", false)},
			syscall.EISDIR:       {open("d", overwrite), a.Remove(c, "e", false), a.Rename(c, "f", "e", true)},
			syscall.ENOTDIR:      {open("f/x", overwrite), open("f/x", 0), open("f", syscall.O_DIRECTORY), a.Remove(c, "f", true), a.Rename(c, "e", "f", true)},
			syscall.ENOTEMPTY:    {a.Remove(c, "d", true), a.Rename(c, "e", "d", true)},
			syscall.ELOOP:        {open("l", syscall.O_NOFOLLOW)},
			syscall.ENAMETOOLONG: {open(strings.Repeat("n", 300), overwrite)},
			syscall.EINVAL:       {a.Rename(c, "d", "d/y", true), a.Begin(t.Context())},
		} {
			for i, err := range errs {
				if got, _ := errors.AsType[syscall.Errno](err); got != expected {
					t.Errorf("case %d of %q gave %v", i, expected, err)
				}
			}
		}
	})
	r.assertTree(original)
	assertEqual(t, workspace.Changed(r.session, 0), []string{})
}

func TestOneCopyPerBlock(t *testing.T) {
	r := newFixture(t, files{"log": "start", "db": "only read"})
	a := r.FS().NewAccess()
	r.runBlock(a, func(c *code) {
		before := r.lastSeq()
		for range 50 {
			c.write(a, "log", os.O_WRONLY|os.O_APPEND, ".")
		}
		if events := r.lastSeq() - before; events != 1 || len(r.readCopies()) != 1 {
			t.Errorf("%d events and %d copies", events, len(r.readCopies()))
		}
		c.write(a, "db", os.O_RDWR, "")
		c.write(a, "db-journal", overwrite, "x")
		assertNoError(t, a.Remove(c, "db-journal", false))
	})
	assertEqual(t, workspace.Changed(r.session, 0), []string{"log"})
	if r.runBlock(a, func(*code) {}); runtime.GOOS == "linux" && r.hasCopy("start.") {
		t.Error("a closed file was copied again")
	}
	r.writeFiles(files{"db": "the user's"})
	assertEqual(t, r.undo(0), workspace.Report{Restored: []string{"log"}})
}

func TestDescriptorAcrossBlocksAndRenames(t *testing.T) {
	r := newFixture(t, files{"d/f": "0"})
	original, a := r.snapshot(), r.FS().NewAccess()
	var file *os.File
	r.runBlock(a, func(c *code) {
		file = c.open(a, "d/f", os.O_WRONLY|os.O_APPEND)
		c.add(file, "1")
	})
	r.mustCall("rename_file", args{"path": "d", "new_path": "e"})
	second := r.lastSeq()
	r.runBlock(a, func(c *code) {
		assertNoError(t, a.Rename(c, "e/f", "g", false))
		c.add(file, "2")
	})
	assertEqual(t, []string{r.readAsOf("d/f", 0), r.readAsOf("e/f", second), r.readAsOf("g", r.lastSeq())}, []string{"0", "01", "012"})
	assertContains(t, r.readAsOf("g", second), "does not exist")
	r.undo(second)
	assertEqual(t, r.readFile("e/f"), "01")
	r.undo(0)
	r.assertTree(original)
}

func TestUserEditDuringPause(t *testing.T) {
	r := newFixture(t, files{"f": "0"})
	a := r.FS().NewAccess()
	r.runBlock(a, func(c *code) {
		file := c.open(a, "f", os.O_WRONLY|os.O_APPEND)
		c.add(file, "1")
		assertNoError(t, a.Settle(c))
		r.writeFiles(files{"f": "user"})
		assertNoError(t, a.Begin(c))
		c.add(file, "2")
	})
	assertEqual(t, listKeptPaths(r.undo(0)), []string{"f"})
	assertEqual(t, r.readFile("f"), "user")
}

func TestUserReplaceDuringBlock(t *testing.T) {
	r := newFixture(t, files{"f": "0", "draft": "user"})
	a := r.FS().NewAccess()
	r.runBlock(a, func(c *code) {
		c.add(c.open(a, "f", overwrite), "1")
		assertNoError(t, os.Rename(r.path("draft"), r.path("f")))
	})
	assertEqual(t, listKeptPaths(r.undo(0)), []string{"f"})
	assertEqual(t, r.readFile("f"), "user")
}

func TestAsOfLinksAndMoves(t *testing.T) {
	r := newFixture(t, files{"d/a": "A", "d/b": "B", "l": "-> d/a"})
	r.mustCall("delete_file", args{"path": "l"})
	r.mustCall("rename_file", args{"path": "d", "new_path": "e"})
	r.mustCall("create_file", args{"path": "e/a", "content": "new"})
	r.mustCall("create_file", args{"path": "d", "content": "now a file"})
	assertEqual(t, []string{r.readAsOf("l", 0), r.readAsOf("d/a", 0), r.readAsOf("d/b", 0), r.readAsOf("e/b", 0)}, []string{"A", "A", "B", "[e/b does not exist]"})
}

func TestNonUTF8Names(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only Linux allows them")
	}
	r := newFixture(t, files{gbk: "1", "hex:00": "2", "two\nlines": ""})
	original, a := r.snapshot(), r.FS().NewAccess()
	assertContains(t, r.mustCall("list_files", args{}), `"\xd6\xd0\xce\xc4"`, `"two\nlines"`)
	r.runBlock(a, func(c *code) {
		assertContains(t, c.call("list_files", args{}).String(), "hex:00")
		assertNoError(t, a.Rename(c, gbk, "hex:00", true))
	})
	r.undo(0)
	r.assertTree(original)
}

func TestConcurrentSubAgents(t *testing.T) {
	r := newFixture(t, files{"shared": "end", "log": ""})
	original := r.snapshot()
	const workers, rounds = 6, 5
	work := errand.Func("work", "Work.", func(ctx context.Context, in struct{ N int }) (string, error) {
		a, c := r.FS().NewAccess(), &code{Context: ctx, r: r, tools: r.Tools()}
		for i := range rounds {
			if err := a.Begin(c); err != nil {
				return "", err
			}
			file, err := a.Open(c, "log", os.O_WRONLY|os.O_APPEND, 0)
			if err != nil {
				return "", err
			}
			c.call("edit_file", args{"path": "shared", "old": "end", "new": ".end"})
			c.call("create_file", args{"path": fmt.Sprintf("out/%d/%d", i, in.N), "content": "x"})
			_, err = file.WriteString(".")
			if err := errors.Join(err, file.Close(), a.Settle(c)); err != nil {
				return "", err
			}
		}
		return "", nil
	})
	work.Nested, work.Level = true, errand.Compute
	var calls []errandtest.Turn
	for n := range workers {
		calls = append(calls, errandtest.Call("work", args{"N": n}))
	}
	_, err := r.run([]errand.Tool{work}, errandtest.Together(calls...))
	assertNoError(t, err)
	dots := strings.Repeat(".", workers*rounds)
	assertEqual(t, []string{r.readFile("shared"), r.readFile("log")}, []string{dots + "end", dots})
	assertEqual(t, r.undo(0).Kept, []string{})
	r.assertTree(original)
}
