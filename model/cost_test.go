package model_test

import (
	"testing"

	"github.com/errand/errand"
	"github.com/errand/errand/model"
)

func TestReplyCost(t *testing.T) {
	const (
		messages  = `{"type":"message","content":[{"type":"text","text":"ok"}],"usage":{"input_tokens":100,"cache_read_input_tokens":600,"cache_creation_input_tokens":300,"output_tokens":100}}`
		responses = `{"output":[{"type":"message","content":[{"text":"ok"}]}],"usage":{"input_tokens":1000,"output_tokens":100,"input_tokens_details":{"cached_tokens":600,"cache_write_tokens":300}}}`
		chat      = `{"choices":[{"message":{"content":"ok"}}],"usage":{"prompt_tokens":1000,"completion_tokens":100,"prompt_tokens_details":{"cached_tokens":600,"cache_write_tokens":300},` +
			`"cost":0.5,"is_byok":true,"cost_details":{"upstream_inference_cost":2}}}`
	)
	listed := errand.Cost{USD: 0.00201, Known: true}
	for _, c := range []struct {
		name, body string
		options    model.Options
		cost       errand.Cost
		window     int
	}{
		{"anthropic/claude-sonnet-5-6", messages, model.Options{}, listed, 1_000_000},
		{"openai/responses/gpt-6.2-sol", responses, model.Options{ContextWindow: 9000}, listed, 9000},
		{"openai/gpt-6.2-sol", chat, model.Options{APIBase: "http://server.test"}, listed, 922_000},
		{"openai/gpt-6.2-sol", responses, model.Options{Price: &errand.Price{Input: 1, Output: 5}}, errand.Cost{USD: 0.0015, Known: true}, 922_000},
		{"openai/test", chat, model.Options{APIBase: "http://server.test"}, errand.Cost{}, 0},
		{"openrouter/test", chat, model.Options{}, errand.Cost{USD: 2.5, Known: true}, 0},
	} {
		m := open(t, c.name, newFixedServer(200, c.body), c.options)
		result, err := (&errand.Agent{Model: m}).Run(t.Context(), "task")
		assertEqual(t, "error", err, nil)
		assertEqual(t, c.name, result.Usage, errand.Usage{InputTokens: 1000, OutputTokens: 100, CachedTokens: 600, CacheWriteTokens: 300, Cost: c.cost})
		reply, _ := generate(t, m, newRequest())
		assertEqual(t, c.name+" window", reply.ContextWindow, c.window)
	}
}

func TestDefaultModelsInCatalog(t *testing.T) {
	for _, p := range model.Providers() {
		if p.DefaultModel == "" || p.Name == "openrouter" || p.Name == "huggingface" { // routers have no fixed price
			continue
		}
		info := describeModel(t, open(t, p.Name+"/"+p.DefaultModel, nil, model.Options{APIBase: "http://server.test"}))
		if !info.Capable || info.Price == nil {
			t.Errorf("got %+v", info)
		}
	}
}
