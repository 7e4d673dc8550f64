package errand_test

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/errand/errand"
	"github.com/errand/errand/errandtest"
)

// withSummaries answers requests for a summary itself, and leaves the others to the model.
func withSummaries(model errand.Model) errand.Model {
	return errand.ModelFunc(func(ctx context.Context, req *errand.Request, emit func(errand.Delta) bool) (*errand.Reply, error) {
		if req.Cache == nil {
			return &errand.Reply{Message: errand.Message{Text: "in short"}}, nil
		}
		return model.Generate(ctx, req, emit)
	})
}

func TestBriefPersistsAcrossTasks(t *testing.T) {
	tool := new(callRecorder).newTool("look", errand.Read)
	tool.Brief = func(context.Context) string { return "Files: a.csv" }
	model := errandtest.Always(say(strings.Repeat("word ", 300)))
	agent := &errand.Agent{Model: withSummaries(model), Tools: []errand.Tool{tool}, ContextWindow: 2000}
	session := errand.NewSession()
	for range 12 {
		_, err := agent.In(session).Run(t.Context(), "task")
		assertEqual(t, err, nil)
		assertEqual(t, strings.Contains(joinLastRequest(model), "Files: a.csv"), true)
	}
	assertEqual(t, len(filterEvents(session, errand.EventSummary)) > 1, true)
}

func TestSummaryNotCompactedTwice(t *testing.T) {
	look := new(callRecorder).newTool("look", errand.Read)
	model := script(call("look", textInput{strings.Repeat("x", 6000)}), errandtest.Fail(errors.New("down")), say("done"))
	agent := &errand.Agent{Model: withSummaries(model), Tools: []errand.Tool{look}, ContextWindow: 2000}
	session := errand.NewSession()
	_, err := agent.In(session).Run(t.Context(), "task")
	assertContains(t, err.Error(), "down")

	agent.ContextWindow, agent.Instructions = 20_000, strings.Repeat("rule ", 10_000)
	result, err := agent.In(session).Resume(t.Context())
	assertEqual(t, err, nil)
	assertEqual(t, result.Answer, "done")
}

func TestReActInlineLabels(t *testing.T) {
	for _, test := range [][2]string{
		{"Thought: I need to save it. Action: save\nAction Input: {\"text\": \"a\"}", "save:a"},
		{"Thought: I will save it. Action: save Action Input: {\"text\": \"Done. Final Answer: no\"}", "save:Done. Final Answer: no"},
		{"Action: save\nAction Input: {\"text\": \"Notes\nObservation: low stock\nAction: order more\n\"}\nObservation: made up", "save:Notes\nObservation: low stock\nAction: order more\n"},
	} {
		var calls callRecorder
		model := script(say(test[0]), say("Thought: I know it now. Final Answer: 42"))
		result := mustRun(t, &errand.Agent{Model: model, Style: errand.ReAct{}, Tools: []errand.Tool{calls.newTool("save", errand.Read)}})
		assertEqual(t, result.Answer, "42")
		assertEqual(t, calls.String(), test[1])
		assertEqual(t, len(filterEvents(result.Session, errand.EventFinished)), 1)
	}
}

func TestCancelWaitsForBlockedNestedTool(t *testing.T) {
	t.Parallel()
	ctx, cancel := context.WithCancel(t.Context())
	deaf := newToolWithHandler("deaf", func(context.Context) (any, error) {
		cancel()
		<-t.Context().Done()
		return nil, nil
	})
	var tidied atomic.Bool
	outer := newToolWithHandler("outer", func(ctx context.Context) (any, error) {
		_, err := errand.ScopeFrom(ctx).Call(ctx, 1, &deaf, json.RawMessage("{}"))
		time.Sleep(200 * time.Millisecond)
		tidied.Store(true)
		return nil, err
	})
	outer.Nested = true
	_, err := (&errand.Agent{Model: script(call("outer", "{}")), Tools: []errand.Tool{outer}}).Run(ctx, "task")
	assertEqual(t, errors.Is(err, context.Canceled), true)
	assertEqual(t, tidied.Load(), true)
}

type recordingCloser struct{ closed atomic.Bool }

func (c *recordingCloser) Close() error {
	c.closed.Store(true)
	return nil
}

func TestCancelClosesSubAgentResources(t *testing.T) {
	var kept recordingCloser
	keep := newToolWithHandler("keep", func(ctx context.Context) (any, error) {
		errand.ScopeFrom(ctx).LoadOrCreateResource("key", func() io.Closer { return &kept })
		return "kept", nil
	})
	child := &errand.Agent{Name: "child", Tools: []errand.Tool{keep, new(callRecorder).newTool("send", errand.Write)},
		Model: script(call("keep", "{}"), call("send", textInput{"x"}))}
	session := errand.NewSession()
	_, err := (&errand.Agent{Model: script(call("child", `{"task": "go"}`)), Tools: []errand.Tool{child.AsTool()}}).In(session).Run(t.Context(), "task")
	assertEqual(t, errors.Is(err, errand.ErrPaused), true)
	assertEqual(t, session.Cancel(t.Context()), nil)
	assertEqual(t, kept.closed.Load(), true)
}

func TestAnswerTrimming(t *testing.T) {
	for reply, expected := range map[string]string{
		"```\nThought: easy\nFinal Answer: 42\n```": "42",
		"Final Answer: ```\n42\n```":                "```\n42\n```",
		"Six times seven.</think>42":                "42",
		"It ends with `</think>`, a tag.":           "It ends with `</think>`, a tag.",
	} {
		assertEqual(t, mustRun(t, &errand.Agent{Model: script(say(reply)), Style: errand.ReAct{}}).Answer, expected)
	}
}

func TestResumeAfterLoopDetection(t *testing.T) {
	var calls callRecorder
	send := call("send", textInput{"x"})
	agent := &errand.Agent{Model: script(send, send, send, say("sent")), SmallModel: errand.SmallModelOn, Tools: []errand.Tool{calls.newTool("send", errand.Write)},
		Policy: errand.Rules{Allow: []string{"send"}}.Policy}
	session := errand.NewSession()
	_, err := agent.In(session).Run(t.Context(), "task")
	assertEqual(t, errors.Is(err, errand.ErrLimit), true)
	result, err := agent.In(session).Resume(t.Context())
	assertEqual(t, err, nil)
	assertEqual(t, result.Answer+" "+calls.String(), "sent send:x")
}

func TestContextWindowPerModel(t *testing.T) {
	small := errand.ModelFunc(func(context.Context, *errand.Request, func(errand.Delta) bool) (*errand.Reply, error) {
		return &errand.Reply{Message: errand.Message{Text: "hello"}, ContextWindow: 2000}, nil
	})
	session := errand.NewSession()
	_, err := (&errand.Agent{Model: small}).In(session).Run(t.Context(), "task")
	assertEqual(t, err, nil)

	long := strings.Repeat("x", 9000)
	model := script(call("look", textInput{long}), echo())
	agent := &errand.Agent{Model: withSummaries(model), Tools: []errand.Tool{new(callRecorder).newTool("look", errand.Read)}}
	result, err := agent.In(session).Run(t.Context(), "task")
	assertEqual(t, err, nil)
	assertEqual(t, result.Answer == "look did "+long, true)
}
