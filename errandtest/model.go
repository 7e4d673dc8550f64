// Package errandtest has a scripted model, for testing agents without a provider.
package errandtest

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/errand/errand"
	"github.com/errand/errand/internal/lenientjson"
)

// A Turn makes one reply. Write your own to answer according to the request.
type Turn func(request *errand.Request) (errand.Message, error)

// Say replies with text.
func Say(text string) Turn {
	return func(*errand.Request) (errand.Message, error) { return errand.Message{Text: text}, nil }
}

// Code executes Python: by a native call if the request offers the tool python, and otherwise as a fenced block.
func Code(source string) Turn {
	return func(request *errand.Request) (errand.Message, error) {
		if slices.ContainsFunc(request.Tools, func(tool errand.ToolSpec) bool { return tool.Name == "python" }) {
			return Call("python", map[string]string{"code": source})(request)
		}
		return Say("```python\n" + source + "\n```")(request)
	}
}

// Call replies with a native call. Args is a string of JSON, which may be broken, or a value to marshal.
func Call(tool string, args any) Turn {
	return func(*errand.Request) (errand.Message, error) {
		call := errand.Call{Name: tool}
		var err error
		if text, ok := args.(string); ok {
			call.Args = json.RawMessage(text)
		} else {
			call.Args, err = lenientjson.Marshal(args)
		}
		return errand.Message{Calls: []errand.Call{call}}, err
	}
}

// Together joins turns into one reply, such as one with parallel calls.
func Together(turns ...Turn) Turn {
	return func(request *errand.Request) (joined errand.Message, err error) {
		for _, turn := range turns {
			message, err := turn(request)
			if err != nil {
				return joined, err
			}
			joined.Text += message.Text
			joined.Calls = append(joined.Calls, message.Calls...)
		}
		return joined, nil
	}
}

// Fail fails as a provider would.
func Fail(err error) Turn {
	return func(*errand.Request) (errand.Message, error) { return errand.Message{}, err }
}

// Echo replies with the text of the last message, which is how a test sees what the model was told.
func Echo() Turn {
	return func(request *errand.Request) (errand.Message, error) {
		return errand.Message{Text: request.Messages[len(request.Messages)-1].Text}, nil
	}
}

// ByStep picks a turn by how many replies the request holds. Unlike a list of turns it keeps no count,
// so it suits parallel conversations and runs that resume in another process.
func ByStep(turns ...Turn) Turn {
	return func(request *errand.Request) (errand.Message, error) {
		step := 0
		for _, message := range request.Messages {
			if message.Role == errand.RoleAssistant {
				step++
			}
		}
		if step >= len(turns) {
			return errand.Message{}, fmt.Errorf("errandtest: the script has %d turns, and the conversation requests another", len(turns))
		}
		return turns[step](request)
	}
}

// A Model replies from a script, word by word, and counts four bytes as a token.
// Like a provider, it refuses a request in which a call lacks its result.
type Model struct {
	mu       sync.Mutex
	turns    []Turn
	repeats  bool
	requests []errand.Request
}

// Script makes a model that takes the turns in order, and then fails.
func Script(turns ...Turn) *Model { return &Model{turns: turns} }

// Always makes a model that takes the same turn every time.
func Always(turn Turn) *Model { return &Model{turns: []Turn{turn}, repeats: true} }

// Requests returns what the model has been sent.
func (m *Model) Requests() []errand.Request {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Clone(m.requests)
}

// Generate implements [errand.Model].
func (m *Model) Generate(ctx context.Context, request *errand.Request, emit func(errand.Delta) bool) (*errand.Reply, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	turn, err := m.getNextTurn(request)
	if err != nil {
		return nil, err
	}
	message, err := turn(request)
	if err != nil {
		return nil, err
	}
	message.Role, message.Author = errand.RoleAssistant, "errandtest/script"
	sent := 0
	for word := range strings.SplitAfterSeq(message.Text, " ") {
		if sent += len(word); word != "" && !emit(errand.Delta{Text: word}) {
			message.Text = message.Text[:sent]
			return &errand.Reply{Message: message}, nil
		}
	}
	usage := errand.Usage{InputTokens: Tokens(request), OutputTokens: 1 + countBytes(message)/4}
	return &errand.Reply{Message: message, Usage: usage}, nil
}

func (m *Model) getNextTurn(request *errand.Request) (Turn, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	requestCopy := *request
	requestCopy.Messages, requestCopy.Cache = slices.Clone(request.Messages), nil
	m.requests = append(m.requests, requestCopy)
	if err := checkCallResults(request.Messages); err != nil {
		return nil, err
	}
	if m.repeats {
		return m.turns[0], nil
	}
	if len(m.requests) > len(m.turns) {
		return nil, fmt.Errorf("errandtest: the script has %d turns, and the agent requests another", len(m.turns))
	}
	return m.turns[len(m.requests)-1], nil
}

func checkCallResults(messages []errand.Message) error {
	var open []errand.Call
	for i, message := range messages {
		switch {
		case message.Role == errand.RoleTool && len(open) > 0 && open[0].ID == message.CallID && json.Valid(open[0].Args):
			open = open[1:]
		case message.Role == errand.RoleTool || len(open) > 0:
			return fmt.Errorf("errandtest: message %d does not pair a valid call with its result", i)
		default:
			open = message.Calls
		}
	}
	if len(open) > 0 {
		return fmt.Errorf("errandtest: the call %s has no result", open[0].ID)
	}
	return nil
}

// Tokens is the size of a request as the scripted model counts it.
func Tokens(request *errand.Request) int {
	bytes := len(request.System)
	for _, tool := range request.Tools {
		bytes += len(tool.Name) + len(tool.Description) + len(tool.Parameters)
	}
	for _, message := range request.Messages {
		bytes += countBytes(message)
	}
	return 1 + bytes/4
}

func countBytes(message errand.Message) int {
	bytes := len(message.Text)
	for _, call := range message.Calls {
		bytes += len(call.Name) + len(call.Args)
	}
	return bytes
}
