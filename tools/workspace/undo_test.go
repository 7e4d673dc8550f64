//go:build unix

package workspace_test

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/errand/errand"
	"github.com/errand/errand/errandtest"
	"github.com/errand/errand/tools/workspace"
)

func listKeptPaths(report workspace.Report) (paths []string) {
	for _, kept := range report.Kept {
		paths = append(paths, kept.Path)
	}
	return paths
}

// A crashingLog stands for a process that dies at an event, just before or just after that is stored.
type crashingLog struct {
	dir      string
	events   []errand.Event
	crashSeq int
	stored   bool
}

var errKilled = errors.New("killed")

func (l *crashingLog) Append(_ context.Context, event *errand.Event) error {
	event.Seq = len(l.events) + 1
	dead := l.crashSeq > 0 && event.Seq >= l.crashSeq
	if !dead || l.stored && event.Seq == l.crashSeq {
		l.events = append(l.events, *event)
	}
	if dead {
		return errKilled
	}
	return nil
}

func (l *crashingLog) Read(_ context.Context, after int) ([]errand.Event, error) {
	return slices.Clone(l.events[after:]), nil
}

func (*crashingLog) Lease(ctx context.Context) (context.Context, func(), error) {
	return ctx, func() {}, nil
}

func (*crashingLog) Admit(context.Context, string, *errand.Rate, bool) (time.Duration, error) {
	return 0, nil
}
func (l *crashingLog) Dir() string                { return l.dir }
func (*crashingLog) Delete(context.Context) error { return nil }

// restart goes on as a new process would, which dies at its nth event unless n is 0.
func (r *fixture) restart(old *crashingLog, n int, stored bool) *crashingLog {
	log := &crashingLog{dir: r.session.Dir(), events: r.session.Events(0), stored: stored}
	if old != nil {
		log.events = old.events
	}
	if n > 0 {
		log.crashSeq = len(log.events) + n
	}
	var err error
	r.session, err = errand.OpenSession(r.t.Context(), r.session.ID, log)
	assertNoError(r.t, err)
	return log
}

func TestUndoCrashAtEachStep(t *testing.T) {
	checkProperty(t, func(t *rapid.T) {
		p := newRandomEditor(t)
		original := p.snapshot()
		p.runRandomBlock()
		p.runRandomBlock()
		var log *crashingLog
		for err := errKilled; err != nil; {
			log = p.restart(log, 2, false) // one step is logged, and the next is only made
			var report workspace.Report
			if report, err = workspace.Undo(t.Context(), p.session, 0); len(report.Kept) > 0 || err != nil && !errors.Is(err, errKilled) {
				t.Fatalf("undo kept %q: %v", report.Kept, err)
			}
		}
		p.assertTree(original)
	})
}

func TestUndoAfterRunCrash(t *testing.T) {
	for n, finished := 2, false; !finished; n++ {
		r := newFixture(t, files{"a": "1", "b": "2", "d/c": "3"})
		original := r.snapshot()
		log := r.restart(nil, n/2, n%2 == 0)
		_, err := r.run(r.Tools(),
			errandtest.Call("create_file", args{"path": "x/y/z", "content": "new"}),
			errandtest.Call("edit_file", args{"path": "a", "old": "1", "new": "one"}),
			errandtest.Call("rename_file", args{"path": "a", "new_path": "d/a"}),
			errandtest.Call("rename_file", args{"path": "d", "new_path": "x/d"}),
			errandtest.Call("delete_file", args{"path": "b"}))
		finished = err == nil
		r.restart(log, 0, false)
		assertEqual(t, r.undo(0).Kept, []string{})
		r.assertTree(original)
	}
}

func TestUndoInterruptedWrite(t *testing.T) {
	crash := func() *fixture {
		r := newFixture(t, files{"f": "whole"})
		r.code(func(c *code) { c.write(r.FS().NewAccess(), "f", overwrite, "ha") })
		r.restart(nil, 0, false)
		return r
	}
	r := crash()
	report := r.undo(0)
	assertEqual(t, r.readFile("f"), "whole")
	replaced, err := os.ReadFile(report.CutShort[0].Copy)
	assertNoError(t, err)
	assertEqual(t, replaced, "ha")

	r = crash()
	r.runBlock(r.FS().NewAccess(), func(*code) {})
	r.writeFiles(files{"f": "edited once the session had gone on"})
	assertEqual(t, listKeptPaths(r.undo(0)), []string{"f"})
}

func TestUndoReportKept(t *testing.T) {
	r := newFixture(t, files{"d/edited": "1", "d/plain": "2", "moved": "3", "deleted": "4", "gone": "5", "left": "6"})
	for _, name := range []string{"d/edited", "d/plain", "moved", "gone", "new/mine", "made/file"} {
		r.mustCall("create_file", args{"path": name, "content": "agent"})
	}
	r.mustCall("rename_file", args{"path": "d", "new_path": "e"})
	r.mustCall("rename_file", args{"path": "moved", "new_path": "there"})
	r.mustCall("rename_file", args{"path": "left", "new_path": "right"})
	r.mustCall("delete_file", args{"path": "deleted"})
	assertEqual(t, workspace.Changed(r.session, 0), []string{"d", "deleted", "e/edited", "e/plain", "gone", "left", "made/file", "moved", "new/mine", "right", "there"})
	assertEqual(t, workspace.Folder(r.session), r.Dir)
	r.writeFiles(files{"e/edited": "user", "there": "user", "deleted": "user", "new/mine": "user", "made/own": "user", "left": "user"})
	assertNoError(t, os.Remove(r.path("gone")))

	report := r.undo(0)
	var lines []string
	for _, kept := range report.Kept {
		copied, _ := os.ReadFile(kept.Copy)
		lines = append(lines, kept.Path+": "+kept.Why+" "+string(copied))
	}
	assertEqual(t, lines, []string{
		"d/edited: it has been changed since 1", "deleted: another file has its name now 4", "gone: it has been deleted or moved since 5",
		"made: the directory has other files in it ", "new/mine: it has been changed since ", "right: its old name left is taken ", "there: it has been changed since 3",
	})
	assertEqual(t, report.Restored, []string{"d/plain", "e", "made/file"})
	assertEqual(t, []string{r.readFile("d/edited"), r.readFile("d/plain"), r.readFile("there"), r.readFile("left")}, []string{"user", "2", "user", "user"})

	assertNoError(t, os.Remove(r.path("left")))
	assertEqual(t, r.undo(0).Restored, []string{"left", "right"})
}

func TestUndoRestoresTimesAndOwners(t *testing.T) {
	r := newFixture(t, files{"f": "1"})
	then := time.Date(2020, 1, 2, 3, 4, 5, 0, time.UTC)
	assertNoError(t, os.Chtimes(r.path("f"), then, then))
	_ = os.Chown(r.path("f"), 4321, 4321) // if this user may
	before, err := os.Stat(r.path("f"))
	assertNoError(t, err)
	r.mustCall("edit_file", args{"path": "f", "old": "1", "new": "2"})
	r.undo(0)
	after, err := os.Stat(r.path("f"))
	assertNoError(t, err)
	if !after.ModTime().Equal(then) || after.Sys().(*syscall.Stat_t).Uid != before.Sys().(*syscall.Stat_t).Uid {
		t.Errorf("the file is %+v and was %+v", after.Sys(), before.Sys())
	}
}

func TestUndoDamagedCopyAndLinkedParent(t *testing.T) {
	r := newFixture(t, files{"f": "1", "d/g": "2", "other/": ""})
	r.mustCall("create_file", args{"path": "f", "content": "agent"})
	damaged, _ := filepath.Glob(filepath.Join(r.session.Dir(), "undo", "*"))
	assertNoError(t, os.WriteFile(damaged[0], []byte("?"), 0o600))
	r.mustCall("delete_file", args{"path": "d/g"})
	assertNoError(t, os.Remove(r.path("d")))
	r.writeFiles(files{"d": "-> other"})
	before := r.snapshot()
	assertEqual(t, listKeptPaths(r.undo(0)), []string{"d/g", "f"})
	r.assertTree(before)
}

func TestCopyFailure(t *testing.T) {
	r := newFixture(t, files{"f": "1"})
	assertNoError(t, os.WriteFile(r.session.Dir(), nil, 0o600))
	r.assertFails("delete_file", args{"path": "f"}, "no copy could be kept")
	assertEqual(t, r.readFile("f"), "1")
}

func TestUndoBusySession(t *testing.T) {
	r := newFixture(t, nil)
	r.code(func(*code) {
		if _, err := workspace.Undo(t.Context(), r.session, 0); !errors.Is(err, errand.ErrBusy) {
			t.Errorf("undo during a run: %v", err)
		}
	})
}

func TestUndoBrief(t *testing.T) {
	r := newFixture(t, files{"f": "1"})
	getLastMessage := func() string {
		model, err := r.run(r.Tools())
		assertNoError(t, err)
		messages := model.Requests()[0].Messages
		return messages[len(messages)-1].Text
	}
	for range 2 {
		r.mustCall("create_file", args{"path": "f", "content": "2"})
		r.undo(0)
		assertContains(t, getLastMessage(), "The user undid your changes to f")
	}
	if text := getLastMessage(); strings.Contains(text, "undid") {
		t.Errorf("told again: %q", text)
	}
}

func TestUndoUnappliedMove(t *testing.T) {
	for _, resumed := range []bool{false, true} {
		r := newFixture(t, files{"sales.csv": "old"})
		before := r.snapshot()
		r.code(func(c *code) {
			access := r.FS().NewAccess()
			c.write(access, "new.tmp", overwrite, "new")
			assertNoError(t, access.Rename(c, "new.tmp", "sales.csv", true))
		})
		// The log has the move, and the disk is as it was just before it.
		assertNoError(t, os.Rename(r.path("sales.csv"), r.path("new.tmp")))
		r.writeFiles(files{"sales.csv": "old"})
		r.restart(nil, 0, false)
		if resumed {
			r.runBlock(r.FS().NewAccess(), func(*code) {})
		}
		assertEqual(t, len(r.undo(0).Kept), 0)
		r.assertTree(before)
	}
}
