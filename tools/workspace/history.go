package workspace

import (
	"context"
	"io"

	"github.com/errand/errand"
	"github.com/errand/errand/internal/workspacefs"
)

// The types of the events that a workspace logs.
const (
	EventChange = workspacefs.EventChange
	EventUndo   = workspacefs.EventUndo
)

// A Report is the result of [Undo], [UndoLast] or [Redo]. Restored lists the paths that are as they were before, Kept the files that were left
// unchanged, and CutShort those of Restored whose writing a crash interrupted. Paths are relative to [Folder].
type Report = workspacefs.Report

// Kept is a file that needs the user's attention: its Path, the reason as Why, and the absolute path of a Copy, if there is one.
type Kept = workspacefs.Kept

// Undo reverts the changes that were logged after the event whose Seq is since, newest first: all of them, for 0.
// It leaves a file that someone else has changed meanwhile, and keeps a copy of whatever it replaces or removes.
// It logs each step, so it can be killed and run again.
// It takes the session's lease, and fails with [errand.ErrBusy] during a run.
func Undo(ctx context.Context, session *errand.Session, since int) (Report, error) {
	return workspacefs.Undo(ctx, session, since)
}

// UndoLast is like [Undo], for the turn that [FindLastChangingTurn] returns.
func UndoLast(ctx context.Context, session *errand.Session) (Report, error) {
	return workspacefs.UndoLast(ctx, session)
}

// Redo reverses the last undo that has not been redone. It has the guarantees of [Undo].
func Redo(ctx context.Context, session *errand.Session) (Report, error) {
	return workspacefs.Redo(ctx, session)
}

// A Turn is a task that changed files: the Seq of its event, the Paths that it changed, and whether it IsLatest.
type Turn = workspacefs.Turn

// FindLastChangingTurn returns the last turn with changes that have not been undone, or false if there is none.
func FindLastChangingTurn(session *errand.Session) (Turn, bool) {
	return workspacefs.FindLastChangingTurn(session)
}

// Diff writes the changes after the event whose Seq is since to w, as a unified diff in git's format.
// It compares with the files as they are now, and puts a comment before a file that someone else has changed too.
func Diff(ctx context.Context, w io.Writer, session *errand.Session, since int) error {
	return workspacefs.WriteDiff(ctx, w, session, since)
}

// Changed lists the paths, relative to [Folder], that the session has created, changed or deleted after the event whose
// Seq is since. A rename gives both paths. Caches, and what was undone or created and deleted again, are left out.
func Changed(session *errand.Session, since int) []string {
	return workspacefs.ListChanged(session, since)
}

// Folder returns the absolute path of the directory in which the session last changed a file, or "" if it changed none.
func Folder(session *errand.Session) string { return workspacefs.FindChangedDirectory(session) }
