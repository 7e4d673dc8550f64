package replyparser

import (
	"encoding/json"
	"strings"

	"github.com/errand/errand/internal/lenientjson"
)

// A Match is the calls in a text, and their byte range.
type Match struct {
	Calls      []ToolCall
	Start, End int
	// Broken says that the text has a call that cannot be read.
	Broken bool
}

// FindCalls finds calls in a model's markup, anywhere outside code. Without markup, a call must name a real tool and
// start or end the text: one in the middle of an explanation is an example.
func FindCalls(text string, tools Tools) Match {
	if start := findMarkupStart(text); start >= 0 {
		calls := readMarkup(text[start:], tools)
		return Match{Calls: calls, Start: start, End: len(text), Broken: calls == nil}
	}
	bare := trimFence(text)
	if found := ParsePythonCalls(strings.TrimPrefix(bare, "["), tools); found.Calls != nil {
		if rest := strings.TrimPrefix(bare, "[")[found.End:]; strings.Trim(rest, "]; \n") == "" {
			return Match{Calls: found.Calls, End: len(text)}
		}
	}
	return findJSON(text, tools)
}

// ParsePythonCalls reads calls in Python's syntax at the start of a text.
func ParsePythonCalls(text string, tools Tools) Match {
	var found Match
	for rest := text; ; {
		length := strings.IndexFunc(rest, func(r rune) bool { return r != '-' && !lenientjson.IsWordRune(r) })
		if length <= 0 || rest[length] != '(' {
			return found
		}
		parameters, known := tools(rest[:length])
		args, size, err := lenientjson.Arguments(rest[length:], parameters.ParamNames())
		if !known || err != nil {
			return found
		}
		found.Calls = append(found.Calls, ToolCall{rest[:length], args})
		found.End = len(text) - len(rest) + length + size
		rest = strings.TrimLeft(text[found.End:], ", \r\n")
	}
}

func trimFence(text string) string {
	text = strings.TrimSpace(text)
	if strings.HasPrefix(text, "```") {
		_, text, _ = strings.Cut(text, "\n")
	}
	return strings.Trim(text, "` \t\r\n")
}

// findJSON finds a run of calls written as JSON, with nothing but fences and commas between them.
func findJSON(text string, tools Tools) Match {
	var found Match
	leading := false
	for at := 0; ; {
		offset := strings.IndexAny(text[at:], "{[")
		if offset < 0 {
			break
		}
		start := at + offset
		value, length, err := lenientjson.Prefix(text[start:])
		at = start + max(length, 1)
		if err != nil && found.Calls == nil && isOnlyFences(text[:start]) && startsWithToolName(text[start:at], tools) {
			return Match{Broken: true}
		}
		calls := decodeCalls(value, tools, false)
		if calls == nil {
			continue
		}
		if found.Calls == nil || !isOnlyFences(text[found.End:start]) {
			if leading {
				break
			}
			found, leading = Match{Start: start}, isOnlyFences(text[:start])
		}
		found.Calls, found.End = append(found.Calls, calls...), at
	}
	if !leading && !isOnlyFences(text[found.End:]) {
		return Match{}
	}
	before := strings.TrimSuffix(strings.TrimRight(text[:found.Start], " \t\r\n"), "json")
	if strings.HasSuffix(before, "```") {
		found.Start = len(before) - len("```")
	}
	return found
}

func isOnlyFences(text string) bool {
	const filler = "`,; \t\r\n"
	return strings.Trim(strings.TrimPrefix(strings.TrimLeft(text, filler), "json"), filler) == ""
}

// startsWithToolName reports whether broken JSON begins as a call of a real tool.
func startsWithToolName(text string, tools Tools) bool {
	words := strings.FieldsFunc(text[:min(len(text), 200)], func(r rune) bool { return r != '-' && !lenientjson.IsWordRune(r) })
	if len(words) < 2 || words[0] != "name" {
		return false
	}
	_, known := tools(words[1])
	return known
}

// decodeCalls reads a value that is a call or a list of them. In markup, a call of an unknown tool counts too.
func decodeCalls(value json.RawMessage, tools Tools, marked bool) []ToolCall {
	var list []json.RawMessage
	if json.Unmarshal(value, &list) == nil {
		var calls []ToolCall
		for _, item := range list {
			more := decodeCalls(item, tools, marked)
			if more == nil {
				return nil
			}
			calls = append(calls, more...)
		}
		return calls
	}
	var fields map[string]json.RawMessage
	if json.Unmarshal(value, &fields) != nil {
		return nil
	}
	for _, key := range []string{"function", "function_call", "tool_call", "tool_calls"} {
		if inner := fields[key]; len(inner) > 0 && (inner[0] == '{' || inner[0] == '[') {
			return decodeCalls(inner, tools, marked)
		}
	}
	var call ToolCall
	for _, key := range []string{"action", "function", "tool_name", "tool", "name"} {
		_ = json.Unmarshal(fields[key], &call.Name) // the last that is there wins
	}
	for _, key := range []string{"input", "action_input", "tool_input", "params", "args", "parameters", "arguments"} {
		if fields[key] != nil {
			call.Args = fields[key]
		}
	}
	_, known := tools(call.Name)
	// With a description, or with other fields and no arguments, it is about the tool and not a call of it.
	about := fields["description"] != nil || call.Args == nil && len(fields) > 1
	if call.Name == "" || !marked && (!known || about) {
		return nil
	}
	return []ToolCall{call}
}
