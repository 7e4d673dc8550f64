package python

import (
	"cmp"
	"errors"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/errand/errand"
	"github.com/errand/errand/internal/lenientjson"
	"github.com/errand/errand/internal/workspacefs"
)

// catchUpTimeout is how long a thread with a new request waits for the other threads to repeat their logged calls.
const catchUpTimeout = 3 * time.Second

// errDiverged reports that a replayed block did something other than what the log holds.
var errDiverged = errors.New("the replay differs from the log")

// A replay executes a block again without side effects. Calls are answered from the log, and files are written to an overlay.
type replay struct {
	remaining []callRecord // the logged calls that the block has not repeated yet
	skipped   []callRecord // calls of mkdir, which a slower thread may still make
	overlay   *overlay
	// logSeq is the position in the log that the block has reached. Files are read as they were there.
	logSeq int

	// canContinue is set for the unfinished block, which goes live at the end of its logged calls.
	canContinue bool
	pause       *pauseState // nil after a crash
	held        []*request  // wait until then
	commitIndex int         // of the logged commit that has no result, or zero
	deadline    <-chan time.Time
}

func (b *block) startReplay(session *errand.Session, calls []callRecord, canContinue bool) {
	b.replay = &replay{overlay: &overlay{parent: session.Dir()}, logSeq: b.record.Seq, canContinue: canContinue}
	for _, call := range calls {
		b.callCount = max(b.callCount, call.index())
		if !workspacefs.IsCommit(call.Call) { // which the host makes, not the block
			b.replay.remaining = append(b.replay.remaining, call)
		} else if call.Output == nil {
			b.replay.commitIndex = call.index()
		}
	}
	if found := b.findPauseSnapshot(b.record, calls); found != nil && canContinue {
		b.replay.pause = found.Pause
	}
}

// getDeadline and removeOverlay accept a nil replay.
func (r *replay) getDeadline() <-chan time.Time {
	if r == nil {
		return nil
	}
	return r.deadline
}

func (r *replay) removeOverlay() {
	if r != nil {
		r.overlay.remove()
	}
}

// isOptional reports a call that a replay may leave out. It sees today's directories, so code that checks first,
// as os.makedirs does, finds the directory there.
func isOptional(call callRecord) bool {
	op, ok := workspacefs.ParseOperation(call.Call)
	return ok && op.Action == workspacefs.ActionMkdir && call.Output != nil && !call.Output.Failed
}

// isConsumed reports whether the block has repeated every call that it must.
func (r *replay) isConsumed() bool {
	return !slices.ContainsFunc(r.remaining, func(call callRecord) bool { return !isOptional(call) })
}

// takeCall removes the first logged call that matches. Threads may make theirs in another order than before.
func (r *replay) takeCall(matches func(callRecord) bool) (callRecord, bool) {
	i := slices.IndexFunc(r.remaining[:min(len(r.remaining), 4*maxCallsInFlight)], matches)
	if i < 0 {
		if i = slices.IndexFunc(r.skipped, matches); i < 0 {
			return callRecord{}, false
		}
		call := r.skipped[i]
		r.skipped = slices.Delete(r.skipped, i, i+1)
		return call, true
	}
	call := r.remaining[i]
	copy(r.remaining[1:], r.remaining[:i])
	for r.remaining = r.remaining[1:]; i > 0 && isOptional(r.remaining[0]); i-- {
		r.skipped, r.remaining = append(r.skipped, r.remaining[0]), r.remaining[1:]
	}
	return call, true
}

// replayRequest answers a request from the log, or holds it until the block goes live.
func (s *segment) replayRequest(request *request, requiresCall bool) {
	r, file := s.replay, request.file
	if file != nil {
		if err := s.checkPaths(s.ctx, file); err != nil { // such an operation is never logged
			file.answer(nil, err)
			return
		}
		switch {
		case !requiresCall && file.IsRead():
			file.answer(s.openForReplay(file.Path))
			return
		case !requiresCall: // the log does not hold it
			s.exitErr = errDiverged
			return
		}
	}
	call, found := r.takeCall(func(call callRecord) bool {
		if file != nil {
			op, ok := workspacefs.ParseOperation(call.Call)
			op.Staged = false
			return ok && op.Arguments == file.Arguments
		}
		tool := s.functions.byName[request.call.Tool]
		return tool != nil && call.matches(tool, request.call.Args)
	})
	switch {
	case found && call.Output != nil && file != nil:
		s.exitErr = s.replayFileOperation(file, call)
	case found && call.Output != nil:
		r.logSeq = max(r.logSeq, call.EndSeq)
		if changed, ok := s.parseToolChange(request, call.Output); ok {
			r.overlay.forget(changed.Path, changed.NewPath)
		}
		s.spawn(request, func() error { s.answerCall(request, call.Output); return nil })
	case !r.canContinue:
		s.exitErr = errDiverged
	default:
		if found {
			if request.index = call.index(); file != nil {
				file.Tool = call.Call.Name
			}
		}
		r.held = append(r.held, request)
	}
	s.releaseHeldRequests()
}

// openForReplay opens a file for reading: from the overlay, or else as it was at the replay's position in the log.
func (s *segment) openForReplay(name string) (*os.File, error) {
	if file := s.replay.overlay.files[name]; file != nil {
		return os.Open(file.path)
	}
	file, err := s.workspace.AsOf(errand.ScopeFrom(s.ctx).Session(), name, s.replay.logSeq)
	if err != nil {
		return nil, err
	}
	return workspacefs.RefuseCredentials(s.ctx, name, file)
}

// replayFileOperation repeats a logged operation on the overlay. Its error ends the replay.
func (s *segment) replayFileOperation(request *fileRequest, call callRecord) error {
	r := s.replay
	defer func() { r.logSeq = max(r.logSeq, call.EndSeq) }()
	var file *os.File
	err := s.reportResult(workspacefs.ParseResult(call.Output))
	switch {
	case err != nil:
	case request.IsRead():
		file, err = s.openForReplay(request.Path)
	case request.OpensForWriting():
		r.logSeq = max(r.logSeq, call.Seq)
		if file, err = r.overlay.open(request.Operation, s.openForReplay); err != nil {
			return err
		}
		r.overlay.files[request.Path].isStaged = r.overlay.files[request.Path].isStaged || isStaged(call)
		s.noteChange(request.Arguments)
	default:
		r.overlay.apply(request.Arguments)
		s.noteChange(request.Arguments)
	}
	request.answer(file, err)
	return nil
}

// releaseHeldRequests goes live once every logged call is repeated, so that nothing happens while the replay may yet differ.
func (s *segment) releaseHeldRequests() {
	r := s.replay
	r.deadline = nil
	switch {
	case len(r.held) == 0 || s.exitErr != nil:
	case !r.isConsumed():
		if slices.ContainsFunc(r.held, func(held *request) bool { return held.index == 0 }) {
			r.deadline = time.After(catchUpTimeout)
		}
	case r.commitIndex != 0:
		s.resumeCommit()
	case s.goLive():
		for _, request := range r.held {
			if request.index == 0 {
				s.accept(request)
			} else {
				s.dispatch(request)
			}
		}
	}
}

// goLive ends the replay if the block is where it was, and binds its open files to the real ones. Otherwise it sets exitErr.
func (s *segment) goLive() bool {
	s.clock.Pause()
	defer s.clock.Resume()
	if !s.replay.isConsumed() || s.process.hadSubprocess() { // whose state cannot be compared or rebound
		s.exitErr = errDiverged
	} else if s.exitErr = s.compareWithPause(); s.exitErr == nil {
		s.exitErr = s.commitOverlay()
	}
	if s.exitErr != nil {
		return false
	}
	s.replay.removeOverlay()
	s.replay = nil
	return true
}

// compareWithPause returns errDiverged unless the output and the serializable variables are those at the pause.
func (s *segment) compareWithPause() error {
	pause := s.replay.pause
	if pause == nil {
		return nil
	}
	reply, printed, err := s.process.control(command{"control": "inspect"}, nil)
	if s.printed += printed; err != nil || maskAddresses(s.printed) != maskAddresses(pause.Printed) {
		return cmp.Or(err, errDiverged)
	}
	for name, expected := range pause.Hashes {
		if actual, defined := reply.Hashes[name]; actual != expected && expected != "" && (defined || s.lostVariables[name] == "") {
			return errDiverged
		}
	}
	for name := range reply.Hashes {
		if _, existed := pause.Hashes[name]; !existed {
			return errDiverged
		}
	}
	return nil
}

// commitOverlay checks the overlay against the workspace, completes the writes that a crash cut short,
// and replaces the guest's descriptors of overlay files.
func (s *segment) commitOverlay() error {
	overlay := s.replay.overlay
	if len(overlay.files) == 0 {
		return s.access.Begin(s.ctx)
	}
	reply, printed, err := s.process.control(command{"control": "flush"}, nil)
	if s.printed += printed; err != nil {
		return err
	}
	overlay.assignDescriptors(reply.Descriptors)
	if err := cmp.Or(overlay.compare(s.ctx, s.access, s.replay.pause == nil), s.access.Begin(s.ctx)); err != nil {
		return err
	}
	for name, file := range overlay.files {
		if err := file.writeMissingBytes(s.ctx, s.access, name); err != nil {
			return err
		}
		for _, d := range file.descriptors {
			real, err := s.access.Open(s.ctx, name, d.Flags, 0)
			if err != nil {
				return err
			}
			_, _, err = s.process.control(command{"control": "rebind", "target": d.FD}, real)
			if err = errors.Join(err, real.Close()); err != nil {
				return err
			}
		}
	}
	if overlay.hasWriter() { // its later writes would be lost
		return cmp.Or(s.access.Settle(s.ctx), errDiverged)
	}
	return nil
}

// matchesOutput reports whether a replayed block ended as the logged output says.
func (b *block) matchesOutput(logged *errand.Output) bool {
	end := b.end
	if (end.Error != nil) != logged.Failed || (len(end.Answer) > 0 && b.functions.hasFinalAnswer) != logged.Final {
		return false
	}
	if logged.Final && !lenientjson.Equal(end.Answer[0], logged.Value) {
		return false
	}
	// What Errand adds before the output is in parentheses, on lines of its own.
	text, printed := maskAddresses(logged.Text)+"\n", maskAddresses(strings.TrimRight(b.printed, "\n"))
	for strings.HasPrefix(text, "(Python was restarted") {
		_, text, _ = strings.Cut(text, "\n")
	}
	hasLines := func(lines string) bool {
		return lines == "" || strings.Contains("\n"+text, "\n"+maskAddresses(lines)+"\n")
	}
	switch {
	case printed != "":
		return strings.HasPrefix(text, printed+"\n") && hasLines(end.Value)
	case end.Value != "" || logged.Failed || logged.Final:
		return hasLines(end.Value)
	}
	return strings.HasPrefix(text, "(") || end.Assigned != "" && hasLines(end.Assigned) || end.Assigned == "" && len(b.results) > 0
}

// addressPattern matches the address of an object, which differs from one process to the next and means nothing.
var addressPattern = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(` at 0x[0-9a-f]+`) })

func maskAddresses(text string) string { return addressPattern().ReplaceAllString(text, "") }
