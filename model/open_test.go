package model_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/errand/errand/model"
	"github.com/errand/errand/model/ollama"
)

// describeRequest opens a model and says where its request goes, with which key and model id, and then the error.
func describeRequest(t *testing.T, name string, real env, o model.Options) string {
	s := newFixedServer(401, "no")
	o.Getenv, o.HTTPClient = real.get, &http.Client{Transport: s}
	m, err := model.Open(name, o)
	if err != nil {
		return err.Error()
	}
	_, err = m.Generate(t.Context(), newRequest(), nil)
	again, _ := model.Open(m.Name(), o)
	assertEqual(t, "name when opened again", again.Name(), m.Name())
	h := s.requests[0].Header
	return fmt.Sprintf("%s [%s] %s; %v", s.requests[0].URL, h.Get("Authorization")+h.Get("X-Api-Key")+h.Get("Api-Key")+h.Get("X-Goog-Api-Key"),
		parse(s.lastBody()).text("model"), err)
}

func TestOpen(t *testing.T) {
	home := t.TempDir()
	if err := os.WriteFile(filepath.Join(home, "token"), []byte("login\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	type options = model.Options
	openai, proxy := env{"OPENAI_API_KEY": "real"}, env{"OPENAI_BASE_URL": "http://proxy.test/v1/"}
	for _, c := range []struct {
		name     string
		real     env
		o        options
		expected string
	}{
		{"deepseek/deepseek-flash", env{"DEEPSEEK_API_KEY": " k\n"}, options{}, "https://api.deepseek.com/chat/completions [Bearer k] deepseek-flash"},
		{"deepseek/x", openai, options{}, "deepseek needs an API key: set DEEPSEEK_API_KEY"},
		{"deepseek/x", nil, options{DotEnv: env{"DEEPSEEK_API_KEY": "k"}}, "check the key in DEEPSEEK_API_KEY in .env"},
		{"deepseek/x", nil, options{APIKey: "密钥"}, "not ASCII"},
		{"deepseek/x", nil, options{APIBase: "api.deepseek.com"}, "starts with http"},
		{"deepsek/x", nil, options{}, "did you mean deepseek/x?"},
		{"Qwen/Qwen3-8B", nil, options{}, "huggingface/Qwen/Qwen3-8B"},
		{"deepseek-r1:8b", nil, options{}, "ollama/deepseek-r1:8b"},
		{"groq/", nil, options{}, "names no model"},
		{"gpt-4o", openai, options{}, "https://api.openai.com/v1/responses [Bearer real] gpt-4o"},
		{"openai/a/b", proxy, options{}, "http://proxy.test/v1/chat/completions [] a/b"},
		{"openai/responses/x", proxy, options{}, "http://proxy.test/v1/responses [] x"},
		{"openai/x", openai, options{APIBase: "http://mine.test/v1/chat/completions"}, "http://mine.test/v1/chat/completions [Bearer real]"},
		{"openai/x", env{"OPENAI_API_KEY": "real", "FIREWORKS_API_KEY": "fw"}, options{APIBase: "https://api.fireworks.ai/inference/v1"}, "[Bearer fw]"},
		{"openai/x", openai, options{DotEnv: env{"OPENAI_API_KEY": "file"}}, "[Bearer real]"},
		{"openai/x", openai, options{DotEnv: proxy}, "[] x; openai/x: no (HTTP 401); OPENAI_API_KEY is not sent to the address in OPENAI_BASE_URL"},
		{"openai/x", openai, options{DotEnv: env{"OPENAI_BASE_URL": "http://proxy.test", "OPENAI_API_KEY": "file"}}, "[Bearer file]"},
		{"openai/x", openai, options{DotEnv: env{"OPENAI_BASE_URL": "https://api.openai.com/v1"}}, "[Bearer real]"},
		{"openai/x", openai, options{DotEnv: env{"OPENAI_BASE_URL": "http://api.openai.com/v1"}}, "[]"},
		{"openai/x", openai, options{DotEnv: env{"OPENAI_BASE_URL": "https://api.deepseek.com"}}, "deepseek.com/chat/completions []"},
		{"openai/x", nil, options{APIKey: "flag", DotEnv: proxy}, "openai: the API key is not sent"},
		{"openai/x", nil, options{Headers: env{"X-Auth": "mine"}, DotEnv: proxy}, "the header X-Auth is not sent"},
		{"ollama/x", env{"OLLAMA_API_KEY": "k"}, options{DotEnv: env{"OLLAMA_HOST": "box"}}, "http://box:11434/api/chat []"},
		{"claude-x", env{"ANTHROPIC_API_KEY": "k"}, options{}, "https://api.anthropic.com/v1/messages [k] claude-x"},
		{"anthropic/x", env{"ANTHROPIC_AUTH_TOKEN": "k", "ANTHROPIC_BASE_URL": "http://a.test/v1"}, options{}, "http://a.test/v1/messages [Bearer k]"},
		{"gemini/x", env{"GOOGLE_API_KEY": "k", "GEMINI_API_KEY": "other"}, options{}, "googleapis.com/v1beta/models/x:streamGenerateContent?alt=sse [k]"},
		{"huggingface/a/b", env{"HF_TOKEN": "k"}, options{HFProvider: "groq"}, "https://router.huggingface.co/v1/chat/completions [Bearer k] a/b:groq"},
		{"huggingface/together/a/b", env{"HF_HOME": home}, options{}, "[Bearer login] a/b:together"},
		{"huggingface/a/b", env{"HF_HOME": home}, options{DotEnv: env{"HF_API_BASE": "http://a.test"}}, "[]"},
		{"huggingface/a/b", nil, options{}, "set HF_TOKEN"},
		{"fireworks/x", nil, options{APIKey: "k"}, "] accounts/fireworks/models/x"},
		{"azure/d", env{"AZURE_API_KEY": "k", "AZURE_API_BASE": "https://r.test/"}, options{}, "https://r.test/openai/v1/chat/completions [k] d"},
		{"azure/d", nil, options{APIKey: "k", APIBase: "https://r.test/openai/deployments/d?api-version=1"}, "/d/chat/completions?api-version=1 [k]"},
		{"azure/d", env{"AZURE_API_KEY": "k"}, options{}, "set AZURE_OPENAI_ENDPOINT"},
		{"hosted_vllm/x", openai, options{}, "http://localhost:8000/v1/chat/completions [] x"},
		{"ollama_chat/x:1b", nil, options{}, "http://127.0.0.1:11434/api/chat [] x:1b; ollama/x:1b"},
		{"ollama/x", env{"OLLAMA_HOST": "0.0.0.0:99"}, options{}, "http://127.0.0.1:99/api/chat"},
		{"ollama/x", env{"OLLAMA_HOST": "::"}, options{}, "http://[::1]:11434/api/chat"},
		{"ollama/x", env{"OLLAMA_HOST": "http://box/llm/"}, options{}, "http://box/llm/api/chat"},
		{"ollama/x", env{"OLLAMA_HOST": "ollama.com", "OLLAMA_API_KEY": "k"}, options{}, "https://ollama.com/api/chat [Bearer k]"},
		{"ollama/x", nil, options{APIBase: "http://localhost:11434/v1"}, "http://localhost:11434/api/chat"},
		{"ollama/x", nil, options{Headers: env{"X-A": "a\r\nb: c"}}, "line break"},
		{"local/x/y", nil, options{ExtraBody: map[string]any{"messages": 1}}, "holds the conversation"},
	} {
		assertContains(t, describeRequest(t, c.name, c.real, c.o), c.expected)
	}
}

func TestSmolagentFlags(t *testing.T) {
	for flags, expected := range map[model.Smolagent]string{
		{}: "huggingface/Qwen/Qwen3.8-27B",
		{ModelType: "HfApiModel", ModelID: "a/b", Provider: "together"}:        "huggingface/a/b:together",
		{ModelType: "OpenAIModel", ModelID: "gpt-4o"}:                          "openai/gpt-4o",
		{ModelType: "OpenAIServerModel", ModelID: "accounts/f/models/x"}:       "fireworks_ai/accounts/f/models/x",
		{ModelType: "OpenAIModel", ModelID: "accounts/x", APIBase: "http://a"}: "openai/accounts/x",
		{ModelType: "LiteLLMModel", ModelID: "claude-x"}:                       "anthropic/claude-x",
		{ModelType: "LiteLLMModel", ModelID: "ollama_chat/llama3.1"}:           "ollama/llama3.1",
		{ModelType: "LiteLLMModel", ModelID: "alias", APIBase: "http://a"}:     "openai/alias",
		{ModelType: "TransformersModel", ModelID: "a/b"}:                       "local/a/b",
		{ModelType: "TransformersModel"}:                                       "needs --model-id",
		{ModelType: "Other"}:                                                   "unknown model type",
	} {
		if got, err := flags.Name(); err != nil {
			assertErrorContains(t, err, expected)
		} else {
			assertEqual(t, fmt.Sprint(flags), got, expected)
		}
	}
}

// newMockOllama mocks an Ollama that has some models, and can pull any.
func newMockOllama(models map[string]string) *http.Client {
	return &http.Client{Transport: roundTrip(func(r *http.Request) *http.Response {
		if r.URL.Path == "/api/tags" {
			var list []map[string]string
			for name := range models {
				list = append(list, map[string]string{"name": name})
			}
			return respond(200, `{"models":`+quote(list)+`}`)
		}
		body, _ := io.ReadAll(r.Body)
		name := parse(string(body)).text("model")
		switch {
		case r.URL.Path == "/api/pull":
			models[name] = "{}"
			return respond(200, `{"digest":"a","total":8,"completed":4} {"digest":"a","total":8,"completed":8} {"digest":"b","total":2,"completed":2} {"status":"success"}`)
		case models[name] == "":
			return respond(404, `{"error":"model '`+name+`' not found"}`)
		case r.URL.Path == "/api/show":
			return respond(200, models[name])
		}
		return respond(200, findDialect("ollama/m").stream(textScript(parse(string(body)).text("options.num_ctx"))))
	})}
}

func TestDefault(t *testing.T) {
	embedding := env{"bge": `{"capabilities":["embedding"]}`}
	for _, c := range []struct {
		real     env
		o        model.Options
		expected string
	}{
		{env{"OPENAI_API_KEY": "k"}, model.Options{DotEnv: env{"ERRAND_MODEL": "groq/x"}}, "groq/x: ERRAND_MODEL in .env"},
		{env{"HF_TOKEN": "k", "DEEPSEEK_API_KEY": "k"}, model.Options{DotEnv: env{"OPENAI_API_KEY": "k"}}, "deepseek/deepseek-flash: DEEPSEEK_API_KEY is set"},
		{env{"OPENAI_API_KEY": "k"}, model.Options{APIKey: "whose"}, "but no model"},
		{nil, model.Options{HTTPClient: newMockOllama(env{"bge": embedding["bge"], "chat": `{"capabilities":["completion"]}`})}, "ollama/chat: "},
		{nil, model.Options{HTTPClient: newMockOllama(embedding)}, "ollama pull qwen3:4b-instruct"},
		{nil, model.Options{HTTPClient: newMockOllama(embedding), Pull: func(context.Context, string) bool { return true }}, model.SuggestedModel + ": "},
		{nil, model.Options{HTTPClient: &http.Client{Transport: newFixedServer(502, "")}}, "Ollama does not answer"},
	} {
		c.o.Getenv = c.real.get
		name, reason, err := model.Default(t.Context(), c.o)
		assertContains(t, fmt.Sprintf("%s: %s %v", name, reason, err), c.expected)
	}
}

func TestOllamaWindow(t *testing.T) {
	trained := func(n int, more string) string {
		return fmt.Sprintf(`{%s"model_info":{"general.architecture":"a","a.context_length":%d}}`, more, n)
	}
	for _, c := range []struct {
		show                string
		requested, expected int
	}{
		{trained(8192, ""), 0, 8192},
		{trained(262144, ""), 0, 16384},
		{trained(262144, `"parameters":"stop \"x\"\nnum_ctx   40000",`), 0, 40000},
		{trained(262144, `"remote_host":"https://ollama.com",`), 0, 262144},
		{trained(262144, ""), 64000, 64000},
		{trained(8192, ""), 64000, 8192},
	} {
		m, _ := model.Open("ollama/m", model.Options{Getenv: env{}.get, HTTPClient: newMockOllama(env{"m": c.show}), ContextWindow: c.requested})
		reply, _ := generate(t, m, newRequest())
		assertEqual(t, "num_ctx", reply.Message.Text, fmt.Sprint(c.expected))
		assertEqual(t, "window", reply.ContextWindow, c.expected)
	}
}

func TestOllamaRepeatPenalty(t *testing.T) {
	for show, expected := range map[string]string{
		`{"model_info":{}}`: "1",
		`{"model_info":{},"parameters":"repeat_penalty    1.05"}`: "",
		`{"model_info":{},"remote_host":"https://ollama.com"}`:    "",
		`{}`: "",
	} {
		var actual string
		client := &http.Client{Transport: roundTrip(func(r *http.Request) *http.Response {
			if r.URL.Path == "/api/show" {
				return respond(200, show)
			}
			body, _ := io.ReadAll(r.Body)
			actual = parse(string(body)).text("options.repeat_penalty")
			return respond(200, findDialect("ollama/m").stream(textScript("Hello")))
		})}
		m, _ := model.Open("ollama/m", model.Options{Getenv: env{}.get, HTTPClient: client})
		generate(t, m, newRequest())
		assertEqual(t, show, actual, expected)
	}
}

func TestOllamaPullConsent(t *testing.T) {
	var approved bool
	var progress []string
	m, _ := model.Open("ollama/m", model.Options{Getenv: env{}.get, HTTPClient: newMockOllama(env{}),
		Pull:     func(context.Context, string) bool { return approved },
		Progress: func(_ string, done, total int64) { progress = append(progress, fmt.Sprint(done, "/", total)) }})
	err := m.Prepare(t.Context())
	assertErrorContains(t, err, "`ollama pull m`")
	assertEqual(t, "is ErrNotPulled", errors.Is(err, ollama.ErrNotPulled), true)
	approved = true
	generate(t, m, newRequest())
	assertEqual(t, "progress", strings.Join(progress, " "), "4/8 8/8 10/10")
}

func TestProviderDocs(t *testing.T) {
	docs, err := os.ReadFile("../docs/models.md")
	if err != nil {
		t.Fatal(err)
	}
	for _, p := range model.Providers() {
		for _, word := range append(append([]string{p.Name + "/", p.DefaultModel}, p.KeyVars...), p.BaseVars...) {
			if !strings.Contains(string(docs), word) {
				t.Errorf("docs/models.md lacks %s", word)
			}
		}
	}
}
