package openai

import (
	"github.com/errand/errand"
	"github.com/errand/errand/model/internal/wire"
	"github.com/errand/errand/model/provider"
)

// NewResponses makes a model that speaks the Responses API. It asks the server to store nothing.
// Of the dialect, only KeyHeader and NoAnswerSchema apply.
func NewResponses(cfg provider.Config, d Dialect) (*Model, error) {
	limit := outputLimit(cfg)
	return newModel(cfg, d, wire.Protocol{
		Name: "responses", Path: "/responses", List: "input",
		Rules: []wire.Rule{
			{Quirk: noEncryptedReasoning, Match: wire.MatchUnsupported("encrypted content is", "'include'", "reasoning.encrypted_content")},
			{Quirk: noSummary, Match: wire.MatchAny("reasoning.summary", "reasoning summaries")},
			{Quirk: wire.StaleReasoning, Match: wire.MatchAny("encrypted_content", "encrypted content", "without its required", "items are not persisted")},
		},
		Head: func(system string, tools []errand.ToolSpec, q wire.Quirks) (wire.Object, []any) {
			return buildResponsesFields(cfg, system, tools, q), nil
		},
		AnswerFormat: func(schema wire.Raw) wire.Object {
			return wire.Object{"text": wire.Object{"format": wire.Object{"type": "json_schema", "name": "answer", "strict": true, "schema": schema}}}
		},
		Turn:    encodeResponsesTurn,
		Decoder: func(b *wire.Builder) wire.Decoder { return &responsesDecoder{b: b, limit: limit} },
	})
}

// outputLimit is the one that requests carry, or zero.
func outputLimit(cfg provider.Config) int {
	extra, set := cfg.ExtraBody["max_output_tokens"]
	if !set {
		return cfg.MaxOutputTokens
	}
	var limit int
	encoded, _ := wire.Marshal(extra)
	_ = wire.Unmarshal(encoded, &limit) // what is no number is no limit
	return limit
}

func buildResponsesFields(cfg provider.Config, system string, tools []errand.ToolSpec, q wire.Quirks) wire.Object {
	body := buildCommonFields(cfg, q)
	body["store"] = false
	if !q.Has(noEncryptedReasoning) {
		body["include"] = []string{"reasoning.encrypted_content"}
	}
	if system != "" {
		body["instructions"] = system
	}
	if cfg.MaxOutputTokens > 0 {
		body["max_output_tokens"] = cfg.MaxOutputTokens
	}
	if cfg.ReasoningEffort != "" && !q.Has(wire.NoEffort) {
		reasoning := wire.Object{"effort": cfg.ReasoningEffort}
		if cfg.ReasoningEffort != "none" && !q.Has(noSummary) {
			reasoning["summary"] = "auto" // without it the stream is silent while the model thinks
		}
		body["reasoning"] = reasoning
	}
	type function struct {
		Type string `json:"type"`
		errand.ToolSpec
		Strict bool `json:"strict"` // left out, it means true, and optional arguments become required
	}
	var functions []function
	for _, tool := range tools {
		functions = append(functions, function{Type: "function", ToolSpec: tool})
	}
	if functions != nil {
		body["tools"] = functions
	}
	return body
}

// itemMetadata are the fields of a message or call that go back with it.
type itemMetadata struct {
	ID    string `json:"id,omitzero"`
	Phase string `json:"phase,omitzero"`
}

type inputItem struct {
	Type string `json:"type"`
	itemMetadata
	Role      string `json:"role,omitzero"`
	Status    string `json:"status,omitzero"`
	Content   any    `json:"content,omitzero"`
	CallID    string `json:"call_id,omitzero"`
	Name      string `json:"name,omitzero"`
	Arguments string `json:"arguments,omitzero"`
	Output    any    `json:"output,omitzero"`
}

func encodeResponsesTurn(t *wire.Turn, _ wire.Quirks) []any {
	var items, reasoning, calls []any
	for _, part := range t.Parts {
		if part.Call == nil && part.Text == "" {
			reasoning = append(reasoning, part.Data)
			continue
		}
		item := &inputItem{Type: "message", Role: "assistant", Content: part.Text}
		if part.Call != nil {
			item = &inputItem{Type: "function_call", CallID: part.Call.ID, Name: part.Call.Name, Arguments: string(part.Call.Args)}
		}
		// Reasoning is refused without the very item that followed it.
		if part.Data == nil || wire.Unmarshal(part.Data, &item.itemMetadata) != nil {
			reasoning = nil
		}
		if part.Call != nil {
			calls = append(append(calls, reasoning...), item)
		} else { // text goes first, because nothing may come between a call and its result
			if item.ID != "" {
				item.Status, item.Content = "completed", []wire.Object{{"type": "output_text", "text": part.Text, "annotations": []any{}}}
			}
			items = append(append(items, reasoning...), item)
		}
		reasoning = nil
	}
	items = append(items, calls...)
	for _, result := range t.Results {
		items = append(items, &inputItem{Type: "function_call_output", CallID: result.CallID, Output: result.Text})
	}
	if t.MoveImagesToUser(); !t.HasUser() {
		return items
	}
	if len(t.UserImages) == 0 {
		return append(items, &inputItem{Type: "message", Role: "user", Content: t.UserText})
	}
	var parts []wire.Object
	if t.UserText != "" {
		parts = append(parts, wire.Object{"type": "input_text", "text": t.UserText})
	}
	for _, image := range t.UserImages {
		parts = append(parts, wire.Object{"type": "input_image", "image_url": wire.DataURL(image), "detail": "auto"})
	}
	return append(items, &inputItem{Type: "message", Role: "user", Content: parts})
}
