package replyparser

import (
	"strings"

	"github.com/errand/errand/internal/lenientjson"
)

// Harmony is the format of gpt-oss. A reply is a sequence of messages such as
//
//	<|start|>assistant<|channel|>commentary to=functions.name <|constrain|>json<|message|>{"key":1}<|call|>
//
// The channel analysis holds reasoning, and final the answer. A message with a recipient (to=) is a call.
const (
	harmonyMessageToken = "<|message|>"
	// harmonyCallHeader allows the recipient before or after the channel.
	harmonyCallHeader = `(?:<\|start\|>assistant\s*)?(?:to=[\w.-]+\s*<\|channel\|>|<\|channel\|>\w+\s+to=)`
)

var (
	harmonyStart     = compileLazily(`(?:<\|end\|>\s*)?(?:<\|start\|>assistant|(?:to=[\w.-]+\s*)?<\|channel\|>(?:analysis|commentary|final))`)
	harmonyCallStart = compileLazily("^" + harmonyCallHeader)
	harmonyEnd       = compileLazily(`<\|(?:end|call|return)\|>`)
	harmonyRecipient = compileLazily(`\bto=([\w.-]+)`)
	harmonyRole      = compileLazily(`<\|start\|>\s*([\w.-]+)`)
)

// A harmonyMessage is one message of the assistant. source is its complete text, with tokens.
type harmonyMessage struct{ header, recipient, content, source string }

// splitHarmonyMessages stops where the model has invented another role's message, or anything but a call after a call.
func splitHarmonyMessages(text string) (messages []harmonyMessage) {
	for strings.TrimSpace(text) != "" {
		source := text
		if end := harmonyEnd().FindStringIndex(text); end != nil {
			source = text[:end[1]]
		}
		text = text[len(source):]
		message := harmonyMessage{source: strings.TrimSpace(source)}
		message.header, message.content, _ = strings.Cut(harmonyEnd().ReplaceAllString(source, ""), harmonyMessageToken)
		if match := harmonyRecipient().FindStringSubmatch(message.header); match != nil {
			message.recipient = match[1]
		}
		role := harmonyRole().FindStringSubmatch(message.header)
		if role != nil && role[1] != "assistant" || message.recipient == "" && len(messages) > 0 && messages[len(messages)-1].recipient != "" {
			break
		}
		messages = append(messages, message)
	}
	return messages
}

// splitHarmony returns the reasoning of a Harmony reply, and its text, in which calls keep their markup for [FindCalls].
func splitHarmony(reply string) (text, reasoning string, ok bool) {
	if !strings.Contains(reply, "<|") {
		return "", "", false
	}
	start := findUnquoted(reply, harmonyStart())
	// Tokens within the arguments of a call in another format are data.
	if start < 0 || findMarkupStart(reply[:start]) >= 0 && !strings.HasPrefix(reply[start:], "<|end|>") {
		return "", "", false
	}
	var texts, thoughts []string
	prefix := strings.TrimSpace(reply[:start])
	if rest, closesMessage := strings.CutPrefix(reply[start:], "<|end|>"); closesMessage {
		thoughts, reply = append(thoughts, prefix), rest // the chat template opened the analysis channel
	} else if texts, reply = append(texts, prefix), reply[start:]; prefix != "" && !strings.Contains(reply, harmonyMessageToken) {
		return "", "", false // prose that mentions a token
	}
	for _, message := range splitHarmonyMessages(reply) {
		switch {
		case message.recipient != "":
			texts = append(texts, message.source)
		case strings.Contains(message.header, "analysis"):
			thoughts = append(thoughts, message.content)
		default:
			texts = append(texts, message.content)
		}
	}
	return strings.TrimSpace(strings.Join(texts, "\n")), strings.TrimSpace(strings.Join(thoughts, "\n")), true
}

// readHarmonyCalls returns the calls at the start of text, or nil if one has no complete arguments.
func readHarmonyCalls(text string) (calls []ToolCall) {
	for _, message := range splitHarmonyMessages(text) {
		args, err := lenientjson.Parse(message.content)
		if err != nil && strings.HasSuffix(message.source, "<|call|>") && !strings.HasPrefix(strings.TrimSpace(message.content), "{") {
			args, err = lenientjson.Quote(message.content), nil // a bare value, such as code for the tool python
		}
		if err != nil || message.recipient == "" {
			return nil
		}
		calls = append(calls, ToolCall{message.recipient, args})
	}
	return calls
}
