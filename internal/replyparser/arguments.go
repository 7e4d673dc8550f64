package replyparser

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/errand/errand/internal/lenientjson"
	"github.com/errand/errand/internal/schema"
)

// ResolveName removes the decoration that some models add to the name of a known tool: a namespace, or a control token after it.
func ResolveName(name string, tools Tools) string {
	if bare := trimName(name); tools.has(bare) {
		return bare
	}
	return name
}

func trimName(name string) string {
	if i := strings.IndexAny(name, "<["); i >= 0 {
		name = name[:i]
	}
	return strings.TrimPrefix(strings.TrimSpace(name), "functions.")
}

// ParseArguments parses the arguments of a call as models write them. It returns several objects if those of several calls
// were concatenated, and a JSON string if the text cannot be parsed.
func ParseArguments(name, text string, tools Tools) []json.RawMessage {
	text = strings.TrimSpace(text)
	if text == "" || text == "null" || text == "None" {
		return []json.RawMessage{json.RawMessage("{}")}
	}
	parameters, known := tools(name)
	value, err := lenientjson.Parse(text)
	switch {
	case err == nil && lenientjson.IsObject(value):
		return []json.RawMessage{value}
	case err == nil && value[0] == '"' && strings.HasPrefix(strings.TrimSpace(lenientjson.Unquote(value)), "{"):
		return ParseArguments(name, lenientjson.Unquote(value), tools)
	case !known:
	case text[0] == '{':
		if value, length, err := lenientjson.Prefix(text); err == nil && strings.Trim(text[length:], "\"'` \t\r\n") == "" {
			return []json.RawMessage{value} // stray quotes follow a complete object
		}
		if objects := splitConcatenatedObjects(parameters, text); objects != nil {
			return objects
		}
	default:
		if keywords, _, err := lenientjson.Arguments("("+text+")", parameters.ParamNames()); err == nil && value == nil {
			return []json.RawMessage{keywords}
		}
		if err != nil && !strings.ContainsAny(text[:1], `["'`) { // an unclosed list or string was truncated
			value = lenientjson.Quote(text)
		}
		if name := findSoleParameter(parameters); name != "" && value != nil {
			return []json.RawMessage{json.RawMessage("{" + string(lenientjson.Quote(name)) + ":" + string(value) + "}")}
		}
	}
	return []json.RawMessage{lenientjson.Quote(text)}
}

func splitConcatenatedObjects(parameters *schema.Schema, text string) []json.RawMessage {
	var objects []json.RawMessage
	for text != "" {
		value, length, err := lenientjson.Prefix(text)
		if err != nil || !lenientjson.IsObject(value) {
			return nil
		}
		text = strings.TrimLeft(text[length:], ", \t\r\n")
		// Some servers send an empty object before the real one, or the real one twice.
		if string(value) == "{}" || len(objects) > 0 && lenientjson.Equal(objects[len(objects)-1], value) {
			continue
		}
		if _, err := parameters.Conform(value); err != nil {
			return nil
		}
		objects = append(objects, value)
	}
	return objects
}

// findSoleParameter returns the name of the only parameter that a bare value can be meant for, or "".
func findSoleParameter(parameters *schema.Schema) string {
	params := parameters.Params()
	if len(params) > 1 {
		params = slices.DeleteFunc(slices.Clone(params), func(p schema.Param) bool { return !p.Required })
	}
	if len(params) != 1 {
		return ""
	}
	return params[0].Name
}

// ParseFinalAnswer returns the answer in a call of final_answer, with which many models were trained to end.
func ParseFinalAnswer(name string, rawArgs []byte) (answer string, ok bool) {
	if !strings.EqualFold(strings.ReplaceAll(trimName(name), " ", "_"), "final_answer") {
		return "", false
	}
	args, err := lenientjson.Parse(string(rawArgs))
	if err != nil {
		text := strings.TrimSpace(string(rawArgs))
		return text, !strings.HasPrefix(text, "{")
	}
	var wrapped map[string]json.RawMessage
	if json.Unmarshal(args, &wrapped) == nil && len(wrapped) == 1 && wrapped["answer"] != nil {
		args = wrapped["answer"]
	}
	return lenientjson.Unquote(args), string(args) != "{}"
}
