package workspace_test

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/errand/errand/internal/testenv"
	"github.com/errand/errand/internal/workspacefs"
	"github.com/errand/errand/tools/workspace"
)

const appendOnly = os.O_WRONLY | os.O_APPEND

func (r *fixture) openAsUser(name string) *os.File {
	r.t.Helper()
	file, err := os.OpenFile(r.path(name), appendOnly, 0)
	assertNoError(r.t, err)
	r.t.Cleanup(func() { file.Close() })
	return file
}

func (r *fixture) appendAsUser(name, content string) {
	r.t.Helper()
	file := r.openAsUser(name)
	_, err := file.WriteString(content)
	assertNoError(r.t, errors.Join(err, file.Close()))
}

func TestUserWriteDuringBlock(t *testing.T) {
	for name, write := range map[string]func(r *fixture, a *workspace.Access){
		"before the agent closes": func(r *fixture, a *workspace.Access) {
			r.runBlock(a, func(c *code) {
				file := c.open(a, "f", appendOnly)
				r.appendAsUser("f", "user")
				file.Close()
			})
		},
		"after the agent closes": func(r *fixture, a *workspace.Access) {
			r.runBlock(a, func(c *code) { c.write(a, "f", appendOnly, "1"); r.appendAsUser("f", "user") })
		},
		"open since an earlier block": func(r *fixture, a *workspace.Access) {
			r.runBlock(a, func(c *code) { c.open(a, "f", os.O_RDWR) })
			r.runBlock(a, func(*code) { r.appendAsUser("f", "user") })
		},
		"the user opened it first": func(r *fixture, a *workspace.Access) {
			file := r.openAsUser("f")
			r.runBlock(a, func(c *code) { c.open(a, "f", appendOnly); c.add(file, "user") })
		},
		"then replaced by a tool": func(r *fixture, a *workspace.Access) {
			r.runBlock(a, func(c *code) {
				c.write(a, "f", appendOnly, "1")
				r.appendAsUser("f", "user")
				c.call("edit_file", args{"path": "f", "old": "0", "new": "2"})
			})
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := newFixture(t, files{"f": "0"})
			write(r, r.Access())
			report := r.undo(0)
			assertEqual(t, listKeptPaths(report), []string{"f"})
			assertContains(t, r.readFile("f"), "user")
			original, err := os.ReadFile(report.Kept[0].Copy)
			assertNoError(t, err)
			assertEqual(t, original, "0")
		})
	}
}

func TestUserWriteAfterCrash(t *testing.T) {
	for _, resumed := range []bool{false, true} {
		r := newFixture(t, files{"f": "0"})
		r.code(func(c *code) { c.write(r.Access(), "f", appendOnly, "1") })
		assertNoError(t, r.session.Close())
		r.restart(nil, 0, false)
		r.appendAsUser("f", "user")
		assertNoError(t, os.Chtimes(r.path("f"), time.Time{}, time.Now().Add(time.Hour)))
		if resumed {
			r.runBlock(r.Access(), func(*code) {})
		}
		assertEqual(t, listKeptPaths(r.undo(0)), []string{"f"})
		assertEqual(t, r.readFile("f"), "01user")
	}
}

func TestCopyLimitWithOpenFile(t *testing.T) {
	const fileSize = 2 << 20
	for name, maxSaved := range map[string]int64{"deltas fit": 3 << 20, "deltas do not fit": fileSize + 5000} {
		t.Run(name, func(t *testing.T) {
			content := make([]byte, fileSize+100)
			_, _ = rand.NewChaCha8([32]byte{}).Read(content)
			r := newFixture(t, files{"db": string(content)})
			r.MaxSaved = maxSaved
			a, versions := r.Access(), [][]byte{bytes.Clone(content)}
			var file *os.File
			for i := range 6 {
				r.runBlock(a, func(c *code) {
					if file == nil {
						file = c.open(a, "db", os.O_RDWR)
					}
					content = append(content, "row"...)
					content[i*10_000]++
					_, err := file.WriteAt(content, 0)
					assertNoError(t, err)
				})
				versions = append(versions, bytes.Clone(content))
			}
			storedSize := 0
			for _, copied := range r.readCopies() {
				storedSize += len(copied)
			}
			if int64(storedSize) > maxSaved {
				t.Errorf("the copies take %d bytes, over MaxSaved = %d", storedSize, maxSaved)
			}
			if report := r.undoLast(); maxSaved == 3<<20 && r.readFile("db") != string(versions[5]) {
				t.Errorf("the last turn was not undone: %q", report)
			}
			if report := r.undo(0); r.readFile("db") != string(versions[0]) {
				t.Errorf("the session was not undone: %q", report)
			}
		})
	}
}

func TestMetadataChanges(t *testing.T) {
	r := newFixture(t, files{"f": "1", "touched": "2", "d/": "", ".env": ""})
	then, later := time.Unix(1e9, 0), time.Unix(2e9, 0)
	assertNoError(t, errors.Join(os.Chtimes(r.path("f"), then, then), os.Chtimes(r.path("touched"), then, then)))
	original, a := r.snapshot(), r.Access()
	assertModTimes := func(expected time.Time) {
		for _, name := range []string{"f", "touched"} {
			if info, err := os.Stat(r.path(name)); err != nil || !info.ModTime().Equal(expected) {
				t.Errorf("%s: %v, %v; expected the time %v", name, info, err, expected)
			}
		}
	}
	r.runBlock(a, func(c *code) {
		c.write(a, "touched", os.O_WRONLY, "")
		assertNoError(t, errors.Join(a.Chmod(c, "f", 0o600), a.Chmod(c, "d", 0o700), a.Chtimes(c, "f", later, later), a.Chtimes(c, "touched", later, later)))
		for _, err := range []error{a.Chmod(c, ".env", 0o777), a.Chtimes(c, ".env", later, later), a.Link(c, ".env", "plain")} {
			if !errors.Is(err, workspacefs.ErrSecret) {
				t.Errorf("changing a secret: %v", err)
			}
		}
	})
	assertEqual(t, r.snapshot()["f"], "-rw------- 1")
	assertModTimes(later)
	assertEqual(t, r.undo(0).Restored, []string{"d", "f", "touched"})
	r.assertTree(original)
	assertModTimes(then)
}

func TestExtendedAttributes(t *testing.T) {
	r := newFixture(t, files{"f": "1"})
	if err := unix.Setxattr(r.path("f"), "user.tag", []byte("red"), 0); err != nil {
		testenv.Missing(t, "a temporary directory that supports extended attributes")
	}
	assertTag := func() {
		t.Helper()
		value := make([]byte, 10)
		n, err := unix.Getxattr(r.path("f"), "user.tag", value)
		assertNoError(t, err)
		assertEqual(t, value[:n], "red")
	}
	r.mustCall("edit_file", args{"path": "f", "old": "1", "new": "2"})
	assertTag()
	r.mustCall("delete_file", args{"path": "f"})
	r.undo(0)
	assertTag()
}

func TestLinks(t *testing.T) {
	r := newFixture(t, files{"f": "1"})
	original, a := r.snapshot(), r.Access()
	r.runBlock(a, func(c *code) {
		c.write(a, "temp", overwrite, "object")
		assertNoError(t, errors.Join(a.Link(c, "f", "hard"), a.Link(c, "temp", "object"), a.Remove(c, "temp", false), a.Symlink(c, "../out", "soft")))
		if _, err := a.Open(c, "soft", overwrite, 0o600); !errors.Is(err, syscall.EACCES) {
			t.Errorf("following a link out of the workspace: %v", err)
		}
	})
	assertEqual(t, r.undo(0), workspace.Report{Restored: []string{"hard", "object", "soft"}})
	r.assertTree(original)
	_, err := os.Lstat(filepath.Join(r.parentDirectory, "out"))
	assertEqual(t, errors.Is(err, os.ErrNotExist), true)
}
