package model_test

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"github.com/errand/errand"
	"github.com/errand/errand/model"
)

// forEachProtocol runs a test for each protocol, on a fake clock.
func forEachProtocol(t *testing.T, test func(t *testing.T, d dialect)) {
	for _, d := range dialects {
		t.Run(d.name, func(t *testing.T) { synctest.Test(t, func(t *testing.T) { test(t, d) }) })
	}
}

var twoCalls = script{reasoning: "two cities", fragments: []string{"我", "查", "一下", " \"<\\>\"\n"},
	calls: []string{`weather {"city":"武汉"}`, `weather {"city":"Oslo"}`}}

func lastTranscript(t *testing.T, d dialect, s *mockServer) string {
	t.Helper()
	lines, err := d.transcript(s.requests[len(s.requests)-1], s.lastBody())
	if err != nil {
		t.Fatal(err)
	}
	return strings.Join(lines, "|")
}

func appendWithResults(req *errand.Request, m errand.Message) {
	req.Messages = append(req.Messages, m)
	for _, call := range m.Calls {
		req.Messages = append(req.Messages, toolResult(call, "晴"))
	}
}

func TestRoundTrip(t *testing.T) {
	forEachProtocol(t, func(t *testing.T, d dialect) {
		s, req := d.newStrictServer(twoCalls), newRequest()
		m := open(t, d.name, s, model.Options{})
		reply, _ := generate(t, m, req)
		assertEqual(t, "text", reply.Message.Text, strings.Join(twoCalls.fragments, ""))
		assertEqual(t, "reasoning", reply.Message.Reasoning, "two cities")
		assertEqual(t, "calls", formatCalls(reply.Message), strings.Join(twoCalls.calls, "; "))
		assertEqual(t, "author", reply.Message.Author, d.name)
		assertEqual(t, "usage", [2]int{reply.Usage.InputTokens, reply.Usage.OutputTokens}, [2]int{11, 7})
		assertContains(t, strings.ToLower(s.lastBody()), "武汉", "!temperature", "!effort", "!think", "!stop", "!tool_choice")

		reply.Message.Text, reply.Message.Calls[1].Args = "Repaired.", []byte(`{"city":"Bergen"}`)
		appendWithResults(req, reply.Message)
		generate(t, m, req)
		assertEqual(t, "second request", lastTranscript(t, d, s), "tool: weather|system: Be brief.|user: 武汉的天气?|reasoning: two cities|"+
			`assistant: Repaired.|call: weather {"city":"武汉"}|call: weather {"city":"Bergen"}|result: 晴|result: 晴`)
	})
}

func TestProviderSwitch(t *testing.T) {
	forEachProtocol(t, func(t *testing.T, to dialect) {
		for _, from := range dialects {
			req := newRequest()
			reply, _ := generate(t, open(t, from.name, from.newStrictServer(twoCalls), model.Options{}), req)
			if from.name == to.name {
				reply.Message.Author += "-older"
			}
			reply.Message.Calls[0].ID = "functions.weather:0"
			appendWithResults(req, reply.Message)
			s := to.newStrictServer(textScript("ok"))
			generate(t, open(t, to.name, s, model.Options{}), req)
			assertContains(t, lastTranscript(t, to, s), "call: weather", "result: 晴|result: 晴")
			assertContains(t, s.lastBody(), "!two cities")
		}
	})
}

func TestHistoryNormalization(t *testing.T) {
	forEachProtocol(t, func(t *testing.T, d dialect) {
		png := func(data string) []errand.Image { return []errand.Image{{MediaType: "image/png", Data: []byte(data)}} }
		a, b := errand.Call{ID: "a", Name: "weather", Args: []byte(`{}`)}, errand.Call{ID: strings.Repeat("b", 99), Name: "weather", Args: []byte(`{}`)}
		req, s := newRequest(), d.newStrictServer(textScript("ok"))
		req.Messages = []errand.Message{
			{Role: errand.RoleUser, Text: "one", Images: png("one")},
			{Role: errand.RoleAssistant, Text: " \n", Reasoning: "nothing came of it", Author: d.name},
			userMessage("two \xff"),
			{Role: errand.RoleAssistant, Text: "\n", Calls: []errand.Call{a, b}},
			{Role: errand.RoleTool, CallID: a.ID, Tool: a.Name, Images: png("two")},
			{Role: errand.RoleTool, CallID: b.ID, Tool: b.Name, Text: "broke", Failed: true},
			userMessage("three"), userMessage("four"),
		}
		generate(t, open(t, d.name, s, model.Options{}), req)
		assertContains(t, lastTranscript(t, d, s), "user: one\n\ntwo \uFFFD", "image: b25l", "image: dHdv", "result: broke", "three\n\nfour")
	})
}

func TestToolNameRoundTrip(t *testing.T) {
	forEachProtocol(t, func(t *testing.T, d dialect) {
		req := newRequest()
		req.Tools = []errand.ToolSpec{{Name: "天气"}, {Name: "新闻"}}
		s := &mockServer{handler: func(r *http.Request, body string) *http.Response {
			lines, err := d.transcript(r, body)
			assertEqual(t, "error", err, nil)
			return respond(200, d.stream(script{calls: []string{strings.TrimPrefix(lines[1], "tool: ") + " {}"}}))
		}}
		reply, _ := generate(t, open(t, d.name, s, model.Options{}), req)
		assertEqual(t, "calls", formatCalls(reply.Message), "新闻 {}")
	})
}

func TestCacheInvalidation(t *testing.T) {
	forEachProtocol(t, func(t *testing.T, d dialect) {
		s, req := d.newStrictServer(twoCalls), newRequest()
		m := open(t, d.name, s, model.Options{})
		first, _ := generate(t, m, req)
		for i, change := range []func(){
			func() { appendWithResults(req, first.Message) },
			func() { appendWithResults(req, first.Message) },
			func() { req.Messages = append(req.Messages, userMessage("last call")) },
			func() { req.Messages = req.Messages[:len(req.Messages)-1] },
			func() { req.Messages[1].Calls[0].Args = []byte(`{"city":"Lima"}`) },
			func() { req.Messages[2].Text = "cut" },
			func() { req.Tools = append(req.Tools, errand.ToolSpec{Name: "more"}) },
			func() { req.Tools[1].Description = "Does more." },
			func() { req.System = "" },
			func() { req.Messages = slices.Replace(req.Messages, 1, 4, userMessage("summary")) },
		} {
			change()
			generate(t, m, req)
			cached, fresh := s.lastBody(), *req
			fresh.Cache = nil
			generate(t, m, &fresh)
			if cached != s.lastBody() {
				t.Errorf("after change %d:\ncached %s\n fresh %s", i, cached, s.lastBody())
			}
		}
	})
}

func TestTruncatedReply(t *testing.T) {
	forEachProtocol(t, func(t *testing.T, d dialect) {
		reply, _ := generate(t, open(t, d.name, d.newStrictServer(script{fragments: []string{"The"}, truncated: true}), model.Options{}), newRequest())
		assertEqual(t, "truncated", reply.Truncated, true)
	})
}

func TestEmitStop(t *testing.T) {
	forEachProtocol(t, func(t *testing.T, d dialect) {
		reply, err := open(t, d.name, d.newStrictServer(twoCalls), model.Options{}).Generate(t.Context(), newRequest(), func(d errand.Delta) bool { return d.Text != "查" })
		if err != nil {
			t.Fatal(err)
		}
		assertEqual(t, "text", reply.Message.Text, "我查")
		assertEqual(t, "calls", formatCalls(reply.Message), "")
		assertEqual(t, "usage", reply.Usage, errand.Usage{})
	})
}

func TestTruncatedStream(t *testing.T) {
	forEachProtocol(t, func(t *testing.T, d dialect) {
		whole := d.stream(twoCalls)
		for n := range len(whole) {
			reply, err := open(t, d.name, newFixedServer(200, whole[:n]), model.Options{Tries: 1}).Generate(t.Context(), newRequest(), nil)
			if e, _ := errors.AsType[*model.Error](err); e != nil && e.Transient {
				continue
			}
			if err != nil || formatCalls(reply.Message) != strings.Join(twoCalls.calls, "; ") {
				t.Fatalf("cut after %q: %+v, %v", whole[:n], reply, err)
			}
		}
	})
}

// blockingReader is a body that ends only with its request.
type blockingReader struct{ ctx context.Context }

func (s blockingReader) Read([]byte) (int, error) {
	<-s.ctx.Done()
	return 0, s.ctx.Err()
}

func respondThenRead(start string, rest io.Reader) *http.Response {
	resp := respond(200, "")
	resp.Body = io.NopCloser(io.MultiReader(strings.NewReader(start), rest))
	return resp
}

func TestTransientErrorRetry(t *testing.T) {
	forEachProtocol(t, func(t *testing.T, d dialect) {
		events := d.write(textScript("lost"))
		begun := strings.Join(events[:len(events)-1], "")
		s := &mockServer{}
		s.handler = func(r *http.Request, _ string) *http.Response {
			return []*http.Response{
				respond(429, `{"error":{"message":"slow down"}}`, "Retry-After", "30"),
				respond(529, "<html>overloaded</html>"),
				respond(200, begun+d.failure),
				respondThenRead(begun, iotest.ErrReader(errors.New("connection reset"))),
				respondThenRead(begun, blockingReader{r.Context()}),
				respondThenRead("", iotest.OneByteReader(strings.NewReader(d.stream(textScript("找", "到"))))),
			}[len(s.requests)-1]
		}
		reply, notices := generate(t, open(t, d.name, s, model.Options{Tries: 6, Timeout: time.Minute}), newRequest())
		assertEqual(t, "text", reply.Message.Text, "找到")
		assertEqual(t, "notices", len(notices), 5)
		assertContains(t, strings.Join(notices, "\n"), "slow down (HTTP 429); try 2 of 6 in 3", "529", "upstream down", "connection reset", "no data from the server for 1m")
	})
}

func TestSlowConsumer(t *testing.T) {
	forEachProtocol(t, func(t *testing.T, d dialect) {
		s := &mockServer{handler: func(r *http.Request, _ string) *http.Response {
			return respondThenRead("", iotest.OneByteReader(strings.NewReader(d.stream(textScript("a", "b")))))
		}}
		_, err := open(t, d.name, s, model.Options{Timeout: time.Second}).Generate(t.Context(), newRequest(), func(errand.Delta) bool {
			time.Sleep(time.Minute)
			assertEqual(t, "request's state", s.requests[0].Context().Err(), nil)
			return true
		})
		assertEqual(t, "error", err, nil)
	})
}

func TestCancellation(t *testing.T) {
	forEachProtocol(t, func(t *testing.T, d dialect) {
		hangs := &mockServer{handler: func(r *http.Request, _ string) *http.Response {
			return respondThenRead("", blockingReader{r.Context()})
		}}
		for _, s := range []*mockServer{hangs, newFixedServer(503, "", "Retry-After", "60")} {
			ctx, cancel := context.WithTimeout(t.Context(), time.Second)
			_, err := open(t, d.name, s, model.Options{}).Generate(ctx, newRequest(), nil)
			cancel()
			assertEqual(t, "is the context's error", errors.Is(err, context.DeadlineExceeded), true)
			assertEqual(t, "requests", len(s.requests), 1)
		}
	})
}

func TestAPIKeyRedaction(t *testing.T) {
	forEachProtocol(t, func(t *testing.T, d dialect) {
		for expected, s := range map[string]*mockServer{
			"check the API key": newFixedServer(401, `{"error":{"message":"bad key `+key+`\u001b[2J"}}`),
			"elsewhere.test":    newFixedServer(307, "", "Location", "https://elsewhere.test/v1?k="+key),
		} {
			_, err := open(t, d.name, s, model.Options{}).Generate(t.Context(), newRequest(), nil)
			assertErrorContains(t, err, d.name, expected, "!\x1b")
			assertEqual(t, "requests", len(s.requests), 1)
		}
	})
}

func TestRequestSettings(t *testing.T) {
	forEachProtocol(t, func(t *testing.T, d dialect) {
		s := d.newStrictServer(textScript("ok"))
		reply, _ := generate(t, open(t, d.name, s, model.Options{Temperature: new(0.0), MaxOutputTokens: 321, ReasoningEffort: "low", ContextWindow: 9000,
			Headers:   map[string]string{"x-team": "blue"},
			ExtraBody: map[string]any{"seed": 4, "model": nil, "options": map[string]any{"top_k": 5}}}), newRequest())
		assertContains(t, s.lastBody(), `"temperature":0`, ":321", `"low"`, `"seed":4`, `"top_k":5`, `!"model"`)
		assertEqual(t, "header", s.requests[0].Header.Get("X-Team"), "blue")
		assertEqual(t, "window", reply.ContextWindow, 9000)
	})
}

func TestNoNativeToolsCached(t *testing.T) {
	forEachProtocol(t, func(t *testing.T, d dialect) {
		s := newFixedServer(400, `{"error":"m does not support tools"}`)
		m := open(t, d.name, s, model.Options{})
		for range 2 {
			_, err := m.Generate(t.Context(), newRequest(), nil)
			assertEqual(t, "is ErrNoNativeTools", errors.Is(err, errand.ErrNoNativeTools), true)
		}
		assertEqual(t, "requests", len(s.requests), 1)
		s.handler = d.newStrictServer(textScript("ok")).handler
		generate(t, m, &errand.Request{Messages: newRequest().Messages})
	})
}

func TestConnectionReuse(t *testing.T) {
	const runs = 8
	for _, d := range dialects {
		var connections atomic.Int32
		s := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			body, _ := io.ReadAll(r.Body)
			if r.URL.Path == "/api/show" {
				http.NotFound(w, r)
				return
			}
			_, err := d.transcript(r, string(body))
			assertEqual(t, "error", err, nil)
			_, _ = io.WriteString(w, d.stream(twoCalls))
			_ = http.NewResponseController(w).Flush()
		}))
		s.Config.ConnState = func(_ net.Conn, state http.ConnState) {
			if state == http.StateNew {
				connections.Add(1)
			}
		}
		s.Start()
		m, err := model.Open(d.name, model.Options{APIBase: s.URL, APIKey: key})
		if err != nil {
			t.Fatal(err)
		}
		var group sync.WaitGroup
		for range runs {
			group.Go(func() {
				for req := newRequest(); len(req.Messages) < 40; {
					reply, err := m.Generate(t.Context(), req, nil)
					if err != nil {
						t.Error(err)
						return
					}
					appendWithResults(req, reply.Message)
				}
			})
		}
		group.Wait()
		_ = m.Close()
		s.Close()
		if n := connections.Load(); n > 5*runs {
			t.Errorf("%s: %d connections for %d runs of 13 requests", d.name, n, runs)
		}
	}
}

// Allocations stand in for CPU, which a test cannot measure on a busy machine.
func TestAllocationCount(t *testing.T) {
	d := dialects[0]
	allocations := func(steps, chunks int) float64 {
		stream := d.stream(textScript(slices.Repeat([]string{"字", "word\n"}, chunks/2)...))
		m := open(t, d.name, roundTrip(func(*http.Request) *http.Response { return respond(200, stream) }), model.Options{})
		req := newRequest()
		for range steps {
			appendWithResults(req, errand.Message{Role: errand.RoleAssistant, Calls: []errand.Call{{ID: "a", Name: "weather", Args: []byte("{}")}}})
		}
		return testing.AllocsPerRun(20, func() { _, _ = m.Generate(t.Context(), req, nil) })
	}
	if small, large := allocations(1, 2), allocations(500, 2000); large > small+50 {
		t.Errorf("%v allocations for 1 step and 2 chunks, but %v for 500 and 2,000", small, large)
	}
}

type roundTrip func(*http.Request) *http.Response

func (f roundTrip) RoundTrip(r *http.Request) (*http.Response, error) { return f(r), nil }
