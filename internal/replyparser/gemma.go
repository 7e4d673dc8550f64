package replyparser

import (
	"encoding/json"
	"strings"

	"github.com/errand/errand/internal/lenientjson"
)

var (
	// gemmaCallStart matches up to the arguments of <|tool_call>call:name{key:<|"|>text<|"|>}<tool_call|>, or of FunctionGemma's form.
	gemmaCallStart = compileLazily(`^\s*(?:<\|tool_call>|<start_function_call>)\s*(?:call:)?([\w.-]+)\s*`)
	gemmaString    = compileLazily(`(?s)<\|"\|>(.*?)<\|"\|>|<escape>(.*?)<escape>`)
	gemmaCallEnd   = compileLazily(`^\s*(?:<tool_call\|>|<end_function_call>|$)`)
)

func isGemmaMarkup(text string) bool {
	return strings.HasPrefix(text, "<|tool_call>") || strings.HasPrefix(text, "<start_function_call>")
}

// readGemmaCalls returns the consecutive calls at the start of text, or nil if one is malformed.
func readGemmaCalls(text string, tools Tools) (calls []ToolCall) {
	text = gemmaString().ReplaceAllStringFunc(text, func(literal string) string {
		return string(lenientjson.Quote(matchedGroups(literal, gemmaString().FindStringSubmatchIndex(literal))[0]))
	})
	for isGemmaMarkup(text) {
		start := gemmaCallStart().FindStringSubmatch(text)
		if start == nil {
			return nil
		}
		text = text[len(start[0]):]
		parameters, _ := tools(start[1])
		args, length := readGemmaArguments(text, parameters.ParamNames())
		end := gemmaCallEnd().FindStringIndex(text[length:])
		if args == nil || end == nil {
			return nil
		}
		calls, text = append(calls, ToolCall{start[1], args}), strings.TrimSpace(text[length+end[1]:])
	}
	return calls
}

// readGemmaArguments reads {key: value}, (key=value) or (key: value) at the start of text. args is nil for anything else.
func readGemmaArguments(text string, names []string) (args json.RawMessage, length int) {
	if strings.HasPrefix(text, "(") {
		if args, length, err := lenientjson.Arguments(text, names); err == nil {
			return args, length
		}
		body, _, _ := strings.Cut(text, "<tool_call|>")
		body, isClosed := strings.CutSuffix(strings.TrimSpace(body), ")")
		if !isClosed {
			return nil, 0
		}
		text = "{" + body[1:] + "}"
	}
	args, length, err := lenientjson.Prefix(text)
	if err != nil || !lenientjson.IsObject(args) {
		return nil, 0
	}
	return args, length
}
