package errand

import (
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"time"
)

// A history is the state that results from applying a log's events in order. The agent loop keeps no other durable state,
// so any process can continue from any event.
type history struct {
	events        []Event
	conversations map[CallPath]*conversationState
	calls         map[CallPath]*callState
	waiting       map[CallPath]int // the Seq of each undecided approval request
	private       bool
	user          string       // of the latest top-level task
	steering      []Event      // the steer events that are not yet delivered
	denied        []*callState // the calls that an approver has denied in the current task
}

// A conversationState is one agent's conversation: the top-level one, or that of one call of a sub-agent.
type conversationState struct {
	parent      *conversationState
	entries     []*entry
	task        *entry // the latest
	reply       *entry // the latest
	end         *Event // nil while the task is in progress
	taskContext string // the Text of the latest brief event
	callIDs     map[string]bool

	summary       string // replaces entries[:summarized]
	summarized    int
	contextWindow int

	replyCount int   // in the whole conversation; it numbers the calls
	stepCount  int   // in the task
	usage      Usage // of the task, with sub-agents
	planStep   int   // the step, from 1, before which the last plan was made

	unreportedUsage Usage     // since the last end event
	deferredUntil   time.Time // the earliest Until of the current run

	// These count against the limits. They are reset when a run that reached a limit is resumed.
	usedSteps         int
	budgetUsage       Usage
	invalidReplyCount int // consecutive
}

// An entry is a task, a plan, a reply with its calls, or feedback.
type entry struct {
	kind    EventType
	seq     int
	message *Message
	text    string // a reply's answer, the feedback, or a task's context

	// Of a task.
	vars             json.RawMessage
	schema           json.RawMessage // of a task's answer
	instructions     []string
	hasContext       bool
	date             string // when it was given, as a sentence
	followsWithdrawn bool   // the task before it was cancelled, failed or never ended

	// Of a reply.
	calls      []*callState
	errorText  string
	errorCode  ErrorCode
	inline     bool
	atLimit    bool // it ended a run that had reached a limit, or as an unverified answer
	tokenCount int  // of the request and the reply
}

// A callState is the logged state of one call.
type callState struct {
	path               CallPath
	agent              string
	origin             Origin
	kind               ToolKind
	call               Call // with the validated arguments, once those are logged
	approval           ApprovalStatus
	decision           *Decision
	isQuestion         bool
	started            bool
	startTime          time.Time       // advanced by the time that its nested calls waited for approval
	waitStart, waitEnd time.Time       // of its own request for approval, and of the last such wait within it
	handlerArgs        json.RawMessage // call.Args, unless the approver changed them
	output             *Output
	children           []*callState
}

func newHistory() history {
	return history{conversations: map[CallPath]*conversationState{}, calls: map[CallPath]*callState{}}
}

func (h *history) loadOrCreateConversation(path CallPath) *conversationState {
	c := h.conversations[path]
	if c == nil {
		c = &conversationState{callIDs: map[string]bool{}}
		if path != "" {
			parent := path.Parent()
			for parent != "" && h.conversations[parent] == nil {
				parent = parent.Parent()
			}
			c.parent = h.loadOrCreateConversation(parent)
		}
		h.conversations[path] = c
	}
	return c
}

func (h *history) loadOrCreateCall(path CallPath, call Call, agent string, origin Origin) *callState {
	state := h.calls[path]
	if state == nil {
		state = &callState{path: path, agent: agent, origin: origin, call: call}
		h.calls[path] = state
		if parent := h.calls[path.Parent()]; parent != nil {
			parent.children = append(parent.children, state)
		}
	}
	return state
}

func (h *history) apply(e *Event) error {
	if e.Seq != len(h.events)+1 || !e.isComplete() {
		return fmt.Errorf("the log of session %s is damaged at event %d", e.Session, len(h.events)+1)
	}
	h.events, h.private = append(h.events, *e), h.private || e.Private
	switch e.Type {
	case EventApproval, EventStarted, EventFinished:
		state := h.loadOrCreateCall(e.Place, *e.Call, e.Agent, e.Origin)
		state.kind = e.Kind
		h.applyToCall(state, e)
	case EventSteer:
		h.steering = append(h.steering, *e)
	case EventDeferred:
		if top := h.loadOrCreateConversation(""); top.deferredUntil.IsZero() || e.Until.Before(top.deferredUntil) {
			top.deferredUntil = e.Until
		}
	case EventDecision:
		if state := h.calls[e.Place]; state != nil {
			h.applyToCall(state, e)
		}
	case EventTask, EventResume, EventBrief, EventPlan, EventReply, EventFeedback, EventSummary, EventClarification, EventUsage, EventEnd:
		h.applyToConversation(h.loadOrCreateConversation(e.Place), e)
	}
	return nil
}

func (h *history) applyToCall(state *callState, e *Event) {
	delete(h.waiting, e.Place)
	if state.approval = state.approval.After(e); state.approval == ApprovalWaiting {
		if h.waiting == nil {
			h.waiting = map[CallPath]int{}
		}
		h.waiting[e.Place] = e.Seq
	}
	if e.Type == EventStarted || e.Type == EventFinished {
		h.endWait(state, e.Time)
	}
	switch e.Type {
	case EventApproval:
		state.call.Args, state.isQuestion, state.waitStart = e.Call.Args, e.Question, e.Time
	case EventDecision:
		if state.decision = e.Decision; !e.Decision.Approved {
			h.denied = append(h.denied, state)
		}
	case EventStarted:
		state.started, state.startTime, state.handlerArgs = true, e.Time, e.Call.Args
		if state.approval == "" {
			state.call.Args = e.Call.Args
		}
	case EventFinished:
		output := *e.Output
		output.ErrorCode = e.ErrorCode
		state.output = &output
	}
}

// endWait takes the time for which a call waited for approval out of the durations of the calls that contain it.
func (h *history) endWait(state *callState, now time.Time) {
	for path := state.path.Parent(); path != "" && !state.waitStart.IsZero(); path = path.Parent() {
		if outer := h.calls[path]; outer != nil {
			outer.startTime, outer.waitEnd = outer.startTime.Add(min(now.Sub(state.waitStart), now.Sub(outer.waitEnd))), now
		}
	}
	state.waitStart = time.Time{}
}

func (h *history) applyToConversation(c *conversationState, e *Event) {
	// Each reply has the window of the model that wrote it, which may differ from the last one's, or be unknown.
	if (e.Type == EventReply || e.Type == EventPlan) && e.Usage != nil {
		c.contextWindow = e.Window
	}
	if e.AddedUsage() != nil {
		for ancestor := c; ancestor != nil; ancestor = ancestor.parent {
			ancestor.usage, ancestor.unreportedUsage = ancestor.usage.Add(*e.Usage), ancestor.unreportedUsage.Add(*e.Usage)
			ancestor.budgetUsage = ancestor.budgetUsage.Add(*e.Usage)
		}
	}
	switch e.Type {
	case EventTask:
		if c.parent == nil {
			h.denied, h.user = nil, e.User
		}
		withdrawn := c.task != nil && (c.end == nil || !c.end.Status.isAnswer() && c.end.Status != StatusLimit)
		if withdrawn && c.parent == nil {
			h.steering = nil
		}
		c.task = c.addEntry(e)
		c.task.schema, c.task.instructions = e.Schema, e.Instructions
		c.task.vars, c.task.date, c.task.followsWithdrawn = e.Data, e.Time.Local().Format(dateLayout), withdrawn
		c.end, c.stepCount, c.usage, c.planStep = nil, 0, Usage{}, 0
		c.resetLimits()
	case EventResume:
		c.end, c.deferredUntil = nil, time.Time{}
	case EventBrief:
		if c.task != nil {
			c.task.text, c.task.hasContext, c.taskContext = e.Text, true, e.Text
		}
	case EventPlan:
		c.addEntry(e)
		c.planStep = c.stepCount + 1
	case EventReply:
		h.applyReply(c, e)
	case EventFeedback:
		c.addEntry(e).errorCode = e.ErrorCode
		if e.Error != "" {
			c.invalidReplyCount++
		}
		if e.Message != nil {
			h.markSteeringDelivered(e)
		}
	case EventSummary:
		c.applySummary(e)
	case EventEnd:
		c.end, c.unreportedUsage, c.deferredUntil = e, Usage{}, time.Time{}
		if last := c.lastEntry(); last != nil && (e.Status == StatusUnverified || e.Status == StatusLimit && slices.ContainsFunc(last.calls, isFinalCall)) {
			last.atLimit = true
		}
		if e.Status == StatusLimit || e.Status == StatusFailed || e.Status == StatusUnverified {
			c.resetLimits()
		}
	}
}

func (h *history) applyReply(c *conversationState, e *Event) {
	reply := c.addEntry(e)
	reply.errorText, reply.errorCode, reply.inline, reply.atLimit = e.Error, e.ErrorCode, e.Inline, e.Status == StatusLimit
	if e.Usage != nil {
		reply.tokenCount = e.Usage.Total()
	}
	c.reply = reply
	c.replyCount++
	if !reply.atLimit {
		c.stepCount++
		c.usedSteps++
	}
	for i, call := range e.Message.Calls {
		path := e.Place.child(strconv.Itoa(c.replyCount) + "." + strconv.Itoa(i+1))
		reply.calls = append(reply.calls, h.loadOrCreateCall(path, call, e.Agent, OriginModel))
		c.callIDs[call.ID], c.invalidReplyCount = true, 0
	}
}

func (c *conversationState) applySummary(e *Event) {
	seq, _ := strconv.Atoi(string(e.Data))
	c.summary = e.Text
	c.summarized, _ = slices.BinarySearchFunc(c.entries, seq, func(e *entry, seq int) int { return e.seq - seq })
	for _, kept := range c.entries[c.summarized:] {
		kept.tokenCount = 0 // it included the summarized entries
	}
	// The task that had the context may be summarized, so the current task gets it, and so will the next.
	if c.task != nil && c.task.text == "" {
		c.task.text = c.taskContext
	}
	c.taskContext = ""
}

func (c *conversationState) addEntry(e *Event) *entry {
	added := &entry{kind: e.Type, seq: e.Seq, message: e.Message, text: e.Text}
	c.entries = append(c.entries, added)
	return added
}

func (c *conversationState) resetLimits() {
	c.usedSteps, c.budgetUsage, c.invalidReplyCount = 0, Usage{}, 0
}

func (c *conversationState) lastEntry() *entry {
	if len(c.entries) == 0 {
		return nil
	}
	return c.entries[len(c.entries)-1]
}

// pendingCalls returns the calls of the latest reply, or nil if all of them have results.
func (c *conversationState) pendingCalls() []*callState {
	if c.reply == nil || !c.reply.hasPendingCalls() {
		return nil
	}
	return c.reply.calls
}

func isFinalCall(call *callState) bool { return call.output != nil && call.output.Final }

func (e *entry) hasPendingCalls() bool {
	return slices.ContainsFunc(e.calls, func(c *callState) bool { return c.output == nil })
}

func (c *conversationState) buildEndEvent(answer json.RawMessage, err error) *Event {
	event := &Event{Type: EventEnd, Status: statusForError(err), Answer: answer, Step: c.stepCount, Usage: new(c.usage)}
	if event.RunUsage = new(c.unreportedUsage); event.Status == StatusPaused {
		event.Until = c.deferredUntil
	}
	if err != nil {
		event.Error = err.Error()
	}
	return event
}

func (c callState) buildFinishedEvent(output *Output) *Event {
	event := &Event{
		Type: EventFinished, Agent: c.agent, Place: c.path, Origin: c.origin, Kind: c.kind,
		Call: &Call{Name: c.call.Name}, Output: output, ErrorCode: output.ErrorCode,
	}
	if output.Failed && event.ErrorCode == "" {
		event.ErrorCode = CodeToolFailed
	}
	if c.started {
		event.Duration = max(time.Since(c.startTime), 1)
	} else {
		event.Call.Args = c.call.Args
	}
	return event
}
