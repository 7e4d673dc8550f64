package ollama

import (
	"bytes"

	"github.com/errand/errand"
	"github.com/errand/errand/model/internal/wire"
	"github.com/errand/errand/model/provider"
)

// noLevels has thinking only turned on, for a model that has no levels of it.
const noLevels = wire.FirstOwnQuirk

func buildRules(cfg provider.Config) []wire.Rule {
	return append([]wire.Rule{{Quirk: noLevels, Match: wire.MatchUnsupported("think value")}}, wire.SettingRules(cfg, "thinking")...)
}

type message struct {
	Role       string     `json:"role"`
	Content    string     `json:"content"`
	Thinking   string     `json:"thinking,omitzero"`
	Images     [][]byte   `json:"images,omitzero"`
	ToolCalls  []toolCall `json:"tool_calls,omitzero"`
	ToolName   string     `json:"tool_name,omitzero"`
	ToolCallID string     `json:"tool_call_id,omitzero"`
}

type toolCall struct {
	ID       string `json:"id"`
	Function struct {
		Name      string   `json:"name"`
		Arguments wire.Raw `json:"arguments"`
	} `json:"function"`
}

func (m *Model) encodeHead(system string, tools []errand.ToolSpec, q wire.Quirks) (wire.Object, []any) {
	cfg := &m.config
	options := wire.Object{"num_ctx": m.contextWindow.Load()}
	if cfg.Temperature != nil && !q.Has(wire.NoTemperature) {
		options["temperature"] = *cfg.Temperature
	}
	if cfg.MaxOutputTokens > 0 {
		options["num_predict"] = cfg.MaxOutputTokens
	}
	if m.disablesPenalty { // as current servers do; older ones default to 1.1, which corrupts code and copied figures
		options["repeat_penalty"] = 1
	}
	// Left to itself, a server with a full window drops the oldest messages and says nothing.
	body := wire.Object{"model": cfg.Model, "stream": true, "truncate": false, "shift": false, "options": options}
	switch effort := cfg.ReasoningEffort; {
	case effort == "" || q.Has(wire.NoEffort):
	case effort == "none" || q.Has(noLevels):
		body["think"] = effort != "none"
	default:
		body["think"] = effort
	}
	for i := range tools {
		tools[i].Parameters = inlineReferences(tools[i].Parameters)
	}
	if len(tools) > 0 {
		body["tools"] = wire.FunctionTools(tools)
	}
	if system == "" {
		return body, nil
	}
	return body, []any{&message{Role: "system", Content: system}}
}

// inlineReferences replaces each $ref, which Ollama would drop, with what it points to.
// A schema that refers to itself is unfolded only so far.
func inlineReferences(schema []byte) []byte {
	if !bytes.Contains(schema, []byte("$ref")) && !bytes.Contains(schema, []byte("true")) {
		return schema
	}
	const maxDepth = 8
	remainingCount := 200
	return wire.RewriteSchema(schema, func(node wire.Object, depth int) bool {
		delete(node, "$defs")
		delete(node, "definitions")
		changed := false
		for ref, ok := node["$ref"].(string); ok; ref, ok = node["$ref"].(string) {
			delete(node, "$ref")
			changed = true
			if remainingCount--; remainingCount < 0 || depth > maxDepth {
				break
			}
			for name, value := range wire.ResolveReference(schema, ref) {
				if _, overridden := node[name]; !overridden && name != "$defs" && name != "definitions" {
					node[name] = value
				}
			}
		}
		return changed
	})
}

func encodeTurn(t *wire.Turn, _ wire.Quirks) []any {
	var items []any
	if len(t.Parts) > 0 {
		reply := &message{Role: "assistant", Content: t.Text, Thinking: t.Reasoning}
		for _, part := range t.Parts {
			if part.Call != nil {
				call := toolCall{ID: part.Call.ID}
				call.Function.Name, call.Function.Arguments = part.Call.Name, part.Call.Args
				reply.ToolCalls = append(reply.ToolCalls, call)
			}
		}
		items = append(items, reply)
	}
	for _, result := range t.Results {
		items = append(items, &message{Role: "tool", Content: result.Text, ToolName: result.Tool, ToolCallID: result.CallID})
	}
	if t.MoveImagesToUser(); t.HasUser() {
		user := &message{Role: "user", Content: t.UserText}
		for _, image := range t.UserImages {
			user.Images = append(user.Images, image.Data)
		}
		items = append(items, user)
	}
	return items
}

type decoder struct{ b *wire.Builder }

func (d decoder) Event(data []byte) error {
	var line struct {
		Message struct {
			Content   wire.Span  `json:"content"`
			Thinking  wire.Span  `json:"thinking"`
			ToolCalls []toolCall `json:"tool_calls"`
		} `json:"message"`
		Done       bool      `json:"done"`
		DoneReason string    `json:"done_reason"`
		Input      int       `json:"prompt_eval_count"`
		Cached     int       `json:"prompt_eval_cached_count"`
		Output     int       `json:"eval_count"`
		Error      wire.Span `json:"error"`
	}
	if err := wire.Unmarshal(data, &line); err != nil {
		return err
	}
	if !line.Error.Empty() {
		return wire.ParseStreamError(data)
	}
	d.b.Add(wire.Reasoning, data, line.Message.Thinking)
	d.b.Add(wire.Text, data, line.Message.Content)
	for _, call := range line.Message.ToolCalls {
		d.b.AddCall(call.ID, call.Function.Name, call.Function.Arguments, nil)
	}
	if line.Done {
		d.b.Usage = errand.Usage{InputTokens: line.Input, OutputTokens: line.Output, CachedTokens: line.Cached}
		d.b.Finished, d.b.Closed, d.b.Truncated = true, true, line.DoneReason == "length"
	}
	return nil
}

func (decoder) End() {}
