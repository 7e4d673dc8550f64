package errand

import (
	"context"

	"github.com/errand/errand/internal/writebehind"
)

// markDurability lets the store skip the disk sync of an event if a later event precedes whatever depends on it: the started
// event of a side effect, an approval request, or the end event with the answer. So a step has at most one sync.
// The tool is that of a started or finished event, or nil.
func (s *Scope) markDurability(ctx context.Context, event *Event, tool *Tool) context.Context {
	isRepeatable := tool != nil && tool.Level.isReadOnly() && tool.isIdempotent() && !tool.Nested
	if isRepeatable && event.Origin == OriginCode && event.Type != EventApproval && s.copyCall().approval == "" { // code may make thousands
		ctx = writebehind.With(ctx, true)
	}
	switch event.Type {
	case EventTask, EventResume, EventBrief, EventPlan, EventReply, EventFeedback, EventSummary, EventClarification, EventUsage:
		return writebehind.DeferSync(ctx)
	case EventFinished:
		// An interpreter's snapshot depends on the result of its block, and a notification on that of an approved call.
		if call := s.Session().lookUpCall(event.Place); event.Kind != KindCode && (call == nil || s.Session().copyCall(call).approval == "") {
			return writebehind.DeferSync(ctx)
		}
	case EventStarted:
		if isRepeatable {
			return writebehind.DeferSync(ctx)
		}
	}
	return ctx
}
