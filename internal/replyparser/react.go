package replyparser

import (
	"errors"
	"regexp"
	"strings"

	"github.com/errand/errand/internal/lenientjson"
	"github.com/errand/errand/internal/schema"
)

// ReActTemplate shows how to call a tool in ReAct text, with its required parameters.
func ReActTemplate(name string, parameters *schema.Schema) string {
	var fields []string
	for _, p := range parameters.Params() {
		if p.Required {
			fields = append(fields, string(lenientjson.Quote(p.Name))+": ...")
		}
	}
	return "Action: " + name + "\nAction Input: {" + strings.Join(fields, ", ") + "}"
}

// reactLabel allows for Markdown emphasis, numbering, the full-width colon, and the labels in Chinese.
var reactLabel = regexp.MustCompile(`(?im)^[ \t>#*_-]*(thought|action[ _]?input|action|observation|final[ _]?answer|思考|行动输入|行动|观察|最终答案)(?: ?\d+)?[*_ ]*[:：](?:\*\*|__)?`)

// labelInThought matches a label that follows the last sentence of a thought on the same line.
var labelInThought = regexp.MustCompile(`(?:[.!?] +|[。！？] *)(?:\*\*)?(Action|Final [Aa]nswer|行动|最终答案)[*]*[:：](?:\*\*)?`)

// A section of a reply runs from one label to the next.
type section struct {
	label      string
	start, end int
	body       int // where the text after the label starts
}

func splitSections(text string) []section {
	var sections []section
	labels := reactLabel.FindAllStringSubmatchIndex(text, -1)
	for i, at := range labels {
		s := section{classifyLabel(text[at[2]:at[3]]), at[0], len(text), at[1]}
		next := ""
		if i+1 < len(labels) {
			s.end, next = labels[i+1][0], classifyLabel(text[labels[i+1][2]:labels[i+1][3]])
		}
		// Where a proper label follows, the thought only speaks of it.
		if s.label == "thought" && next != "action" && next != "answer" {
			if in := labelInThought.FindStringSubmatchIndex(text[s.body:s.end]); in != nil {
				sections = append(sections, section{s.label, s.start, s.body + in[2], s.body})
				s = section{classifyLabel(text[s.body+in[2] : s.body+in[3]]), s.body + in[2], s.end, s.body + in[1]}
			}
		}
		sections = append(sections, s)
	}
	return sections
}

func classifyLabel(written string) string {
	switch label := strings.ToLower(written); {
	case strings.HasSuffix(label, "input"), label == "行动输入":
		return "input"
	case strings.HasPrefix(label, "final"), label == "最终答案":
		return "answer"
	case label == "行动":
		return "action"
	case label == "观察":
		return "observation"
	case label == "思考":
		return "thought"
	default:
		return label
	}
}

// ParseReAct parses a reply of Thought, Action, Action Input and Final Answer sections.
func ParseReAct(text string, tools Tools) Reply {
	reply := Reply{Text: text}
	sections := splitSections(text)
	parsedEnd := 0
	for i, s := range sections {
		switch {
		case s.start < parsedEnd: // a line within the arguments
		case len(reply.Calls) > 0 && s.label != "input": // later rounds rely on results that the model has not seen
			reply.Overrun = true
			return reply
		case s.label == "answer":
			reply.Answer = strings.TrimSpace(text[s.body:])
			if strings.Count(text[:s.start], "```")%2 == 1 { // the whole reply is in a fence
				reply.Answer = strings.TrimSpace(strings.TrimSuffix(reply.Answer, "```"))
			}
			return reply
		case s.label == "action":
			if call, end, ok := parseAction(text, s, sections[i+1:], tools); ok {
				reply.Calls, reply.Text = append(reply.Calls, call), strings.TrimSpace(text[:end])
				parsedEnd = end
			}
		}
	}
	if len(reply.Calls) > 0 {
		return reply
	}
	if reply = ParseText(text, tools); len(reply.Calls) > 0 {
		reply.Text = text
	} else if name := strings.ToLower(strings.ReplaceAll(reply.Answer, " ", "_")); tools.has(name) {
		parameters, _ := tools(name)
		return Reply{Text: text, Error: "Nothing was run. To answer, begin with Final Answer:. To use the tool, write:\n" + ReActTemplate(name, parameters)}
	} else if len(sections) > 0 && sections[0].label == "thought" && strings.TrimSpace(text[:sections[0].start]) == "" {
		return Reply{Text: text, Error: "Go on: write Action and Action Input, or Final Answer."}
	}
	return reply
}

// parseAction parses the call that an Action section and the Action Input after it make, and says where they end.
func parseAction(text string, action section, rest []section, tools Tools) (call ToolCall, end int, ok bool) {
	written := strings.TrimLeft(text[action.body:action.end], " \t\r\n`*[\"'")
	start := action.end - len(written)
	if found := ParsePythonCalls(written, tools); len(found.Calls) == 1 && (len(rest) == 0 || rest[0].label != "input") {
		return found.Calls[0], start + found.End, true
	}
	if found := FindCalls(text[action.body:action.end], tools); len(found.Calls) == 1 {
		return found.Calls[0], action.end, true
	}
	name, _, _ := strings.Cut(written, "\n")
	call.Name, end = strings.TrimRight(name, " \t\r`*]\"'.。"), start+len(name)
	if lower := strings.ToLower(call.Name); lower == "" || lower == "none" || lower == "n/a" {
		return call, 0, false
	}
	// The arguments may follow the name with no label of their own.
	word := strings.IndexFunc(call.Name, func(r rune) bool { return r != '-' && !lenientjson.IsWordRune(r) })
	if word > 0 && tools.has(call.Name[:word]) {
		call.Name = call.Name[:word]
	}
	input := action
	if len(rest) > 0 && rest[0].label == "input" {
		input = rest[0]
	} else if brace := strings.IndexByte(written, '{'); brace >= 0 {
		input.body = start + brace
	} else {
		return call, end, true
	}
	call.Args, end = parseInput(text, input)
	return call, end, true
}

func parseInput(text string, input section) (args []byte, end int) {
	written := strings.TrimLeft(text[input.body:], " \t\r\n")
	fenced := strings.HasPrefix(written, "```")
	if fenced {
		_, written, _ = strings.Cut(written, "\n")
	}
	written = strings.TrimLeft(written, " \t\r\n`")
	start := len(text) - len(written)
	if start >= input.end {
		return nil, input.end
	}
	// An object may hold lines that look like labels, so it is read to its own end.
	value, length, err := lenientjson.Prefix(written)
	if errors.Is(err, lenientjson.ErrOpenString) && written[0] == '{' {
		return []byte(written), len(text) // the rest may be yet to come
	}
	if err == nil && value[0] == '{' {
		end = start + length
		if closing := strings.Index(text[end:], "```"); fenced && closing >= 0 && strings.TrimSpace(text[end:end+closing]) == "" {
			end += closing + len("```")
		}
		return value, end
	}
	return []byte(strings.TrimRight(text[start:input.end], " \t\r\n`")), input.end
}
