package openai

import (
	"maps"

	"github.com/errand/errand"
	"github.com/errand/errand/model/internal/wire"
	"github.com/errand/errand/model/provider"
)

// NewChat makes a model that speaks Chat Completions.
func NewChat(cfg provider.Config, d Dialect) (*Model, error) {
	var quirks wire.Quirks
	for quirk, known := range map[wire.Quirks]bool{
		useMaxCompletionTokens:          d.MaxCompletionTokens,
		noStreamOptions:                 d.NoStreamOptions,
		wire.ShortIDs | noUserAfterTool: d.StrictTurns,
		needsReasoning:                  d.NeedsReasoning,
	} {
		if known {
			quirks |= quirk
		}
	}
	return newModel(cfg, d, wire.Protocol{
		Name: "chat", Path: "/chat/completions", List: "messages", Quirks: quirks, Rules: chatRules(),
		Head: func(system string, tools []errand.ToolSpec, q wire.Quirks) (wire.Object, []any) {
			return buildChatFields(cfg, d, tools, q), encodeChatSystem(system, q)
		},
		AnswerFormat: func(schema wire.Raw) wire.Object {
			return wire.Object{"response_format": wire.Object{"type": "json_schema", "json_schema": wire.Object{"name": "answer", "strict": true, "schema": schema}}}
		},
		Turn:    encodeChatTurn,
		Decoder: func(b *wire.Builder) wire.Decoder { return &chatDecoder{b: b, statesCost: d.StatesCost} },
	})
}

func chatRules() []wire.Rule {
	return []wire.Rule{
		{Quirk: noStreamOptions, Match: wire.MatchUnsupported("stream_options", "include_usage")},
		{Quirk: useMaxCompletionTokens, Match: wire.MatchUnsupported("max_tokens")},
		{Quirk: useMaxTokens, Match: wire.MatchUnsupported("max_completion_tokens")},
		{Quirk: noSystemRole, Match: wire.MatchUnsupported("'system'", "system role", "system message", "developer instruction")},
		{Quirk: noUserAfterTool, Match: wire.MatchAny("role 'user' after role 'tool'")},
		{Quirk: wire.ShortIDs, Match: wire.MatchAny("with a length of 9", "with length 9")},
		{Quirk: noReasoningWithTools, Notice: "cannot both reason and use tools on this API; reasoning is off",
			Match: wire.MatchAny("tools with reasoning_effort")},
		{Quirk: needsReasoning, Match: func(f *wire.APIError, _ wire.Quirks) bool {
			return f.Contains("reasoning_content") && f.Contains("missing", "must be passed back")
		}},
		{Quirk: noReasoningInHistory, Match: func(f *wire.APIError, q wire.Quirks) bool {
			return f.Contains("messages", "reasoning_content") && wire.MatchUnsupported("reasoning", "extra_content")(f, q)
		}},
		{Quirk: needsSignature, Match: wire.MatchAny("missing a thought_signature")},
		{Quirk: wire.StaleReasoning, Match: wire.MatchAny("signature", "bound to a different conversation", "encrypted content")},
	}
}

func buildChatFields(cfg provider.Config, d Dialect, tools []errand.ToolSpec, q wire.Quirks) wire.Object {
	body := buildCommonFields(cfg, q)
	if !q.Has(noStreamOptions | noStream) {
		body["stream_options"] = wire.Raw(`{"include_usage":true}`)
	}
	switch {
	case cfg.MaxOutputTokens == 0:
	case q.Has(useMaxCompletionTokens) && !q.Has(useMaxTokens):
		body["max_completion_tokens"] = cfg.MaxOutputTokens
	default:
		body["max_tokens"] = cfg.MaxOutputTokens
	}
	switch {
	case q.Has(noReasoningWithTools) && len(tools) > 0:
		body["reasoning_effort"] = "none"
	case cfg.ReasoningEffort == "" || q.Has(wire.NoEffort):
	case cfg.ReasoningEffort == "none" && d.ReasoningOff != nil:
		maps.Copy(body, d.ReasoningOff)
	default:
		body["reasoning_effort"] = cfg.ReasoningEffort
	}
	if len(tools) > 0 {
		body["tools"] = wire.FunctionTools(tools)
	}
	return body
}

type chatMessage struct {
	Role       string     `json:"role"`
	Content    any        `json:"content"` // a string unless there are images: many servers take nothing else
	ToolCalls  []chatCall `json:"tool_calls,omitzero"`
	ToolCallID string     `json:"tool_call_id,omitzero"`

	ReasoningContent *string  `json:"reasoning_content,omitzero"`
	Reasoning        string   `json:"reasoning,omitzero"`
	ReasoningDetails wire.Raw `json:"reasoning_details,omitzero"`
	ExtraContent     wire.Raw `json:"extra_content,omitzero"`
}

type chatCall struct {
	ID       string `json:"id"`
	Type     string `json:"type"`
	Function struct {
		Name      string `json:"name"`
		Arguments string `json:"arguments"`
	} `json:"function"`
	ExtraContent wire.Raw `json:"extra_content,omitzero"`
}

// chatOpaque holds the fields that a server sent beside a reply's text and calls.
type chatOpaque struct {
	Field   string   `json:"field,omitzero"` // that the reasoning came in, and goes back in
	Details wire.Raw `json:"details,omitzero"`
	Extra   wire.Raw `json:"extra,omitzero"`
}

// buildAcknowledgement returns a placeholder assistant message for servers that require alternating roles.
func buildAcknowledgement(q wire.Quirks) *chatMessage {
	return encodeChatReply(&wire.Turn{Text: "OK."}, q)
}

func encodeChatSystem(system string, q wire.Quirks) []any {
	switch {
	case system == "":
		return nil
	case q.Has(noSystemRole):
		return []any{&chatMessage{Role: "user", Content: system}, buildAcknowledgement(q)}
	}
	return []any{&chatMessage{Role: "system", Content: system}}
}

func encodeChatTurn(t *wire.Turn, q wire.Quirks) []any {
	items := make([]any, 0, len(t.Results)+2)
	if len(t.Parts) > 0 {
		items = append(items, encodeChatReply(t, q))
	}
	for _, result := range t.Results {
		items = append(items, &chatMessage{Role: "tool", Content: result.Text, ToolCallID: result.CallID})
	}
	if t.MoveImagesToUser(); !t.HasUser() {
		return items
	}
	if len(t.Results) > 0 && q.Has(noUserAfterTool) {
		items = append(items, buildAcknowledgement(q))
	}
	if len(t.UserImages) == 0 {
		return append(items, &chatMessage{Role: "user", Content: t.UserText})
	}
	var parts []wire.Object
	if t.UserText != "" {
		parts = append(parts, wire.Object{"type": "text", "text": t.UserText})
	}
	for _, image := range t.UserImages {
		parts = append(parts, wire.Object{"type": "image_url", "image_url": wire.Object{"url": wire.DataURL(image)}})
	}
	return append(items, &chatMessage{Role: "user", Content: parts})
}

func encodeChatReply(t *wire.Turn, q wire.Quirks) *chatMessage {
	m := &chatMessage{Role: "assistant", Content: t.Text}
	var kept chatOpaque
	for _, part := range t.Parts {
		if q.Has(noReasoningInHistory) {
			part.Data = nil
		}
		if part.Call != nil {
			call := chatCall{ID: part.Call.ID, Type: "function", ExtraContent: part.Data}
			call.Function.Name, call.Function.Arguments = part.Call.Name, string(part.Call.Args)
			m.ToolCalls = append(m.ToolCalls, call)
		} else if part.Data != nil {
			_ = wire.Unmarshal(part.Data, &kept) // what cannot be read is not sent back
		}
	}
	m.ReasoningDetails, m.ExtraContent = kept.Details, kept.Extra
	switch {
	case q.Has(noReasoningInHistory), kept.Details != nil:
	case kept.Field == "reasoning_content", q.Has(needsReasoning):
		m.ReasoningContent = &t.Reasoning
	case kept.Field == "reasoning":
		m.Reasoning = t.Reasoning
	}
	if q.Has(needsSignature) && len(m.ToolCalls) > 0 && m.ToolCalls[0].ExtraContent == nil {
		m.ToolCalls[0].ExtraContent = wire.Raw(`{"google":{"thought_signature":"` + wire.NoSignature + `"}}`)
	}
	return m
}
