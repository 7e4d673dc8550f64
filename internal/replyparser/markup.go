package replyparser

import (
	"encoding/json"
	"regexp"
	"strings"
	"sync"

	"github.com/errand/errand/internal/lenientjson"
)

// The markup of the model families: Hermes and Qwen, GLM, Llama, Mistral, DeepSeek, Kimi, Gemma, gpt-oss, and invoke tags.
// The bars around DSML vary in number and in character.
var (
	openingTag = compileLazily(`<(?:tool_calls?|function_calls?)>|<function=|<invoke name=|<[^\w<>/]{1,6}DSML[^\w<>]{1,6}\w+>?|\[TOOL_CALLS\]|<\|python_tag\|>` +
		`|<[｜|]tool[▁_]calls?[▁_](?:section_)?begin[｜|]>|<\|tool_call>|<start_function_call>|` + harmonyCallHeader)
	// namedCall matches where a call begins with its tool's name.
	namedCall = compileLazily(`<function=([\w.-]+)>|invoke name="([\w.-]+)">|\[TOOL_CALLS\]([\w.-]+)(?:\[ARGS\])?|<tool_call>\s*([\w.-]+)\s*(?:<arg_key>|</tool_call>)` +
		`|<｜tool▁call▁begin｜>(?:function<｜tool▁sep｜>)?([\w.-]+)|<\|tool_call_begin\|>\s*([\w.-]+)`)
	parameterTag = compileLazily(`(?s)<parameter=([^>]+)>(.*?)</parameter>|parameter name="([^"]+)"[^>]*>(.*?)</[^>]*parameter>|([^<>]+)</arg_key>\s*<arg_value>(.*?)</arg_value>`)
)

func compileLazily(pattern string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(pattern) })
}

// findMarkupStart finds the first markup that is not quoted as code, or returns -1.
func findMarkupStart(text string) int {
	if !strings.Contains(text, "<") && !strings.Contains(text, "[TOOL_CALLS]") {
		return -1
	}
	return findUnquoted(text, openingTag())
}

// findUnquoted returns the index of the first match of pattern that is not within backticks, or -1.
func findUnquoted(text string, pattern *regexp.Regexp) int {
	backticks, from := 0, 0
	for _, at := range pattern.FindAllStringIndex(text, -1) {
		backticks += strings.Count(text[from:at[0]], "`")
		if from = at[0]; backticks%2 == 0 {
			return from
		}
	}
	return -1
}

// readMarkup reads all the calls in a text that starts with markup, or none if one is broken.
func readMarkup(text string, tools Tools) []ToolCall {
	if isGemmaMarkup(text) {
		return readGemmaCalls(text, tools)
	}
	if harmonyCallStart().MatchString(text) {
		return readHarmonyCalls(text)
	}
	// What follows the start of a made-up result is made up too.
	text, _, _ = strings.Cut(text, "<tool_response>")
	starts := namedCall().FindAllStringSubmatchIndex(text, -1)
	if starts == nil {
		return readMarkedValues(text, tools)
	}
	calls := make([]ToolCall, len(starts))
	for i, at := range starts {
		body := text[at[1]:]
		if i+1 < len(starts) {
			body = text[at[1]:starts[i+1][0]]
		}
		calls[i] = ToolCall{Name: matchedGroups(text, at)[0], Args: readBody(body)}
		if calls[i].Args == nil {
			return nil
		}
	}
	return calls
}

func readMarkedValues(text string, tools Tools) []ToolCall {
	var calls []ToolCall
	for {
		at := openingTag().FindStringIndex(text)
		if at == nil {
			return calls
		}
		text = strings.TrimPrefix(strings.TrimLeft(text[at[1]:], "` \t\r\n"), "json")
		text = strings.TrimLeft(text, " \t\r\n")
		if strings.HasPrefix(text, "<") {
			continue // a wrapper around further markup
		}
		found := ParsePythonCalls(strings.TrimPrefix(text, "["), tools).Calls
		for strings.HasPrefix(text, "{") || found == nil {
			value, length, _ := lenientjson.Prefix(text)
			more := decodeCalls(value, tools, true)
			if more == nil {
				return nil
			}
			found, text = append(found, more...), strings.TrimLeft(text[length:], ",; \t\r\n")
		}
		calls = append(calls, found...)
	}
}

// readBody reads arguments that are tags or an object. A tag's value is text, which the schema later gives its type.
func readBody(body string) json.RawMessage {
	matches := parameterTag().FindAllStringSubmatchIndex(body, -1)
	opened := strings.Count(body, "<parameter=") + strings.Count(body, `parameter name="`) + strings.Count(body, "</arg_key>")
	if len(matches) != opened {
		return nil
	}
	if brace := strings.IndexByte(body, '{'); opened == 0 && brace >= 0 {
		value, _, _ := lenientjson.Prefix(body[brace:])
		return value
	}
	args := map[string]string{}
	for _, at := range matches {
		pair := matchedGroups(body, at)
		// One line break on each side is the markup's. More white space may be a file's content.
		args[strings.TrimSpace(pair[0])] = strings.TrimSuffix(strings.TrimPrefix(pair[1], "\n"), "\n")
	}
	encoded, _ := lenientjson.Marshal(args) // strings always marshal
	return encoded
}

// matchedGroups returns the groups that took part in a match.
func matchedGroups(text string, at []int) []string {
	var matched []string
	for i := 2; i < len(at); i += 2 {
		if at[i] >= 0 {
			matched = append(matched, text[at[i]:at[i+1]])
		}
	}
	return matched
}
