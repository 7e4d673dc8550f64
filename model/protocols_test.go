package model_test

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"
)

// This file mocks the five kinds of server. Each reads a request as strictly as the real one,
// into a transcript of lines such as "user: hi", and writes replies in its own format.

// A script is a reply for a server to give.
type script struct {
	reasoning string
	fragments []string
	calls     []string // each "name args"
	truncated bool
}

type dialect struct {
	name, path, keyHeader string
	read                  func(body doc, t *transcript)
	write                 func(s script) []string // the events; the reply is whole only with the last
	failure               string                  // a transient error within a stream
}

var dialects = []dialect{
	{"deepseek/m", "/chat/completions", "Authorization", readChat, writeChat, sse(`{"error":{"code":502,"message":"upstream down"}}`)},
	{"openai/responses/m", "/responses", "Authorization", readResponses, writeResponses,
		sse(`{"type":"response.failed","response":{"status":"failed","error":{"code":"server_error","message":"upstream down"}}}`)},
	{"anthropic/m", "/v1/messages", "X-Api-Key", readAnthropic, writeAnthropic,
		"event: error\n" + sse(`{"type":"error","error":{"type":"overloaded_error","message":"upstream down"}}`)},
	{"gemini/m", "/v1beta/models/m:streamGenerateContent", "X-Goog-Api-Key", readGemini, writeGemini,
		sse(`{"error":{"code":503,"message":"upstream down","status":"UNAVAILABLE"}}`)},
	{"ollama/m", "/api/chat", "Authorization", readOllama, writeOllama, `{"error":"upstream down"}` + "\n"},
}

// A doc is decoded JSON.
type doc struct{ v any }

func parse(data string) doc {
	var d doc
	_ = json.Unmarshal([]byte(data), &d.v)
	return d
}

func (d doc) at(path string) doc {
	for name := range strings.SplitSeq(path, ".") {
		object, _ := d.v.(map[string]any)
		d.v = object[name]
	}
	return d
}

func (d doc) has(path string) bool { return d.at(path).v != nil }

func (d doc) text(path string) string {
	if s, ok := d.at(path).v.(string); ok || !d.has(path) {
		return s
	}
	return quote(d.at(path).v)
}

func (d doc) list(path string) (docs []doc) {
	values, _ := d.at(path).v.([]any)
	for _, v := range values {
		docs = append(docs, doc{v})
	}
	return docs
}

func quote(v any) string {
	data, _ := json.Marshal(v)
	return string(data)
}

func sse(format string, args ...any) string { return "data: " + fmt.Sprintf(format, args...) + "\n\n" }

type transcript struct {
	lines          []string
	pendingCallIDs []string // the ids of calls that have no result yet
	err            error
}

var validID, validName = regexp.MustCompile(`^[\w-]{1,40}$`), regexp.MustCompile(`^[\w-]{1,64}$`)

func (t *transcript) require(ok bool, label string) {
	if !ok {
		t.err = cmp.Or(t.err, errors.New(label))
	}
}

func (t *transcript) addLine(kind, text string) {
	if text != "" {
		t.require(len(t.pendingCallIDs) == 0, "a call has no result")
		t.lines = append(t.lines, kind+": "+text)
	}
}

func (t *transcript) call(id, name, args string) {
	t.require(validID.MatchString(id), "bad call id")
	t.require(strings.HasPrefix(args, "{"), "arguments are not an object")
	t.pendingCallIDs, t.lines = append(t.pendingCallIDs, id), append(t.lines, "call: "+name+" "+args)
}

func (t *transcript) result(id, text string) {
	t.require(slices.Contains(t.pendingCallIDs, id), "a result has no call")
	t.pendingCallIDs = slices.DeleteFunc(t.pendingCallIDs, func(open string) bool { return open == id })
	t.lines = append(t.lines, "result: "+text)
}

func (t *transcript) tool(name string, schema doc) {
	t.require(validName.MatchString(name) && schema.text("type") == "object", "bad tool")
	t.addLine("tool", name)
}

func (d dialect) transcript(r *http.Request, body string) ([]string, error) {
	t := &transcript{}
	t.require(r.URL.Path == d.path, "wrong path")
	t.require(strings.TrimPrefix(r.Header.Get(d.keyHeader), "Bearer ") == key, "no key")
	t.require(json.Valid([]byte(body)), "bad JSON")
	d.read(parse(body), t)
	t.require(len(t.pendingCallIDs) == 0, "a call has no result")
	return t.lines, t.err
}

func imageOf(url string) string { return strings.TrimPrefix(url, "data:image/png;base64,") }

func readChat(body doc, t *transcript) {
	for _, tool := range body.list("tools") {
		t.tool(tool.text("function.name"), tool.at("function.parameters"))
	}
	last := ""
	for _, m := range body.list("messages") {
		role := m.text("role")
		t.require(role != last || role == "tool", "roles must alternate")
		t.require(role != "assistant" || m.has("reasoning_content"), "reasoning_content must be passed back")
		t.require(role != "assistant" || m.text("content") != "" || m.has("tool_calls"), "empty assistant message")
		t.require(m.list("content") == nil || role == "user" && strings.Contains(m.text("content"), "image_url"), "content must be a string")
		last = role
		t.addLine("reasoning", m.text("reasoning_content"))
		switch {
		case role == "tool":
			t.result(m.text("tool_call_id"), m.text("content"))
		case m.list("content") == nil:
			t.addLine(role, m.text("content"))
		}
		for _, part := range m.list("content") {
			t.addLine(role, part.text("text"))
			t.addLine("image", imageOf(part.text("image_url.url")))
		}
		for _, c := range m.list("tool_calls") {
			t.call(c.text("id"), c.text("function.name"), c.text("function.arguments"))
		}
	}
}

func writeChat(s script) (events []string) {
	delta := func(format string, args ...any) {
		events = append(events, sse(`{"id":"c","choices":[{"index":0,"delta":%s,"finish_reason":null}]}`, fmt.Sprintf(format, args...)))
	}
	delta(`{"role":"assistant","reasoning_content":%s}`, quote(s.reasoning))
	for _, fragment := range s.fragments {
		delta(`{"content":%s}`, quote(fragment))
	}
	for i, call := range s.calls {
		name, args, _ := strings.Cut(call, " ")
		delta(`{"tool_calls":[{"index":%d,"id":"id%[1]d","function":{"name":%q,"arguments":%s}}]}`, i, name, quote(args[:1]))
		delta(`{"tool_calls":[{"index":%d,"function":{"arguments":%s}}]}`, i, quote(args[1:]))
	}
	return append(events, sse(`{"choices":[{"delta":{},"finish_reason":%q}]}`, s.finishReason("stop", "length"))+
		sse(`{"choices":[],"usage":{"prompt_tokens":11,"completion_tokens":7}}`)+sse("[DONE]"))
}

func (s script) finishReason(whole, truncated string) string {
	if s.truncated {
		return truncated
	}
	return whole
}

func readResponses(body doc, t *transcript) {
	for _, tool := range body.list("tools") {
		t.require(tool.text("strict") == "false", "the schema is not strict")
		t.tool(tool.text("name"), tool.at("parameters"))
	}
	t.addLine("system", body.text("instructions"))
	items := body.list("input")
	for i, item := range items {
		switch item.text("type") {
		case "reasoning":
			t.require(i+1 < len(items) && items[i+1].text("id") == "after_"+item.text("id"), "orphaned reasoning")
			t.addLine("reasoning", strings.TrimPrefix(item.text("encrypted_content"), "signed "))
		case "function_call":
			t.call(item.text("call_id"), item.text("name"), item.text("arguments"))
		case "function_call_output":
			t.require(item.has("output"), "no output")
			t.result(item.text("call_id"), item.text("output"))
		default:
			if item.list("content") == nil {
				t.addLine(item.text("role"), item.text("content"))
			}
			for _, part := range item.list("content") {
				t.require(strings.HasPrefix(part.text("type"), "output") == (item.text("role") == "assistant"), "wrong kind of part")
				t.addLine(item.text("role"), part.text("text"))
				t.addLine("image", imageOf(part.text("image_url")))
			}
		}
	}
}

func writeResponses(s script) (events []string) {
	var items []string
	id := func() string {
		return map[bool]string{true: "after_rs", false: fmt.Sprint("item", len(items))}[len(items) == 1]
	}
	if s.reasoning != "" {
		events = append(events, sse(`{"type":"response.reasoning_summary_text.delta","delta":%s}`, quote(s.reasoning)))
		items = append(items, fmt.Sprintf(`{"type":"reasoning","id":"rs","summary":[],"encrypted_content":%s}`, quote("signed "+s.reasoning)))
	}
	for _, fragment := range s.fragments {
		events = append(events, sse(`{"type":"response.output_text.delta","delta":%s}`, quote(fragment)))
	}
	if s.fragments != nil {
		items = append(items, fmt.Sprintf(`{"type":"message","id":%q,"content":[{"type":"output_text","text":%s}]}`, id(), quote(strings.Join(s.fragments, ""))))
	}
	for i, call := range s.calls {
		name, args, _ := strings.Cut(call, " ")
		items = append(items, fmt.Sprintf(`{"type":"function_call","id":%q,"call_id":"id%d","name":%q,"arguments":%s}`, id(), i, name, quote(args)))
	}
	return append(events, sse(`{"type":"response.%s","response":{"status":"%[1]s","output":[%s],"usage":{"input_tokens":11,"output_tokens":7}}}`,
		s.finishReason("completed", "incomplete"), strings.Join(items, ",")))
}

func readAnthropic(body doc, t *transcript) {
	t.require(body.has("max_tokens"), "max_tokens is required")
	for _, tool := range body.list("tools") {
		t.tool(tool.text("name"), tool.at("input_schema"))
	}
	for _, block := range body.list("system") {
		t.addLine("system", block.text("text"))
	}
	for _, m := range body.list("messages") {
		t.require(m.list("content") != nil, "empty content")
		for _, b := range m.list("content") {
			switch b.text("type") {
			case "thinking":
				t.require(b.text("signature") == "signed "+b.text("thinking"), "bad signature")
				t.addLine("reasoning", b.text("thinking"))
			case "text":
				t.require(strings.TrimSpace(b.text("text")) != "", "blank text block")
				t.addLine(m.text("role"), b.text("text"))
			case "image":
				t.addLine("image", b.text("source.data"))
			case "tool_use":
				t.call(b.text("id"), b.text("name"), b.text("input"))
			case "tool_result":
				text := ""
				for _, inner := range b.list("content") {
					if text += inner.text("text"); inner.has("source") {
						t.lines = append(t.lines, "image: "+inner.text("source.data"))
					}
				}
				t.result(b.text("tool_use_id"), text)
			}
		}
		t.require(m.text("role") == "assistant" || len(t.pendingCallIDs) == 0, "results must all be in the next message")
	}
}

func writeAnthropic(s script) []string {
	events := []string{sse(`{"type":"message_start","message":{"usage":{"input_tokens":3,"cache_read_input_tokens":8,"output_tokens":1}}}`)}
	index := -1
	start := func(block string) {
		index++
		events = append(events, sse(`{"type":"content_block_start","index":%d,"content_block":%s}`, index, block))
	}
	delta := func(kind, field, text string) {
		events = append(events, sse(`{"type":"content_block_delta","index":%d,"delta":{"type":"%s_delta",%q:%s}}`, index, kind, field, quote(text)))
	}
	if s.reasoning != "" {
		start(`{"type":"thinking","thinking":"","signature":""}`)
		delta("thinking", "thinking", s.reasoning)
		delta("signature", "signature", "signed "+s.reasoning)
	}
	start(`{"type":"text","text":""}`)
	for _, fragment := range s.fragments {
		delta("text", "text", fragment)
	}
	for i, call := range s.calls {
		name, args, _ := strings.Cut(call, " ")
		start(fmt.Sprintf(`{"type":"tool_use","id":"id%d","name":%q,"input":{}}`, i, name))
		delta("input_json", "partial_json", args[:1])
		delta("input_json", "partial_json", args[1:])
	}
	return append(events, sse(`{"type":"message_delta","delta":{"stop_reason":%q},"usage":{"output_tokens":7}}`, s.finishReason("end_turn", "max_tokens"))+
		sse(`{"type":"message_stop"}`))
}

func readGemini(body doc, t *transcript) {
	for _, group := range body.list("tools") {
		for _, tool := range group.list("functionDeclarations") {
			t.tool(tool.text("name"), tool.at("parametersJsonSchema"))
		}
	}
	for _, part := range body.list("systemInstruction.parts") {
		t.addLine("system", part.text("text"))
	}
	for _, c := range body.list("contents") {
		parts := c.list("parts")
		t.require(parts != nil && (len(t.pendingCallIDs) == 0 || len(parts) == len(t.pendingCallIDs)), "as many responses as calls")
		for _, p := range parts {
			if thought, ok := strings.CutPrefix(p.text("thoughtSignature"), "signed "); ok {
				t.addLine("reasoning", thought)
			}
		}
		for _, p := range parts {
			switch {
			case p.has("functionCall"):
				t.require(len(t.pendingCallIDs) > 0 || p.has("thoughtSignature"), "the first call has no signature")
				t.call(p.text("functionCall.id"), p.text("functionCall.name"), p.text("functionCall.args"))
			case p.has("functionResponse"):
				t.require(p.has("functionResponse.name"), "a response needs a name")
				t.result(p.text("functionResponse.id"), p.text("functionResponse.response.output")+p.text("functionResponse.response.error"))
			default:
				t.require(p.has("text") || p.has("inlineData"), "empty part")
				t.addLine(strings.Replace(c.text("role"), "model", "assistant", 1), p.text("text"))
				t.addLine("image", p.text("inlineData.data"))
			}
		}
	}
}

func writeGemini(s script) (events []string) {
	part := func(format string, args ...any) {
		event := sse(`{"candidates":[{"content":{"role":"model","parts":[%s]}}]}`, fmt.Sprintf(format, args...))
		events = append(events, strings.ReplaceAll(event, "\n", "\r\n"))
	}
	part(`{"text":%s,"thought":true}`, quote(s.reasoning))
	for _, fragment := range s.fragments {
		part(`{"text":%s}`, quote(fragment))
	}
	signature := `,"thoughtSignature":` + quote("signed "+s.reasoning)
	for i, call := range s.calls {
		name, args, _ := strings.Cut(call, " ")
		part(`{"functionCall":{"id":"id%d","name":%q,"args":%s}%s}`, i, name, args, signature)
		signature = ""
	}
	return append(events, sse(`{"candidates":[{"finishReason":%q}],"usageMetadata":{"promptTokenCount":11,"candidatesTokenCount":4,"thoughtsTokenCount":3}}`,
		s.finishReason("STOP", "MAX_TOKENS")))
}

func readOllama(body doc, t *transcript) {
	t.require(body.text("truncate") == "false" && body.has("options.num_ctx"), "messages could be dropped silently")
	for _, tool := range body.list("tools") {
		t.addLine("tool", tool.text("function.name"))
	}
	for _, m := range body.list("messages") {
		t.addLine("reasoning", m.text("thinking"))
		if m.text("role") == "tool" {
			t.result(m.text("tool_call_id"), m.text("content"))
		} else {
			t.addLine(m.text("role"), m.text("content"))
		}
		for _, image := range m.list("images") {
			t.addLine("image", fmt.Sprint(image.v))
		}
		for _, c := range m.list("tool_calls") {
			_, isObject := c.at("function.arguments").v.(map[string]any)
			t.require(isObject, "arguments must be an object")
			t.call(c.text("id"), c.text("function.name"), c.text("function.arguments"))
		}
	}
}

func writeOllama(s script) (events []string) {
	message := func(format string, args ...any) {
		events = append(events, `{"message":`+fmt.Sprintf(format, args...)+`,"done":false}`+"\n")
	}
	message(`{"thinking":%s}`, quote(s.reasoning))
	for _, fragment := range s.fragments {
		message(`{"content":%s}`, quote(fragment))
	}
	for i, call := range s.calls {
		name, args, _ := strings.Cut(call, " ")
		message(`{"tool_calls":[{"id":"id%d","function":{"name":%q,"arguments":%s}}]}`, i, name, args)
	}
	return append(events, fmt.Sprintf(`{"done":true,"done_reason":%q,"prompt_eval_count":11,"eval_count":7}`+"\n", s.finishReason("stop", "length")))
}
