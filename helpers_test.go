package errand_test

import (
	"context"
	"encoding/json"
	"strings"
	"sync"
	"testing"

	"go.uber.org/goleak"

	"github.com/errand/errand"
	"github.com/errand/errand/errandtest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var (
	say      = errandtest.Say
	call     = errandtest.Call
	echo     = errandtest.Echo
	script   = errandtest.Script
	together = errandtest.Together
)

// A callRecorder records the calls of the tools that it creates.
type callRecorder struct {
	mu    sync.Mutex
	calls []string
}

type textInput struct {
	Text string `json:"text"`
}

func (c *callRecorder) newTool(name string, level errand.Level) errand.Tool {
	tool := errand.Func(name, "", func(_ context.Context, in textInput) (string, error) {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.calls = append(c.calls, name+":"+in.Text)
		return name + " did " + in.Text, nil
	})
	tool.Level = level
	return tool
}

func (c *callRecorder) String() string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return strings.Join(c.calls, " ")
}

func newToolWithHandler(name string, run func(ctx context.Context) (any, error)) errand.Tool {
	return errand.Tool{Name: name, Run: func(ctx context.Context, _ json.RawMessage) (any, error) { return run(ctx) }}
}

func mustRun(t *testing.T, agent *errand.Agent, inputs ...errand.Input) errand.Result {
	t.Helper()
	result, err := agent.Run(t.Context(), "task", inputs...)
	if err != nil {
		t.Fatal(err)
	}
	return result
}

func assertEqual[T comparable](t *testing.T, got, expected T) {
	t.Helper()
	if got != expected {
		t.Errorf("got %v, expected %v", got, expected)
	}
}

func assertContains(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q lacks %q", text, part)
		}
	}
}

// joinLastRequest returns the text of all messages in the latest request.
func joinLastRequest(model *errandtest.Model) string {
	requests := model.Requests()
	var lines []string
	for _, message := range requests[len(requests)-1].Messages {
		lines = append(lines, message.Text)
	}
	return strings.Join(lines, "\n")
}

func filterEvents(session *errand.Session, kind errand.EventType) []errand.Event {
	var events []errand.Event
	for _, event := range session.Events(0) {
		if event.Type == kind {
			events = append(events, event)
		}
	}
	return events
}
