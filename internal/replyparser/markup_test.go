package replyparser

import (
	"encoding/json"
	"strings"
	"testing"
)

const (
	hermesCall  = `<tool_call>{"name":"weather","arguments":{"city":"Lima"}}</tool_call>`
	harmonyCall = `<|start|>assistant<|channel|>commentary to=functions.weather <|constrain|>json<|message|>{"city":"Lima"}<|call|>`
	dsmlCall    = "<@tool_calls>\n<@invoke name=\"weather\">\n<@parameter name=\"city\" string=\"true\">Lima</@parameter>\n</@invoke>\n</@tool_calls>"
)

// markupReplies maps a reply to its calls, to "error", or to "answer: " and its answer.
var markupReplies = map[string]string{
	`<|tool_call>call:weather(city: "Lima")<tool_call|>`:                                   lima,
	`<|tool_call>call:weather(city="Lima")<tool_call|>`:                                    lima,
	`Checking. <|tool_call>call:weather{city:<|"|>Lima<|"|>}<tool_call|><|tool_response>`:  lima,
	`<|tool_call>call:weather{city:<|"|>a "b"\n<tool_call|>{<|"|>,days:[1]}<tool_call|>`:   `weather{"city":"a \"b\"\\n<tool_call|>{","days":[1]}`,
	"<|tool_call>call:weather{}<tool_call|>\n<|tool_call>call:weather()<tool_call|>":       "weather{} weather{}",
	`<start_function_call>call:weather{city:<escape>Lima<escape>}<end_function_call>`:      lima,
	`<|tool_call>call:weather{city:<|"|>Li`:                                                "error",
	`<|tool_call>call:weather(city: "Li`:                                                   "error",
	"<|channel>thought\n<|tool_call>call:weather{}<tool_call|> no<channel|>Sunny.":         "answer: Sunny.",
	strings.ReplaceAll(dsmlCall, "@", "｜DSML｜"):                                            lima,
	strings.ReplaceAll(dsmlCall, "@", "｜｜DSML｜｜"):                                          lima,
	strings.ReplaceAll(dsmlCall, "@", "||DSML||"):                                          lima,
	strings.ReplaceAll(dsmlCall, "@", " │ DSML │ "):                                        lima,
	`<｜｜DSML｜｜tool_calls><｜｜DSML｜｜invoke name="weather"><｜｜DSML｜｜parameter name="city">Li`: "error",
	`<｜DSML｜unknown>`: "error",
	harmonyCall:       lima,
	`<|channel|>analysis<|message|>Look it up.<|end|>` + harmonyCall:                               lima,
	`Look it up.<|end|>` + harmonyCall:                                                             lima,
	` to=functions.weather<|channel|>commentary json<|message|>{"city":"Lima"}`:                    lima,
	`<|channel|>commentary to=weather<|message|>Lima<|call|>`:                                      lima,
	harmonyCall + `<|start|>functions.weather to=assistant<|message|>{}<|end|>` + harmonyCall:      lima,
	`<|channel|>commentary to=functions.weather<|message|>{"city":"Li`:                             "error",
	`<|channel|>analysis<|message|>` + hermesCall + `<|end|><|channel|>final<|message|>No.<|end|>`: "answer: No.",
	`<|channel|>analysis<|message|>Maybe ` + harmonyCall + `<|channel|>final<|message|>No.`:        "answer: No.",
	"Use `<|channel|>final<|message|>` and `<|tool_call>`.":                                        "answer: Use `<|channel|>final<|message|>` and `<|tool_call>`.",
	"The token <|channel|>final starts an answer.":                                                 "answer: The token <|channel|>final starts an answer.",
	`<tool_call>{"name":"weather<|channel|>commentary","arguments":{"city":"Lima"}}</tool_call>`:   lima,
	`<tool_call>{"name":"weather","arguments":{"city":"<|channel|>final<|message|>"}}</tool_call>`: `weather{"city":"<|channel|>final<|message|>"}`,
}

func formatReply(reply Reply) string {
	var parts []string
	for _, call := range reply.Calls {
		name := ResolveName(call.Name, weather)
		parts = append(parts, name+string(ParseArguments(name, string(call.Args), weather)[0]))
	}
	if reply.Error != "" {
		parts = append(parts, "error")
	}
	if reply.Answer != "" {
		parts = append(parts, "answer: "+reply.Answer)
	}
	return strings.Join(parts, " ")
}

func TestModelMarkup(t *testing.T) {
	for reply, expected := range markupReplies {
		text, _ := SplitReasoning(reply)
		if actual := formatReply(ParseText(text, weather)); actual != expected {
			t.Errorf("%s\ngot %q, expected %q", reply, actual, expected)
		}
	}
}

var reasonings = map[string]string{
	"I need the weather.\n" + hermesCall + "\n":             lima,
	hermesCall + "\n" + hermesCall:                          lima + " " + lima,
	"Look.\n" + strings.ReplaceAll(dsmlCall, "@", "|DSML|"): lima,
	"Look.\n" + harmonyCall:                                 lima,
	"Look.\n<tool_call>\n<function=weather>\n<parameter=city>\nLima\n</parameter>\n</function>\n</tool_call>": lima,
	"I could send " + hermesCall:                                            "error",
	hermesCall + "\nNo, that is the wrong city.":                            "error",
	hermesCall + "\nNo, rather:\n" + hermesCall:                             "error",
	strings.TrimSuffix(hermesCall, "</tool_call>"):                          "error",
	strings.TrimSuffix(hermesCall, "</tool_call>") + "\nNo:\n" + hermesCall: "error",
	strings.Replace(hermesCall, "weather", "unknown", 1):                    "error",
	"```\n" + hermesCall:                                                    "",
	`{"name":"weather","arguments":{"city":"Lima"}}`:                        "",
}

func TestParseReasoning(t *testing.T) {
	for reasoning, expected := range reasonings {
		if actual := formatReply(ParseReasoning(reasoning, weather)); actual != expected {
			t.Errorf("%s\ngot %q, expected %q", reasoning, actual, expected)
		}
	}
}

func TestResolveName(t *testing.T) {
	for _, name := range []string{"weather<|channel|>commentary", "functions.weather <|constrain|>json", "weather<｜tool▁sep｜>", "weather[ARGS]"} {
		if actual := ResolveName(name, weather); actual != "weather" {
			t.Errorf("ResolveName(%q) = %q", name, actual)
		}
	}
}

func FuzzParseReasoning(f *testing.F) {
	for _, seeds := range []map[string]string{markupReplies, reasonings} {
		for text := range seeds {
			f.Add(text)
		}
	}
	f.Fuzz(func(t *testing.T, reasoning string) {
		for _, call := range ParseReasoning(reasoning, weather).Calls {
			if ResolveName(call.Name, weather) != "weather" || call.Args != nil && !json.Valid(call.Args) {
				t.Fatalf("%q: invalid call %s%s", reasoning, call.Name, call.Args)
			}
		}
		if calls := ParseReasoning(reasoning+"\nNo, I will not.", weather).Calls; calls != nil {
			t.Fatalf("%q: a draft was returned as %v", reasoning, calls)
		}
	})
}
