package errand_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/errand/errand"
	"github.com/errand/errand/errandtest"
)

func TestCompactionFitsContextWindow(t *testing.T) {
	const window, steps = 8000, 500
	page := errand.Func("page", "", func(_ context.Context, in textInput) (string, error) {
		return strings.Repeat("第"+in.Text+"页 text ", 20+900*strings.Count(in.Text, "77")), nil
	})
	for _, test := range []struct {
		name    string
		stated  int
		summary errandtest.Turn
	}{
		{"known window", window, say("so far, so good")},
		{"found by overflow", 0, say("so far, so good")},
		{"no summary to be had", window, errandtest.Fail(errors.New("busy"))},
	} {
		t.Run(test.name, func(t *testing.T) {
			step, overflows := 0, 0
			model := errandtest.Always(func(request *errand.Request) (errand.Message, error) {
				switch {
				case errandtest.Tokens(request) > window:
					overflows++
					return errand.Message{}, errand.ErrContextFull
				case len(request.Tools) == 0:
					return test.summary(request)
				case request.System != "the rules" || !strings.HasPrefix(request.Messages[0].Text, "the task"):
					return errand.Message{}, errors.New("the task or the instructions were lost")
				}
				if step++; step > steps {
					return say("done")(request)
				}
				return call("page", textInput{fmt.Sprint(step)})(request)
			})
			agent := &errand.Agent{Model: model, Instructions: "the rules", Tools: []errand.Tool{page}, MaxSteps: steps + 1, ContextWindow: test.stated}
			result, err := agent.Run(t.Context(), "the task")
			assertEqual(t, err, nil)
			assertEqual(t, len(filterEvents(result.Session, errand.EventFinished)), steps)
			assertEqual(t, overflows > 0, test.stated == 0)
			if summaries := len(filterEvents(result.Session, errand.EventSummary)); summaries == 0 || summaries > steps/10 {
				t.Errorf("%d summaries", summaries)
			}
		})
	}
}

func TestOversizedTaskError(t *testing.T) {
	_, err := (&errand.Agent{Model: errandtest.Always(errandtest.Fail(errand.ErrContextFull))}).Run(t.Context(), "task")
	assertEqual(t, errors.Is(err, errand.ErrContextFull), true)
	assertContains(t, err.Error(), "shorten the task")
}

func TestReadTruncatedResult(t *testing.T) {
	long := newToolWithHandler("long", func(context.Context) (any, error) {
		return strings.Repeat("长", 20_000) + "needle" + strings.Repeat("x", 30_000), nil
	})
	model := script(call("long", "{}"), call("read_result", `{"call": "1.1", "offset": 15000}`), echo())
	assertContains(t, mustRun(t, &errand.Agent{Model: model, Tools: []errand.Tool{long}}).Answer, "长needle", "offset=30000")
	requests := model.Requests()
	shown := requests[1].Messages[2].Text
	assertContains(t, shown, `read_result(call="1.1", offset=15000)`)
	assertEqual(t, len([]rune(shown)) <= errand.MaxShownChars, true)
	assertEqual(t, len(requests[0].Tools), 1)
	assertEqual(t, len(requests[1].Tools), 2)
}

func TestUserToolShadowsBuiltin(t *testing.T) {
	own := newToolWithHandler("read_result", func(context.Context) (any, error) { return strings.Repeat("x", 30_000) + "needle", nil })
	model := script(call("read_result", "{}"), call("read_result_", `{"call": "1.1", "offset": 30000}`), echo())
	assertEqual(t, mustRun(t, &errand.Agent{Model: model, Tools: []errand.Tool{own}}).Answer, "needle")
	assertContains(t, model.Requests()[1].Messages[2].Text, `read_result_(call="1.1"`)
}

func TestToolSearch(t *testing.T) {
	var calls callRecorder
	var tools []errand.Tool
	for i := range 500 {
		tools = append(tools, calls.newTool(fmt.Sprint("tool_", i), ""))
		tools[i].Description = "Does a thing."
	}
	tools[321].Description = "Sends an invoice. 发送发票"
	for _, query := range []string{"send invoices", "发票", "tool_321"} {
		model := script(call("find_tools", map[string]string{"query": query}), call("tool_321", textInput{"x"}), echo())
		assertEqual(t, mustRun(t, &errand.Agent{Model: model, Tools: tools}).Answer, "tool_321 did x")
		requests := model.Requests()
		assertEqual(t, len(requests[0].Tools), 11)
		assertEqual(t, requests[1].Tools[11].Name, "tool_321")
	}
}

func TestRequestPrefixStable(t *testing.T) {
	model := script(call("get_weather", Where{City: "a"}), say(""), call("get_weather", `{"city`), say("ok"))
	mustRun(t, &errand.Agent{Model: model, Tools: []errand.Tool{weather}})
	requests := model.Requests()
	for i, request := range requests[1:] {
		before := requests[i].Messages
		assertEqual(t, fmt.Sprint(request.Messages[:len(before)]), fmt.Sprint(before))
	}
}
