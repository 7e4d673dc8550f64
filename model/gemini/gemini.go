// Package gemini speaks Google's Gemini API.
package gemini

import (
	"context"
	"net/url"
	"strings"

	"github.com/errand/errand"
	"github.com/errand/errand/model/internal/wire"
	"github.com/errand/errand/model/provider"
)

// DefaultBase is Google's own address.
const DefaultBase = "https://generativelanguage.googleapis.com/v1beta"

const (
	budgetThinking wire.Quirks = wire.FirstOwnQuirk << iota // the model is older than thinking levels
	noSystem
	noCallIDs
)

// A Model is an errand.Model.
type Model struct{ client *wire.Client }

// New makes a model. An address without a path gets /v1beta.
func New(cfg provider.Config) (*Model, error) {
	if base, err := url.Parse(cfg.APIBase); err == nil && base.Host != "" && strings.Trim(base.Path, "/") == "" {
		cfg.APIBase = base.JoinPath("v1beta").String()
	}
	client, err := wire.New(cfg, wire.Protocol{
		Name: "gemini", Provider: "gemini", Base: DefaultBase, List: "contents", KeyHeader: "X-Goog-Api-Key",
		Path: "/models/" + strings.TrimPrefix(cfg.Model, "models/") + ":streamGenerateContent?alt=sse",
		Rules: append([]wire.Rule{
			{Quirk: wire.StaleReasoning, Match: wire.MatchAny("thought signature", "thought_signature")},
			{Quirk: budgetThinking, Match: wire.MatchUnsupported("thinking level", "thinking_level", "thinkinglevel")},
			{Quirk: noSystem, Match: wire.MatchUnsupported("developer instruction")},
			{Quirk: noCallIDs, Match: wire.MatchAny(`unknown name "id"`)},
		}, wire.SettingRules(cfg, "thinking", "budget")...),
		Head: func(system string, tools []errand.ToolSpec, q wire.Quirks) (wire.Object, []any) {
			return encodeHead(cfg, system, tools, q)
		},
		AnswerFormat: func(schema wire.Raw) wire.Object {
			return wire.Object{"generationConfig": wire.Object{"responseMimeType": "application/json", "responseJsonSchema": schema}}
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

type content struct {
	Role  string `json:"role,omitzero"`
	Parts []part `json:"parts"`
}

type part struct {
	Text      string      `json:"text,omitzero"`
	Image     wire.Object `json:"inlineData,omitzero"`
	Call      *function   `json:"functionCall,omitzero"`
	Result    *function   `json:"functionResponse,omitzero"`
	Signature wire.Raw    `json:"thoughtSignature,omitzero"`
}

type function struct {
	ID       string            `json:"id,omitzero"`
	Name     string            `json:"name"`
	Args     wire.Raw          `json:"args,omitzero"`
	Response map[string]string `json:"response,omitzero"`
}

func encodeHead(cfg provider.Config, system string, tools []errand.ToolSpec, q wire.Quirks) (body wire.Object, prefixItems []any) {
	body = wire.Object{}
	if generation := buildGenerationConfig(cfg, q); len(generation) > 0 {
		body["generationConfig"] = generation
	}
	type declaration struct {
		Name        string   `json:"name"`
		Description string   `json:"description"`
		Schema      wire.Raw `json:"parametersJsonSchema"`
	}
	var declarations []declaration
	for _, tool := range tools {
		declarations = append(declarations, declaration{tool.Name, tool.Description, wire.RewriteSchema(tool.Parameters, simplifySchema)})
	}
	if declarations != nil {
		body["tools"] = []wire.Object{{"functionDeclarations": declarations}}
	}
	if prompt := []part{{Text: system}}; system != "" && q.Has(noSystem) {
		prefixItems = []any{&content{"user", prompt}}
	} else if system != "" {
		body["systemInstruction"] = &content{Parts: prompt}
	}
	return body, prefixItems
}

func buildGenerationConfig(cfg provider.Config, q wire.Quirks) wire.Object {
	generation := wire.Object{}
	if cfg.Temperature != nil && !q.Has(wire.NoTemperature) {
		generation["temperature"] = *cfg.Temperature
	}
	if cfg.MaxOutputTokens > 0 {
		generation["maxOutputTokens"] = cfg.MaxOutputTokens
	}
	switch effort := cfg.ReasoningEffort; {
	case effort == "" || q.Has(wire.NoEffort):
	case effort == "none" || q.Has(budgetThinking):
		generation["thinkingConfig"] = wire.Object{"thinkingBudget": wire.ThinkingBudget(effort), "includeThoughts": effort != "none"}
	default:
		generation["thinkingConfig"] = wire.Object{"thinkingLevel": effort, "includeThoughts": true}
	}
	return generation
}

// simplifySchema takes out of a schema what Gemini does not read. The tool executor still validates arguments against the full schema.
func simplifySchema(node wire.Object, _ int) bool {
	value, isConst := node["const"]
	if isConst {
		node["enum"] = []any{value}
	}
	before := len(node)
	for _, keyword := range []string{"const", "$schema", "examples", "discriminator", "format", "exclusiveMinimum", "exclusiveMaximum"} {
		delete(node, keyword)
	}
	return len(node) != before
}

func encodeTurn(t *wire.Turn, q wire.Quirks) []any {
	id := func(id string) string {
		if q.Has(noCallIDs) {
			return ""
		}
		return id
	}
	var reply, results, user []part
	firstCall := true
	for _, p := range t.Parts {
		if p.Call != nil {
			if firstCall && p.Data == nil {
				p.Data = wire.Raw(`"` + wire.NoSignature + `"`)
			}
			firstCall = false
			reply = append(reply, part{Call: &function{ID: id(p.Call.ID), Name: p.Call.Name, Args: p.Call.Args}, Signature: p.Data})
		} else if p.Text != "" {
			reply = append(reply, part{Text: p.Text, Signature: p.Data})
		}
	}
	for _, result := range t.Results {
		key := "output"
		if result.Failed {
			key = "error"
		}
		results = append(results, part{Result: &function{ID: id(result.CallID), Name: result.Tool, Response: map[string]string{key: result.Text}}})
	}
	if t.MoveImagesToUser(); t.UserText != "" {
		user = append(user, part{Text: t.UserText})
	}
	for _, image := range t.UserImages {
		user = append(user, part{Image: wire.Object{"mimeType": image.MediaType, "data": image.Data}})
	}
	// The results have a content of their own, with exactly as many parts as there were calls.
	var items []any
	for _, c := range []content{{"model", reply}, {"user", results}, {"user", user}} {
		if c.Parts != nil {
			items = append(items, &c)
		}
	}
	return items
}
