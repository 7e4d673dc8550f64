package errand_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/errand/errand"
	"github.com/errand/errand/errandtest"
)

func TestParallelCallsKeepResultOrder(t *testing.T) {
	var arrived sync.WaitGroup
	arrived.Add(3)
	meet := errand.Func("meet", "", func(_ context.Context, in textInput) (string, error) {
		arrived.Done()
		arrived.Wait()
		if in.Text == "b" {
			panic("boom")
		}
		return in.Text, nil
	})
	meet.Level = errand.Read
	model := script(together(call("meet", textInput{"a"}), call("meet", textInput{"b"}), call("meet", textInput{"c"})), say("ok"))
	mustRun(t, &errand.Agent{Model: model, Tools: []errand.Tool{meet}})
	assertContains(t, joinLastRequest(model), "a\nError: panic: boom\nc")
}

func TestSequentialCalls(t *testing.T) {
	var calls []string // the race detector watches this
	add := errand.Func("add", "", func(_ context.Context, in textInput) (int, error) {
		calls = append(calls, in.Text)
		return len(calls), nil
	})
	model := script(together(call("add", textInput{"a"}), call("add", textInput{"b"}), call("add", textInput{"c"})), echo())
	assertEqual(t, mustRun(t, &errand.Agent{Model: model, Tools: []errand.Tool{add}}).Answer, "3")
	assertEqual(t, strings.Join(calls, ""), "abc")
}

func TestToolErrorsReachModel(t *testing.T) {
	slow := newToolWithHandler("slow", func(ctx context.Context) (any, error) { <-ctx.Done(); return nil, ctx.Err() })
	slow.Timeout = time.Millisecond
	tools := []errand.Tool{
		weather, slow,
		newToolWithHandler("broken", func(context.Context) (any, error) { return nil, errors.New("no luck") }),
		newToolWithHandler("odd", func(context.Context) (any, error) { return func() {}, nil }),
		newToolWithHandler("stray", func(context.Context) (any, error) { return nil, errand.ErrPaused }),
	}
	for expected, turn := range map[string]errandtest.Turn{
		"no luck":                            call("broken", "{}"),
		"slow timed out":                     call("slow", "{}"),
		"not JSON":                           call("odd", "{}"),
		"waiting for approval":               call("stray", "{}"),
		"The tools are: get_weather":         call("no such tool!", "{}"),
		"town is not one of the fields":      call("get_weather", `{"town": "Oslo"}`),
		`unit must be "celsius" | "fahrenhe`: call("get_weather", `{"city": "Oslo", "unit": "K"}`),
		"not one whole JSON object":          call("get_weather", `{"city": "Os`),
	} {
		assertContains(t, mustRun(t, &errand.Agent{Model: script(turn, echo()), Tools: tools}).Answer, expected)
	}
}

// newEndlessModel calls a tool with new arguments for as long as it may, and answers when it may not.
func newEndlessModel() *errandtest.Model {
	var step atomic.Int64
	return errandtest.Always(func(request *errand.Request) (errand.Message, error) {
		if strings.Contains(request.Messages[len(request.Messages)-1].Text, "no more actions") {
			return errand.Message{Text: "best guess"}, nil
		}
		return call("work", textInput{fmt.Sprint(step.Add(1))})(request)
	})
}

func TestBestAnswerAtLimit(t *testing.T) {
	stuck := newToolWithHandler("work", func(ctx context.Context) (any, error) { <-ctx.Done(); return nil, ctx.Err() })
	work := []errand.Tool{new(callRecorder).newTool("work", "")}
	for expected, agent := range map[string]*errand.Agent{
		"3 steps":    {MaxSteps: 3, Tools: work},
		"900 tokens": {MaxTokens: 900, Tools: work},
		"of time":    {Timeout: time.Second, Tools: []errand.Tool{stuck}},
	} {
		model := newEndlessModel()
		agent.Model, agent.Instructions = model, "Be brief."
		result, err := agent.Run(t.Context(), "task")
		if !errors.Is(err, errand.ErrLimit) {
			t.Fatal(expected, err)
		}
		assertContains(t, err.Error(), expected)
		assertEqual(t, result.Status, errand.StatusLimit)
		assertEqual(t, result.Answer, "best guess")
		if requests := model.Requests(); agent.MaxTokens == 0 {
			last := requests[len(requests)-1]
			assertEqual(t, last.System, requests[0].System)
			assertEqual(t, len(last.Tools), 1)
		} else {
			assertEqual(t, result.Usage.Total() <= agent.MaxTokens, true)
		}
	}
}

func TestResumeAfterStepLimit(t *testing.T) {
	var calls callRecorder
	agent := &errand.Agent{Model: newEndlessModel(), Tools: []errand.Tool{calls.newTool("work", "")}, MaxSteps: 2}
	result, _ := agent.Run(t.Context(), "task")
	result, err := agent.In(result.Session).Resume(t.Context())
	assertEqual(t, errors.Is(err, errand.ErrLimit), true)
	assertEqual(t, result.Steps, 4)
	assertEqual(t, calls.String(), "work:1 work:2 work:3 work:4")
}

func TestLoopDetection(t *testing.T) {
	for level, expected := range map[errand.Level]string{errand.Read: "do:x do:x do:x", errand.Write: "do:x"} {
		var calls callRecorder
		model := errandtest.Always(call("do", textInput{"x"}))
		agent := &errand.Agent{Model: model, SmallModel: errand.SmallModelOn, Tools: []errand.Tool{calls.newTool("do", level)}, Policy: errand.Rules{Allow: []string{"*"}}.Policy}
		result, err := agent.Run(t.Context(), "task")
		assertEqual(t, errors.Is(err, errand.ErrLimit), true)
		assertEqual(t, result.Answer, "do did x")
		assertEqual(t, calls.String(), expected)
		assertContains(t, model.Requests()[2].Messages[4].Text, "; if not, do something else.")
	}
}

func TestLoopingModelLastCallHasNoTools(t *testing.T) {
	look := call("look", textInput{"x"})
	model := script(look, look, look, say("It is x."))
	result, err := (&errand.Agent{Model: model, SmallModel: errand.SmallModelOn, Tools: []errand.Tool{new(callRecorder).newTool("look", errand.Read)}}).Run(t.Context(), "task")
	assertEqual(t, errors.Is(err, errand.ErrLimit), true)
	assertEqual(t, result.Answer, "It is x.")
	last := model.Requests()[3]
	assertEqual(t, len(last.Tools)+len(last.Messages[1].Calls), 0)
	assertContains(t, last.Messages[2].Text, "look did x")
}

func TestReActExampleUsesReadOnlyTool(t *testing.T) {
	var calls callRecorder
	model := script(say("Look Up"), say("Action: look_up\nAction Input: {text: 'x'}"), say("Final Answer: x"))
	agent := &errand.Agent{Model: model, Style: errand.ReAct{}, Tools: []errand.Tool{calls.newTool("pay", errand.Write), calls.newTool("look_up", errand.Read)}}
	assertEqual(t, mustRun(t, agent).Answer, "x")
	const form = "Action: look_up\nAction Input: {\"text\": ...}"
	assertContains(t, model.Requests()[0].System, form)
	assertContains(t, model.Requests()[1].Messages[2].Text, "Nothing was run", form)
}

func TestPollingNotDetectedAsLoop(t *testing.T) {
	polls := 0
	poll := newToolWithHandler("poll", func(context.Context) (any, error) { polls++; return polls, nil })
	turn := call("poll", "{}")
	assertEqual(t, mustRun(t, &errand.Agent{Model: script(turn, turn, turn, turn, turn, echo()), Tools: []errand.Tool{poll}}).Answer, "5")
}

func TestCancellationKeepsHistoryValid(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	var calls callRecorder
	hang := newToolWithHandler("hang", func(ctx context.Context) (any, error) { cancel(); <-ctx.Done(); return nil, ctx.Err() })
	model := script(together(call("hang", "{}"), call("do", textInput{"x"})), say("ok"))
	agent := &errand.Agent{Model: model, Tools: []errand.Tool{hang, calls.newTool("do", "")}}
	result, err := agent.Run(ctx, "task")
	assertEqual(t, errors.Is(err, context.Canceled), true)
	assertEqual(t, result.Status, errand.StatusCancelled)
	if _, err := agent.In(result.Session).Run(t.Context(), "again"); err != nil {
		t.Fatal(err)
	}
	assertContains(t, joinLastRequest(model), "Interrupted", "Not run", "again")
	assertEqual(t, calls.String(), "")
}

func TestStreamBreakCancelsRun(t *testing.T) {
	for _, stop := range []errand.EventType{errand.EventTask, errand.EventReply, errand.EventStarted, errand.EventFinished} {
		session := errand.NewSession()
		agent := &errand.Agent{Model: newEndlessModel(), Tools: []errand.Tool{new(callRecorder).newTool("work", "")}}
		for event, err := range agent.In(session).Stream(t.Context(), "task") {
			assertEqual(t, err, nil)
			if event.Type == stop {
				break
			}
		}
		assertEqual(t, filterEvents(session, errand.EventEnd)[0].Status, errand.StatusCancelled)
	}
}

func TestStreamEndEventOnStartFailure(t *testing.T) {
	model := script(say("hi"))
	for expected, agent := range map[string]*errand.Agent{
		"no Model":            {},
		"two tools are named": {Model: model, Tools: []errand.Tool{weather, weather}},
		"ASCII letters":       {Model: model, Tools: []errand.Tool{newToolWithHandler("a b", nil)}},
		"must be a struct":    {Model: model, Tools: []errand.Tool{errand.Func("f", "", func(context.Context, string) (int, error) { return 0, nil })}},
	} {
		count := 0
		for event, err := range agent.Stream(t.Context(), "task") {
			count++
			assertEqual(t, event.Status, errand.StatusFailed)
			assertContains(t, fmt.Sprint(err), expected)
		}
		assertEqual(t, count, 1)
	}
}

func TestConcurrentRuns(t *testing.T) {
	model := errandtest.Always(errandtest.ByStep(func(request *errand.Request) (errand.Message, error) {
		return call("get_weather", Where{City: request.Messages[0].Text})(request)
	}, echo()))
	agent := &errand.Agent{Model: model, Tools: []errand.Tool{weather}}
	var runs sync.WaitGroup
	for i := range 50 {
		runs.Go(func() {
			result, _ := agent.Run(t.Context(), fmt.Sprint("城市", i))
			assertEqual(t, result.Answer, fmt.Sprintf("Sunny in 城市%d.", i))
		})
	}
	runs.Wait()
}

func TestSessionRejectsConcurrentTask(t *testing.T) {
	session := errand.NewSession()
	agent := &errand.Agent{Model: script(call("again", "{}"), echo())}
	agent.Tools = []errand.Tool{newToolWithHandler("again", func(ctx context.Context) (any, error) { return agent.In(session).Run(ctx, "more") })}
	result, _ := agent.In(session).Run(t.Context(), "task")
	assertContains(t, result.Answer, errand.ErrBusy.Error())
}

func TestTruncatedReplyRejected(t *testing.T) {
	var calls callRecorder
	inner := script(together(say("half an ans"), call("do", textInput{"x"})), echo())
	first := true
	model := errand.ModelFunc(func(ctx context.Context, request *errand.Request, emit func(errand.Delta) bool) (*errand.Reply, error) {
		reply, err := inner.Generate(ctx, request, emit)
		reply.Truncated, first = first, false
		return reply, err
	})
	assertContains(t, mustRun(t, &errand.Agent{Model: model, Tools: []errand.Tool{calls.newTool("do", "")}}).Answer, "length limit")
	assertEqual(t, calls.String(), "")
}

func TestInvalidReplyLimit(t *testing.T) {
	model := errandtest.Always(say(""))
	_, err := (&errand.Agent{Model: model}).Run(t.Context(), "task")
	assertContains(t, fmt.Sprint(err), "5 unusable replies")
	assertEqual(t, len(model.Requests()), 5)
}

func TestResumeAfterFailure(t *testing.T) {
	var calls callRecorder
	agent := &errand.Agent{
		Model: script(call("do", textInput{"x"}), errandtest.Fail(errors.New("503")), errandtest.Fail(errand.ErrMalformedCall), say("ok")),
		Tools: []errand.Tool{calls.newTool("do", "")},
	}
	result, _ := agent.Run(t.Context(), "task")
	assertEqual(t, result.Status, errand.StatusFailed)
	for range 2 {
		result, _ = agent.In(result.Session).Resume(t.Context())
		assertEqual(t, result.Answer, "ok")
	}
	assertEqual(t, calls.String(), "do:x")
}

func TestReActFallback(t *testing.T) {
	model := script(call("get_weather", Where{City: "Oslo"}), errandtest.Fail(errand.ErrNoNativeTools),
		say("Action: get_weather\nAction Input: Lima"), say("Final Answer: both sunny"))
	assertEqual(t, mustRun(t, &errand.Agent{Model: model, Tools: []errand.Tool{weather}}).Answer, "both sunny")
	assertEqual(t, len(model.Requests()[3].Tools), 0)
	assertContains(t, joinLastRequest(model), "Action: get_weather\nAction Input: {\"city\":\"Oslo\"}", "Observation: Sunny in Oslo.", "Observation: Sunny in Lima.")
}

func TestStreamClosedAtInventedResult(t *testing.T) {
	model := script(say("<think>Action: nothing\n</think>\nAction: get_weather\nAction Input: {city: 'Oslo'}\nObservation: snow and more snow"), echo())
	var shown, thought strings.Builder
	agent := &errand.Agent{Model: model, Style: errand.ReAct{}, Tools: []errand.Tool{weather}, OnEvent: func(_ context.Context, e errand.Event) {
		if e.Type == errand.EventText && e.Step == 1 {
			shown.WriteString(e.Text)
		} else if e.Type == errand.EventReasoning {
			thought.WriteString(e.Text)
		}
	}}
	result := mustRun(t, agent)
	assertEqual(t, shown.String(), "Action: get_weather\nAction Input: {city: 'Oslo'}")
	assertEqual(t, thought.String(), "Action: nothing\n")
	assertEqual(t, result.Usage.Estimated, true)
	assertEqual(t, strings.Contains(joinLastRequest(model), "snow"), false)
}

func TestPlanInterval(t *testing.T) {
	model := script(say("plan A"), call("get_weather", Where{City: "a"}), call("get_weather", Where{City: "b"}), say("plan B"), say("ok"))
	result := mustRun(t, &errand.Agent{Model: model, Tools: []errand.Tool{weather}, PlanEvery: 2})
	assertEqual(t, result.Steps, 3)
	assertContains(t, joinLastRequest(model), "plan A", "plan B")
}

func TestImageAndVarsInputs(t *testing.T) {
	model := script(echo())
	result := mustRun(t, &errand.Agent{Model: model}, errand.Image{MediaType: "image/png", Data: []byte{1}}, errand.Vars{"城市": "<武汉>"})
	assertContains(t, result.Answer, `{"城市":"<武汉>"}`)
	assertEqual(t, len(model.Requests()[0].Messages[0].Images), 1)
}

func TestEndEventJSON(t *testing.T) {
	events := mustRun(t, &errand.Agent{Model: script(say("42"))}).Session.Events(0)
	line, _ := json.Marshal(events[len(events)-1])
	assertContains(t, string(line), `{"type":"end","session":"`, `"status":"done","answer":"42","usage":{"input_tokens":2,"output_tokens":1}`)
}

func TestUnmarkedReasoningDraftNotExecuted(t *testing.T) {
	const action = "Action: get_weather\nAction Input: {city: '%s'}\nObservation: made up\n"
	const preamble = "Let me see."
	model := script(
		say(preamble+"\n"+fmt.Sprintf(action, "Draft")+"No, not that.\n</think>\n"+fmt.Sprintf(action, "Oslo")),
		say(fmt.Sprintf(action, "Draft")+"</think>\n"+fmt.Sprintf(action, "Lima")), say("Final Answer: done"))
	result := mustRun(t, &errand.Agent{Model: model, Style: errand.ReAct{}, Tools: []errand.Tool{weather}})
	var calls []string
	for _, event := range filterEvents(result.Session, errand.EventStarted) {
		calls = append(calls, string(event.Call.Args))
	}
	assertEqual(t, strings.Join(calls, ""), `{"city":"Oslo"}{"city":"Lima"}`)
}

func TestMalformedCallUsage(t *testing.T) {
	model := errand.ModelFunc(func(context.Context, *errand.Request, func(errand.Delta) bool) (*errand.Reply, error) {
		return &errand.Reply{Usage: errand.Usage{InputTokens: 60, OutputTokens: 40}}, errand.ErrMalformedCall
	})
	result, err := (&errand.Agent{Model: model, MaxTokens: 100}).Run(t.Context(), "task")
	assertEqual(t, errors.Is(err, errand.ErrLimit), true)
	assertEqual(t, result.Steps, 1)
}
