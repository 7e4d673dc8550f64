// Package anthropic speaks Anthropic's Messages API, with prompt caching on.
package anthropic

import (
	"cmp"
	"context"
	"strings"

	"github.com/errand/errand"
	"github.com/errand/errand/model/internal/wire"
	"github.com/errand/errand/model/provider"
)

// DefaultBase is Anthropic's own address.
const DefaultBase = "https://api.anthropic.com"

const (
	budgetThinking wire.Quirks = wire.FirstOwnQuirk << iota // the model is older than adaptive thinking
	noThinkingThisTurn
	thinkingBetweenTools // the model's way to turn thinking off
	noCache
	output8K
	output4K
)

// A Model is an errand.Model.
type Model struct{ client *wire.Client }

// New makes a model. The API demands an output limit: the default is 32,000 tokens, or less if the model refuses that.
func New(cfg provider.Config) (*Model, error) {
	cfg.APIBase = strings.TrimSuffix(strings.TrimRight(cfg.APIBase, "/"), "/v1")
	client, err := wire.New(cfg, wire.Protocol{
		Name: "anthropic", Provider: "anthropic", Base: DefaultBase, Path: "/v1/messages", List: "messages", MaxLargeImages: 20,
		KeyHeader: "X-Api-Key", Headers: map[string]string{"Anthropic-Version": "2023-06-01"}, Rules: buildRules(cfg),
		Head: func(system string, tools []errand.ToolSpec, q wire.Quirks) (wire.Object, []any) {
			return buildFields(cfg, system, tools, q), nil
		},
		AnswerFormat: func(schema wire.Raw) wire.Object {
			return wire.Object{"output_config": wire.Object{"format": wire.Object{"type": "json_schema", "schema": schema}}}
		},
		Turn:    encodeTurn,
		Decoder: func(b *wire.Builder) wire.Decoder { return &decoder{b: b} },
	})
	if err != nil {
		return nil, err
	}
	return &Model{client}, nil
}

// Generate implements errand.Model.
func (m *Model) Generate(ctx context.Context, req *errand.Request, emit func(errand.Delta) bool) (*errand.Reply, error) {
	return m.client.Generate(ctx, req, emit)
}

// Name is "provider/name".
func (m *Model) Name() string { return m.client.Name() }

// Close drops the model's idle connections.
func (m *Model) Close() error { return m.client.Close() }

func buildRules(cfg provider.Config) []wire.Rule {
	rules := []wire.Rule{
		{Quirk: wire.StaleReasoning, Match: wire.MatchAny("bound to a different conversation", "invalid `signature`", "invalid `data`", "cannot be modified")},
		// A turn that another model began has no thinking to go on from.
		{Quirk: noThinkingThisTurn, Once: true, Match: wire.MatchAny("expected `thinking` or `redacted_thinking`")},
		{Quirk: noCache, Match: wire.MatchUnsupported("cache_control")},
	}
	if cfg.ReasoningEffort == "none" {
		rules = append(rules, wire.Rule{Quirk: thinkingBetweenTools, Match: wire.MatchAny("between_tools")})
	} else if cfg.ReasoningEffort != "" {
		rules = append(rules, wire.Rule{Quirk: budgetThinking, Match: func(f *wire.APIError, q wire.Quirks) bool {
			return f.Contains("adaptive") && !f.Contains("temperature") || wire.MatchUnsupported("effort", "output_config")(f, q)
		}})
	}
	if cfg.MaxOutputTokens == 0 {
		outputLimitExceeded := wire.MatchAny("maximum allowed number of output tokens", "range of max_tokens")
		rules = append(rules, wire.Rule{Quirk: output8K, Match: outputLimitExceeded}, wire.Rule{Quirk: output4K, Match: outputLimitExceeded})
	}
	return append(rules, wire.SettingRules(cfg, "thinking")...)
}

func buildFields(cfg provider.Config, system string, tools []errand.ToolSpec, q wire.Quirks) wire.Object {
	limit := cmp.Or(cfg.MaxOutputTokens, 32000)
	if q.Has(output4K) {
		limit = 4096
	} else if q.Has(output8K) {
		limit = 8192
	}
	body := wire.Object{"model": cfg.Model, "stream": true, "max_tokens": limit}
	prompt := wire.Object{"type": "text", "text": system}
	if !q.Has(noCache) {
		// The top-level mark follows the conversation's end. The prompt's own lets other conversations share it.
		cacheControl := wire.Object{"type": "ephemeral"}
		body["cache_control"], prompt["cache_control"] = cacheControl, cacheControl
	}
	if strings.TrimSpace(system) != "" {
		body["system"] = []wire.Object{prompt}
	}
	if cfg.Temperature != nil && !q.Has(wire.NoTemperature) {
		body["temperature"] = *cfg.Temperature
	}
	switch effort := cfg.ReasoningEffort; {
	case effort == "" || q.Has(wire.NoEffort|noThinkingThisTurn):
	case effort == "none" && q.Has(thinkingBetweenTools):
		body["thinking"] = wire.Object{"type": "between_tools"}
	case effort == "none":
		body["thinking"] = wire.Object{"type": "disabled"}
	case q.Has(budgetThinking):
		body["thinking"] = wire.Object{"type": "enabled", "budget_tokens": max(1024, min(wire.ThinkingBudget(effort), limit*3/4))}
	default:
		body["thinking"], body["output_config"] = wire.Object{"type": "adaptive"}, wire.Object{"effort": effort}
	}
	type tool struct {
		Name        string   `json:"name"`
		Description string   `json:"description,omitzero"`
		Schema      wire.Raw `json:"input_schema"`
	}
	var list []tool
	for _, t := range tools {
		list = append(list, tool{t.Name, t.Description, t.Parameters})
	}
	if list != nil {
		body["tools"] = list
	}
	return body
}

type message struct {
	Role    string `json:"role"`
	Content []any  `json:"content"`
}

type block struct {
	Type      string      `json:"type"`
	Text      string      `json:"text,omitzero"`
	Source    wire.Object `json:"source,omitzero"`
	ID        string      `json:"id,omitzero"`
	Name      string      `json:"name,omitzero"`
	Input     wire.Raw    `json:"input,omitzero"`
	ToolUseID string      `json:"tool_use_id,omitzero"`
	Content   []any       `json:"content,omitzero"`
	IsError   bool        `json:"is_error,omitzero"`
}

func encodeTurn(t *wire.Turn, _ wire.Quirks) []any {
	var items, reply, user []any
	for _, part := range t.Parts {
		switch {
		case part.Call != nil:
			reply = append(reply, &block{Type: "tool_use", ID: part.Call.ID, Name: part.Call.Name, Input: part.Call.Args})
		case part.Text != "":
			reply = append(reply, &block{Type: "text", Text: part.Text})
		default:
			reply = append(reply, part.Data)
		}
	}
	if reply != nil {
		items = append(items, &message{"assistant", reply})
	}
	for _, result := range t.Results {
		content := encodeBlocks(result.Text, result.Images)
		user = append(user, &block{Type: "tool_result", ToolUseID: result.CallID, Content: content, IsError: result.Failed && content != nil})
	}
	if user = append(user, encodeBlocks(t.UserText, t.UserImages)...); user != nil {
		items = append(items, &message{"user", user})
	}
	return items
}

func encodeBlocks(text string, images []errand.Image) []any {
	var list []any
	for _, image := range images {
		list = append(list, &block{Type: "image", Source: wire.Object{"type": "base64", "media_type": image.MediaType, "data": image.Data}})
	}
	if strings.TrimSpace(text) != "" { // a blank block is refused
		list = append(list, &block{Type: "text", Text: text})
	}
	return list
}
