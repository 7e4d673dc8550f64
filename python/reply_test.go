package python

import (
	"bytes"
	"context"
	"encoding/json"
	"os"
	"strings"
	"testing"

	"github.com/errand/errand"
	"github.com/errand/errand/errandtest"
	"github.com/errand/errand/internal/lenientjson"
)

// An untidyReply is a model-written, model-labelled case: a reply in one of the three styles, and what must come of it.
type untidyReply struct {
	ID, Mode string
	Reply    json.RawMessage
	Expect   struct {
		Action, Code string
		Answer       json.RawMessage
		Calls        json.RawMessage
	}
}

func loadUntidyReplies(t testing.TB) []untidyReply {
	data, err := os.ReadFile("testdata/model-replies.jsonl")
	if err != nil {
		t.Fatal(err)
	}
	var cases []untidyReply
	for line := range bytes.Lines(data) {
		var c untidyReply
		if err := json.Unmarshal(line, &c); err != nil {
			t.Fatal(err)
		}
		cases = append(cases, c)
	}
	return cases
}

func (c untidyReply) message() (message errand.Message) {
	var native struct {
		Content string
		Calls   []struct{ ID, Name, Arguments string } `json:"tool_calls"`
	}
	if json.Unmarshal(c.Reply, &message.Text) != nil && json.Unmarshal(c.Reply, &native) == nil {
		message.Text = native.Content
		for _, call := range native.Calls {
			message.Calls = append(message.Calls, errand.Call{ID: call.ID, Name: call.Name, Args: []byte(call.Arguments)})
		}
	}
	return message
}

type sum struct {
	Expression string `json:"expression"`
}

func newUntidyTools() []errand.Tool {
	return []errand.Tool{
		errand.Func("get_weather", "", func(context.Context, location) (string, error) { return "sunny", nil }),
		errand.Func("calculate", "", func(context.Context, sum) (int, error) { return 1, nil }),
	}
}

func TestUntidyReplies(t *testing.T) {
	for _, c := range loadUntidyReplies(t) {
		t.Run(c.ID, func(t *testing.T) {
			agent := &errand.Agent{Tools: newUntidyTools(), Model: errandtest.Script(
				func(*errand.Request) (errand.Message, error) { return c.message(), nil }, errandtest.Say("asked again"))}
			switch c.Mode {
			case "react":
				agent.Style = errand.ReAct{}
			case "code":
				agent.Style, agent.SmallModel = newFixture(t).code, errand.SmallModelOn
			}
			result, err := agent.Run(t.Context(), "task")
			assertEqual(t, err, nil)
			defer func() { _ = result.Session.Delete(context.Background()) }()

			calls, code := []map[string]any{}, source{}
			for _, event := range result.Session.Events(0) {
				if event.Type == errand.EventStarted && event.Call.Name == codeTool {
					assertEqual(t, json.Unmarshal(event.Call.Args, &code), nil)
				} else if event.Type == errand.EventStarted {
					calls = append(calls, map[string]any{"name": event.Call.Name, "arguments": event.Call.Args})
				}
			}
			if actual, _ := json.Marshal(calls); !lenientjson.Equal(actual, c.Expect.Calls) {
				t.Errorf("called %s", actual)
			}
			assertEqual(t, code.Code, c.Expect.Code)
			if c.Expect.Answer == nil {
				c.Expect.Answer = []byte(`"asked again"`)
			}
			assertEqual(t, result.Answer, errand.Event{Answer: c.Expect.Answer}.AnswerText())
		})
	}
}

func TestFencedReplyParsing(t *testing.T) {
	f, _ := newFunctions(newUntidyTools(), 2)
	f.smallModel = newSmallModelPrompt(f, nil)
	for reply, expected := range map[string]string{
		"import os\nos.listdir()":                                   "import os\nos.listdir()",
		"Sure:\r\n```Python\r\nx = 1\r\n```\r\n":                    "x = 1",
		"1. Run:\n   ```python\n   if x:\n       y()\n   ```":       "if x:\n    y()",
		"```python print(1)```":                                     "print(1)",
		"```\nprint(1) # it's fine\n```":                            "print(1) # it's fine",
		"````python\nprint('''\n```\n''')\n````":                    "print('''\n```\n''')",
		"<code>\n```python\nx = 1\n```\n</code>":                    "x = 1",
		"```python\nx = 1\n```\nOutput:\n```python\nx = 2\n```":     "x = 1",
		"```python\nx = 1\n```\n```\n1\n```\n```python\nx = 2\n```": "x = 1",
		"```python\nprint('''open\n```\nmore":                       "print('''open",
		"```python\npay()\n```\nAgain:\n```python\npay()\n```":      "pay()",
		"```py\na()\n```\n```py\nb()\n```\n```py\na()\nb()\n```":    "a()\nb()",
		"```py\nx = 1\n```\n```py\nx = 12\n```":                     "x = 1\n\nx = 12",
		"```python\n>>> for n in 1, 2:\n...     f(n)\n1\n2\n```":    "for n in 1, 2:\n    f(n)",
		"look_up('Oslo')":                                           "look_up('Oslo')",
		`weather("Oslo")`:                                           `weather("Oslo")`,
		"Paris (France)":                                            "",
		"Answer: sqrt(2)":                                           "",
		"The answer is print(1).":                                   "",
		"北京(晴)":                                                     "",
		"f(x) = 2x + 1":                                             "",
		"Use <code>ls</code> to list files.":                        "",
		"```sh\nprint(1)\n```":                                      "",
		"42":                                                        "",
	} {
		var actual source
		if calls := f.parseFencedReply(reply).Calls; calls != nil {
			assertEqual(t, json.Unmarshal(calls[0].Args, &actual), nil)
		}
		if actual.Code != expected {
			t.Errorf("%q: actual %q", reply, actual.Code)
		}
	}
}

// FuzzReplies runs whole turns in the styles that need no Python, and the code style's reader.
func FuzzReplies(f *testing.F) {
	for _, c := range loadUntidyReplies(f) {
		message := c.message()
		f.Add(message.Text)
		for _, call := range message.Calls {
			f.Add(string(call.Args))
		}
	}
	tools := newUntidyTools()
	functions, _ := newFunctions(tools, 2)
	functions.smallModel = newSmallModelPrompt(functions, nil)
	f.Fuzz(func(t *testing.T, text string) {
		for _, parsed := range []errand.ParsedReply{functions.parseFencedReply(text), functions.parseNativeReply(text)} {
			if len(parsed.Calls) > 0 && parsed.Error != "" {
				t.Fatalf("the reply has both calls and an error: %+v", parsed)
			}
		}
		for _, turn := range []errandtest.Turn{errandtest.Say(text), errandtest.Call("get_weather", text)} {
			for _, style := range []errand.Style{errand.ToolCalling{}, errand.ReAct{}} {
				result, err := (&errand.Agent{Tools: tools, Style: style, Model: errandtest.Script(turn, errandtest.Say("ok"))}).Run(t.Context(), "task")
				if _, unloggable := json.Marshal(result.Session.Events(0)); err != nil || unloggable != nil {
					t.Fatal(err, unloggable)
				}
			}
		}
	})
}

func FuzzGuestMessages(f *testing.F) {
	f.Add(`{"id":1,"tool":"f","args":{"a":1}}` + "\n" + `{"done":true,"answer":[1],"error":"x"}`)
	f.Fuzz(func(t *testing.T, text string) {
		capacity := strings.Count(text, "\n") + 1
		p := &process{requests: make(chan *request, capacity), messages: make(chan *message, capacity), controlReplies: make(chan *message, capacity)}
		_ = p.readMessages(strings.NewReader(text))
		close(p.messages)
		for m := range p.messages {
			output := (&block{interpreter: new(interpreter), functions: &functions{hasFinalAnswer: true}, end: m}).buildOutput()
			if _, err := json.Marshal(output); err != nil {
				t.Fatal(err)
			}
		}
	})
}
