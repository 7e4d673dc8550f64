package server

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/errand/errand"
	"github.com/errand/errand/tools/workspace"
)

const (
	// eventTurnUndo logs a turnUndo.
	eventTurnUndo errand.EventType = "turn_undo"

	maxTurnFiles = 12
	maxDiffBytes = 1 << 20
)

type turnUndo struct {
	Turn   int  `json:"turn"`
	Undone bool `json:"undone"` // false for a redo
}

// A turn is a top-level task. end is nil while it is running or paused.
type turn struct{ task, end *errand.Event }

// A turnSnapshot is what a turn left in the workspace. It is saved before anything else changes the workspace.
type turnSnapshot struct {
	// Files are the first maxTurnFiles of the FileCount files that the turn wrote.
	Files     []fileInfo `json:"files"`
	FileCount int        `json:"file_count"`
	// ChangedCount counts the paths in the turn's diff.
	ChangedCount int `json:"changed_count"`
}

type turnSummary struct {
	Seq int `json:"seq"`
	turnSnapshot
	Undone  bool `json:"undone"`
	CanUndo bool `json:"can_undo"`
	CanRedo bool `json:"can_redo"`
}

func collectTurns(session *errand.Session) (turns []turn) {
	events := session.Events(0)
	for i := range events {
		switch event := &events[i]; {
		case event.Place != "":
		case event.Type == errand.EventTask:
			turns = append(turns, turn{task: event})
		case turns == nil:
		case event.Type == errand.EventResume:
			turns[len(turns)-1].end = nil
		case event.Type == errand.EventEnd && event.Status != errand.StatusPaused:
			turns[len(turns)-1].end = event
		}
	}
	return turns
}

// listUndoneTurns returns the task Seq of each turn that was undone and not redone, in the order of undoing.
func listUndoneTurns(session *errand.Session) (undone []int) {
	for _, event := range session.Events(0) {
		var record turnUndo
		if event.Type == eventTurnUndo && json.Unmarshal(event.Data, &record) == nil {
			if undone = slices.DeleteFunc(undone, func(seq int) bool { return seq == record.Turn }); record.Undone {
				undone = append(undone, record.Turn)
			}
		}
	}
	return undone
}

// A retried task has several end events, so entries are named by the Seq of the end.
func (t turn) formatEntryName(extension string) string {
	return fmt.Sprintf("turn-%d.%s", t.end.Seq, extension)
}

// selectFiles returns a snapshot of the files that were last written during the turn, or whose path is in changed.
func (t turn) selectFiles(files []fileInfo, changed []string) turnSnapshot {
	snapshot := turnSnapshot{Files: []fileInfo{}, ChangedCount: len(changed)}
	slices.Sort(changed)
	for _, file := range files {
		if _, isChanged := slices.BinarySearch(changed, file.Path); isChanged || file.Modified.After(t.task.Time) && !file.Modified.After(t.end.Time) {
			if snapshot.FileCount++; snapshot.FileCount <= maxTurnFiles {
				snapshot.Files = append(snapshot.Files, file)
			}
		}
	}
	return snapshot
}

// A truncatingBuffer keeps the first maxDiffBytes bytes, and then fails with errDiffTooLarge.
type truncatingBuffer struct{ data []byte }

var errDiffTooLarge = errors.New("the diff exceeds maxDiffBytes")

func (b *truncatingBuffer) Write(data []byte) (int, error) {
	n := min(len(data), maxDiffBytes-len(b.data))
	if b.data = append(b.data, data[:n]...); n < len(data) {
		return n, errDiffTooLarge
	}
	return n, nil
}

// snapshotLastTurn saves the files and the diff of the last turn, if it has ended and has no snapshot. The caller holds the lease.
func snapshotLastTurn(ctx context.Context, agent *AgentConfig, session *errand.Session) error {
	if !needsSnapshot(agent, session) {
		return nil
	}
	turns, versions := collectTurns(session), newVersionStore(session)
	last := turns[len(turns)-1]
	changed := workspace.Changed(session, last.task.Seq)
	snapshot := last.selectFiles(nil, changed)
	if agent.hasSessionDirectories() {
		root, err := openWorkspaceRoot(agent, session)
		if err != nil {
			return err
		}
		defer root.Close()
		files, _, err := walkFiles(ctx, root)
		if err != nil {
			return err
		}
		snapshot = last.selectFiles(files, changed)
		for _, file := range snapshot.Files {
			if err := versions.saveFile(root, file); err != nil {
				return err
			}
		}
	}
	if len(changed) > 0 {
		var diff truncatingBuffer
		if err := workspace.Diff(ctx, &diff, session, last.task.Seq); errors.Is(err, errDiffTooLarge) {
			diff.data = fmt.Appendf(diff.data, "\n# The diff is truncated at %d MiB; errand diff prints all of it.\n", maxDiffBytes>>20)
		} else if err != nil {
			return err
		}
		if err := versions.write(last.formatEntryName("diff"), bytes.NewReader(diff.data)); err != nil {
			return err
		}
	}
	data, err := json.Marshal(snapshot)
	if err != nil {
		return err
	}
	return versions.write(last.formatEntryName("json"), bytes.NewReader(data))
}

// needsSnapshot is false for a turn that made no call, which cannot have changed a file.
func needsSnapshot(agent *AgentConfig, session *errand.Session) bool {
	turns := collectTurns(session)
	if agent.Workspace == nil || len(turns) == 0 || turns[len(turns)-1].end == nil {
		return false
	}
	last := turns[len(turns)-1]
	if !slices.ContainsFunc(session.Events(last.task.Seq), func(event errand.Event) bool { return event.Type == errand.EventStarted }) {
		return false
	}
	_, err := os.Stat(newVersionStore(session).resolve(last.formatEntryName("json")))
	return errors.Is(err, fs.ErrNotExist)
}

// ensureSnapshot takes the lease for snapshotLastTurn, if that has work to do.
func ensureSnapshot(ctx context.Context, agent *AgentConfig, session *errand.Session) error {
	if !needsSnapshot(agent, session) {
		return nil
	}
	return session.Exclusive(ctx, func(ctx context.Context) error { return snapshotLastTurn(ctx, agent, session) })
}

// canReviewChanges is false for a client of a shared workspace, where a diff could show another client's text.
func (c *apiRequest) canReviewChanges() bool {
	return c.agent.hasSessionDirectories() || c.agent.Workspace != nil && c.token.Role == Operator
}

func (s *Server) listTurns(c *apiRequest) error {
	session, err := s.loadSession(c)
	if err != nil {
		return err
	}
	summaries := []turnSummary{}
	if !c.canReviewChanges() {
		return c.writeJSON(http.StatusOK, object{"turns": summaries})
	}
	if err := s.waitForSnapshot(c, session); err != nil {
		return err
	}
	var currentFiles []fileInfo
	if c.agent.hasSessionDirectories() {
		root, err := openWorkspaceRoot(c.agent, session)
		if err != nil {
			return err
		}
		defer root.Close()
		if currentFiles, _, err = walkFiles(c.Context(), root); err != nil {
			return err
		}
	}
	undone := listUndoneTurns(session)
	undoable, _ := workspace.FindLastChangingTurn(session)
	for _, t := range collectTurns(session) {
		if t.end == nil {
			continue
		}
		summary := turnSummary{Seq: t.task.Seq, CanUndo: t.task.Seq == undoable.Seq, Undone: slices.Contains(undone, t.task.Seq)}
		summary.CanRedo = summary.Undone && undone[len(undone)-1] == t.task.Seq
		data, err := os.ReadFile(newVersionStore(session).resolve(t.formatEntryName("json")))
		if err != nil || json.Unmarshal(data, &summary.turnSnapshot) != nil {
			summary.turnSnapshot = t.selectFiles(currentFiles, nil) // the next task did not come through this API
		}
		summaries = append(summaries, summary)
	}
	return c.writeJSON(http.StatusOK, object{"turns": summaries})
}

// loadTurn returns the ended turn whose task has the Seq in the URL path.
func (s *Server) loadTurn(c *apiRequest) (*errand.Session, turn, error) {
	session, err := s.loadSession(c)
	if err != nil {
		return nil, turn{}, err
	}
	for _, t := range collectTurns(session) {
		if strconv.Itoa(t.task.Seq) == c.PathValue("seq") && t.end != nil && c.canReviewChanges() {
			return session, t, s.waitForSnapshot(c, session)
		}
	}
	return nil, turn{}, newAPIError(http.StatusNotFound, "not_found", "the session has no ended turn with this seq whose changes this token can review")
}

// waitForSnapshot calls ensureSnapshot once the run has released its lease.
func (s *Server) waitForSnapshot(c *apiRequest, session *errand.Session) error {
	if !needsSnapshot(c.agent, session) {
		return nil
	}
	err := s.retryWhileLeased(c.Context(), session.ID, func() error { return ensureSnapshot(c.Context(), c.agent, session) })
	if errors.Is(err, errand.ErrBusy) {
		return nil // the request that sent the next task has saved it
	}
	return err
}

func (s *Server) getTurnDiff(c *apiRequest) error {
	session, t, err := s.loadTurn(c)
	if err != nil {
		return err
	}
	diff, err := os.ReadFile(newVersionStore(session).resolve(t.formatEntryName("diff")))
	if errors.Is(err, fs.ErrNotExist) {
		return newAPIError(http.StatusNotFound, "not_found", "no diff is stored for this turn")
	} else if err != nil {
		return err
	}
	return c.writeJSON(http.StatusOK, object{"diff": strings.ToValidUTF8(string(diff), "\uFFFD")})
}

func (s *Server) undoTurn(c *apiRequest) error { return s.reverseTurn(c, true) }
func (s *Server) redoTurn(c *apiRequest) error { return s.reverseTurn(c, false) }

func (s *Server) reverseTurn(c *apiRequest, isUndo bool) error {
	session, t, err := s.loadTurn(c)
	if err != nil {
		return err
	}
	ctx := context.WithoutCancel(c.Context())
	var report workspace.Report
	err = s.retryWhileLeased(ctx, session.ID, func() (err error) {
		if err := session.Refresh(ctx); err != nil {
			return err
		}
		undoable, _ := workspace.FindLastChangingTurn(session)
		switch undone := listUndoneTurns(session); {
		case len(session.Pending()) > 0:
			err = newAPIError(http.StatusConflict, "paused", "the session's task is paused: decide its requests, or cancel it")
		case isUndo && undoable.Seq == t.task.Seq:
			report, err = workspace.Undo(ctx, session, t.task.Seq)
		case !isUndo && len(undone) > 0 && undone[len(undone)-1] == t.task.Seq:
			report, err = workspace.Redo(ctx, session)
		default:
			err = newAPIError(http.StatusConflict, "not_latest", "only the last turn with changes can be undone, and only the last undo redone")
		}
		return err
	})
	if err == nil && len(report.Restored) > 0 {
		err = s.retryWhileLeased(ctx, session.ID, func() error {
			return session.Exclusive(ctx, func(ctx context.Context) error {
				return session.Record(ctx, eventTurnUndo, turnUndo{t.task.Seq, isUndo})
			})
		})
	}
	if err != nil {
		return err
	}
	s.publishChange(ctx, session.ID)
	kept := []object{}
	for _, file := range report.Kept { // without Copy, a path on the server
		kept = append(kept, object{"path": file.Path, "why": file.Why})
	}
	return c.writeJSON(http.StatusOK, object{"restored": append([]string{}, report.Restored...), "kept": kept})
}
