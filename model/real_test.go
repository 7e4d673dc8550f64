package model_test

import (
	"errors"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/errand/errand"
	"github.com/errand/errand/internal/testenv"
	"github.com/errand/errand/model"
	"github.com/errand/errand/model/local"
	"github.com/errand/errand/model/ollama"
)

// These tests check the exchange with real servers, not what the model says.
const tinyModel = "HuggingFaceTB/SmolLM2-135M-Instruct"

func requireProgram(t *testing.T, name string) {
	if _, err := exec.LookPath(name); err != nil || testing.Short() {
		testenv.Missing(t, "needs %s on PATH, and no -short", name)
	}
}

// findTinyWeights finds the GGUF file of the imported model. Tests download nothing.
func findTinyWeights(t *testing.T) string {
	cache, _ := os.UserCacheDir()
	blobs, _ := filepath.Glob(filepath.Join(cache, "errand", "models", "smollm2-135m-instruct-*", "imported", "*", "blobs", "*"))
	for _, blob := range blobs {
		if info, err := os.Stat(blob); err == nil && info.Size() > 10<<20 {
			return blob
		}
	}
	testenv.Missing(t, "%v", "needs local/"+tinyModel+" in the cache; run it once")
	return ""
}

// startServer runs a server on a free port until the test ends, and gives its address once the path answers.
func startServer(t *testing.T, ready string, command func(port string) *exec.Cmd) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	_, port, _ := net.SplitHostPort(listener.Addr().String())
	_ = listener.Close()
	cmd := command(port)
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if runtime.GOOS == "windows" || cmd.Process.Signal(os.Interrupt) != nil {
			_ = cmd.Process.Kill()
		}
		_ = cmd.Wait()
	})
	for range 1200 {
		if resp, err := http.Get("http://127.0.0.1:" + port + ready); err == nil {
			if _ = resp.Body.Close(); resp.StatusCode == http.StatusOK {
				return "http://127.0.0.1:" + port
			}
		}
		time.Sleep(100 * time.Millisecond)
	}
	t.Fatal("the server did not start")
	return ""
}

func openReal(t *testing.T, name, base string, window int) *model.Model {
	m, err := model.Open(name, model.Options{APIBase: base, Getenv: env{}.get, Temperature: new(0.0), MaxOutputTokens: 6, ContextWindow: window})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = m.Close() })
	return m
}

func newStoryRequest() *errand.Request {
	return &errand.Request{System: "Be wordy.", Messages: []errand.Message{userMessage("Tell a long story about 武汉.")}}
}

func newOversizedRequest() *errand.Request {
	req := newStoryRequest()
	for range 3 {
		req.Messages = append(req.Messages, errand.Message{Role: errand.RoleAssistant, Text: strings.Repeat("word ", 900)}, userMessage("More."))
	}
	return req
}

func assertRoundTrip(t *testing.T, m *model.Model) {
	req := newStoryRequest()
	reply, notices := generate(t, m, req)
	if reply.Message.Text == "" || reply.Usage.InputTokens < 10 || reply.Usage.OutputTokens == 0 || notices != nil {
		t.Errorf("got %+v, with notices %q", reply, notices)
	}
	// These servers' copies of Responses call every reply complete.
	assertEqual(t, "cut by the output limit", reply.Truncated || strings.Contains(m.Name(), "responses/"), true)

	req.Tools = []errand.ToolSpec{weather}
	req.Messages = append(req.Messages, reply.Message, userMessage("And its weather?"))
	appendWithResults(req, errand.Message{Role: errand.RoleAssistant, Author: "other/m", Calls: []errand.Call{{ID: "f:0", Name: "weather", Args: []byte(`{"city":"Wuhan"}`)}}})
	// The model echoes this, and llama-server sends no input count if a reply begins with part of a character.
	req.Messages[len(req.Messages)-1].Text = "Sunny."
	if next, _ := generate(t, m, req); next.Usage.InputTokens <= reply.Usage.InputTokens {
		t.Errorf("the history did not arrive: %+v", next.Usage)
	}

	partial, err := m.Generate(t.Context(), newStoryRequest(), func(d errand.Delta) bool { return d.Text == "" })
	if err != nil || partial.Message.Text == "" {
		t.Errorf("after stopping: %+v, %v", partial, err)
	}
}

func assertErrorIs(t *testing.T, m *model.Model, req *errand.Request, expected error) {
	t.Helper()
	if _, err := m.Generate(t.Context(), req, nil); !errors.Is(err, expected) {
		t.Errorf("%s: got %v, expected %v", m.Name(), err, expected)
	}
}

func TestRealOllama(t *testing.T) {
	requireProgram(t, "ollama")
	findTinyWeights(t)
	server, err := local.Start(t.Context(), tinyModel, local.Options{})
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = server.Close() }()
	for prefix, path := range map[string]string{"ollama/": "", "openai/": "/v1", "openai/responses/": "/v1", "anthropic/": ""} {
		t.Run(prefix, func(t *testing.T) { assertRoundTrip(t, openReal(t, prefix+server.Model, server.URL+path, 0)) })
	}
	assertErrorIs(t, openReal(t, "ollama/absent", server.URL, 0), newStoryRequest(), ollama.ErrNotPulled)
	name, _, err := model.Default(t.Context(), model.Options{Getenv: env{"OLLAMA_HOST": server.URL}.get})
	assertEqual(t, "error", err, nil)
	assertContains(t, name, "ollama/"+server.Model)
}

func TestRealLocalModel(t *testing.T) {
	requireProgram(t, "ollama")
	findTinyWeights(t)
	m := openReal(t, "local/"+tinyModel, "", 2048)
	reply, _ := generate(t, m, newStoryRequest())
	assertEqual(t, "author", reply.Message.Author, "local/"+tinyModel)
	info, err := m.Describe(t.Context())
	assertEqual(t, "error", err, nil)
	assertEqual(t, "parameters in millions", info.ParameterCount/1e6, 134)
	assertEqual(t, "capabilities", [2]bool{info.NoNativeTools, info.NoUnmarkedReasoning}, [2]bool{false, true})
	assertErrorIs(t, m, newOversizedRequest(), errand.ErrContextFull)
	assertEqual(t, "closing", m.Close(), nil)
	_, err = m.Generate(t.Context(), newStoryRequest(), nil)
	assertErrorContains(t, err, "closed")
}

func TestRealOllamaWithoutToolsTemplate(t *testing.T) {
	requireProgram(t, "ollama")
	home := t.TempDir()
	modelfile := filepath.Join(home, "Modelfile")
	if err := os.WriteFile(modelfile, []byte("FROM "+findTinyWeights(t)+"\nTEMPLATE {{ .Prompt }}\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	var environment []string
	base := startServer(t, "/api/version", func(port string) *exec.Cmd {
		environment = append(os.Environ(), "HOME="+home, "OLLAMA_MODELS="+home, "OLLAMA_NO_CLOUD=1", "OLLAMA_HOST=127.0.0.1:"+port)
		cmd := exec.Command("ollama", "serve")
		cmd.Env = environment
		return cmd
	})
	create := exec.Command("ollama", "create", "plain", "-f", modelfile)
	create.Env = environment
	if out, err := create.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	for prefix, path := range map[string]string{"ollama/": "", "openai/": "/v1", "openai/responses/": "/v1", "anthropic/": ""} {
		assertErrorIs(t, openReal(t, prefix+"plain", base+path, 0), newRequest(), errand.ErrNoNativeTools)
	}
}

func TestRealLlamaServer(t *testing.T) {
	requireProgram(t, "llama-server")
	weights := findTinyWeights(t)
	base := startServer(t, "/health", func(port string) *exec.Cmd {
		return exec.Command("llama-server", "-m", weights, "--host", "127.0.0.1", "--port", port, "-c", "2048", "-t", "1", "--jinja")
	})
	for prefix, path := range map[string]string{"openai/": "/v1", "openai/responses/": "/v1", "anthropic/": ""} {
		t.Run(prefix, func(t *testing.T) {
			m := openReal(t, prefix+"tiny", base+path, 0)
			assertRoundTrip(t, m)
			assertErrorIs(t, m, newOversizedRequest(), errand.ErrContextFull)
		})
	}
}

func TestRealOllamaAnswerSchema(t *testing.T) {
	requireProgram(t, "ollama")
	findTinyWeights(t)
	m, err := model.Open("local/"+tinyModel, model.Options{Getenv: env{}.get, ContextWindow: 2048, MaxOutputTokens: 30})
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = m.Close() }()
	req := newStoryRequest()
	req.AnswerSchema = []byte(`{"type":"object","properties":{"word":{"enum":["only"]}},"required":["word"]}`)
	reply, _ := generate(t, m, req)
	assertEqual(t, "word", parse(reply.Message.Text).text("word"), "only")
}
