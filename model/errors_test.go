package model_test

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/errand/errand"
	"github.com/errand/errand/model"
)

func findDialect(name string) dialect {
	for _, d := range dialects {
		if d.name == name {
			return d
		}
	}
	return dialects[0]
}

func TestErrors(t *testing.T) {
	const chat, responses, claude, gemini, ollama = "groq/m", "openai/responses/m", "anthropic/m", "gemini/m", "ollama/m"
	for _, c := range []struct {
		model          string
		status         int
		body, expected string
		is             error
		tries          int
	}{
		{chat, 500, ``, "gave up after try 5", nil, 5},
		{chat, 408, `{"error":"late"}`, "late", nil, 5},
		{chat, 429, `{"error":{"message":"no","type":"insufficient_quota"}}`, "quota is used up", nil, 1},
		{chat, 429, `{"error":{"message":"no","code":"project_spend_limit_exceeded"}}`, "quota is used up", nil, 1},
		{chat, 402, `{"error":{"message":"Insufficient Balance"}}`, "quota is used up", nil, 1},
		{chat, 429, `{"error":{"code":"1113","message":"no"}}`, "quota is used up", nil, 1},
		{claude, 400, `{"error":{"message":"You have reached your specified API usage limits."}}`, "quota is used up", nil, 1},
		{chat, 400, `{"error":{"message":"no","code":"model_not_supported"}}`, "is the API's address", nil, 1},
		{chat, 400, `{"message":"An input length of 70012 exceeds the maximum allowed input length"}`, "70012", errand.ErrContextFull, 1},
		{chat, 400, `{"message":"The prompt (length 9) is longer than the maximum model length of 8."}`, "length of 8", errand.ErrContextFull, 1},
		{claude, 200, sse(`{"type":"message_delta","delta":{"stop_reason":"schema_enforcement_failed"}}`), "schema", nil, 5},
		{claude, 200, sse(`{"type":"message_delta","delta":{"stop_reason":"refusal","stop_details":{"category":"bio","explanation":"No."}}}`), "bio: No.", nil, 1},
		{chat, 404, `{"detail":"Not Found"}`, "check the model's name", nil, 1},
		{chat, 200, `<!doctype html>`, "web page", nil, 1},
		{chat, 200, sse("[DONE]"), "stream ended", nil, 5},
		{chat, 400, `{"error":{"message":"Invalid 'temperature': decimal below minimum value.","param":"temperature"}}`, "below minimum", nil, 1},
		{chat, 400, `{"error":{"message":"too big","type":"exceed_context_size_error"}}`, "too big", errand.ErrContextFull, 1},
		{chat, 400, `{"object":"error","message":"This model's maximum context length is 8 tokens"}`, "8 tokens", errand.ErrContextFull, 1},
		{chat, 400, `{"error":{"message":"no","code":"tool_use_failed","failed_generation":"prompt too long"}}`, "no", errand.ErrMalformedCall, 1},
		{chat, 400, `{"message":"The input (9 tokens) is longer than the model's context length (8 tokens)."}`, "(9 tokens)", errand.ErrContextFull, 1},
		{chat, 400, `{"message":"Current length is 9 while limit is 8"}`, "limit is 8", errand.ErrContextFull, 1},
		{responses, 400, `{"error":{"message":"Input tokens exceed the configured limit of 8 tokens."}}`, "limit of 8", errand.ErrContextFull, 1},
		{chat, 500, `{"error":{"message":"tools param requires --jinja flag"}}`, "jinja", errand.ErrNoNativeTools, 1},
		{chat, 400, `{"error":{"message":"\"auto\" tool choice requires --enable-auto-tool-choice"}}`, "auto", errand.ErrNoNativeTools, 1},
		{chat, 200, `{"choices":[{"message":{"refusal":"I cannot"},"finish_reason":"stop"}]}`, "declined: I cannot", nil, 1},
		{chat, 200, sse(`{"choices":[{"delta":{},"finish_reason":"content_filter"}]}`), "content filter", nil, 1},
		{chat, 200, sse(`{"choices":[{"delta":{},"finish_reason":"insufficient_system_resource"}]}`), "aborted", nil, 5},
		{chat, 200, "data: " + strings.Repeat("x", 33<<20), "32 MiB", nil, 1},
		{responses, 200, sse(`{"type":"error","code":"context_length_exceeded","message":"long"}`), "long", errand.ErrContextFull, 1},
		{responses, 200, `{"output":[{"type":"message","content":[{"type":"refusal","refusal":"No."}]}]}`, "declined: No.", nil, 1},
		{claude, 429, `{"error":{"message":"no","details":{"error_code":"enforced_spend_limit_reached"}}}`, "quota is used up", nil, 1},
		{claude, 400, `{"error":{"message":"prompt is too long: 9 tokens > 8"}}`, "9 tokens", errand.ErrContextFull, 1},
		{claude, 200, sse(`{"type":"message_delta","delta":{"stop_reason":"refusal"}}`), "declined", nil, 1},
		{gemini, 400, `{"error":{"message":"no","details":[{"reason":"API_KEY_INVALID"}]}}`, "check the API key", nil, 1},
		{gemini, 429, `{"error":{"message":"You exceeded your current quota","details":[{"retryDelay":"48s"}]}}`, "try 5", nil, 5},
		{gemini, 429, `{"error":{"message":"no","details":[{"retryDelay":"3600s"}]}}`, "wait of 1h", nil, 1},
		{gemini, 429, `[{"error":{"message":"no","details":[{"violations":[{"quotaId":"RequestsPerDayPerProject"}]}]}}]`, "used up", nil, 1},
		{gemini, 200, sse(`{"candidates":[{"finishReason":"MALFORMED_FUNCTION_CALL"}]}`), "not valid", errand.ErrMalformedCall, 1},
		{ollama, 400, `{"error":"the input length exceeds the context length"}`, "exceeds", errand.ErrContextFull, 1},
		{ollama, 500, `{"error":"error parsing tool call: raw='{'"}`, "raw", errand.ErrMalformedCall, 1},
		{ollama, 500, `{"error":"model requires more system memory (9 GiB)"}`, "smaller model", nil, 1},
	} {
		t.Run(c.model+" "+c.expected, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s := newFixedServer(c.status, c.body)
				_, err := open(t, c.model, s, model.Options{Temperature: new(-1.0)}).Generate(t.Context(), newRequest(), nil)
				assertErrorContains(t, err, c.model+": ", c.expected)
				assertEqual(t, "cause", errors.Unwrap(err), c.is)
				assertEqual(t, "tries", len(s.requests), c.tries)
			})
		})
	}
}

func TestRetryAfterHeaders(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for _, header := range [][]string{
			{"Retry-After", time.Now().Add(20 * time.Second).UTC().Format(http.TimeFormat)},
			{"Retry-After", "20.0"},
			{"Retry-After", "1", "Retry-After-Ms", "20000"},
		} {
			start := time.Now()
			_, _ = open(t, "groq/m", newFixedServer(429, "", header...), model.Options{Tries: 2}).Generate(t.Context(), newRequest(), nil)
			if waited := time.Since(start); waited < 20*time.Second || waited > 22*time.Second {
				t.Errorf("%v: waited %v on the fake clock", header, waited)
			}
		}
		for status, should := range map[int]string{500: "false", 400: "true"} {
			s := newFixedServer(status, "", "X-Should-Retry", should)
			_, _ = open(t, "groq/m", s, model.Options{}).Generate(t.Context(), newRequest(), nil)
			assertEqual(t, "retried", len(s.requests) > 1, should == "true")
		}
	})
}

func TestUnreachableServer(t *testing.T) {
	s := httptest.NewServer(nil)
	s.Close()
	for name, remediation := range map[string]string{"openai/m": "server is running", "ollama/m": "ollama serve"} {
		m, _ := model.Open(name, model.Options{APIBase: strings.Replace(s.URL, "//", "//me:"+key+"@", 1), Getenv: env{}.get})
		var l deltaRecorder
		_, err := m.Generate(t.Context(), newRequest(), l.emit)
		assertErrorContains(t, err, s.URL, remediation)
		assertEqual(t, "retries", len(l.notices), 0)
	}
}

// Each server refuses a request that has one text, or lacks it if it starts with "!".
func TestQuirkLearning(t *testing.T) {
	const chat = "groq/m"
	for _, c := range []struct{ model, trigger, errorBody, then string }{
		{chat, `"temperature"`, `Unsupported value: 'temperature' does not support 0.5 with this model.`, `"max_tokens"`},
		{chat, `"max_tokens"`, `Unsupported parameter: 'max_tokens' is not supported. Use 'max_completion_tokens' instead.`, `"max_completion_tokens":99`},
		{chat, `"stream_options"`, `{"detail":[{"type":"extra_forbidden","loc":["body","stream_options"]}]}`, `"stream":true`},
		{chat, `"reasoning_effort"`, `Unrecognized request argument supplied: reasoning_effort`, `"temperature"`},
		{chat, `!"reasoning_effort":"none"`, `Function tools with reasoning_effort are not supported for m in /v1/chat/completions.`, `"tools"`},
		{chat, `"system"`, `Unsupported value: 'messages[0].role' does not support 'system' with this model.`, "Be brief."},
		{chat, `"stream":true`, `{"message":"Your organization must be verified to stream this model.","code":"unsupported_value"}`, "!stream_options"},
		{chat, `"call_1"`, `Tool call id was call_1 but must be a-z, A-Z, 0-9, with a length of 9.`, `"tool_call_id"`},
		{chat, `!"OK."`, `Unexpected role 'user' after role 'tool'`, "Go on."},
		{chat, `!"reasoning_content":""`, "The `reasoning_content` in the thinking mode must be passed back to the API.", `"tool_calls"`},
		{chat, `!skip_thought_signature_validator`, `Function call is missing a thought_signature in functionCall parts.`, `"extra_content"`},
		{chat, `image_url`, "unknown variant `image_url`, expected `text`", "cannot see images"},
		{"openai/responses/m", `"include"`, `Encrypted content is not supported with this model.`, `"effort"`},
		{"openai/responses/m", `"summary"`, `Your organization must be verified to generate reasoning summaries.`, `"effort"`},
		{"openai/responses/m", `"effort"`, `Unsupported parameter: 'reasoning.effort' is not supported with this model.`, `"temperature"`},
		{"anthropic/m", `"adaptive"`, `adaptive thinking is not supported on this model`, `"budget_tokens":1024`},
		{"anthropic/m", `"temperature"`, "`temperature` may only be set to 1 when thinking is enabled or in adaptive mode.", `"adaptive"`},
		{"anthropic/m", `"cache_control"`, `cache_control: Extra inputs are not permitted`, `"system"`},
		{"gemini/m", `"thinkingLevel"`, `Thinking level is not supported for this model.`, `"thinkingBudget":2048`},
		{"gemini/m", `"systemInstruction"`, `Developer instruction is not enabled for models/m`, "Be brief."},
		{"ollama/m", `"think"`, `"m" does not support thinking`, `"temperature"`},
		{"ollama/m", `"think":"low"`, `think value "low" is not supported for this model`, `"think":true`},
	} {
		t.Run(c.model+" "+c.trigger, func(t *testing.T) {
			s := &mockServer{handler: func(_ *http.Request, body string) *http.Response {
				if text, lacks := strings.CutPrefix(c.trigger, "!"); strings.Contains(body, text) != lacks {
					return respond(400, c.errorBody)
				}
				return respond(200, findDialect(c.model).stream(textScript("ok")))
			}}
			m := open(t, c.model, s, model.Options{Temperature: new(0.5), MaxOutputTokens: 99, ReasoningEffort: "low"})
			for range 2 {
				req := newRequest()
				appendWithResults(req, errand.Message{Role: errand.RoleAssistant, Calls: []errand.Call{{ID: "call_1", Name: "weather", Args: []byte("{}")}}})
				req.Messages[2].Images = []errand.Image{{MediaType: "image/png", Data: []byte("x")}}
				req.Messages = append(req.Messages, userMessage("Go on."))
				generate(t, m, req)
			}
			assertEqual(t, "requests", len(s.requests), 3)
			assertContains(t, s.lastBody(), c.then)
		})
	}
}

func TestIneffectiveQuirkDiscarded(t *testing.T) {
	s := newFixedServer(400, "streaming is not supported")
	m := open(t, "groq/m", s, model.Options{})
	_, err := m.Generate(t.Context(), newRequest(), nil)
	assertErrorContains(t, err, "streaming")
	s.handler = newFixedServer(200, dialects[0].stream(textScript("ok"))).handler
	generate(t, m, newRequest())
	assertContains(t, s.lastBody(), `"stream":true`)
}

func TestStaleReasoning(t *testing.T) {
	d := findDialect("anthropic/m")
	s, req := d.newStrictServer(twoCalls), newRequest()
	m := open(t, d.name, s, model.Options{})
	first, _ := generate(t, m, req)
	appendWithResults(req, first.Message)

	req.Tools = append(req.Tools, errand.ToolSpec{Name: "more"})
	s.handler = func(r *http.Request, body string) *http.Response {
		if strings.Contains(body, "two cities") && strings.Contains(body, `"more"`) {
			return respond(400, `{"error":{"message":"The block is bound to a different conversation."}}`)
		}
		return d.newStrictServer(script{reasoning: "anew", calls: twoCalls.calls[:1]}).handler(r, body)
	}
	second, _ := generate(t, m, req)
	appendWithResults(req, second.Message)
	generate(t, m, req)
	assertEqual(t, "requests", len(s.requests), 4)
	assertContains(t, s.lastBody(), "signed anew", "!two cities", `"cache_control"`)

	other := newRequest()
	appendWithResults(other, first.Message)
	generate(t, m, other)
	assertContains(t, s.lastBody(), "signed two cities")
}

func TestResponsesOutputLimit(t *testing.T) {
	const body = `{"status":"completed","output":[{"type":"message","content":[{"text":"The"}]}],"usage":{"input_tokens":9,"output_tokens":16}}`
	for _, c := range []struct {
		options model.Options
		cut     bool
	}{
		{model.Options{}, false},
		{model.Options{MaxOutputTokens: 17}, false},
		{model.Options{MaxOutputTokens: 16}, true},
		{model.Options{MaxOutputTokens: 99, ExtraBody: map[string]any{"max_output_tokens": 16.0}}, true},
		{model.Options{MaxOutputTokens: 16, ExtraBody: map[string]any{"max_output_tokens": nil}}, false},
	} {
		reply, _ := generate(t, open(t, "openai/responses/m", newFixedServer(200, body), c.options), newRequest())
		assertEqual(t, "truncated", reply.Truncated, c.cut)
	}
}

func TestChatCallFragments(t *testing.T) {
	for name, c := range map[string]struct {
		fragments []string
		expected  string
	}{
		"no index":           {[]string{`"id":"1","function":{"name":"a","arguments":"{"}`, `"function":{"arguments":"}"}`, `"id":"2","function":{"name":"a"}`}, "a {}; a {}"},
		"always index 0":     {[]string{`"index":0,"id":"1","function":{"name":"a","arguments":"{}"}`, `"index":0,"id":"2","function":{"name":"a","arguments":"{}"}`}, "a {}; a {}"},
		"no index and no id": {[]string{`"function":{"name":"a","arguments":"{\"n\":1}"}`, `"function":{"name":"a","arguments":"{\"n\":2}"}`}, `a {"n":1}; a {"n":2}`},
		"repeated name":      {[]string{`"index":0,"id":"1","function":{"name":"a","arguments":"{\"n\":"}`, `"index":0,"id":"","function":{"name":"a","arguments":"{}}"}`}, `a {"n":{}}`},
		"a new id each time": {[]string{`"index":0,"id":"1","function":{"name":"a","arguments":"{"}`, `"index":0,"id":"2","function":{"arguments":"}"}`}, "a {}"},
		"interleaved":        {[]string{`"index":0,"function":{"name":"a"}`, `"index":1,"function":{"name":"b"}`, `"index":0,"function":{"arguments":"{\"n\":1}"}`}, `a {"n":1}; b {}`},
		"an object":          {[]string{`"index":0,"function":{"name":"a","arguments":{"n":1}}`}, `a {"n":1}`},
		"broken arguments":   {[]string{`"index":0,"function":{"name":"a","arguments":"{n:"}`}, `a {n:`},
	} {
		stream := ": keep-alive\n\n"
		for _, fragment := range c.fragments {
			stream += sse(`{"choices":[{"delta":{"tool_calls":[{%s}]}}]}`, fragment)
		}
		reply, _ := generate(t, open(t, "groq/m", newFixedServer(200, stream+sse("[DONE]")), model.Options{}), newRequest())
		assertEqual(t, name, formatCalls(reply.Message), c.expected)
	}
}

func TestChatReasoningRoundTrip(t *testing.T) {
	for _, c := range []struct{ deltas, back []string }{
		{[]string{`"reasoning":"hm"`}, []string{`"reasoning":"hm"`, "!reasoning_content"}},
		{[]string{`"reasoning_content":"hm"`}, []string{`"reasoning_content":"hm"`}},
		{[]string{`"content":""`}, []string{"!reasoning"}},
		{[]string{
			`"reasoning_details":[{"type":"reasoning.text","index":0,"text":"h"}]`,
			`"reasoning_details":[{"type":"reasoning.text","index":0,"text":"m","signature":"s"}]`,
			`"reasoning_details":[{"type":"reasoning.encrypted","index":0,"data":"d"}]`,
		}, []string{`[{"index":0,"signature":"s","text":"hm","type":"reasoning.text"},{"data":"d",`}},
	} {
		stream := ""
		for _, delta := range append(c.deltas, `"content":"ok"`) {
			stream += sse(`{"choices":[{"delta":{%s}}]}`, delta)
		}
		s, req := newFixedServer(200, stream+sse("[DONE]")), newRequest()
		m := open(t, "openrouter/m", s, model.Options{})
		reply, _ := generate(t, m, req)
		reply.Message.Reasoning = "hm" // the loop also finds reasoning in <think> tags
		req.Messages = append(req.Messages, reply.Message, userMessage("and?"))
		generate(t, m, req)
		assertContains(t, s.lastBody(), c.back...)
	}
}

func TestSchemaRewriting(t *testing.T) {
	req := newRequest()
	req.Tools[0].Parameters = []byte(`{"$schema":"s","type":"object","$defs":{"node":{"type":"object","properties":{"next":{"$ref":"#/$defs/node"}}}},
		"properties":{"tree":{"$ref":"#/$defs/node","description":"mine"},"any":true,"format":{"const":"x"}}}`)
	for name, expectedParts := range map[string][]string{
		"ollama/m": {"!$ref", `"any":{}`, `"tree":{"description":"mine","properties":{"next":{"properties"`},
		"gemini/m": {"!$schema", `"format":{"enum":["x"]}`},
	} {
		s := findDialect(name).newStrictServer(textScript("ok"))
		generate(t, open(t, name, s, model.Options{}), req)
		assertContains(t, s.lastBody(), expectedParts...)
	}
}

func TestFallback(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		down, up := newFixedServer(503, "down"), dialects[2].newStrictServer(textScript("ok"))
		m := model.Fallback(open(t, "groq/m", down, model.Options{}), open(t, "anthropic/m", up, model.Options{}))
		reply, notices := generate(t, m, newRequest())
		assertEqual(t, "author", reply.Message.Author, "anthropic/m")
		assertContains(t, notices[len(notices)-1], "going on with anthropic/m", "groq/m: down")
		generate(t, m, newRequest())
		assertEqual(t, "requests to the model in cooldown", len(down.requests), 5)

		time.Sleep(time.Minute)
		down.handler = newFixedServer(400, "prompt is too long").handler
		_, err := m.Generate(t.Context(), newRequest(), nil)
		assertEqual(t, "is ErrContextFull", errors.Is(err, errand.ErrContextFull), true)

		down.handler, up.handler = newFixedServer(401, "first").handler, newFixedServer(402, "second").handler
		_, err = m.Generate(t.Context(), newRequest(), nil)
		assertErrorContains(t, err, "groq/m: first", "anthropic/m: second")
	})
}

func TestThrottle(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m, start := model.Throttle(open(t, "deepseek/m", dialects[0].newStrictServer(textScript("ok")), model.Options{}), 2), time.Now()
		for i := range 5 {
			_, notices := generate(t, m, newRequest())
			assertEqual(t, "minute on the fake clock", time.Since(start), time.Duration(i/2)*time.Minute)
			assertEqual(t, "told of a wait", len(notices) == 1, i == 2 || i == 4)
		}
	})
}
