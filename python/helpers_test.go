package python

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/errand/errand"
	"github.com/errand/errand/errandtest"
	"github.com/errand/errand/internal/smallmodel"
	"github.com/errand/errand/internal/testenv"
	"github.com/errand/errand/tools/workspace"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// A fixture is a code agent with a workspace, a tool that reads and one that needs approval.
type fixture struct {
	*testing.T
	dir     string
	code    *Code
	agent   *errand.Agent
	session *errand.Session

	mu    sync.Mutex
	calls []string
}

type location struct {
	City string `json:"city"`
	Unit string `json:"unit,omitempty" enum:"celsius,fahrenheit"`
}

type mail struct {
	Text string `json:"text"`
	From string `json:"from,omitempty"`
}

func newFixture(t *testing.T, imports ...string) *fixture {
	t.Helper()
	f := &fixture{T: t, dir: t.TempDir(), session: errand.NewSession()}
	f.code = &Code{Interpreter: os.Getenv("ERRAND_PYTHON"), Imports: imports, Workspace: &workspace.Workspace{Dir: f.dir}}
	if err := f.code.Check(t.Context()); err != nil {
		testenv.Missing(t, "%v", err)
	}
	if len(imports) > 0 && f.code.Interpreter == "" {
		testenv.Missing(t, "set ERRAND_PYTHON to a Python that has %v", imports)
	}
	weather := errand.Func("get_weather", "Weather in a city.", func(_ context.Context, in location) (map[string]any, error) {
		f.recordCall("weather:" + in.City + in.Unit)
		if in.City == "Atlantis" {
			return nil, errors.New("no such city")
		}
		return map[string]any{"city": in.City, "degrees": 22, "rain": false}, nil
	})
	weather.Level = errand.Read
	send := errand.Func("send-mail", "Send a mail.", func(_ context.Context, in mail) (string, error) {
		f.recordCall("mail:" + in.Text + in.From)
		return "sent", nil
	})
	send.Level = errand.Write
	f.agent = &errand.Agent{Style: f.code, Tools: append([]errand.Tool{weather, send}, f.code.Workspace.Tools()...)}
	t.Cleanup(func() { _ = f.session.Delete(context.Background()) })
	return f
}

func (f *fixture) recordCall(call string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.calls = append(f.calls, call)
}

func (f *fixture) listCalls() string {
	f.mu.Lock()
	defer f.mu.Unlock()
	return strings.Join(f.calls, " ")
}

// start has the model send one block, and then repeat what it was told.
func (f *fixture) start(code string, with ...errand.Input) (errand.Result, error) {
	f.agent.Model = errandtest.Script(errandtest.Code(code), errandtest.Echo())
	result, err := f.agent.In(f.session).Run(f.Context(), "task", with...)
	result.Answer = extractOutput(result.Answer)
	return result, err
}

// extractOutput returns a block's output from the message that holds it.
func extractOutput(message string) string {
	return strings.TrimSuffix(strings.TrimPrefix(message, "Output:\n"), smallmodel.CodeReminder)
}

func newSmallModelFixture(t *testing.T, imports ...string) *fixture {
	f := newFixture(t, imports...)
	f.agent.SmallModel = errand.SmallModelOn
	return f
}

// restart ends the interpreter, as the end of the process would.
func (f *fixture) restart() { assertEqual(f.T, f.session.Close(), nil) }

func (f *fixture) run(code string, with ...errand.Input) string {
	f.Helper()
	result, err := f.start(code, with...)
	if err != nil {
		f.Fatal(err)
	}
	return result.Answer
}

func (f *fixture) pause(code string) {
	f.Helper()
	if result, err := f.start(code); !errors.Is(err, errand.ErrPaused) {
		f.Fatalf("no pause: %v, %s", err, result.Answer)
	}
}

// approveAll approves and resumes until the run ends. With restart, each resumption is in a new interpreter.
func (f *fixture) approveAll(restart bool) string {
	f.Helper()
	for {
		for _, request := range f.session.Pending() {
			assertEqual(f.T, f.session.Approve(f.Context(), request.Place, "test"), nil)
		}
		if restart {
			f.restart()
		}
		result, err := f.agent.In(f.session).Resume(f.Context())
		if err == nil {
			return extractOutput(result.Answer)
		} else if !errors.Is(err, errand.ErrPaused) {
			f.Fatal(err)
		}
	}
}

func (f *fixture) writeFile(name, content string) {
	f.Helper()
	if err := os.WriteFile(filepath.Join(f.dir, name), []byte(content), 0o644); err != nil {
		f.Fatal(err)
	}
}

func (f *fixture) readFile(name string) string {
	content, err := os.ReadFile(filepath.Join(f.dir, name))
	if err != nil {
		return "(none)"
	}
	return string(content)
}

func assertEqual[T comparable](t *testing.T, actual, expected T) {
	t.Helper()
	if actual != expected {
		t.Errorf("actual %v, expected %v", actual, expected)
	}
}

func assertContains(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%.2000q lacks %q", text, part)
		}
	}
}

// A copiedLog holds events as a store would: as JSON, with nothing shared.
type copiedLog struct {
	dir   string
	lines [][]byte
}

func copySession(t *testing.T, from *errand.Session, events []errand.Event) *errand.Session {
	t.Helper()
	log := &copiedLog{dir: from.Dir()}
	for _, event := range slices.Clone(events) {
		assertEqual(t, log.Append(t.Context(), &event), nil)
	}
	session, err := errand.OpenSession(t.Context(), from.ID, log)
	if err != nil {
		t.Fatal(err)
	}
	return session
}

func (l *copiedLog) Read(_ context.Context, after int) ([]errand.Event, error) {
	events := make([]errand.Event, len(l.lines)-after)
	for i := range events {
		if err := json.Unmarshal(l.lines[after+i], &events[i]); err != nil {
			return nil, err
		}
	}
	return events, nil
}

func (l *copiedLog) Append(_ context.Context, event *errand.Event) error {
	event.Seq = len(l.lines) + 1
	line, err := json.Marshal(event)
	l.lines = append(l.lines, line)
	return err
}

func (*copiedLog) Lease(ctx context.Context) (context.Context, func(), error) {
	return ctx, func() {}, nil
}

func (*copiedLog) Admit(context.Context, string, *errand.Rate, bool) (time.Duration, error) {
	return 0, nil
}

func (l *copiedLog) Dir() string { return l.dir }

func (*copiedLog) Delete(context.Context) error { return nil }
