package replyparser

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/errand/errand/internal/schema"
)

var weatherParameters, _ = schema.Parse([]byte(`{"type":"object","properties":{"city":{"type":"string"}}}`))

func weather(name string) (*schema.Schema, bool) { return weatherParameters, name == "weather" }

const lima = `weather{"city":"Lima"}`

var replies = map[string]string{
	`<tool_call>[{"name": "weather", "arguments": {"city": "Lima"}}, {"name": "other"}]</tool_call>`:                          lima + " other",
	`Checking. [TOOL_CALLS]weather[ARGS]{"city": "Lima"}`:                                                                     lima,
	`[TOOL_CALLS] [{"name": "weather", "arguments": {"city": "Lima"}}]`:                                                       lima,
	`<|python_tag|>{"name": "weather", "parameters": {"city": "Lima"}}`:                                                       lima,
	`<function=weather>{"city": "Lima"}</function>`:                                                                           lima,
	"<tool_call>weather\n<arg_key>city</arg_key>\n<arg_value>Lima</arg_value>\n</tool_call>":                                  lima,
	`<function_calls><invoke name="weather"><parameter name="city">Lima</parameter></invoke>`:                                 lima,
	"<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>function<｜tool▁sep｜>weather\n```json\n{\"city\": \"Lima\"}\n```<｜tool▁call▁end｜>": lima,
	`<|tool_calls_section_begin|><|tool_call_begin|>weather:0<|tool_call_argument_begin|>{"city": "Lima"}<|tool_call_end|>`:   lima,
	`<tool_call>weather("Lima")</tool_call><tool_response>x</tool_response><tool_call>weather("Pune")</tool_call>`:            lima,
	`[weather(city="Lima"), weather("Lima")]`:                                                                                 lima + " " + lima,
	"I will look:\n```json\n{\"tool\": \"weather\", \"args\": {\"city\": \"Lima\"}}\n```":                                     lima,
	`<tool_call>{"name": "weather", "arguments": {"city": "Li`:                                                                "broken",
	`{"name": "weather", "arguments": {"city": "Li`:                                                                           "broken",
	"<tool_call><function=weather><parameter=city>Li":                                                                         "broken",
	"Models write `<tool_call>` before a call.":                                                                               "",
	`A call such as {"name": "weather", "arguments": {"city": "Lima"}} gives the weather.`:                                    "",
	`{"name": "weather", "description": "Gets the weather.", "parameters": {}}`:                                               "",
	`weather("Lima") is what I would call.`:                                                                                   "",
}

func TestFind(t *testing.T) {
	for text, expected := range replies {
		found := FindCalls(text, weather)
		var actual []string
		for _, call := range found.Calls {
			actual = append(actual, call.Name+string(call.Args))
		}
		if found.Broken {
			actual = append(actual, "broken")
		}
		if strings.Join(actual, " ") != expected {
			t.Errorf("%s: got %q", text, actual)
		}
	}
}

func TestThinkingIsPartedHoweverTheReplyIsCut(t *testing.T) {
	for reply, expected := range map[string]string{
		"\n<think>a < b</think>\n\n好 <think>": "好 <think>|a < b",
		"<thinking>never ends":                "|never ends",
		"<table>":                             "<table>|",
		"<thi":                                "<thi|",
	} {
		for size := 1; size <= len(reply); size++ {
			var thinking ReasoningSplitter
			var text, reasoning string
			for at := 0; at < len(reply); at += size {
				a, b := thinking.Split(reply[at:min(at+size, len(reply))])
				text, reasoning = text+a, reasoning+b
			}
			if a, b := thinking.Flush(); text+a+"|"+reasoning+b != expected {
				t.Errorf("%q in pieces of %d: %q and %q", reply, size, text+a, reasoning+b)
			}
		}
	}
	if text, reasoning := SplitReasoning("hmm\n</think>\n\nyes"); text != "yes" || reasoning != "hmm" {
		t.Errorf("got %q and %q", text, reasoning)
	}
}

func FuzzFind(f *testing.F) {
	for _, seeds := range []map[string]string{replies, markupReplies} {
		for text := range seeds {
			f.Add(text)
		}
	}
	f.Fuzz(func(t *testing.T, text string) {
		text, _ = SplitReasoning(text)
		found := FindCalls(text, weather)
		if found.Start < 0 || found.Start > found.End || found.End > len(text) {
			t.Fatalf("%q: %+v", text, found)
		}
		for _, call := range found.Calls {
			if call.Args != nil && !json.Valid(call.Args) {
				t.Fatalf("%q: invalid %q", text, call.Args)
			}
		}
	})
}

func FuzzParseReAct(f *testing.F) {
	f.Add("Thought: Look it up. Action: weather\nAction Input: ```json\n{\"city\": \"Lima\"}\n```\nObservation: 20")
	f.Add("**行动**：weather(city='Lima')\n最终答案：好")
	f.Fuzz(func(t *testing.T, text string) {
		if reply := ParseReAct(text, weather); reply.Calls != nil && reply.Answer+reply.Error != "" {
			t.Errorf("%q has both calls and another meaning: %+v", text, reply)
		}
	})
}

func FuzzParseArguments(f *testing.F) {
	for _, text := range []string{`{"city": "Lima"}{"city": "Oslo"}`, `"{\"city\": 1}"`, `city='Lima'`, `["Lima`, `Lima`} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		for _, args := range ParseArguments("weather", text, weather) {
			if !json.Valid(args) {
				t.Errorf("%q gave the invalid JSON %q", text, args)
			}
		}
	})
}
