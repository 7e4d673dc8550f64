package errand

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/errand/errand/internal/smallmodel"
)

// This file converts between the loop's state and the plain values of package smallmodel, which has the rules.

// SmallModel reports whether the run is in small-model mode.
func (s *Scope) SmallModel() bool { return s.run.requests.smallModel != nil }

// selectSmallModelMode applies Agent.SmallModel to what is known of the model.
func (r *agentRun) selectSmallModelMode(ctx context.Context) error {
	if r.mode = r.agent.SmallModel; r.parent != nil {
		r.mode = cmp.Or(r.mode, r.parent.mode)
	}
	r.mode = cmp.Or(r.mode, SmallModelAuto)
	if !slices.Contains([]SmallModelMode{SmallModelAuto, SmallModelOn, SmallModelOff}, r.mode) {
		return fmt.Errorf("the agent's SmallModel is %q: use auto, on or off", r.mode)
	}
	if describer, ok := r.model.(Describer); ok {
		r.modelInfo, _ = describer.Describe(ctx) // the first request reports a server that is down
	}
	info := &r.modelInfo
	size := smallmodel.ParameterCount(info.Name, info.ParameterCount)
	isSmall := info.NoNativeTools || 0 < size && size < smallmodel.ParameterThreshold
	if r.mode == SmallModelOn || r.mode == SmallModelAuto && isSmall {
		r.requests.enableSmallModelMode()
	}
	info.Capable = info.Capable || r.mode == SmallModelOff
	return nil
}

func (b *requestBuilder) enableSmallModelMode() {
	b.smallModel = new(smallmodel.Monitor)
	b.tools = slices.DeleteFunc(slices.Clone(b.tools), func(tool Tool) bool { return tool.NotForSmallModel })
}

// fallBackToText handles ErrNoNativeTools. It returns the error if the run has no other way to act.
func (r *agentRun) fallBackToText(ctx context.Context, rejection error) error {
	b, enablesMode := &r.requests, r.requests.smallModel == nil && r.mode == SmallModelAuto
	if enablesMode {
		b.enableSmallModelMode()
	}
	switch {
	case b.usesToolCalling():
		r.emitEvent(Event{Type: EventNotice, Text: "The model takes no native tools, so it will write its actions as ReAct text."})
		b.style = ReAct{}
	case enablesMode:
		r.emitEvent(Event{Type: EventNotice, Text: "The model takes no native tools, so the run continues in small-model mode."})
	default:
		return fmt.Errorf("%w; set small-model mode to auto or on", rejection)
	}
	return b.updateFormat(ctx)
}

// reinterpretReply detects an answer that imitates a result or is a call under unconventional keys, and a call that is only quoted in an answer.
func (r *agentRun) reinterpretReply(parsed ParsedReply) ParsedReply {
	switch monitor := r.requests.smallModel; {
	case monitor == nil || r.agent.Schema != nil: // an answer with a Schema is expected to be JSON
	case len(parsed.Calls) == 0 && smallmodel.ImitatesResult(parsed.Answer):
		return ParsedReply{Text: parsed.Text, Error: smallmodel.ImitationFeedback}
	case len(parsed.Calls) == 0 && parsed.Answer == parsed.Text:
		if call, ok := smallmodel.FindJSONCall(parsed.Text, r.requests.format.lookUpParameters); ok {
			return ParsedReply{Text: parsed.Text, Calls: []Call{{Name: call.Name, Args: call.Args}}}
		}
	case len(parsed.Calls) == 1 && monitor.IsAnswer(parsed.Text, smallmodel.Call{Name: parsed.Calls[0].Name, Args: parsed.Calls[0].Args}):
		parsed.Calls, parsed.Answer = nil, strings.TrimSpace(parsed.Text)
	}
	return parsed
}

// applySmallModelAdvice passes a reply to the monitor. It returns a note for each result, or true if the reply must not be rendered.
func (b *requestBuilder) applySmallModelAdvice(e *entry) (notes []string, replaced bool) {
	if b.smallModel == nil {
		return nil, false
	}
	calls := toSmallModelCalls(e)
	for i, call := range e.calls {
		output := call.output
		calls[i].Result, calls[i].IsCode = b.formatResult(call), call.kind == KindCode && b.format.HandlesVars
		calls[i].Failed, calls[i].Final, calls[i].Rejected = output.Failed, output.Final, output.Repeat
		calls[i].SideEffect, calls[i].CalledTool = b.hadSideEffect(call), call.kind != KindCode || len(call.children) > 0
	}
	advice := b.smallModel.Observe(calls)
	b.canDropReply = len(e.calls) == 0 || len(e.calls) == 1 && isFinalBlock(e.calls[0]) && !calls[0].CalledTool
	if advice.Checkpoint || b.canDropReply {
		b.checkpoint = b.createCheckpoint()
	}
	if advice.Replacement != "" {
		b.rollBack(b.checkpoint)
		b.addUserText(advice.Replacement)
	}
	return advice.Notes, advice.Replacement != ""
}

func toSmallModelCalls(e *entry) []smallmodel.Call {
	calls := make([]smallmodel.Call, len(e.message.Calls))
	for i, call := range e.message.Calls {
		calls[i] = smallmodel.Call{Name: call.Name, Args: call.Args}
	}
	return calls
}

// hadSideEffect reports whether a finished call, or a call within it, is known to have changed something.
func (b *requestBuilder) hadSideEffect(call *callState) bool {
	tool := findTool(b.tools, call.call.Name)
	switch {
	case call.kind == KindCode || tool != nil && tool.Nested:
		return slices.ContainsFunc(call.children, b.hadSideEffect)
	case !call.started || call.output.ErrorCode == CodeToolFailed && (call.kind == KindFile || call.origin == OriginModel):
		return false
	case tool == nil: // Python's change to a file, or a sub-agent's tool
		return call.kind != KindWeb
	}
	return !tool.isIdempotent() && (tool.Level != "" || tool.Idempotent != nil || call.approval != "")
}

// rejectRepeatedCall returns an output for a call of the latest reply that small-model mode does not execute.
func (r *agentRun) rejectRepeatedCall(call *callState) *Output {
	i := slices.Index(r.state.reply.calls, call)
	if i < 0 || r.requests.smallModel == nil {
		return nil
	}
	if text := r.requests.smallModel.RejectRepeat(toSmallModelCalls(r.state.reply), i); text != "" {
		return &Output{Text: text, Repeat: true, ErrorCode: CodeNotExecuted}
	}
	return nil
}

// prepareLastCall reports whether the model should be asked for a best answer at a limit.
func (b *requestBuilder) prepareLastCall(ctx context.Context, hasResult bool) bool {
	if b.update(ctx) != nil {
		return false
	}
	skip, withoutTools := b.smallModel.AdviseLastCall(hasResult)
	if withoutTools && b.usesToolCalling() {
		b.format, b.specs, b.renderedCount = newReActFormat(b.format.Tools), nil, 0
	}
	return !skip
}
