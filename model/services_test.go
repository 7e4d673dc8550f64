package model_test

import (
	"errors"
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/errand/errand"
	"github.com/errand/errand/model"
)

func TestSafetyStop(t *testing.T) {
	for _, code := range []string{"misalignment_policy_violation", "bio_policy"} {
		apiError := `{"code":"` + code + `","message":"temperature is not allowed"}`
		for _, s := range []*mockServer{
			newFixedServer(200, sse(`{"type":"response.failed","response":{"status":"failed","error":%s}}`, apiError)),
			newFixedServer(400, `{"error":`+apiError+`}`, "X-Should-Retry", "true"),
			newFixedServer(403, `{"error":`+apiError+`}`),
			newFixedServer(500, `{"error":`+apiError+`}`),
		} {
			spare := newFixedServer(500, "")
			m := model.Fallback(open(t, "openai/responses/m", s, model.Options{Temperature: new(0.5)}), open(t, "groq/m", spare, model.Options{}))
			_, err := m.Generate(t.Context(), newRequest(), nil)
			assertEqual(t, "is ErrSafetyStop", errors.Is(err, errand.ErrSafetyStop), true)
			assertErrorContains(t, err, code)
			assertEqual(t, "request counts", [2]int{len(s.requests), len(spare.requests)}, [2]int{1, 0})
		}
	}
}

func TestRetryDelayInMessage(t *testing.T) {
	for message, expected := range map[string]time.Duration{
		"Rate limit reached. Please try again in 11.054s. Visit": 11054 * time.Millisecond,
		"Please try again in 1m30s.":                             90 * time.Second,
		"Please try again in 20ms.":                              20 * time.Millisecond,
		"Please retry after 26 seconds.":                         26 * time.Second,
	} {
		synctest.Test(t, func(t *testing.T) {
			s, start := newFixedServer(200, sse(`{"type":"error","code":"rate_limit_exceeded","message":%q}`, message)), time.Now()
			_, _ = open(t, "openai/responses/m", s, model.Options{Tries: 2}).Generate(t.Context(), newRequest(), nil)
			if delay := time.Since(start); delay < expected || delay > expected*11/10 {
				t.Errorf("%s: waited %v on the fake clock", message, delay)
			}
		})
	}
}

func TestKeepAliveTimeout(t *testing.T) {
	for _, c := range []struct{ model, keepAlive string }{
		{"deepseek/m", ": keep-alive\n\n"},
		{"deepseek/m", "\n"},
		{"deepseek/m", sse(`{"choices":[{"delta":{"content":""}}]}`)},
		{"anthropic/m", "event: ping\n" + sse(`{"type":"ping"}`)},
		{"openai/responses/m", sse(`{"type":"keepalive","sequence_number":TIME}`)},
	} {
		synctest.Test(t, func(t *testing.T) {
			s := &mockServer{handler: func(r *http.Request, _ string) *http.Response {
				reader, writer := io.Pipe()
				go func() {
					defer writer.Close()
					for range 100 {
						select {
						case <-r.Context().Done():
							writer.CloseWithError(r.Context().Err())
							return
						case now := <-time.After(7 * time.Second):
							_, _ = io.WriteString(writer, strings.ReplaceAll(c.keepAlive, "TIME", quote(now.Unix())))
						}
					}
				}()
				return respondThenRead("", reader)
			}}
			start := time.Now()
			_, err := open(t, c.model, s, model.Options{Tries: 1, Timeout: time.Minute}).Generate(t.Context(), newRequest(), nil)
			assertErrorContains(t, err, "model timeout")
			assertEqual(t, "minutes on the fake clock", time.Since(start).Round(time.Minute), time.Minute)
		})
	}
}

func TestSlowStreamHasNoDeadline(t *testing.T) {
	forEachProtocol(t, func(t *testing.T, d dialect) {
		reader, writer := io.Pipe()
		go func() {
			defer writer.Close()
			for _, event := range d.write(textScript("a", "a", "a", "a")) {
				time.Sleep(50 * time.Second)
				_, _ = io.WriteString(writer, event)
			}
		}()
		s := &mockServer{handler: func(*http.Request, string) *http.Response { return respondThenRead("", reader) }}
		reply, _ := generate(t, open(t, d.name, s, model.Options{Tries: 1, Timeout: time.Minute}), newRequest())
		assertEqual(t, "text", reply.Message.Text, "aaaa")
	})
}

func TestGeminiContinuation(t *testing.T) {
	s := &mockServer{handler: func(_ *http.Request, body string) *http.Response {
		const event = `{"candidates":[{"content":{"parts":[{"text":%q}]},%s}],"usageMetadata":{"promptTokenCount":10,"candidatesTokenCount":3}}`
		if parse(body).text("continuationToken") == "" {
			return respond(200, sse(event, "one ", `"finishReason":"CONTINUATION","continuationToken":"dG9rZW4="`))
		}
		return respond(200, sse(event, "two", `"finishReason":"STOP"`))
	}}
	reply, _ := generate(t, open(t, "gemini/m", s, model.Options{}), newRequest())
	assertEqual(t, "text", reply.Message.Text, "one two")
	assertEqual(t, "truncated", reply.Truncated, false)
	assertEqual(t, "usage", reply.Usage, errand.Usage{InputTokens: 20, OutputTokens: 6})
	assertEqual(t, "second request", s.lastBody(), strings.TrimSuffix(s.bodies[0], "}")+`,"continuationToken":"dG9rZW4="}`)

	endless := newFixedServer(200, sse(`{"candidates":[{"finishReason":"CONTINUATION","continuationToken":"dA=="}]}`))
	reply, _ = generate(t, open(t, "gemini/m", endless, model.Options{}), newRequest())
	assertEqual(t, "endless reply is truncated", reply.Truncated, true)
	assertEqual(t, "requests, with 16 continuations", len(endless.bodies), 17)
}

func TestRepeatedArguments(t *testing.T) {
	for expected, fragments := range map[string][]string{
		`{"n":12}`:      {`{`, `{"n":`, `{"n":1`, `{"n":12}`, `{"n":12}`},
		`{"n":3}`:       {`{"n"`, `:3}`, `{"n":3}`},
		`{"n":{"n":1}}`: {`{"n":`, `{"n":1}`, `}`},
	} {
		for _, name := range []string{"", "a"} {
			stream := sse(`{"choices":[{"delta":{"tool_calls":[{"index":0,"function":{"name":"a"}}]}}]}`)
			for _, fragment := range fragments {
				stream += sse(`{"choices":[{"delta":{"tool_calls":[{"index":0,"function":{"name":%q,"arguments":%q}}]}}]}`, name, fragment)
			}
			reply, _ := generate(t, open(t, "groq/m", newFixedServer(200, stream+sse("[DONE]")), model.Options{}), newRequest())
			assertEqual(t, "calls", formatCalls(reply.Message), "a "+expected)
		}
	}
}

func TestRootCombinators(t *testing.T) {
	for schema, expected := range map[string]string{
		`{"anyOf":[{"properties":{"id":{"type":"integer"},"n":{}},"required":["id","n"]},{"properties":{"id":{"type":"string"}},"required":["id"]}]}`: `{"properties":{"id":{"anyOf":[{"type":"integer"},{"type":"string"}]},"n":{}},"required":["id"],"type":"object"}`,
		`{"type":"object","properties":{"a":{},"b":{}},"oneOf":[{"required":["a"]},{"required":["b"]}]}`:                                              `{"properties":{"a":{},"b":{}},"required":[],"type":"object"}`,
		`{"allOf":[{"$ref":"#/$defs/a"},{"$ref":"#"}],"$defs":{"a":{"properties":{"a":{}},"required":["a"]}}}`:                                        `"properties":{"a":{}},"required":["a"],"type":"object"}`,
		`{"type":"object","properties":{"b":{"anyOf":[{}]},"a":{}}}`:                                                                                  `{"type":"object","properties":{"b":{"anyOf":[{}]},"a":{}}}`,
	} {
		for _, name := range []string{"anthropic/m", "openai/responses/m", "deepseek/m"} {
			s, req := findDialect(name).newStrictServer(textScript("ok")), newRequest()
			req.Tools[0].Parameters = []byte(schema)
			generate(t, open(t, name, s, model.Options{}), req)
			assertContains(t, s.lastBody(), expected)
			assertEqual(t, "constraint is described", strings.Contains(s.lastBody(), "must also match"), schema != expected)
		}
	}
}

func TestAnthropicThinkingOff(t *testing.T) {
	s := &mockServer{handler: func(_ *http.Request, body string) *http.Response {
		if strings.Contains(body, "disabled") {
			return respond(400, `"thinking.type.disabled" is not supported for this model. Use "thinking.type.between_tools" or "thinking.type.adaptive".`)
		}
		return respond(200, findDialect("anthropic/m").stream(textScript("ok")))
	}}
	generate(t, open(t, "anthropic/m", s, model.Options{ReasoningEffort: "none"}), newRequest())
	assertEqual(t, "thinking", parse(s.lastBody()).text("thinking.type"), "between_tools")
}

func TestOllamaCachedTokens(t *testing.T) {
	s := newFixedServer(200, `{"done":true,"prompt_eval_count":601,"prompt_eval_cached_count":597,"eval_count":3}`)
	reply, _ := generate(t, open(t, "ollama/m", s, model.Options{}), newRequest())
	assertEqual(t, "usage", reply.Usage, errand.Usage{InputTokens: 601, OutputTokens: 3, CachedTokens: 597})
}
