package errand

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"time"

	"github.com/errand/errand/internal/replyparser"
	"github.com/errand/errand/internal/truncate"
)

const (
	maxReplyBytes = 8 << 20
	// maxBytesPerToken converts the rest of Agent.MaxTokens to the size at which a reply is stopped.
	maxBytesPerToken = 4
	// maxOverflowRetries bounds the compactions for one reply after ErrContextFull.
	maxOverflowRetries = 5
)

// requestReply returns the model's next reply as an event that is not yet logged. A transientPrompt is sent only this once.
func (r *agentRun) requestReply(ctx context.Context, transientPrompt string) (*Event, error) {
	for overflowCount := 0; ; {
		if err := r.requests.update(ctx); err != nil {
			return nil, err
		}
		if r.requests.isNearlyFull() {
			if _, err := r.compactHistory(ctx); err != nil {
				return nil, err
			}
		}
		if err := r.checkTokenLimit(r.requests.tokenCount); err != nil {
			return nil, err
		}
		request := r.requests.build(transientPrompt)
		if r.agent.Schema != nil && transientPrompt == "" && r.requests.format.FormatCall == nil { // otherwise the text is not only the answer
			request.AnswerSchema = r.agent.Schema.JSON()
		}
		event, alternative, err := r.generateReply(ctx, request, r.requests.tokenCount)
		switch {
		case alternative != nil && transientPrompt == "" && !r.modelInfo.Capable && !r.isLastCall:
			return event, r.clarifyReply(ctx, event, alternative)
		case err == nil || ctx.Err() != nil:
			return event, err
		case errors.Is(err, ErrMalformedCall):
			event.ErrorCode = CodeInvalidReply
			event.Error = "Your tool call could not be read, so nothing was run. Send it again. " + truncate.Chars(err.Error(), 600)
			return event, nil
		case errors.Is(err, ErrNoNativeTools):
			err = r.fallBackToText(ctx, err)
		case errors.Is(err, ErrContextFull) && overflowCount < maxOverflowRetries:
			overflowCount++
			err = r.recoverFromOverflow(ctx, err)
		}
		if err != nil {
			return nil, err
		}
	}
}

func (r *agentRun) generateReply(ctx context.Context, request *Request, inputTokens int) (event *Event, alternative *ParsedReply, err error) {
	startTime := time.Now()
	stream := replyStream{run: r, step: r.state.stepCount + 1, maxBytes: maxReplyBytes}
	if remaining, limit := r.remainingTokens(); limit > 0 {
		stream.maxBytes = min(maxReplyBytes, maxBytesPerToken*(remaining-inputTokens))
	}
	reply, err := r.callModel(ctx, request, inputTokens, stream.acceptDelta)
	event = &Event{Type: EventReply, Step: stream.step, Duration: time.Since(startTime)}
	switch {
	case errors.Is(err, ErrMalformedCall):
		event.Message = &Message{Role: RoleAssistant}
		if reply != nil {
			event.Usage, event.Window = &reply.Usage, r.state.contextWindow
		}
		return event, nil, err
	case err != nil:
		return nil, nil, err
	case reply == nil:
		return nil, nil, errors.New("the model returned neither a reply nor an error")
	}
	stream.emitDelta(stream.splitter.Flush())
	message, usage := reply.Message, reply.Usage
	message.Role = RoleAssistant
	event.Message, event.Usage, event.Window = &message, &usage, reply.ContextWindow
	return event, r.interpretReply(event, reply.Truncated || stream.byteCount > stream.maxBytes), nil
}

// callModel is the run's only call of Model.Generate. It completes the reply's usage with estimates and the cost,
// logs the usage of a request that failed after its reply had begun, and ends the whole execution at a safety stop.
func (r *agentRun) callModel(ctx context.Context, request *Request, inputTokens int, emit func(Delta) bool) (*Reply, error) {
	stopped, streamedBytes := false, 0
	original, err := r.model.Generate(ctx, request, func(delta Delta) bool {
		if delta.Restart {
			streamedBytes = 0
		}
		streamedBytes += len(delta.Text) + len(delta.Reasoning)
		stopped = !emit(delta)
		return !stopped
	})
	if errors.Is(err, ErrSafetyStop) {
		r.cancel(err)
	}
	isDiscarded := err != nil && !errors.Is(err, ErrMalformedCall)
	var reply Reply
	switch {
	case original != nil:
		reply = *original // a Model may return the same Reply to several runs
	case isDiscarded && streamedBytes > 0:
		reply.Usage.OutputTokens = estimateTokens(streamedBytes)
	default:
		return nil, err
	}
	usage := &reply.Usage
	if usage.InputTokens == 0 {
		usage.InputTokens, usage.Estimated = inputTokens, true
	}
	if usage.OutputTokens == 0 || stopped {
		usage.OutputTokens, usage.Estimated = max(usage.OutputTokens, estimateMessageTokens(&reply.Message)), true
	}
	if isDiscarded {
		reply.Price = cmp.Or(reply.Price, r.modelInfo.Price)
	}
	if !usage.Cost.Known {
		usage.Cost = reply.Price.Cost(*usage)
	}
	if isDiscarded {
		r.logUsage(ctx, *usage)
	}
	return &reply, err
}

// logUsage logs tokens that no other event will account for. A suspended run logs nothing more.
func (r *agentRun) logUsage(ctx context.Context, usage Usage) {
	if usage.Total() > 0 && !errors.Is(context.Cause(ctx), ErrSuspended) {
		_ = r.logEvent(ctx, &Event{Type: EventUsage, Usage: &usage}) // a failure cancels the execution
	}
}

// A replyStream streams a reply's deltas, and stops the reply where the model starts to invent a call's result.
type replyStream struct {
	run          *agentRun
	step         int
	splitter     replyparser.ReasoningSplitter
	text         strings.Builder
	parsedLength int // the length of text when it was last parsed
	byteCount    int
	maxBytes     int
	hasReasoning bool // marked reasoning has arrived
	stopped      bool
}

// acceptDelta is the emit function of Model.Generate.
func (s *replyStream) acceptDelta(delta Delta) bool {
	if delta.Notice != "" {
		s.run.emitEvent(Event{Type: EventNotice, Text: delta.Notice})
	}
	if delta.Restart {
		if s.byteCount > 0 {
			s.run.emitEvent(Event{Type: EventRestart, Step: s.step})
		}
		*s = replyStream{run: s.run, step: s.step, maxBytes: s.maxBytes}
	}
	s.byteCount += len(delta.Text) + len(delta.Reasoning)
	s.emitDelta("", delta.Reasoning)
	text, reasoning := s.splitter.Split(delta.Text)
	s.hasReasoning = s.hasReasoning || delta.Reasoning != "" || reasoning != ""
	if s.run.requests.format.FormatCall != nil {
		text = s.stopAtOverrun(text)
	}
	s.emitDelta(text, reasoning)
	return !s.stopped && s.byteCount <= s.maxBytes
}

// stopAtOverrun adds delta to the reply, and returns the part of it that precedes an invented result.
func (s *replyStream) stopAtOverrun(delta string) string {
	s.text.WriteString(delta)
	// Parsing again only after growth by a fraction keeps the cost of a long reply linear.
	length := s.text.Len()
	if length-s.parsedLength <= length/64 || !strings.ContainsAny(delta, ":：\n") {
		return delta
	}
	s.parsedLength = length
	text, reasoning := replyparser.SplitReasoning(s.text.String())
	parsed := s.run.requests.format.Parse(text)
	if s.stopped = parsed.Overrun && (s.hasReasoning || reasoning != "" || !s.run.mayBeReasoning()); s.stopped {
		return delta[:max(0, len(delta)-(len(text)-len(parsed.Text)))]
	}
	return delta
}

// mayBeReasoning is for a reply with no marked reasoning. Where a chat template opens the reasoning tag itself, reasoning
// looks like text until the tag is closed, and an action within it must not execute. Only the template, or a complete
// earlier reply without reasoning, rules that out.
func (r *agentRun) mayBeReasoning() bool {
	previous := r.state.reply
	return !r.modelInfo.NoUnmarkedReasoning && (previous == nil || previous.message.Reasoning != "" || previous.errorCode != "")
}

func (s *replyStream) emitDelta(text, reasoning string) {
	if !s.run.stream.hasConsumer() {
		return
	}
	if reasoning != "" {
		s.run.emitEvent(Event{Type: EventReasoning, Step: s.step, Text: reasoning})
	}
	if text != "" {
		s.run.emitEvent(Event{Type: EventText, Step: s.step, Text: text})
	}
}
