package errand

import (
	"fmt"
	"slices"
	"strings"

	"github.com/errand/errand/internal/replyparser"
	"github.com/errand/errand/internal/truncate"
)

const maxCallsPerReply = 128

// interpretReply sets the meaning of a reply event before it is logged: valid calls, an answer in Text, or an Error.
// If the reply is ambiguous it is set as an answer, and the alternative is returned.
func (r *agentRun) interpretReply(event *Event, truncated bool) (alternative *ParsedReply) {
	f, message := r.requests.format, event.Message
	text, reasoning := replyparser.SplitReasoning(strings.ToValidUTF8(message.Text, "\uFFFD"))
	message.Text, message.Reasoning = text, message.Reasoning+reasoning
	if len(message.Calls) == 0 {
		parsed := r.reinterpretReply(f.Parse(text))
		if strings.TrimSpace(text) == "" && f.FormatCall == nil {
			parsed = toParsedReply(replyparser.ParseReasoning(message.Reasoning, f.lookUpParameters))
		}
		if parsed.Ambiguous {
			alternative, parsed = new(parsed), ParsedReply{Text: text, Answer: strings.TrimSpace(text)}
		}
		message.Text, message.Calls = parsed.Text, parsed.Calls
		event.Text, event.Error = parsed.Answer, parsed.Error
		event.Inline = f.FormatCall != nil && len(parsed.Calls) > 0
		truncated = truncated && (!parsed.Overrun || message.Reasoning == "" && r.mayBeReasoning())
	}
	if len(message.Calls) == 1 && findTool(f.Tools, message.Calls[0].Name) == nil {
		if answer, ok := replyparser.ParseFinalAnswer(message.Calls[0].Name, message.Calls[0].Args); ok {
			message.Calls, event.Text, event.Inline = nil, answer, false
			if f.FormatCall == nil {
				message.Text = answer
			}
		}
	}
	message.Calls = f.normalizeCalls(message.Calls, r.state)
	code := CodeInvalidReply
	switch {
	case truncated:
		message.Text, event.Error, code = truncate.Chars(message.Text, MaxShownChars), truncatedReplyPrompt, CodeTruncatedReply
	case len(message.Calls) > maxCallsPerReply:
		event.Error = fmt.Sprintf("Nothing was run: a reply may hold %d calls at most.", maxCallsPerReply)
	case len(message.Calls) == 0 && event.Text == "" && event.Error == "":
		event.Error = emptyReplyPrompt
	}
	if event.Error != "" {
		message.Calls, event.Text, event.Inline, event.ErrorCode = nil, "", false, code
		return nil
	}
	return alternative
}

// normalizeCalls gives each call a unique ID and valid JSON arguments. Arguments that cannot be parsed become a JSON string.
func (f *Format) normalizeCalls(raw []Call, state *conversationState) []Call {
	var calls []Call
	for _, call := range raw {
		call.Name = replyparser.ResolveName(call.Name, f.lookUpParameters)
		for _, args := range replyparser.ParseArguments(call.Name, string(call.Args), f.lookUpParameters) {
			isDuplicate := state.callIDs[call.ID] || slices.ContainsFunc(calls, func(other Call) bool { return other.ID == call.ID })
			if call.ID == "" || isDuplicate {
				call.ID = fmt.Sprintf("errand_%d_%d", state.replyCount+1, len(calls)+1)
			}
			call.Args = args
			calls = append(calls, call)
			call.Opaque = nil // it belongs to the first of several concatenated calls
			if len(calls) > maxCallsPerReply {
				return calls
			}
		}
	}
	return calls
}
