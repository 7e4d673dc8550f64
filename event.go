package errand

import (
	"encoding/json"
	"time"

	"github.com/errand/errand/internal/lenientjson"
)

// An Event is one record of a session's log. Which fields are set depends on Type.
type Event struct {
	Type    EventType `json:"type"`
	Session string    `json:"session"`
	// Seq numbers the session's logged events from 1. It is zero for events that are only streamed.
	Seq  int       `json:"seq,omitempty"`
	Time time.Time `json:"time,omitzero"`
	// Agent is the name of the agent or sub-agent that produced the event.
	Agent string `json:"agent,omitempty"`
	// Place is the path of the call that the event is about or, for the events of a conversation, of the call that
	// started its sub-agent. It is empty for the top-level conversation.
	Place CallPath `json:"place,omitempty"`
	Step  int      `json:"step,omitempty"`
	// Origin and Kind are set in approval, started and finished events: who made the call, and the kind of its tool.
	Origin Origin   `json:"origin,omitempty"`
	Kind   ToolKind `json:"kind,omitempty"`
	// User is set in a task event, and in the approval events of that task.
	User string `json:"user,omitempty"`
	// Private marks the event from which the session holds private data. See [Session.MarkPrivate].
	Private bool `json:"private,omitempty"`

	Text     string        `json:"text,omitempty"`
	Message  *Message      `json:"message,omitempty"`
	Call     *Call         `json:"call,omitempty"`
	Output   *Output       `json:"output,omitempty"`
	Decision *Decision     `json:"decision,omitempty"`
	Duration time.Duration `json:"duration_ns,omitempty"`
	// Inline reports that a reply's calls are written in its text.
	Inline bool `json:"inline,omitempty"`
	// Question reports that an approval request expects an answer in the decision's Text.
	Question bool `json:"question,omitempty"`
	// Via, Diff and FixedArgs are those of an [Approval].
	Via       []string `json:"via,omitempty"`
	Diff      string   `json:"diff,omitempty"`
	FixedArgs bool     `json:"fixed_args,omitempty"`
	// Until is when the rate limit allows a deferred call. A paused end event has the earliest of its run.
	Until time.Time `json:"until,omitzero"`
	// Window is the model's context window in tokens, or zero if it is unknown.
	Window int `json:"window,omitempty"`

	// Instructions are the [Instructions] that came with a task.
	Instructions []string `json:"instructions,omitempty"`
	// Schema is the JSON Schema of a task's answer, which a resumed run keeps.
	Schema json.RawMessage `json:"schema,omitempty"`

	Status Status `json:"status,omitempty"`
	// Answer is a JSON string or, for an agent with a Schema, the value that matches it.
	Answer json.RawMessage `json:"answer,omitempty"`
	Error  string          `json:"error,omitempty"`
	// ErrorCode classifies the Error of a reply, or the Output of a finished call.
	ErrorCode ErrorCode `json:"error_code,omitempty"`
	Usage     *Usage    `json:"usage,omitempty"`
	// RunUsage, in an end event, is the usage since the previous end event. See [Result.RunUsage].
	RunUsage *Usage          `json:"run_usage,omitempty"`
	Data     json.RawMessage `json:"data,omitempty"`
}

// AnswerText returns the Answer of an end event, unquoted if it is a JSON string.
func (e Event) AnswerText() string { return lenientjson.Unquote(e.Answer) }

// isComplete reports whether the event has the fields that its type requires.
func (e *Event) isComplete() bool {
	switch e.Type {
	case EventTask, EventPlan, EventReply:
		return e.Message != nil
	case EventApproval, EventStarted:
		return e.Call != nil
	case EventFinished:
		return e.Call != nil && e.Output != nil
	case EventDecision:
		return e.Decision != nil
	}
	return true
}

// EventType is the type of an event. Other packages log their own types with [Session.Record].
type EventType string

// The types of logged events, each with the fields that it sets.
const (
	EventTask     EventType = "task"     // Message; Data holds the variables
	EventResume   EventType = "resume"   // a run continues
	EventBrief    EventType = "brief"    // Text: the context that tools add to the task
	EventPlan     EventType = "plan"     // Message, Usage, Duration
	EventReply    EventType = "reply"    // Message, Step, Usage, Duration; with no calls, the answer in Text or else Error
	EventFeedback EventType = "feedback" // Text: a message to the model, from the agent loop or, if Message is set, from steer events
	EventSteer    EventType = "steer"    // Text: a message from [Session.Steer], which a later feedback event delivers
	EventSummary  EventType = "summary"  // Text replaces the conversation before the event whose Seq is in Data; Usage
	// EventClarification records a side question to the model: whether its code was to execute, or its task needs data. Text is its response; Usage.
	EventClarification EventType = "clarification"
	EventUsage         EventType = "usage"         // Usage of a request that was interrupted or gave no usable reply
	EventApproval      EventType = "approval"      // Call waits for a decision; Text is the reason
	EventDecision      EventType = "decision"      // Decision
	EventDeferred      EventType = "deferred"      // an approved call waits for its rate limit; Until
	EventNotifyFailed  EventType = "notify_failed" // Error: why the approval request, or its outcome, was not sent
	EventStarted       EventType = "started"       // Call, with the arguments that the tool gets
	EventFinished      EventType = "finished"      // Call (with arguments only if it never started), Output, Duration without waits for approval
	EventEnd           EventType = "end"           // Status, Answer, Error, and the Step count and Usage of the whole task; Text is the Answer as a Markdown table, if it is one
)

// The types of events that are streamed and not logged.
const (
	EventText      EventType = "text"      // Text: a delta of the reply
	EventReasoning EventType = "reasoning" // Text: a delta of the model's reasoning
	EventRestart   EventType = "restart"   // the deltas of this reply so far are discarded
	EventNotice    EventType = "notice"    // Text, for the user
)

// Origin identifies what made a call.
type Origin string

// The origins of calls.
const (
	OriginModel Origin = "model" // a reply of the model
	OriginCode  Origin = "code"  // another call, such as a block of Python
)

// An ErrorCode classifies a failed call or an unusable reply, so that no program has to match a message.
type ErrorCode string

// The codes of calls.
const (
	CodeToolFailed       ErrorCode = "failed"            // the tool returned an error
	CodeUnknownTool      ErrorCode = "unknown_tool"      // the agent has no such tool
	CodeInvalidArguments ErrorCode = "invalid_arguments" // the arguments do not match the schema
	CodeDenied           ErrorCode = "denied"            // the policy or an approver denied the call
	CodeRateLimited      ErrorCode = "rate_limited"      // the tool's rate limit was reached
	CodeTimeout          ErrorCode = "timeout"           // the tool did not return in time
	CodeOutcomeUnknown   ErrorCode = "outcome_unknown"   // a crash or a cancellation interrupted the tool
	CodeNotExecuted      ErrorCode = "not_executed"      // the call was withdrawn before it started
	CodeStoppedEarly     ErrorCode = "stopped_early"     // a sub-agent reached a limit; the result is its best answer
	CodeUnverified       ErrorCode = "unverified"        // a sub-agent ended with ErrUnverified; in a feedback event, an answer was sent back
)

// The codes of replies.
const (
	CodeTruncatedReply ErrorCode = "truncated_reply" // the output limit cut the reply off
	CodeInvalidReply   ErrorCode = "invalid_reply"   // the reply is empty or cannot be parsed
)

// Status is how a run ended.
type Status string

// The statuses of a run.
const (
	StatusDone       Status = "done"
	StatusPaused     Status = "paused"
	StatusLimit      Status = "limit"
	StatusUnverified Status = "unverified" // see [ErrUnverified]
	StatusFailed     Status = "failed"
	StatusCancelled  Status = "cancelled"
)

func (s Status) isAnswer() bool { return s == StatusDone || s == StatusUnverified }
