package python

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/errand/errand"
	"github.com/errand/errand/internal/smallmodel"
	"github.com/errand/errand/internal/textutil"
	"github.com/errand/errand/internal/workspacefs"
)

// A note is the Data of a block's output: how to get the state that follows the block, if its snapshot is missing.
type note struct {
	// State is one of the constants below. It is empty in a log of the first release, which has the other fields.
	State string `json:"state,omitempty"`

	Digest string `json:"digest,omitempty"` // set for a block that ran to its end
	Fresh  bool   `json:"fresh,omitempty"`  // the block began with no variables
	Lost   bool   `json:"lost,omitempty"`   // the block left no variables
}

// The values of note.State.
const (
	stateReplay   = "replay"   // the block ran to its end, so a replay reproduces its state
	stateStopped  = "stopped"  // it was interrupted, so nothing reproduces its state
	statePause    = "pause"    // its state is the snapshot at its pause
	stateRollback = "rollback" // its state is that before it
)

func (n note) isFromFirstRelease() bool { return n.State == "" }

func (n note) encode() json.RawMessage {
	data, _ := json.Marshal(n) // plain fields always marshal
	return data
}

// parseNote returns statePause for a block that was cancelled, which has no note.
func parseNote(record *callRecord) (n note) {
	if record.Output == nil || json.Unmarshal(record.Output.Data, &n) != nil {
		return note{State: statePause}
	}
	return n
}

// A restorePlan leads to the state after some blocks: load base, if there is one, and then replay the blocks after it.
type restorePlan struct {
	base     *snapshot
	replayed []*callRecord
}

func (in *interpreter) planRestore(blocks []*callRecord) (plan restorePlan) {
	for _, record := range slices.Backward(blocks) {
		n := parseNote(record)
		if plan.base = in.snapshots.find(record.Seq, afterBlock, in.code.Unconfined); plan.base == nil && n.State == statePause {
			plan.base = in.snapshots.find(record.Seq, atPause, in.code.Unconfined)
		}
		if plan.base != nil || n.Lost {
			break
		}
		if n.State != stateRollback && n.State != statePause {
			plan.replayed = append(plan.replayed, record)
		}
		if n.Fresh {
			break
		}
	}
	slices.Reverse(plan.replayed)
	return plan
}

// A restoreResult says how far a restored state differs from the original.
type restoreResult struct {
	notices   []string          // for the model
	lost      map[string]string // the variables that the snapshot could not provide
	isPartial bool              // the work of some blocks is missing
}

// restoreState brings a new guest to the state after the given blocks. Usually that is one snapshot. Blocks that have none,
// after a crash or in a session of the first release, are replayed once as far as they repeat their calls and output.
func (in *interpreter) restoreState(ctx context.Context, f *functions, blocks []*callRecord) (result restoreResult, err error) {
	plan := in.planRestore(blocks)
	count := slices.IndexFunc(plan.replayed, func(record *callRecord) bool {
		n := parseNote(record)
		return in.code.Unconfined || n.State != stateReplay && n.Digest == ""
	})
	if count < 0 {
		count = len(plan.replayed)
	}
	for {
		if result.lost, err = in.loadSnapshot(ctx, f, plan.base); errors.Is(err, errDamagedSnapshot) && os.Remove(plan.base.path) == nil {
			return in.restoreState(ctx, f, blocks)
		} else if err != nil {
			return result, err
		}
		matched, err := in.replayFinishedBlocks(ctx, f, plan.replayed[:count])
		if err != nil {
			return result, err
		} else if matched == count {
			break
		}
		count = matched
	}
	if unannounced := maps.Clone(result.lost); len(unannounced) > 0 {
		maps.DeleteFunc(unannounced, func(name, _ string) bool { return in.announced == plan.base.path && plan.base.Lost[name] != "" })
		result.notices = append(result.notices, describeLostVariables(unannounced))
	}
	if result.isPartial = count < len(plan.replayed); result.isPartial {
		notice, err := in.forgetVariables(ctx, f, plan.replayed[count:])
		if err != nil {
			return result, err
		}
		result.notices = append(result.notices, notice)
	}
	if len(blocks) == 0 {
		return result, nil
	}
	last := blocks[len(blocks)-1]
	if last.Output != nil && last.Output.Data == nil && (plan.base == nil || plan.base.seq != last.Seq) {
		result.notices = append(result.notices, "(Python was restarted. The variables are as they were before the interrupted block.)")
	}
	if len(plan.replayed) > 0 {
		in.startSnapshot(ctx, last.Seq)
		in.waitForSnapshot()
	}
	return result, nil
}

var errDamagedSnapshot = errors.New("the snapshot cannot be loaded")

// loadSnapshot replaces a guest that has state with one that has the snapshot's, or none if from is nil.
func (in *interpreter) loadSnapshot(ctx context.Context, f *functions, from *snapshot) (lost map[string]string, err error) {
	if in.process != nil && in.process.hasCommand.Load() {
		_ = in.stopGuest() // the next start reports what matters
	}
	if err := in.ensureGuest(ctx); err != nil || from == nil {
		return nil, err
	}
	file, err := os.Open(from.path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	b := &block{interpreter: in, functions: f, isMaintenance: true}
	if err := b.serve(ctx, in.buildCommand("restore", f), file); err != nil {
		_ = in.stopGuest()
		return nil, err
	}
	if b.exitErr != nil || b.end.Error != nil {
		return nil, errDamagedSnapshot
	}
	in.lastSeq, in.snapshotSeq, in.isSeeded = from.seq, from.seq, true
	return b.end.Lost, nil
}

// replayFinishedBlocks returns how many of the blocks repeated their calls and output. Nothing that they do reaches the workspace.
func (in *interpreter) replayFinishedBlocks(ctx context.Context, f *functions, blocks []*callRecord) (matched int, err error) {
	session, assisted := errand.ScopeFrom(ctx).Session(), *f
	assisted.smallModel = cmp.Or(f.smallModel, new(smallmodel.CodePrompt))
	for _, record := range blocks {
		b := &block{interpreter: in, functions: f, record: *record}
		if parseNote(record).isFromFirstRelease() { // which applied the rules of small-model mode to every model
			b.functions = &assisted
		}
		in.process.resetSubprocessActivity()
		b.startReplay(session, in.log.listNestedCalls(record.Place), false)
		err := b.serve(ctx, in.buildRunCommand(session, b.functions, *record), nil)
		if ctx.Err() != nil {
			_ = in.stopGuest()
			return matched, ctx.Err()
		}
		if err != nil || b.exitErr != nil || !b.replay.isConsumed() || in.process.hadSubprocess() || !b.matchesOutput(record.Output) {
			return matched, nil
		}
		matched++
	}
	if matched > 0 { // what is still open is a file of an overlay, to which later writes would be lost
		b := &block{interpreter: in, functions: f, isMaintenance: true}
		err = cmp.Or(b.serve(ctx, command{"command": "close_files", "databases": true}, nil), b.exitErr)
	}
	return matched, err
}

// forgetVariables deletes the variables that the blocks set, and returns a notice that names them.
func (in *interpreter) forgetVariables(ctx context.Context, f *functions, blocks []*callRecord) (notice string, err error) {
	b, c := &block{interpreter: in, functions: f, isMaintenance: true}, in.buildCommand("forget", f)
	sources := make([]string, len(blocks))
	for i, record := range blocks {
		sources[i] = getSource(record)
	}
	last := blocks[len(blocks)-1]
	c["sources"], c["vars"] = sources, in.log.collectVars(in.lastSeq, last.Seq)
	if !in.isSeeded {
		c["seed"], in.isSeeded = deriveSeed(errand.ScopeFrom(ctx).Session(), last.Place), true
	}
	if err := cmp.Or(b.serve(ctx, c, nil), b.exitErr); err != nil {
		_ = in.stopGuest()
		return "", err
	}
	in.lastSeq = last.Seq
	notice = fmt.Sprintf("(Python was restarted, and the work of the last %d blocks could not be restored", len(blocks))
	if len(b.end.Names) > 0 {
		notice += ". These variables are gone: " + joinNames(b.end.Names)
	}
	return notice + ". Any others are as they were before those blocks.)", nil
}

// describeLostVariables returns "" if lost is empty.
func describeLostVariables(lost map[string]string) string {
	var names []string
	for _, name := range slices.Sorted(maps.Keys(lost)) {
		if module, isModule := strings.CutPrefix(name, "<"); isModule {
			names = append(names, "the settings of "+strings.TrimSuffix(module, ">"))
		} else {
			names = append(names, name+" ("+lost[name]+")")
		}
	}
	if names == nil {
		return ""
	}
	return "(Python was restarted. Its variables were restored, except: " + joinNames(names) + ".)"
}

func joinNames(names []string) string {
	const maxNames = 50
	if len(names) > maxNames {
		names = append(names[:maxNames:maxNames], fmt.Sprintf("and %d more", len(names)-maxNames))
	}
	return strings.Join(names, ", ")
}

// abandonBlock ends a block that cannot continue where it stopped. Its pending calls execute as they were requested,
// and the model is told all that was done, so that it need not do any of it again.
func (in *interpreter) abandonBlock(ctx context.Context, f *functions, record callRecord) (errand.Output, error) {
	_ = in.stopGuest() // the next block reports an error of the new guest
	in.access = in.newAccess()
	scope := errand.ScopeFrom(ctx)
	calls := in.log.update(scope.Session()).listNestedCalls(record.Place)
	pause := in.findPauseSnapshot(record, calls)
	var completed []string
	var paused error
	for _, call := range calls {
		if isStaged(call) { // its effect is that of the next commit, if there is one
			continue
		}
		if call.Output == nil {
			var err error
			if call.Output, err = in.executeLoggedCall(ctx, f, call); errors.Is(err, errand.ErrPaused) {
				paused = err
			} else if err != nil {
				return errand.Output{}, err
			}
		}
		if call.Output != nil {
			completed = append(completed, describeCall(call, max(200, errand.MaxShownChars/2/len(calls))))
		}
	}
	if paused != nil {
		return errand.Output{}, paused
	}
	in.snapshots.remove(func(seq int, moment string) bool { return seq == record.Seq && moment == afterBlock })
	n, lines := note{State: stateRollback}, []string{"The block was interrupted and could not be continued. " + rollbackNotice}
	if pause != nil {
		n.State, in.announced = statePause, pause.path
		lines = []string{strings.TrimRight(pause.Pause.Printed, "\n"), "The block paused for approval, and could not be continued. It stopped at:",
			pause.Pause.Location, "The variables are as they were there.", describeLostVariables(pause.Lost)}
	}
	if len(completed) > 0 {
		lines = append(lines, "These calls were completed, so do not make them again unless they failed:", strings.Join(completed, "\n"))
	}
	if hasUncommittedChanges(calls) {
		lines = append(lines, "Its writes that needed approval and had not got it were discarded.")
	}
	if pause != nil {
		lines = append(lines, "Nothing after them in the block has run.")
	} else {
		lines = append(lines, "It may have run past them, so check any file that it was writing.")
	}
	return errand.Output{Text: textutil.JoinLines(lines...), Failed: true, Data: n.encode()}, nil
}

// executeLoggedCall finishes a pending call of a block that is gone. It returns nil if the agent no longer has the tool.
func (in *interpreter) executeLoggedCall(ctx context.Context, f *functions, call callRecord) (*errand.Output, error) {
	if _, isOperation := workspacefs.ParseOperation(call.Call); isOperation || workspacefs.IsCommit(call.Call) {
		return in.access.ExecuteLogged(ctx, call.index(), call.Call)
	}
	if tool := f.byName[pythonName(call.Call.Name)]; tool != nil {
		return errand.ScopeFrom(ctx).Call(ctx, call.index(), tool, call.Call.Args)
	}
	return nil, nil
}

// findPauseSnapshot returns the snapshot at the block's pause, unless the block has gone on since.
func (in *interpreter) findPauseSnapshot(record callRecord, calls []callRecord) *snapshot {
	pending := listPendingIndexes(calls)
	if len(pending) == 0 {
		return nil
	}
	found := in.snapshots.find(record.Seq, atPause, in.code.Unconfined)
	// Some of the pending calls may have finished, as abandonBlock leaves them while others wait.
	if found == nil || found.Pause == nil || slices.ContainsFunc(pending, func(index int) bool { return !slices.Contains(found.Pause.Pending, index) }) {
		return nil
	}
	return found
}

func listPendingIndexes(calls []callRecord) (indexes []int) {
	for _, call := range calls {
		if call.Output == nil {
			indexes = append(indexes, call.index())
		}
	}
	return indexes
}
