package errand

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/errand/errand/internal/lenientjson"
	"github.com/errand/errand/internal/smallmodel"
	"github.com/errand/errand/internal/textutil"
	"github.com/errand/errand/internal/truncate"
)

// A requestBuilder renders a conversation as the model sees it. A request only grows from step to step,
// so prompt caches hit and no message is encoded twice.
type requestBuilder struct {
	agent *Agent
	tools []Tool // the agent's available tools
	style Style
	state *conversationState
	scope *Scope

	format *Format
	system string
	date   string // the sentence in system, if any
	specs  []ToolSpec
	cache  any // the provider's encoded messages

	messageList
	renderedCount int // entries of state that are in messages; zero makes update start over
	resultLimit   int // characters of each result in messages
	// overflowWindow is the context window that remains after ErrContextFull, or zero.
	overflowWindow int

	toolset      toolsetState
	smallModel   *smallmodel.Monitor // nil outside small-model mode
	checkpoint   messageCheckpoint   // to which smallModel can roll messages back
	canDropReply bool                // the latest reply answered without calling a tool, and checkpoint precedes it
}

func (b *requestBuilder) initialize(ctx context.Context) error {
	if b.style == nil {
		b.style = ToolCalling{}
	}
	b.scanResults()
	if err := b.updateFormat(ctx); err != nil || b.state.pendingCalls() == nil {
		return err
	}
	return b.update(ctx) // smallModel must know the steps before the pending one
}

func (b *requestBuilder) usesToolCalling() bool {
	_, ok := b.style.(ToolCalling)
	return ok
}

// updateFormat applies the style to the current toolset.
func (b *requestBuilder) updateFormat(ctx context.Context) error {
	tools, listedCount := b.buildToolset()
	format, err := b.style.Format(b.scope.addTo(ctx), tools, listedCount)
	if err != nil {
		return err
	}
	b.format, b.renderedCount = format, 0
	b.system = textutil.JoinParagraphs(format.Prompt, b.agent.Instructions, b.describeRun())
	if schema := b.agent.Schema; schema != nil {
		b.system = textutil.JoinParagraphs(b.system, fmt.Sprintf(schemaPrompt, schema.TypeHint(), schema.JSON()))
	}
	b.specs = make([]ToolSpec, format.NativeCount)
	for i, tool := range format.Tools[:format.NativeCount] {
		b.specs[i] = ToolSpec{tool.Name, tool.Description, tool.Parameters.JSON()}
	}
	return nil
}

// describeRun gives the date and, in a sub-agent, the step budget. The date is that of the first task, since a system prompt that
// changes would invalidate caches and signed reasoning. An agent with only the application's own tools gets exactly its Instructions.
func (b *requestBuilder) describeRun() string {
	hasBuiltInTool := slices.ContainsFunc(b.format.Tools, func(tool Tool) bool { return tool.Kind != "" })
	if b.date = ""; b.smallModel != nil || b.format.Prompt == "" && b.state.parent == nil && !hasBuiltInTool {
		return ""
	}
	if b.date = time.Now().Format(dateLayout); len(b.state.entries) > 0 {
		b.date = b.state.entries[0].date
	}
	if b.state.parent != nil {
		return b.date + " " + fmt.Sprintf(ownBudgetPrompt, b.agent.maxSteps())
	}
	return b.date
}

// collectTaskContext joins the results of each tool's Brief.
func (b *requestBuilder) collectTaskContext(ctx context.Context) string {
	var parts []string
	seen := map[string]bool{}
	for _, tools := range [][]Tool{b.tools, b.format.Tools} {
		for i := range tools {
			if tool := &tools[i]; tool.Brief != nil && !seen[tool.Name] {
				seen[tool.Name] = true
				parts = append(parts, tool.Brief(b.scope.addTo(ctx)))
			}
		}
	}
	return textutil.JoinParagraphs(parts...)
}

// update renders the entries that are new, up to a reply with pending calls.
func (b *requestBuilder) update(ctx context.Context) error {
	if b.scanResults() {
		if err := b.updateFormat(ctx); err != nil {
			return err
		}
	}
	if b.renderedCount == 0 || b.resultLimit != b.maxResultChars() {
		b.reset()
	}
	for _, entry := range b.state.entries[b.renderedCount:] {
		if entry.hasPendingCalls() {
			break
		}
		b.renderEntry(entry)
		b.renderedCount++
	}
	return nil
}

// build returns the request. A transientPrompt is appended to it, and not to the builder's messages.
func (b *requestBuilder) build(transientPrompt string) *Request {
	messages := slices.Clip(b.messages)
	if transientPrompt != "" {
		extended := messageList{messages: slices.Clone(messages)}
		extended.addUserText(transientPrompt)
		messages = extended.messages
	}
	return &Request{System: b.system, Messages: messages, Tools: b.specs, Cache: &b.cache}
}

// reset discards the messages, and renders what replaces the summarized entries.
func (b *requestBuilder) reset() {
	state := b.state
	b.messageList = messageList{tokenCount: estimateTokens(len(b.system))}
	b.renderedCount, b.resultLimit = state.summarized, b.maxResultChars()
	b.smallModel.Reset()
	for _, spec := range b.specs {
		b.tokenCount += estimateTokens(len(spec.Name)+len(spec.Description)+len(spec.Parameters)) + 2*messageOverheadTokens
	}
	if state.summarized == 0 {
		return
	}
	if quoted := textutil.JoinParagraphs(b.quoteEarlierInstructions(), b.quoteEarlierTasks()); quoted != "" {
		b.addUserText(quoted)
	}
	// The current task survives every compaction verbatim.
	if state.summarized == len(state.entries) || state.task.seq < state.entries[state.summarized].seq {
		b.renderEntry(state.task)
	}
	b.addUserText("Summary of the conversation so far:\n" + state.summary)
}

func (b *requestBuilder) renderEntry(e *entry) {
	if e.kind != EventReply {
		b.smallModel.Reset()
	}
	switch e.kind {
	case EventTask:
		task := *e.message
		if b.smallModel != nil && b.format.HandlesVars {
			task.Text = smallmodel.FrameTask(task.Text, e.text)
		}
		task.Text = textutil.JoinParagraphs(e.text, textutil.JoinParagraphs(e.instructions...), task.Text)
		if b.date != "" && e.date != b.date {
			task.Text = textutil.JoinParagraphs(e.date, task.Text)
		}
		if e.followsWithdrawn {
			task.Text = textutil.JoinParagraphs(withdrawnPrompt, task.Text)
		}
		if e.vars != nil && !b.format.HandlesVars {
			task.Text += "\n\nValues given with the task: " + truncate.Chars(string(e.vars), b.resultLimit)
		}
		b.add(task)
	case EventPlan:
		b.addUserText(planPrompt)
		b.add(*e.message)
		b.addUserText(followPlanPrompt)
	case EventFeedback:
		if e.errorCode == CodeUnverified && b.canDropReply {
			b.rollBack(b.checkpoint) // a small model would copy its unsupported answer
		}
		b.addUserText(e.text)
	case EventReply:
		// A model would copy a truncated reply up to the cut. The feedback explains its absence.
		if e.errorCode == CodeTruncatedReply {
			return
		}
		if notes, replaced := b.applySmallModelAdvice(e); !replaced {
			b.renderReply(e, notes)
		}
	}
}

// renderReply renders a reply and its results. The notes, if not nil, follow the results with the same index.
func (b *requestBuilder) renderReply(e *entry, notes []string) {
	reply := *e.message
	asText := e.inline || b.format.FormatCall != nil
	if !asText {
		reply.Calls = sanitizeCalls(reply.Calls)
	} else if reply.Calls = nil; !e.inline {
		for _, call := range e.message.Calls {
			reply.Text = textutil.JoinParagraphs(reply.Text, b.format.FormatCall(call))
		}
	}
	if b.smallModel != nil && b.format.HandlesVars && e.inline {
		reply.Text = smallmodel.DropGuess(reply.Text)
	}
	b.add(reply)
	if e.tokenCount > 0 {
		b.tokenCount = e.tokenCount // the server's count replaces the estimate
	}
	for i, call := range e.calls {
		result := Message{Role: RoleUser, Text: call.describeApprovals() + b.formatResult(call), Images: call.output.Images}
		for _, text := range call.listInstructions() {
			result.Text += "\n\n" + text
		}
		if notes != nil {
			result.Text += notes[i]
		}
		if asText {
			result.Text = b.format.ResultPrefix + result.Text
		} else {
			result.Role, result.CallID, result.Tool, result.Failed = RoleTool, reply.Calls[i].ID, reply.Calls[i].Name, call.output.Failed
		}
		b.add(result)
	}
}

// sanitizeCalls replaces the names and arguments that a provider would reject in the history.
func sanitizeCalls(calls []Call) []Call {
	if !slices.ContainsFunc(calls, func(call Call) bool { return !lenientjson.IsObject(call.Args) || !isValidToolName(call.Name) }) {
		return calls
	}
	calls = slices.Clone(calls)
	for i, call := range calls {
		if !lenientjson.IsObject(call.Args) {
			calls[i].Args = json.RawMessage("{}")
		}
		if !isValidToolName(call.Name) {
			calls[i].Name = "unknown"
		}
	}
	return calls
}

func (b *requestBuilder) formatResult(call *callState) string {
	text, limit := call.output.String(), b.resultLimit
	if length := truncate.CountIfOver(text, limit); length > limit {
		head, tail := truncate.Head(text, limit*3/4), truncate.Tail(text, limit/8)
		text = fmt.Sprintf("%s\n[%d of %d characters were cut here. %s(call=%q, offset=%d) reads on.]\n%s",
			head, length-limit*3/4-limit/8, length, b.findUnusedName(readResultName), call.path, limit*3/4, tail)
	}
	switch {
	case call.output.Failed && (call.kind != KindCode || call.output.ErrorCode != CodeToolFailed): // code reports its own errors
		return "Error: " + text
	case text == "" && len(call.output.Images) > 0:
		return "(an image)"
	case text == "":
		return "(nothing)"
	}
	return text
}
