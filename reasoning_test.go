package errand_test

import (
	"context"
	"testing"

	"github.com/errand/errand"
)

func TestCallInReasoning(t *testing.T) {
	const call = "I need the count.\n" + `<tool_call>{"name":"stock","arguments":{}}</tool_call>`
	for name, test := range map[string]struct {
		reply             errand.Reply
		expectedCallCount int
	}{
		"end of reply":      {errand.Reply{Message: errand.Message{Reasoning: call}}, 1},
		"followed by prose": {errand.Reply{Message: errand.Message{Reasoning: call + "\nOr not."}}, 0},
		"with an answer":    {errand.Reply{Message: errand.Message{Reasoning: call, Text: "No need."}}, 0},
		"truncated":         {errand.Reply{Message: errand.Message{Reasoning: call}, Truncated: true}, 0},
		"token after name":  {errand.Reply{Message: errand.Message{Calls: []errand.Call{{Name: "stock<|channel|>commentary"}}}}, 1},
	} {
		callCount := 0
		stock := errand.Func("stock", "", func(context.Context, struct{}) (int, error) { callCount++; return 42, nil })
		model := errand.ModelFunc(func(_ context.Context, _ *errand.Request, _ func(errand.Delta) bool) (*errand.Reply, error) {
			defer func() { test.reply = errand.Reply{Message: errand.Message{Text: "Done."}} }()
			return new(test.reply), nil
		})
		if _, err := (&errand.Agent{Model: model, Tools: []errand.Tool{stock}}).Run(t.Context(), "Count."); err != nil || callCount != test.expectedCallCount {
			t.Errorf("%s: got %d calls and %v, expected %d", name, callCount, err, test.expectedCallCount)
		}
	}
}
