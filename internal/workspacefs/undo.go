package workspacefs

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"slices"

	"github.com/errand/errand"
)

// A Report is the result of an undo or a redo. Its paths are relative to the workspace.
type Report struct {
	// Restored are as they were before, which for a file that did not exist means deleted.
	Restored []string `json:"restored"`
	// Kept were left unchanged. A later undo tries them again.
	Kept []Kept `json:"kept"`
	// CutShort are those of Restored whose writing a crash interrupted, so that they may have had an edit by the user.
	// Their Copy is what they held before this undo.
	CutShort []Kept `json:"cut_short,omitempty"`
}

// Kept is a file that needs the user's attention.
type Kept struct {
	Path string `json:"path"`
	Why  string `json:"why"`
	// Copy is the absolute path of the content that could not be restored, if there is any.
	Copy string `json:"copy,omitempty"`
}

// Undo reverts the changes that were logged after the event whose Seq is since, newest first.
func Undo(ctx context.Context, session *errand.Session, since int) (Report, error) {
	return runReversal(ctx, session, func(ctx context.Context, r *reversal) error { return r.undo(ctx, since) })
}

// UndoLast reverts the changes of the turn that [FindLastChangingTurn] returns.
func UndoLast(ctx context.Context, session *errand.Session) (Report, error) {
	return runReversal(ctx, session, func(ctx context.Context, r *reversal) error {
		if turn, ok := FindLastChangingTurn(session); ok {
			return r.undo(ctx, turn.Seq)
		}
		return nil
	})
}

// Redo reverses the last undo that has not been redone.
func Redo(ctx context.Context, session *errand.Session) (Report, error) {
	return runReversal(ctx, session, func(ctx context.Context, r *reversal) error { return r.redo(ctx) })
}

// A reversal is one run of undo or redo. It logs each step after making it, and making a step twice is harmless.
type reversal struct {
	history
	restored netChanges
	kept     pathTree[keptFile]
	cutShort []Kept
}

type keptFile struct {
	reason     error
	copy       fileState
	actualPath string // of a file that could not be moved to this path
}

// A history gives access to a session's changes outside a run.
type history struct {
	session     *errand.Session
	journal     *changeJournal
	directories map[string]*Directory // by logged path
}

func (h *history) openDirectory(loggedPath string) (*Directory, error) {
	if d := h.directories[loggedPath]; d != nil {
		return d, nil
	}
	dir := resolveLoggedPath(h.session, loggedPath)
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil, fmt.Errorf("the workspace is no longer where it was: %w", err)
	}
	if h.directories == nil {
		h.directories = map[string]*Directory{}
	}
	h.directories[loggedPath] = &Directory{
		fsys: &FS{}, root: root, realPath: dir, configuredPath: dir, loggedPath: loggedPath, session: h.session, journal: h.journal,
	}
	return h.directories[loggedPath], nil
}

func (h *history) close() {
	for _, d := range h.directories {
		d.Close()
	}
}

func runReversal(ctx context.Context, session *errand.Session, run func(context.Context, *reversal) error) (Report, error) {
	r := &reversal{history: history{session: session}}
	defer r.close()
	err := session.Exclusive(ctx, func(ctx context.Context) (err error) {
		if r.journal, err = readJournal(session); err != nil {
			return err
		}
		if err := r.recoverFromCrash(ctx); err != nil {
			return err
		}
		return run(ctx, r)
	})
	return r.buildReport(), err
}

func (r *reversal) recoverFromCrash(ctx context.Context) error {
	entries := r.journal.entries
	if len(entries) == 0 || !slices.ContainsFunc(entries, func(e *entry) bool { return !e.reverted }) {
		return nil
	}
	d, err := r.openDirectory(entries[len(entries)-1].dir)
	if err == nil {
		err = d.revertUnappliedMove(ctx)
	}
	if err == nil {
		err = d.SettleInterruptedWrites(ctx)
	}
	return err
}

func (r *reversal) buildReport() Report {
	report, isKept := Report{CutShort: r.cutShort}, map[string]bool{}
	r.kept.walk("", func(rel string, k keptFile, descendantKept bool) bool {
		if k.reason == nil || errors.Is(k.reason, errNotEmpty) && descendantKept {
			return false
		}
		if !isCachePath(rel) {
			isKept[rel], report.Kept = true, append(report.Kept, Kept{rel, k.reason.Error(), getCopyStore(r.session).export(k.copy)})
		}
		return true
	})
	report.Restored = slices.DeleteFunc(r.restored.listPaths(), func(rel string) bool { return isKept[rel] })
	return report
}

func (r *reversal) undo(ctx context.Context, since int) error {
	undoID := r.journal.lastSeq
	for _, e := range slices.Backward(r.journal.entries) {
		if e.turnSeq() <= since || e.isNoOp() {
			continue
		}
		d, err := r.openDirectory(e.dir)
		if err != nil {
			return err
		}
		c, indexes := r.mergeOmittedCopies(e, since)
		applied, err := r.applyChange(ctx, d, c.invert(), e.shared)
		switch {
		case ctx.Err() != nil:
			return ctx.Err()
		case err != nil:
			r.keep(c.invert(), err)
			continue
		case applied != nil && e.interrupted && !e.isMove():
			r.cutShort = append(r.cutShort, Kept{string(e.Path), "a crash cut its writing short", getCopyStore(r.session).export(applied.Before)})
		}
		if applied != nil {
			c = applied.invert()
		}
		c.OriginSeq = e.turnSeq()
		if err := d.logRecord(ctx, EventUndo, record{Reverted: indexes, UndoID: undoID, Undone: &c}); err != nil {
			return err
		}
	}
	return nil
}

// mergeOmittedCopies returns the change of e, and its index. If no copy was saved before it, the change starts instead
// from the last earlier version that has one, provided that only the session has written to the file since.
func (r *reversal) mergeOmittedCopies(e *entry, since int) (merged change, indexes []int) {
	merged, indexes = e.change, []int{e.index}
	for _, earlier := range slices.Backward(r.journal.byPath[location{e.dir, string(e.Path)}]) {
		if !merged.Before.Omitted {
			break
		}
		if earlier.index >= e.index || earlier.reverted {
			continue
		}
		if earlier.turnSeq() <= since || earlier.isMove() || earlier.shared && !earlier.isNoOp() || !earlier.getAfter().equal(merged.Before) {
			break
		}
		merged.Before, indexes = earlier.Before, append(indexes, earlier.index)
	}
	return merged, indexes
}

// redo appends the changes that it makes to the journal, so that they stay in order with those made since the undo.
func (r *reversal) redo(ctx context.Context) error {
	if len(r.journal.undoBatches) == 0 {
		return nil
	}
	batch := r.journal.undoBatches[len(r.journal.undoBatches)-1]
	for i, step := range slices.Backward(batch.steps) {
		d, err := r.openDirectory(step.dir)
		if err != nil {
			return err
		}
		logged := record{UndoID: batch.id, StepsLeft: &i}
		switch applied, err := r.applyChange(ctx, d, step.change, false); {
		case ctx.Err() != nil:
			return ctx.Err()
		case err != nil:
			r.keep(step.change, err)
		case applied != nil:
			logged.Changes = []change{*applied}
		default:
			logged.Changes = []change{step.change}
		}
		if err := d.logRecord(ctx, EventUndo, logged); err != nil {
			return err
		}
	}
	return nil
}

// keep reports a file once, at its actual path and with its last copy, however many of its changes fail.
func (r *reversal) keep(c change, reason error) {
	rel := r.findActualPath(string(c.Path))
	k := &r.kept.lookUp(rel).value
	if k.reason == nil {
		k.reason = reason
	}
	if c.isMove() {
		r.kept.lookUp(string(c.To)).value.actualPath = rel
	} else if after := c.getAfter(); after.Hash != "" && !after.Omitted {
		k.copy = after
	}
}

// findActualPath returns where the file is that would be at rel if no move had failed.
func (r *reversal) findActualPath(rel string) string {
	for node := r.kept.lookUp(rel); node != nil; node = node.parent {
		if node.value.actualPath != "" {
			below, _ := node.pathTo(r.kept.lookUp(rel))
			return path.Join(node.value.actualPath, below)
		}
	}
	return rel
}
