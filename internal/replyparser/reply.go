// Package replyparser interprets a model's reply: reasoning in tags, tool calls that the server left in the text,
// ReAct, and malformed arguments. A new reply format belongs here.
package replyparser

import (
	"encoding/json"
	"strings"
	"unicode"

	"github.com/errand/errand/internal/schema"
)

// A ToolCall is a call as the model wrote it.
type ToolCall struct {
	Name string
	Args json.RawMessage
}

// Tools returns the parameters of the named tool, and whether there is such a tool.
type Tools func(name string) (parameters *schema.Schema, known bool)

func (t Tools) has(name string) bool {
	_, known := t(name)
	return known
}

// A Reply is the meaning of a reply's text: Calls, an Answer, or an Error for the model.
type Reply struct {
	Text   string // the part that the history keeps
	Calls  []ToolCall
	Answer string
	Error  string
	// Overrun reports that the model continued past its action, to invent the result.
	Overrun bool
}

// ParseText takes text as the answer, unless it holds calls that the server did not recognize.
func ParseText(text string, tools Tools) Reply {
	switch match := FindCalls(text, tools); {
	case match.Broken:
		return Reply{Text: text, Error: "Your tool call could not be read, so nothing was run. Send it again, whole, with its arguments as JSON."}
	case len(match.Calls) > 0:
		return Reply{Text: strings.TrimSpace(text[:match.Start]), Calls: match.Calls}
	}
	return Reply{Text: text, Answer: strings.TrimSpace(text)}
}

// FirstWord returns the first word of text in lower case, without Markdown or quotes.
func FirstWord(text string) string {
	for word := range strings.FieldsFuncSeq(text, func(r rune) bool { return !unicode.IsLetter(r) }) {
		return strings.ToLower(word)
	}
	return ""
}
