package tracing

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/trace"

	"github.com/errand/errand"
	"github.com/errand/errand/internal/truncate"
)

// A runSpans holds the open spans of one run.
type runSpans struct {
	*observer
	ctx     context.Context
	session string

	mu     sync.Mutex
	agents map[errand.CallPath]*agentSpan // nil once the run is over
	calls  map[errand.CallPath]*callSpan
}

// An agentSpan is the span of the top-level conversation, or of a sub-agent's.
type agentSpan struct {
	span           trace.Span
	usage          errand.Usage
	author         string        // of the last reply
	calls          []errand.Call // of the last reply
	lastEventTime  time.Time     // of the last logged event
	firstDeltaTime time.Time     // when the first delta of the current reply arrived
}

type callSpan struct {
	span trace.Span
	tool string
}

func newRunSpans(ctx context.Context, o *observer, startEvent *errand.Event) *runSpans {
	r := &runSpans{observer: o, ctx: ctx, session: startEvent.Session, agents: map[errand.CallPath]*agentSpan{}, calls: map[errand.CallPath]*callSpan{}}
	r.startAgentSpan("", trace.SpanFromContext(ctx), startEvent.Agent)
	return r
}

func (r *runSpans) startSpan(parent trace.Span, operation, subject string, options ...trace.SpanStartOption) trace.Span {
	options = append(options, trace.WithAttributes(operationName.String(operation), conversationID.String(r.session)))
	_, span := r.tracer.Start(trace.ContextWithSpan(r.ctx, parent), strings.TrimSpace(operation+" "+subject), options...)
	return span
}

func (r *runSpans) startAgentSpan(callPath errand.CallPath, parent trace.Span, name string) *agentSpan {
	a := &agentSpan{span: r.startSpan(parent, "invoke_agent", name), lastEventTime: time.Now()}
	if name != "" {
		a.span.SetAttributes(agentName.String(name))
	}
	r.agents[callPath] = a
	return a
}

// loadOrStartAgentSpan starts a sub-agent's span at its first event, since a resumed sub-agent logs no task.
func (r *runSpans) loadOrStartAgentSpan(callPath errand.CallPath) *agentSpan {
	if a := r.agents[callPath]; a != nil {
		return a
	}
	if c := r.calls[callPath]; c != nil {
		return r.startAgentSpan(callPath, c.span, c.tool)
	}
	return r.agents[""]
}

// findCallerSpan returns the span of the agent or code that made a call, and the model's ID of the call.
func (r *runSpans) findCallerSpan(callPath errand.CallPath, origin errand.Origin) (span trace.Span, id string) {
	parent := callPath.Parent()
	if c := r.calls[parent]; c != nil && origin == errand.OriginCode {
		return c.span, ""
	}
	a := r.loadOrStartAgentSpan(parent)
	number := callPath[strings.LastIndexByte(string(callPath), '.')+1:]
	if n, _ := strconv.Atoi(string(number)); 0 < n && n <= len(a.calls) {
		id = a.calls[n-1].ID
	}
	return a.span, id
}

func (r *runSpans) startCallSpan(event *errand.Event) *callSpan {
	callPath, tool, args := event.Place, truncate.Bytes(event.Call.Name, maxName), event.Call.Args
	parent, id := r.findCallerSpan(callPath, event.Origin)
	span := r.startSpan(parent, "execute_tool", tool, trace.WithAttributes(toolName.String(tool), toolType.String("function"), callPathKey.String(string(callPath))))
	span.SetAttributes(callOrigin.String(string(event.Origin)))
	if event.Kind != "" {
		span.SetAttributes(toolKind.String(string(event.Kind)))
	}
	if id != "" {
		span.SetAttributes(toolCallID.String(id))
	}
	if r.content && len(args) > 0 {
		span.SetAttributes(toolArguments.String(truncate.Bytes(string(args), maxContent)))
	}
	r.calls[callPath] = &callSpan{span, tool}
	return r.calls[callPath]
}

func (r *runSpans) enterHandler(ctx context.Context, callPath errand.CallPath, tool *errand.Tool, args json.RawMessage) context.Context {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.agents == nil {
		return ctx
	}
	// A nested call that resumes after a pause has no started event in this run, so every call's span starts here.
	event := errand.Event{Place: callPath, Origin: errand.OriginModel, Kind: tool.Kind, Call: &errand.Call{Name: tool.Name, Args: args}}
	if errand.FromCode(ctx) {
		event.Origin = errand.OriginCode
	}
	return trace.ContextWithSpan(ctx, r.startCallSpan(&event).span)
}

func (r *runSpans) handleEvent(event *errand.Event) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.agents == nil {
		return
	}
	switch event.Type {
	case errand.EventTask:
		if a := r.loadOrStartAgentSpan(event.Place); r.content {
			a.span.SetAttributes(inputMessages.String(encodeMessages(event.Message, "")))
		}
	case errand.EventText, errand.EventReasoning:
		if a := r.loadOrStartAgentSpan(event.Place); a.firstDeltaTime.IsZero() {
			a.firstDeltaTime = time.Now()
		}
	case errand.EventNotice:
		r.loadOrStartAgentSpan(event.Place).span.AddEvent("errand.notice", trace.WithAttributes(r.buildNoticeAttributes(event.Text)...))
	case errand.EventReply, errand.EventPlan, errand.EventSummary:
		r.recordChatSpan(event)
	case errand.EventClarification, errand.EventUsage:
		a := r.loadOrStartAgentSpan(event.Place)
		a.usage = a.usage.Add(*event.Usage)
	case errand.EventApproval:
		span, _ := r.findCallerSpan(event.Place, event.Origin)
		span.AddEvent("errand.approval", trace.WithAttributes(toolName.String(event.Call.Name), callPathKey.String(string(event.Place))))
	case errand.EventFinished:
		r.endCallSpan(event)
	}
}

// recordChatSpan builds a model call's span from its logged reply, which also covers the models of sub-agents.
func (r *runSpans) recordChatSpan(event *errand.Event) {
	a := r.loadOrStartAgentSpan(event.Place)
	message, startTime := event.Message, event.Time.Add(-event.Duration)
	if event.Type == errand.EventSummary {
		message, startTime = &errand.Message{Role: errand.RoleAssistant, Text: event.Text}, a.lastEventTime
	}
	a.author = cmp.Or(message.Author, a.author)
	provider, model := splitAuthor(a.author)
	identity := []attribute.KeyValue{providerName.String(provider), requestModel.String(model)}
	span := r.startSpan(a.span, "chat", model, trace.WithSpanKind(trace.SpanKindClient), trace.WithTimestamp(startTime), trace.WithAttributes(identity...))
	a.span.SetAttributes(identity...)
	span.SetAttributes(replyKind.String(string(event.Type)))
	if a.firstDeltaTime.After(startTime) {
		span.SetAttributes(timeToFirstChunk.Float64(a.firstDeltaTime.Sub(startTime).Seconds()))
	}
	if event.Usage != nil {
		a.usage = a.usage.Add(*event.Usage)
		span.SetAttributes(buildUsageAttributes(*event.Usage)...)
	}
	reason := "stop"
	if len(message.Calls) > 0 {
		reason = "tool_call"
	}
	if event.Error != "" {
		reason = "error"
		if event.ErrorCode == errand.CodeTruncatedReply {
			reason = "length"
		}
		span.SetAttributes(errorCode.String(string(event.ErrorCode)))
		r.recordError(span, "unusable_reply", event.Error)
	}
	if r.content {
		span.SetAttributes(outputMessages.String(encodeMessages(message, reason)))
	}
	span.End(trace.WithTimestamp(event.Time))
	a.lastEventTime, a.firstDeltaTime, a.calls = event.Time, time.Time{}, message.Calls
}

func (r *runSpans) endCallSpan(event *errand.Event) {
	c := r.calls[event.Place]
	if c == nil {
		c = r.startCallSpan(event)
	}
	if event.ErrorCode != "" {
		c.span.SetAttributes(errorCode.String(string(event.ErrorCode)))
	}
	out := event.Output
	if a := r.agents[event.Place]; a != nil {
		if out.Failed {
			r.recordError(a.span, "failed", out.String())
			r.endAgentSpan(event.Place, "")
		} else {
			r.endAgentSpan(event.Place, out.String())
		}
	}
	if out.Failed {
		r.recordError(c.span, classifyCallError(event.ErrorCode), out.String())
	} else if r.content {
		c.span.SetAttributes(toolResult.String(truncate.Bytes(out.String(), maxContent)))
	}
	c.span.End()
	delete(r.calls, event.Place)
	if a := r.agents[event.Place.Parent()]; a != nil {
		a.lastEventTime = event.Time
	}
}

// endAgentSpan ends an agent's span. Its tokens are those of its own model calls in this run.
func (r *runSpans) endAgentSpan(callPath errand.CallPath, answer string) {
	a := r.agents[callPath]
	a.span.SetAttributes(buildUsageAttributes(a.usage)...)
	if r.content && answer != "" {
		a.span.SetAttributes(outputMessages.String(encodeMessages(&errand.Message{Role: errand.RoleAssistant, Text: answer}, "stop")))
	}
	a.span.End()
	delete(r.agents, callPath)
}

// endSpans also ends the spans of the calls that a pause or a suspension leaves open, the innermost first.
func (r *runSpans) endSpans(event *errand.Event) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.agents == nil {
		return
	}
	status := runStatus.String(string(event.Status))
	for _, callPath := range slices.Backward(slices.Sorted(maps.Keys(r.calls))) {
		if a := r.agents[callPath]; a != nil {
			a.span.SetAttributes(status)
			r.endAgentSpan(callPath, "")
		}
		r.calls[callPath].span.SetAttributes(status)
		r.calls[callPath].span.End()
	}
	top := r.agents[""].span
	top.SetAttributes(status)
	if event.Status == errand.StatusFailed || event.Status == errand.StatusLimit || event.Status == errand.StatusUnverified {
		r.recordError(top, string(event.Status), event.Error)
	}
	r.endAgentSpan("", event.AnswerText())
	r.agents, r.calls = nil, nil
}

// recordError records an error's text only if content is captured, since it often quotes the arguments or the prompt.
func (r *runSpans) recordError(span trace.Span, kind, text string) {
	if span.SetAttributes(errorType.String(kind)); !r.content {
		text = kind
	}
	span.SetStatus(codes.Error, truncate.Bytes(text, maxContent))
}

func (r *runSpans) buildNoticeAttributes(text string) []attribute.KeyValue {
	if !r.content {
		return nil
	}
	return []attribute.KeyValue{noticeText.String(truncate.Bytes(text, maxContent))}
}
