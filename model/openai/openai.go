// Package openai speaks OpenAI's Chat Completions and Responses APIs, to OpenAI or any compatible server.
package openai

import (
	"context"

	"github.com/errand/errand"
	"github.com/errand/errand/model/internal/wire"
	"github.com/errand/errand/model/provider"
)

// DefaultBase is OpenAI's own address.
const DefaultBase = "https://api.openai.com/v1"

// A Dialect holds what is known of a compatible server beforehand. The zero value suits most,
// and the model learns the first four from a server's refusals, at the cost of one request each.
type Dialect struct {
	MaxCompletionTokens bool // the output limit has that name, not max_tokens
	NoStreamOptions     bool // stream_options is refused
	StrictTurns         bool // call ids are nine letters or digits, and the user cannot speak right after a tool
	NeedsReasoning      bool // every assistant message has reasoning_content, if only ""

	ReasoningOff   map[string]any // body fields to send for the reasoning effort "none"
	NoAnswerSchema bool           // response_format takes no JSON Schema
	StatesCost     bool           // usage.cost is the request's cost in US dollars
	KeyHeader      string         // takes the key in place of Authorization
}

const (
	useMaxCompletionTokens wire.Quirks = wire.FirstOwnQuirk << iota
	useMaxTokens
	noStreamOptions
	noStream
	noSystemRole
	noUserAfterTool
	needsReasoning
	needsSignature
	noReasoningInHistory
	noReasoningWithTools
	noEncryptedReasoning
	noSummary
)

// A Model is an errand.Model.
type Model struct{ client *wire.Client }

func newModel(cfg provider.Config, d Dialect, p wire.Protocol) (*Model, error) {
	p.Provider, p.Base, p.KeyHeader, p.OwnIDs = "openai", DefaultBase, d.KeyHeader, true
	if p.RequiresAllProperties = true; d.NoAnswerSchema {
		p.AnswerFormat = nil
	}
	p.Rules = append(p.Rules, wire.SettingRules(cfg, "reasoning", "thinking")...)
	p.Rules = append(p.Rules, wire.Rule{Quirk: noStream, Match: wire.MatchUnsupported("'stream'", "to stream", "streaming"),
		Notice: "refuses to stream; its replies will come whole"})
	client, err := wire.New(cfg, p)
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

// buildCommonFields are those that both APIs have.
func buildCommonFields(cfg provider.Config, q wire.Quirks) wire.Object {
	body := wire.Object{"model": cfg.Model, "stream": !q.Has(noStream)}
	if cfg.Temperature != nil && !q.Has(wire.NoTemperature) {
		body["temperature"] = *cfg.Temperature
	}
	return body
}
