package model_test

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"testing"

	"github.com/errand/errand"
	"github.com/errand/errand/model"
)

type cityAnswer struct {
	Name string `json:"name" minLength:"1"`
	Area *int   `json:"area"`
}

func TestNativeAnswerSchema(t *testing.T) {
	const (
		strict   = `{"additionalProperties":false,"properties":{"name":{"type":"string"},"area":{"anyOf":[{"type":"integer"},{"type":"null"}]}},"required":["name","area"],"type":"object"}`
		optional = `{"additionalProperties":false,"properties":{"name":{"type":"string"},"area":{"type":"integer"}},"required":["name"],"type":"object"}`
	)
	tools := []errand.Tool{errand.Func("noop", "Does nothing.", func(context.Context, struct{}) (string, error) { return "", nil })}
	for _, c := range []struct {
		name, protocol, path, schema string
		withTools                    bool
	}{
		{"openai/responses/gpt-6.2-sol", "openai/responses/m", "text.format.schema", strict, true},
		{"azure/gpt-6.2-sol", "deepseek/m", "response_format.json_schema.schema", strict, true},
		{"hosted_vllm/m", "deepseek/m", "response_format.json_schema.schema", strict, false},
		{"anthropic/claude-sonnet-5-6", "anthropic/m", "output_config.format.schema", optional, true},
		{"gemini/gemini-flash-latest", "gemini/m", "generationConfig.responseJsonSchema", optional, true},
		{"ollama/m", "ollama/m", "format", optional, false},
		{"deepseek/deepseek-flash", "deepseek/m", "response_format", "", false},
	} {
		for _, tools := range [][]errand.Tool{nil, tools} {
			s := newFixedServer(200, findDialect(c.protocol).stream(textScript(`{"name":"Oslo","area":null}`)))
			m := open(t, c.name, s, model.Options{APIBase: "http://server.test"})
			answer, _, err := errand.RunAs[cityAnswer](t.Context(), &errand.Agent{Model: m, Tools: tools}, "task")
			assertEqual(t, "error", err, nil)
			assertEqual(t, "answer", answer, cityAnswer{Name: "Oslo"})
			isSent := c.schema != "" && (tools == nil || c.withTools)
			assertEqual(t, c.name+" has "+c.path, parse(s.lastBody()).has(c.path), isSent)
			if isSent {
				assertContains(t, s.lastBody(), c.schema)
			}
		}
	}
}

func TestAnswerSchemaRejected(t *testing.T) {
	s := &mockServer{handler: func(_ *http.Request, body string) *http.Response {
		if strings.Contains(body, "response_format") {
			return respond(400, "This feature is unavailable.")
		}
		return respond(200, dialects[0].stream(textScript(`{"name":""}`)))
	}}
	_, _, err := errand.RunAs[cityAnswer](t.Context(), &errand.Agent{Model: open(t, "hosted_vllm/m", s, model.Options{}), MaxSteps: 2}, "task")
	assertEqual(t, "is ErrLimit", errors.Is(err, errand.ErrLimit), true)
	assertEqual(t, "requests with the schema", strings.Count(strings.Join(s.bodies, ""), "response_format"), 1)
}

func TestAnswerSchemaOutsideSubset(t *testing.T) {
	for _, schema := range []string{
		`{"type":"array","items":{"type":"string"}}`,
		`{"type":"object","additionalProperties":{"type":"string"}}`,
		`{"type":"object","properties":{"any":true}}`,
		`{"type":"object","properties":{"map":{"type":"object"}}}`,
		`{"type":"object","properties":{},"required":["unlisted"]}`,
		`{"type":"object","properties":{"a":{"anyOf":[{"type":"string"},{"type":"object","properties":{"b":{"type":"string"}}}]}},"required":["a"]}`,
	} {
		s := newFixedServer(200, dialects[0].stream(textScript("ok")))
		generate(t, open(t, "hosted_vllm/m", s, model.Options{}), &errand.Request{Messages: newRequest().Messages, AnswerSchema: []byte(schema)})
		assertContains(t, s.lastBody(), "!response_format")
	}
}
