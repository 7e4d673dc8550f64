package model_test

import (
	"encoding/json"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/errand/errand"
	"github.com/errand/errand/internal/testenv"
	"github.com/errand/errand/model/anthropic"
	"github.com/errand/errand/model/gemini"
	"github.com/errand/errand/model/ollama"
	"github.com/errand/errand/model/openai"
	"github.com/errand/errand/model/provider"
)

var protocols = []string{"openai-chat", "openai-responses", "anthropic", "gemini", "ollama"} // in the order of dialects

// openProtocol makes a model with its protocol's own package.
func openProtocol(t testing.TB, protocol string, s *mockServer) (m errand.Model) {
	cfg := provider.Config{Model: "m", Tries: 1, HTTPClient: &http.Client{Transport: s}}
	var err error
	switch protocol {
	case "openai-chat":
		m, err = openai.NewChat(cfg, openai.Dialect{})
	case "openai-responses":
		m, err = openai.NewResponses(cfg, openai.Dialect{})
	case "anthropic":
		m, err = anthropic.New(cfg)
	case "gemini":
		m, err = gemini.New(cfg)
	case "ollama":
		m, err = ollama.New(cfg, ollama.Options{})
	}
	if m == nil || err != nil {
		t.Fatal(protocol, err)
	}
	return m
}

type recording struct {
	Protocol string
	Status   int
	Body     string
	Expect   struct {
		Text, Error string
		Calls       []struct {
			Name      string
			Arguments any
		} `json:"tool_calls"`
		Input  int `json:"input_tokens"`
		Output int `json:"output_tokens"`
	}
}

func loadRecordings(t testing.TB) map[string]recording {
	all := map[string]recording{}
	if dir := os.Getenv("ERRAND_TEST_DATA"); dir != "" {
		files, _ := filepath.Glob(filepath.Join(dir, "recordings", "*.json"))
		for _, file := range files {
			var r recording
			data, err := os.ReadFile(file)
			if err != nil || json.Unmarshal(data, &r) != nil {
				t.Fatal("cannot read", file, err)
			}
			all[filepath.Base(file)] = r
		}
	}
	return all
}

func TestRecordings(t *testing.T) {
	all := loadRecordings(t)
	if len(all) == 0 {
		testenv.Missing(t, "ERRAND_TEST_DATA names no directory with recordings")
	}
	for name, r := range all {
		t.Run(name, func(t *testing.T) {
			s, req := newFixedServer(r.Status, r.Body), newRequest()
			m := openProtocol(t, r.Protocol, s)
			reply, err := m.Generate(t.Context(), req, nil)
			switch {
			case r.Expect.Error != "":
				assertErrorContains(t, err, strings.Join(strings.Fields(r.Expect.Error), " "))
			case strings.Contains(r.Body, `"finishReason":"SAFETY"`): // an empty answer would hide the block
				assertErrorContains(t, err, "blocked", "SAFETY")
			case err != nil:
				t.Fatal(err)
			}
			if reply == nil {
				reply = &errand.Reply{}
			}
			assertEqual(t, "text", reply.Message.Text, r.Expect.Text)
			assertEqual(t, "usage", [2]int{reply.Usage.InputTokens, reply.Usage.OutputTokens}, [2]int{r.Expect.Input, r.Expect.Output})
			var got, expected []string
			for _, call := range reply.Message.Calls {
				got = append(got, call.Name, quote(parse(string(call.Args)).v))
			}
			for _, call := range r.Expect.Calls {
				expected = append(expected, call.Name, quote(call.Arguments))
			}
			assertEqual(t, "calls", quote(got), quote(expected))

			if len(expected) > 0 { // whatever was signed goes back with the calls
				appendWithResults(req, reply.Message)
				generate(t, m, req)
				for _, field := range []string{"signature", "thoughtSignature", "thought_signature", "encrypted_content", "data"} {
					if at := strings.LastIndex(r.Body, `"`+field+`":`); at >= 0 {
						var signed string
						_ = json.NewDecoder(strings.NewReader(r.Body[at+len(field)+3:])).Decode(&signed)
						assertContains(t, s.lastBody(), signed)
					}
				}
			}
		})
	}
}

// FuzzReply has each protocol read any answer, and then send what it read back.
func FuzzReply(f *testing.F) {
	for i, d := range dialects {
		f.Add(uint8(i), uint16(200), d.stream(twoCalls))
		f.Add(uint8(i), uint16(200), d.failure)
	}
	for _, r := range loadRecordings(f) {
		for i, protocol := range protocols {
			if protocol == r.Protocol && len(r.Body) < 3000 {
				f.Add(uint8(i), uint16(r.Status), r.Body)
			}
		}
	}
	f.Fuzz(func(t *testing.T, protocol uint8, status uint16, body string) {
		s, req := newFixedServer(min(max(int(status), 200), 599), body), newRequest()
		m := openProtocol(t, protocols[int(protocol)%len(protocols)], s)
		var l deltaRecorder
		reply, err := m.Generate(t.Context(), req, l.emit)
		if err != nil {
			return
		}
		assertEqual(t, "streamed text", l.text, reply.Message.Text)
		for i := range reply.Message.Calls { // as the loop would
			if !json.Valid(reply.Message.Calls[i].Args) {
				reply.Message.Calls[i].Args = []byte("{}")
			}
		}
		if _, err := json.Marshal(reply); err != nil {
			t.Fatal("the reply cannot be logged:", err)
		}
		appendWithResults(req, reply.Message)
		generate(t, m, req)
		assertEqual(t, "the next request is JSON", json.Valid([]byte(s.lastBody())), true)
	})
}
