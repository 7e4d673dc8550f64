package model_test

import (
	"context"
	"errors"
	"net/http"
	"testing"

	"github.com/errand/errand"
	"github.com/errand/errand/model"
	"github.com/errand/errand/model/ollama"
)

func describeModel(t *testing.T, m errand.Model) errand.ModelInfo {
	t.Helper()
	info, err := m.(errand.Describer).Describe(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	return info
}

func TestDescribeHosted(t *testing.T) {
	for _, c := range []struct {
		name, base string
		capable    bool
	}{
		{"openai/test", "", true},
		{"openai/test", "https://api.openai.com/v1", true},
		{"openai/test", "http://server.test/v1", false},
		{"anthropic/test", "http://server.test", false},
		{"deepseek/test", "", true},
		{"groq/test", "", false},
	} {
		s := newFixedServer(500, "")
		m := open(t, c.name, s, model.Options{APIBase: c.base})
		for _, wrapped := range []errand.Model{m, model.Throttle(m, 1), model.Fallback(m, errand.ModelFunc(nil))} {
			assertEqual(t, c.name+" at "+c.base, describeModel(t, wrapped), errand.ModelInfo{Name: c.name, Capable: c.capable})
		}
		assertEqual(t, "request count", len(s.requests), 0)
	}
}

func TestDescribeOllama(t *testing.T) {
	for body, expected := range map[string]errand.ModelInfo{
		`{}`: {},
		`{"capabilities":["completion"],"model_info":{"general.parameter_count":134515008}}`: {ParameterCount: 134515008, NoNativeTools: true, NoImages: true, NoUnmarkedReasoning: true},
		`{"capabilities":["completion","tools","thinking","vision"]}`:                        {},
		`{"capabilities":["completion","tools"],"template":"assistant <think>"}`:             {NoImages: true},
	} {
		requestCount := 0
		m := open(t, "ollama/m", roundTrip(func(*http.Request) *http.Response {
			requestCount++
			return respond(200, body)
		}), model.Options{})
		expected.Name = "ollama/m"
		for range 2 {
			assertEqual(t, body, describeModel(t, m), expected)
		}
		assertEqual(t, "request count", requestCount, 1)
	}
}

func TestDescribeMissingModel(t *testing.T) {
	promptCount := 0
	missing := open(t, "ollama/m", roundTrip(func(*http.Request) *http.Response { return respond(404, `{"error":"model 'm' not found"}`) }),
		model.Options{Pull: func(context.Context, string) bool { promptCount++; return false }})
	m := model.Fallback(missing, open(t, "groq/m", newFixedServer(500, ""), model.Options{}))
	assertEqual(t, "name", describeModel(t, m).Name, "groq/m")
	_, err := missing.Generate(t.Context(), newRequest(), nil)
	assertEqual(t, "is ErrNotPulled", errors.Is(err, ollama.ErrNotPulled), true)
	assertEqual(t, "prompt count", promptCount, 1)
}
