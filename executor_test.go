package errand_test

import (
	"context"
	"encoding/json"
	"errors"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/errand/errand"
	"github.com/errand/errand/errandtest"
)

func TestDefaultPermissions(t *testing.T) {
	do := []string{"do"}
	for _, test := range []struct {
		level         errand.Level
		confirm       string
		parent, child errand.Rules
		expected      string
	}{
		{expected: "ran"},
		{level: errand.Read, expected: "ran"},
		{level: errand.Write, expected: "paused"},
		{level: errand.Dangerous, expected: "paused"},
		{level: errand.Read, confirm: "Sure?", expected: "paused"},
		{level: errand.Write, confirm: "Sure?", parent: errand.Rules{Allow: do}, expected: "ran"},
		{parent: errand.Rules{Ask: do, Allow: do}, expected: "paused"},
		{parent: errand.Rules{Deny: []string{"d*"}, Ask: do, Allow: do}, expected: "refused"},
		{level: errand.Write, child: errand.Rules{Allow: do}, expected: "paused"},
		{parent: errand.Rules{Allow: do}, child: errand.Rules{Ask: do}, expected: "paused"},
		{parent: errand.Rules{Ask: do}, child: errand.Rules{Deny: do}, expected: "refused"},
	} {
		var calls callRecorder
		tool := calls.newTool("do", test.level)
		tool.Confirm = test.confirm
		child := &errand.Agent{Name: "child", Model: script(call("do", textInput{"x"}), echo()), Tools: []errand.Tool{tool}, Policy: test.child.Policy}
		parent := &errand.Agent{Model: script(call("child", `{"task": "go"}`), echo()), Tools: []errand.Tool{child.AsTool()}, Policy: test.parent.Policy}
		result, _ := parent.Run(t.Context(), "task")
		got := string(result.Status)
		if calls.String() != "" {
			got = "ran"
		} else if strings.Contains(result.Answer, "not permitted") {
			got = "refused"
		}
		if got != test.expected {
			t.Errorf("%+v: %s", test, got)
		}
	}
}

func TestPolicyArgumentsAndFailure(t *testing.T) {
	var calls callRecorder
	model := script(together(call("do", `{"text": 17}`), call("do", textInput{"panic"}), call("do", textInput{"fine"})), say("ok"))
	mustRun(t, &errand.Agent{Model: model, Tools: []errand.Tool{calls.newTool("do", errand.Read)},
		Policy: func(_ context.Context, _ *errand.Tool, args json.RawMessage) (errand.Verdict, string) {
			switch string(args) {
			case `{"text":"17"}`:
				return errand.Deny, "Not that one."
			case `{"text":"panic"}`:
				panic("oops")
			}
			return errand.Abstain, ""
		}})
	assertEqual(t, calls.String(), "do:fine")
	assertContains(t, joinLastRequest(model), "Not that one.")
}

func TestPauseKeepsCallOrder(t *testing.T) {
	ctx := t.Context()
	var calls callRecorder
	var notified []string
	model := script(together(call("look", textInput{"1"}), call("send", textInput{"2"}), call("look", textInput{"3"}), call("send", textInput{"4"})), say("ok"))
	agent := &errand.Agent{Model: model, Tools: []errand.Tool{calls.newTool("look", errand.Read), calls.newTool("send", errand.Write)},
		Notify: func(_ context.Context, request errand.Approval) error {
			notified = append(notified, string(request.Place))
			return errors.New("the webhook is down")
		}}
	result, err := agent.Run(ctx, "task")
	session := result.Session
	assertEqual(t, errors.Is(err, errand.ErrPaused), true)
	assertEqual(t, len(result.Pending), 2)
	assertEqual(t, calls.String(), "look:1")

	_, err = agent.In(session).Run(ctx, "never mind")
	assertEqual(t, errors.Is(err, errand.ErrPaused), true)
	assertEqual(t, session.Deny(ctx, "1.4", "ops", "Too late."), nil)
	result, _ = agent.In(session).Resume(ctx)
	assertEqual(t, len(result.Pending), 1)
	assertEqual(t, session.Approve(ctx, "1.2", "ops"), nil)
	result, _ = agent.In(session).Resume(ctx)
	assertEqual(t, result.Answer, "ok")
	assertEqual(t, calls.String(), "look:1 send:2 look:3")
	assertEqual(t, strings.Join(notified, " "), "1.2 1.4")
	assertContains(t, joinLastRequest(model), "Too late.")
	assertEqual(t, filterEvents(session, errand.EventDecision)[0].Decision.By, "ops")
}

func TestConcurrentApprovals(t *testing.T) {
	var calls callRecorder
	send := call("send", textInput{"x"})
	agent := &errand.Agent{Model: script(send, call("get_weather", Where{City: "a"}), send), Tools: []errand.Tool{weather, calls.newTool("send", errand.Write)}}
	result, _ := agent.Run(t.Context(), "task")
	var won atomic.Int32
	var approvers sync.WaitGroup
	for range 20 {
		approvers.Go(func() {
			if err := result.Session.Approve(t.Context(), "1.1", "ops"); err == nil {
				won.Add(1)
			} else if !errors.Is(err, errand.ErrDecided) {
				t.Error(err)
			}
		})
	}
	approvers.Wait()
	assertEqual(t, won.Load(), 1)
	result, _ = agent.In(result.Session).Resume(t.Context())
	assertEqual(t, calls.String(), "send:x")
	assertEqual(t, result.Pending[0].Place, "3.1")

	assertEqual(t, result.Session.Cancel(t.Context()), nil)
	assertEqual(t, len(result.Session.Pending()), 0)
}

func TestApproverExcludedFromTimeout(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		agent := &errand.Agent{
			Model: script(call("user_input", `{"question": "Which city?"}`), echo()), Tools: []errand.Tool{errand.UserInput()}, Timeout: time.Minute,
			Approver: func(_ context.Context, request errand.Approval) (errand.Decision, error) {
				time.Sleep(time.Hour)
				return errand.Decision{Approved: request.Question, Text: request.Reason + " 武汉"}, nil
			},
		}
		assertEqual(t, mustRun(t, agent).Answer, "Which city? 武汉")
	})
}

func TestRateLimitAcrossRuns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		tool := new(callRecorder).newTool("do", "")
		tool.RateLimit, _ = errand.ParseRate("2/m")
		agent := &errand.Agent{Model: errandtest.Always(errandtest.ByStep(call("do", textInput{"x"}), echo())), Tools: []errand.Tool{tool}}
		for _, expected := range []string{"did x", "did x", "2/m. Try again in 10s", "did x", "did x"} {
			assertContains(t, mustRun(t, agent).Answer, expected)
			time.Sleep(25 * time.Second)
		}
	})
	for _, text := range []string{"", "10", "0/m", "ten/m", "3/week", "1/-1s"} {
		if _, err := errand.ParseRate(text); err == nil {
			t.Errorf("%q passed as a rate", text)
		}
	}
}

func TestUnresponsiveToolTimeout(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		release := make(chan struct{})
		defer close(release)
		deaf := newToolWithHandler("deaf", func(context.Context) (any, error) { <-release; return nil, nil })
		assertContains(t, mustRun(t, &errand.Agent{Model: script(call("deaf", "{}"), echo()), Tools: []errand.Tool{deaf}}).Answer, "timed out after 5m0s", "may have taken effect")
	})
}

func TestSubAgentBudgetAndHistory(t *testing.T) {
	var wrapped atomic.Int32
	inner := errandtest.Always(errandtest.ByStep(say("Action: get_weather\nAction Input: Oslo"), func(request *errand.Request) (errand.Message, error) {
		return errand.Message{Text: "Final Answer: " + request.Messages[0].Text}, nil
	}))
	child := &errand.Agent{Name: "child", Model: inner, Style: errand.ReAct{}, Tools: []errand.Tool{weather}}
	model := script(together(call("child", `{"task": "one"}`), call("child", `{"task": "two", "additional_args": {"n": 2}}`)), say("ok"))
	parent := &errand.Agent{Model: model, Tools: []errand.Tool{child.AsTool()}, Middleware: []errand.Middleware{
		func(_ *errand.Tool, next errand.Handler) errand.Handler { wrapped.Add(1); return next },
	}}
	var total errand.Usage
	places := map[errand.CallPath]bool{}
	for event, err := range parent.Stream(t.Context(), "task") {
		assertEqual(t, err, nil)
		places[event.Place] = true
		switch event.Type {
		case errand.EventReply:
			total = total.Add(*event.Usage)
		case errand.EventEnd:
			assertEqual(t, *event.Usage, total)
		}
	}
	assertContains(t, joinLastRequest(model), "\none\ntwo\n", `{"n":2}`)
	assertEqual(t, places["1.1/1.1"] && places["1.2/1.1"], true)
	assertEqual(t, wrapped.Load(), 4)

	child = &errand.Agent{Name: "child", Model: newEndlessModel(), Tools: []errand.Tool{new(callRecorder).newTool("work", "")}, MaxSteps: 1000}
	parent = &errand.Agent{Model: script(call("child", `{"task": "go"}`), say("so far")), Tools: []errand.Tool{child.AsTool()}, MaxTokens: 500}
	result, err := parent.Run(t.Context(), "task")
	assertEqual(t, errors.Is(err, errand.ErrLimit), true)
	assertEqual(t, result.Answer, "so far")
}

func TestSubAgentDepthLimit(t *testing.T) {
	agent := &errand.Agent{Name: "self", Model: errandtest.Always(errandtest.ByStep(call("self", `{"task": "go"}`), echo()))}
	agent.Tools = []errand.Tool{agent.AsTool()}
	assertContains(t, mustRun(t, agent).Answer, "nested 6 deep at most")
}

func TestRecordFromHooksDuringStream(t *testing.T) {
	record := func(ctx context.Context, kind errand.EventType) {
		assertEqual(t, errand.ScopeFrom(ctx).Record(ctx, kind, 1), nil)
	}
	tool := newToolWithHandler("do", func(ctx context.Context) (any, error) { record(ctx, "handler"); return "done", nil })
	tool.Brief = func(ctx context.Context) string { record(ctx, "briefing"); return "" }
	agent := &errand.Agent{Model: script(call("do", "{}"), echo()), Tools: []errand.Tool{tool}}
	agent.Policy = func(ctx context.Context, _ *errand.Tool, _ json.RawMessage) (errand.Verdict, string) {
		record(ctx, "policy")
		return errand.Allow, ""
	}
	var kinds []string
	for event, err := range agent.Stream(t.Context(), "task") {
		assertEqual(t, err, nil)
		if event.Seq > 0 {
			kinds = append(kinds, string(event.Type))
		}
	}
	assertEqual(t, strings.Join(kinds, " "), "task briefing reply policy started handler finished reply end")
}
