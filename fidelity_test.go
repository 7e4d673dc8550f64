package errand_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/errand/errand"
	"github.com/errand/errand/errandtest"
)

func TestRepeatedCallsExecuteOutsideSmallModelMode(t *testing.T) {
	var calls callRecorder
	feed, poll := call("feed", textInput{"5"}), call("status", textInput{"job"})
	agent := &errand.Agent{
		Model:  script(feed, feed, poll, poll, poll, poll, echo()),
		Tools:  []errand.Tool{calls.newTool("feed", errand.Write), calls.newTool("status", errand.Read)},
		Policy: errand.Rules{Allow: []string{"feed"}}.Policy,
	}
	assertEqual(t, mustRun(t, agent).Answer, "status did job")
	assertEqual(t, calls.String(), "feed:5 feed:5"+strings.Repeat(" status:job", 4))
}

func TestSmallModelRejectionHasNoOldResult(t *testing.T) {
	var calls callRecorder
	feed := call("feed", textInput{"5"})
	result := mustRun(t, &errand.Agent{
		Model: script(feed, feed, echo()), SmallModel: errand.SmallModelOn,
		Tools: []errand.Tool{calls.newTool("feed", errand.Write)}, Policy: errand.Rules{Allow: []string{"feed"}}.Policy,
	})
	assertEqual(t, calls.String(), "feed:5")
	assertEqual(t, strings.Contains(result.Answer, "feed did"), false)
	assertEqual(t, filterEvents(result.Session, errand.EventFinished)[1].ErrorCode, errand.CodeNotExecuted)
}

type describedModel struct {
	errand.Model
	info errand.ModelInfo
}

func (m describedModel) Describe(context.Context) (errand.ModelInfo, error) { return m.info, nil }

func TestSmallModelModeSelection(t *testing.T) {
	probe := newToolWithHandler("probe", func(ctx context.Context) (any, error) { return errand.ScopeFrom(ctx).SmallModel(), nil })
	for _, test := range []struct {
		mode     errand.SmallModelMode
		info     errand.ModelInfo
		expected string
	}{
		{"", errand.ModelInfo{}, "false"},
		{"", errand.ModelInfo{Name: "ollama/qwen3:1.7b"}, "true"},
		{"", errand.ModelInfo{Name: "ollama/qwen3:32b"}, "false"},
		{"", errand.ModelInfo{Name: "ollama/tiny", ParameterCount: 1e9}, "true"},
		{"", errand.ModelInfo{NoNativeTools: true}, "true"},
		{errand.SmallModelOff, errand.ModelInfo{ParameterCount: 1e9}, "false"},
		{errand.SmallModelOn, errand.ModelInfo{Capable: true}, "true"},
	} {
		model := describedModel{script(call("probe", "{}"), echo()), test.info}
		assertEqual(t, mustRun(t, &errand.Agent{Model: model, SmallModel: test.mode, Tools: []errand.Tool{probe}}).Answer, test.expected)
	}
}

func TestNewTaskWithdrawsCancelledTask(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	model := script(func(*errand.Request) (errand.Message, error) { cancel(); return errand.Message{}, ctx.Err() }, say("3"), say("ok"))
	runner := (&errand.Agent{Model: model}).In(errand.NewSession())
	result, _ := runner.Run(ctx, "Delete data.csv")
	assertEqual(t, result.Status, errand.StatusCancelled)
	for _, task := range []string{"How many rows has it?", "Thanks."} {
		_, err := runner.Run(t.Context(), task)
		assertEqual(t, err, nil)
	}
	messages := model.Requests()[2].Messages
	_, afterNote, hasNote := strings.Cut(messages[0].Text, "withdrawn")
	assertEqual(t, hasNote && strings.HasSuffix(afterNote, "How many rows has it?") && !strings.Contains(afterNote, "Delete"), true)
	assertEqual(t, messages[2].Text, "Thanks.")
}

func TestCompactionKeepsUserInstructions(t *testing.T) {
	var instructions strings.Builder
	for i := range 200 {
		fmt.Fprintf(&instructions, "Rule %03d: keep the form. ", i)
	}
	for _, truncated := range []bool{false, true} {
		var summaryInput string
		main := errandtest.Always(say(strings.Repeat("word ", 1000)))
		model := errand.ModelFunc(func(ctx context.Context, request *errand.Request, emit func(errand.Delta) bool) (*errand.Reply, error) {
			if request.System != "" {
				return main.Generate(ctx, request, emit)
			}
			summaryInput += request.Messages[0].Text
			return &errand.Reply{Message: errand.Message{Text: "partial summary"}, Truncated: truncated}, nil
		})
		runner := (&errand.Agent{Model: model, Instructions: "Help.", ContextWindow: 8000}).In(errand.NewSession())
		for _, task := range append([]string{instructions.String()}, slices.Repeat([]string{"Next."}, 12)...) {
			_, err := runner.Run(t.Context(), task)
			assertEqual(t, err, nil)
		}
		assertContains(t, summaryInput, instructions.String())
		assertContains(t, joinLastRequest(main), instructions.String())
		assertEqual(t, strings.Contains(joinLastRequest(main), "partial summary"), !truncated)
	}
}

func TestMaxTokensBoundsEachRequest(t *testing.T) {
	large := newToolWithHandler("large", func(context.Context) (any, error) { return strings.Repeat("text ", 3900), nil })
	model := script(call("large", "{}"), say("best guess"))
	result, err := (&errand.Agent{Model: model, Tools: []errand.Tool{large}, MaxTokens: 3000}).Run(t.Context(), "task")
	assertEqual(t, errors.Is(err, errand.ErrLimit), true)
	assertEqual(t, result.Answer, "best guess")
	assertEqual(t, result.Usage.Total() <= 3000, true)

	model = script(say("short"))
	result, err = (&errand.Agent{Model: model, MaxTokens: 3000}).Run(t.Context(), strings.Repeat("text ", 10_000))
	assertEqual(t, errors.Is(err, errand.ErrLimit), true)
	assertEqual(t, result.Usage.Total() <= 3000, true)
}

func TestDeniedCallAsksOncePerTask(t *testing.T) {
	var calls callRecorder
	requestCount, send := 0, call("send", textInput{"x"})
	agent := &errand.Agent{Model: script(send, send, echo(), send, say("no")), Tools: []errand.Tool{calls.newTool("send", errand.Write)}}
	agent.Approver = func(context.Context, errand.Approval) (errand.Decision, error) {
		requestCount++
		return errand.Decision{Text: "Not today."}, nil
	}
	result := mustRun(t, agent)
	assertContains(t, result.Answer, "Not today.")
	assertEqual(t, requestCount, 1)
	_, err := agent.In(result.Session).Run(t.Context(), "Try again.")
	assertEqual(t, err, nil)
	assertEqual(t, requestCount, 2)
	assertEqual(t, calls.String(), "")
}

func TestUntidyRepliesExecuteOneCall(t *testing.T) {
	for name, agent := range map[string]*errand.Agent{
		"several rounds": {Style: errand.ReAct{}, Model: script(
			say("Thought: first.\nAction: do\nAction Input: {text: 'a'}\nThought: then.\nAction: do\nAction Input: {text: 'b'}"), say("ok"))},
		"stray quotes": {Model: script(call("do", `{"text": "a"}""`), say("ok"))},
		"other keys":   {SmallModel: errand.SmallModelOn, Model: script(say(`{"fn": "do", "with": {"text": "a"}}`), say("ok"))},
	} {
		t.Run(name, func(t *testing.T) {
			var calls callRecorder
			agent.Tools = []errand.Tool{calls.newTool("do", errand.Read)}
			assertEqual(t, mustRun(t, agent).Answer, "ok")
			assertEqual(t, calls.String(), "do:a")
		})
	}
}

func TestSubAgentPromptsHaveDateAndStepBudget(t *testing.T) {
	child := script(say("found"))
	parent := script(call("search", `{"task": "go"}`), say("ok"))
	before := time.Now().Format(time.DateOnly)
	mustRun(t, &errand.Agent{Model: parent, Tools: []errand.Tool{(&errand.Agent{Name: "search", Model: child, MaxSteps: 7}).AsTool()}})
	assertContains(t, parent.Requests()[0].Tools[0].Description, "7 steps")
	assertContains(t, child.Requests()[0].System, "7 steps")
	if system := parent.Requests()[0].System; !strings.Contains(system, before) { // the date may have changed meanwhile
		assertContains(t, system, time.Now().Format(time.DateOnly))
	}
}

func TestTabularAnswerHasMarkdownText(t *testing.T) {
	const answer = `[{"city":"a|b","n":1.50},{"city":"c","n":null}]`
	result := mustRun(t, &errand.Agent{Model: script(say(answer))})
	assertEqual(t, result.Answer, answer)
	assertEqual(t, filterEvents(result.Session, errand.EventEnd)[0].Text, "| city | n |\n| --- | --- |\n| a\\|b | 1.50 |\n| c |  |")
}
