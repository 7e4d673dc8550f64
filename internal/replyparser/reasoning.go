package replyparser

import (
	"slices"
	"strings"
)

// reasoningTags are the opening and closing tags in which models put reasoning at the start of their text.
var reasoningTags = [][2]string{
	{"<think>", "</think>"}, {"<thinking>", "</thinking>"}, {"<reasoning>", "</reasoning>"}, {"<|channel>thought", "<channel|>"},
}

// SplitReasoning parts a reply from the reasoning in tags at its start.
func SplitReasoning(reply string) (text, reasoning string) {
	var t ReasoningSplitter
	text, reasoning = t.Split(reply)
	restText, restReasoning := t.Flush()
	text, reasoning = text+restText, reasoning+restReasoning
	// Where the chat template opens the tag, the reply has only the closing one.
	before, after, found := strings.Cut(text, "</think>")
	quoted := before != strings.TrimRight(before, " `'\"") && !strings.HasPrefix(after, "\n")
	if found && !quoted && t.closingTag == "" && !strings.Contains(before, "<think>") {
		return strings.TrimLeft(after, " \t\r\n"), strings.TrimSpace(before)
	}
	if harmonyText, analysis, ok := splitHarmony(text); ok {
		text, reasoning = harmonyText, reasoning+analysis
	}
	return text, strings.TrimSpace(reasoning)
}

// ReasoningSplitter does the same for a reply that comes in deltas.
type ReasoningSplitter struct {
	buffered   string // what may yet turn out to be a tag
	closingTag string
	state      int
}

const (
	atStart = iota
	inReasoning
	afterReasoning
	inText
)

// Split takes the next delta.
func (t *ReasoningSplitter) Split(delta string) (text, reasoning string) {
	if t.state == inText {
		return delta, ""
	}
	t.buffered += delta
	if t.state == atStart && !t.consumeOpeningTag() {
		if t.state == inText {
			return t.Flush()
		}
		return "", ""
	}
	if t.state == inReasoning {
		before, after, found := strings.Cut(t.buffered, t.closingTag)
		if !found {
			safe := len(t.buffered)
			if i := strings.LastIndexByte(t.buffered, '<'); i >= 0 && strings.HasPrefix(t.closingTag, t.buffered[i:]) {
				safe = i
			}
			reasoning, t.buffered = t.buffered[:safe], t.buffered[safe:]
			return "", reasoning
		}
		reasoning, t.buffered, t.state = before, after, afterReasoning
	}
	if text, t.buffered = strings.TrimLeft(t.buffered, " \t\r\n"), ""; text != "" {
		t.state = inText
	}
	return text, reasoning
}

// consumeOpeningTag reports whether the reply starts with a tag. If that is sure never to happen, the reply is text.
func (t *ReasoningSplitter) consumeOpeningTag() bool {
	start, possible := strings.TrimLeft(t.buffered, " \t\r\n"), false
	for _, tag := range reasoningTags {
		if rest, ok := strings.CutPrefix(start, tag[0]); ok {
			t.buffered, t.closingTag, t.state = rest, tag[1], inReasoning
			return true
		}
		possible = possible || strings.HasPrefix(tag[0], start)
	}
	if !possible || len(t.buffered) > 100 {
		t.state = inText
	}
	return false
}

// Flush returns what was held back, at the end of the reply.
func (t *ReasoningSplitter) Flush() (text, reasoning string) {
	held := t.buffered
	t.buffered = ""
	if t.state == inReasoning {
		return "", held
	}
	return held, ""
}

// callEndTag matches the tags that end one call. Group 1 matches those that only wrap calls or end their inner element.
var callEndTag = compileLazily(`</tool_call>|</[^<>]*invoke>|<tool_call\|>|<end_function_call>|<｜tool▁call▁end｜>|<\|tool_call_end\|>|<\|call\|>` +
	`|(</function>|</[^<>]*calls>|<｜tool▁calls▁end｜>|<\|tool_calls_section_end\|>)`)

// ParseReasoning interprets the reasoning of a complete reply that has no text and no calls. Some servers leave a call there
// if the model omits the end of its reasoning. A draft must not execute, so Calls is set only if the reasoning ends with
// closed calls of known tools that start on a new line, with no other call markup before them and no prose between them.
// Any other markup sets Error.
func ParseReasoning(reasoning string, tools Tools) Reply {
	start := findMarkupStart(reasoning)
	if start < 0 {
		return Reply{}
	}
	markup := strings.TrimSpace(reasoning[start:])
	before := strings.TrimRight(reasoning[:start], " \t")
	isFinal, closedCount, end := before == "" || strings.HasSuffix(before, "\n"), 0, 0
	for _, at := range callEndTag().FindAllStringSubmatchIndex(markup, -1) {
		if end = at[1]; at[2] < 0 {
			closedCount++
		}
		if rest := strings.TrimSpace(markup[end:]); rest != "" && rest[0] != '<' {
			isFinal = false
		}
	}
	calls := readMarkup(markup, tools)
	isUnknown := func(call ToolCall) bool { return !tools.has(ResolveName(call.Name, tools)) }
	if !isFinal || end != len(markup) || calls == nil || len(calls) != closedCount || slices.ContainsFunc(calls, isUnknown) {
		return Reply{Error: "Nothing was run: a call within your reasoning is only a draft. End your reasoning, then make the call or answer."}
	}
	return Reply{Calls: calls}
}
