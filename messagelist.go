package errand

import (
	"slices"

	"github.com/errand/errand/internal/textutil"
)

// Token counts are estimated only for what the server has not counted yet. Three bytes per token
// is accurate for Chinese, and an overestimate for English.
const (
	bytesPerToken         = 3
	messageOverheadTokens = 4
	imageTokens           = 1000
)

func estimateTokens(byteCount int) int { return (byteCount + bytesPerToken - 1) / bytesPerToken }

func estimateMessageTokens(m *Message) int {
	size := len(m.Text) + len(m.Reasoning)
	for _, call := range m.Calls {
		size += len(call.Name) + len(call.Args) + messageOverheadTokens*bytesPerToken
	}
	return messageOverheadTokens + estimateTokens(size) + imageTokens*len(m.Images)
}

// A messageList holds the messages of a request, and an estimate of the request's tokens.
type messageList struct {
	messages   []Message
	tokenCount int
}

// add merges consecutive user messages, since some chat templates require alternating roles.
func (l *messageList) add(message Message) {
	if message.Role == RoleAssistant && message.Text == "" && len(message.Calls) == 0 {
		message.Text = "(nothing)"
	}
	l.tokenCount += estimateMessageTokens(&message)
	if n := len(l.messages); n > 0 && message.Role == RoleUser && l.messages[n-1].Role == RoleUser {
		last := &l.messages[n-1]
		last.Text, last.Images = textutil.JoinParagraphs(last.Text, message.Text), slices.Concat(last.Images, message.Images)
		return
	}
	l.messages = append(l.messages, message)
}

func (l *messageList) addUserText(text string) { l.add(Message{Role: RoleUser, Text: text}) }

// A messageCheckpoint is an earlier state of a non-empty messageList.
type messageCheckpoint struct {
	length, tokenCount int
	last               Message
}

func (l *messageList) createCheckpoint() messageCheckpoint {
	return messageCheckpoint{len(l.messages), l.tokenCount, l.messages[len(l.messages)-1]}
}

// rollBack does not modify the array of messages, which earlier requests share.
func (l *messageList) rollBack(to messageCheckpoint) {
	l.messages, l.tokenCount = append(l.messages[:to.length-1:to.length-1], to.last), to.tokenCount
}
