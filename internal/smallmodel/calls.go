package smallmodel

import (
	"encoding/json"
	"strings"

	"github.com/errand/errand/internal/lenientjson"
	"github.com/errand/errand/internal/replyparser"
)

// FindJSONCall finds a call that a reply writes as one JSON object under unconventional keys: {"fn": "stock", "with": {…}},
// {"stock": {…}}, or the arguments beside the name. The object must end the text, name one tool, and match its parameters.
func FindJSONCall(text string, tools replyparser.Tools) (call replyparser.ToolCall, ok bool) {
	values := lenientjson.Values(text)
	if len(values) != 1 || !strings.HasSuffix(strings.TrimRight(text, "` \t\r\n"), "}") {
		return call, false
	}
	return decodeCall(values[0], tools)
}

func decodeCall(object json.RawMessage, tools replyparser.Tools) (call replyparser.ToolCall, ok bool) {
	var fields map[string]json.RawMessage
	if json.Unmarshal(object, &fields) != nil || fields["description"] != nil {
		return call, false
	}
	for _, key := range lenientjson.Keys(object) {
		if parameters, known := tools(key); known && len(fields) == 1 && lenientjson.IsObject(fields[key]) {
			_, err := parameters.Conform(fields[key])
			return replyparser.ToolCall{Name: key, Args: fields[key]}, err == nil
		}
		if _, known := tools(lenientjson.Unquote(fields[key])); known && call.Name == "" {
			call.Name = lenientjson.Unquote(fields[key])
			delete(fields, key)
		}
	}
	var nested []json.RawMessage
	for _, value := range fields {
		if lenientjson.IsObject(value) {
			nested = append(nested, value)
		}
	}
	if call.Name == "" {
		if len(fields) == 1 && len(nested) == 1 { // a wrapper
			return decodeCall(nested[0], tools)
		}
		return call, false
	}
	parameters, _ := tools(call.Name)
	if len(nested) == 1 {
		if _, err := parameters.Conform(nested[0]); err == nil {
			return replyparser.ToolCall{Name: call.Name, Args: nested[0]}, true
		}
	}
	call.Args, _ = lenientjson.Marshal(fields) // the values are valid JSON
	_, err := parameters.Conform(call.Args)
	return call, err == nil && len(fields) <= len(parameters.Params())
}

// ImitationFeedback is the response to an answer for which ImitatesResult is true.
const ImitationFeedback = "That is a tool's result, not an answer. Call a tool, or answer the user in your own words."

// ImitatesResult reports whether answer starts with the tag in which chat templates wrap the result of a tool.
func ImitatesResult(answer string) bool { return strings.HasPrefix(answer, "<tool_response>") }
