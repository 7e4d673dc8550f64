package smallmodel

import (
	"testing"

	"github.com/errand/errand/internal/schema"
)

func TestParameterCount(t *testing.T) {
	for name, expected := range map[string]int64{
		"local/HuggingFaceTB/SmolLM2-1.7B-Instruct": 1.7e9, "ollama/smollm2:135m": 135e6, "ollama/qwen3:4b-instruct": 4e9,
		"hf/Qwen/Qwen3-30B-A3B": 30e9, "groq/mixtral-8x7b": 56e9, "ollama/gemma3n:e2b": 2e9, "hf/Qwen/Qwen2.5-7B-Instruct-1M": 7e9,
		"hf/internlm2_5-1_8b-chat": 1.8e9, "ollama/llama3.2:3b": 3e9, "openai/gpt-5-mini": 0, "minimax-m2": 0, "glm-long-1m": 0, "qwen-4bit": 0,
	} {
		if actual := ParameterCount(name, 0); actual != expected {
			t.Errorf("ParameterCount(%q) = %d, expected %d", name, actual, expected)
		}
	}
}

func lookUpStock(name string) (*schema.Schema, bool) {
	parameters, _ := schema.Parse([]byte(`{"type":"object","properties":{"item":{"type":"string"}},"required":["item"]}`))
	return parameters, name == "stock"
}

var jsonCalls = map[string]bool{
	`{"fn": "stock", "with": {"item": "nails"}}`:                                 true,
	"I will check.\n```json\n{\"command\": \"stock\", \"item\": \"nails\"}\n```": true,
	`{"stock": {"item": "nails"}}`:                                               true,
	`{"call": {"func": "stock", "kwargs": {"item": "nails"}}}`:                   true,
	`{"stock": 12}`:                                                false,
	`{"source": "stock", "count": 12}`:                             false,
	`{"source": "stock", "item": "nails", "count": 12}`:            false,
	`Write {"fn": "stock", "with": {"item": "nails"}} to call it.`: false,
}

func TestFindJSONCall(t *testing.T) {
	for text, expected := range jsonCalls {
		call, ok := FindJSONCall(text, lookUpStock)
		if ok != expected || ok && call.Name+string(call.Args) != `stock{"item":"nails"}` {
			t.Errorf("FindJSONCall(%q) = %s %s, %v", text, call.Name, call.Args, ok)
		}
	}
}

func FuzzParse(f *testing.F) {
	for text := range jsonCalls {
		f.Add(text)
	}
	f.Add("```python\nprint('''\n```\nOutput: <code>x</code>")
	f.Fuzz(func(t *testing.T, text string) {
		if call, ok := FindJSONCall(text, lookUpStock); ok && call.Name != "stock" {
			t.Errorf("found a call of %q", call.Name)
		}
		if code, reply := new(CodePrompt).Parse(text, lookUpStock); code != "" && reply.Answer+reply.Error != "" {
			t.Errorf("the reply is both code and %+v", reply)
		}
	})
}

func TestSuggestFunctions(t *testing.T) {
	prompt := CodePrompt{Functions: []Function{
		{Name: "get_flight", Signature: "get_flight(number: str) -> dict", Description: "A flight, with its origin.", Required: []string{"number"}},
		{Name: "get_airport", Signature: "get_airport(code: str) -> {runways: int}  # code: its IATA code", Description: "An airport, with its altitude.", Required: []string{"code"}},
	}}
	for _, test := range [][3]string{
		{"NameError", "NameError: name 'f' is not defined", "You can call get_flight(number), get_airport(code)."},
		{"KeyError", "line 1: x\nKeyError: 'altitude'", "To get altitude, also call get_airport(code)."},
		{"KeyError", "KeyError: 'runways'", "To get runways, also call get_airport(code)."},
		{"KeyError", "KeyError: 'origin'", ""}, // the block has that function
		{"KeyError", "KeyError: 'code'", ""},   // only a parameter has that name
		{"ValueError", "ValueError: altitude", ""},
	} {
		if actual := prompt.SuggestFunctions("get_flight('X1')", test[0], test[1]); actual != test[2] {
			t.Errorf("%s: got %q, expected %q", test[1], actual, test[2])
		}
	}
}

func TestNoLastCallBeforeAnyResult(t *testing.T) {
	monitor := new(Monitor)
	if skip, _ := monitor.AdviseLastCall(false); !skip {
		t.Error("a best answer is requested before any call")
	}
	monitor.Observe([]Call{{Name: "lookup", Result: "not found", Failed: true}})
	if skip, _ := monitor.AdviseLastCall(false); skip {
		t.Error("no best answer is requested after a failure that the model could report")
	}
}
