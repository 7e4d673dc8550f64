package errand

import (
	"context"
	"slices"
	"time"

	"github.com/errand/errand/internal/replyparser"
)

// clarifyReply asks the model whether the code in a reply was meant to execute and, if so, turns the reply into a call.
// Anything but a clear yes leaves the reply as the answer.
func (r *agentRun) clarifyReply(ctx context.Context, event *Event, action *ParsedReply) error {
	request := r.requests.build("")
	request.Messages = append(slices.Clip(request.Messages), *event.Message, Message{Role: RoleUser, Text: clarifyPrompt})
	if r.checkTokenLimit(2*event.Usage.Total()) != nil {
		return nil
	}
	startTime := time.Now()
	reply, err := r.callModel(ctx, request, event.Usage.Total(), func(Delta) bool { return true })
	if err != nil || reply == nil {
		return ctx.Err()
	}
	text, _ := replyparser.SplitReasoning(reply.Message.Text)
	if len(reply.Message.Calls) > 0 && !reply.Truncated {
		reply.Message.Role = RoleAssistant
		event.Message, event.Text = &reply.Message, ""
	} else if replyparser.FirstWord(text) == "execute" || replyparser.FirstWord(text) == "run" {
		event.Message.Text, event.Message.Calls, event.Text = action.Text, action.Calls, ""
	}
	event.Message.Calls = r.requests.format.normalizeCalls(event.Message.Calls, r.state)
	return r.logEvent(ctx, &Event{Type: EventClarification, Text: text, Usage: &reply.Usage, Duration: time.Since(startTime)})
}
