// Package smallmodel holds the rules of small-model mode: everything that exists for models which cannot follow a plain prompt.
//
// A rule may add text, reject a block, retry, or turn a certain error into what was plainly meant.
// No rule changes the meaning of valid code, presents an old result as new, or alters an answer.
package smallmodel

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/errand/errand/internal/lenientjson"
)

// maxRepeats is how often a reply may repeat the previous one, with the same results, before the run stops.
const maxRepeats = 2

const (
	// CodeReminder follows the result of a block that did not fail.
	CodeReminder  = "\n\nIf the task is done, reply with the answer and no code, in the format that the task asks for."
	repeatNote    = "\nYou made the same call twice. If this is what you need, give your answer now; if not, do something else."
	rejectionText = "Not run: your previous reply already did exactly this, and it took effect once."
	rejectedNote  = "\nIf the task is done, reply with the answer in plain text; if not, do something else."
)

// A Call is one call of a reply, with its result.
type Call struct {
	Name   string
	Args   json.RawMessage
	Result string

	IsCode     bool // a block of the code style
	Failed     bool
	Final      bool
	Rejected   bool // not executed, as a repeated side effect
	CalledTool bool // it is or made a call of a tool other than Python
	SideEffect bool // it, or a call within it, changed something
}

// Advice says how to render a reply.
type Advice struct {
	// Notes has the text to append to each result.
	Notes []string
	// Checkpoint asks the caller to remember the messages before this reply.
	Checkpoint bool
	// Replacement, if set, is a user message that replaces everything since the checkpoint, this reply included.
	Replacement string
}

// A Monitor observes consecutive replies, to detect loops and repeated failures. A nil *Monitor gives no advice.
type Monitor struct {
	previous    []Call
	repeatCount int
	failures    *failureRun
}

// A failureRun is a sequence of blocks that failed without side effects.
type failureRun struct {
	count     int
	hints     []string
	lastError string
	stuck     bool // the same error occurred twice in a row
}

// Reset is called for any message that is not a reply.
func (m *Monitor) Reset() {
	if m != nil {
		*m = Monitor{}
	}
}

// RejectRepeat returns the result for calls[index] if it would repeat a side effect of the previous reply, and otherwise "".
// Small models often send an action again in place of an answer.
func (m *Monitor) RejectRepeat(calls []Call, index int) string {
	if isRepeat(m.previous, calls) && (m.previous[index].SideEffect || m.previous[index].Rejected) {
		return rejectionText
	}
	return ""
}

// IsAnswer reports whether reply, whose only call is block, is an answer that quotes the code which produced it:
// block repeats the previous one, which only computed, and the prose before it has a figure of that one's result.
func (m *Monitor) IsAnswer(reply string, block Call) bool {
	if !isRepeat(m.previous, []Call{block}) {
		return false
	}
	previous, prose := m.previous[0], reply[:findBlocks(reply).Start]
	countMissing := func(known string) int { return len(newFigureSet(known).listMissing(prose)) }
	return previous.IsCode && !previous.Failed && !previous.CalledTool && countMissing(previous.Result) < countMissing("")
}

// isRepeat reports whether two replies make the same calls.
func isRepeat(previous, current []Call) bool {
	return len(current) > 0 && slices.EqualFunc(previous, current, func(a, b Call) bool { return a.Name == b.Name && lenientjson.Equal(a.Args, b.Args) })
}

// Observe takes the calls of the next reply.
func (m *Monitor) Observe(calls []Call) Advice {
	sameResult := func(a, b Call) bool { return b.Rejected || a.Result == b.Result }
	if m.repeatCount++; !isRepeat(m.previous, calls) || !slices.EqualFunc(m.previous, calls, sameResult) {
		m.repeatCount = 0
	}
	m.previous = calls
	advice := m.trackFailures(calls)
	advice.Notes = make([]string, len(calls))
	for i, call := range calls {
		switch isLast := i == len(calls)-1; {
		case call.Rejected:
			advice.Notes[i] = rejectedNote
		case isLast && m.repeatCount > 0:
			advice.Notes[i] = repeatNote
		case isLast && call.IsCode && !call.Failed && !call.Final:
			advice.Notes[i] = CodeReminder
		}
	}
	return advice
}

// trackFailures retries without the failed blocks once the model is stuck, since it would only copy them.
// A block with a side effect stays in the history, so that it is not repeated.
func (m *Monitor) trackFailures(calls []Call) (advice Advice) {
	var hints []string
	if len(calls) == 1 && calls[0].IsCode && calls[0].Failed && !calls[0].SideEffect {
		hints = extractHints(calls[0].Result)
	}
	if len(hints) == 0 {
		m.failures = nil
		return advice
	}
	if m.failures == nil {
		m.failures, advice.Checkpoint = &failureRun{}, true
	}
	run, lastError := m.failures, hints[len(hints)-1]
	run.count++
	for _, hint := range hints {
		if !slices.Contains(run.hints, hint) {
			run.hints = append(run.hints, hint)
		}
	}
	if run.stuck, run.lastError = run.stuck || lastError == run.lastError, lastError; run.stuck {
		advice.Replacement = "Known so far:\n" + strings.Join(run.hints, "\n") + "\nWith that in mind, do the task."
	}
	return advice
}

// OmittedCalls is in the result of a block that lists only its latest calls.
const OmittedCalls = "earlier calls were made"

// extractHints drops the quoted code from a failure. It returns nil unless its result describes every nested call.
func extractHints(result string) []string {
	if strings.Contains(result, OmittedCalls) {
		return nil
	}
	return slices.DeleteFunc(strings.Split(result, "\n"), func(line string) bool { return strings.HasPrefix(line, "line ") })
}

// StopReason returns why the run should stop, or "".
func (m *Monitor) StopReason() string {
	if m == nil || m.repeatCount < maxRepeats {
		return ""
	}
	return "the model kept repeating the same call of " + m.previous[0].Name
}

// AdviseLastCall says how to request a best answer at a limit: not at all, or without native tools.
func (m *Monitor) AdviseLastCall(hasResult bool) (skip, withoutTools bool) {
	if m == nil {
		return false, false
	}
	// Offered native tools once more, a model that repeats a call would only make it again.
	looping := m.StopReason() != ""
	// A model that keeps sending an action that worked takes its result for the answer.
	skip = looping && hasResult && (m.previous[0].Rejected || m.previous[0].IsCode) && !m.previous[0].Failed
	// With neither a result nor an error to report, it would invent an answer.
	skip = skip || !hasResult && len(m.previous) == 0
	// A model that failed in the same way after a retry would only invent an answer.
	return skip || m.failures != nil && m.failures.stuck && m.failures.count > 2, looping
}
