package tracing_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	sdk "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	semconv "go.opentelemetry.io/otel/semconv/v1.41.0"
	"go.opentelemetry.io/otel/trace"

	"github.com/errand/errand"
	"github.com/errand/errand/errandtest"
	"github.com/errand/errand/tracing"
)

type recorder struct {
	*tracetest.SpanRecorder
	provider *sdk.TracerProvider
}

func newRecorder(t *testing.T) recorder {
	t.Setenv("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT", "")
	spans := tracetest.NewSpanRecorder()
	t.Cleanup(func() {
		if open := len(spans.Started()) - len(spans.Ended()); open != 0 {
			t.Errorf("%d spans never ended", open)
		}
	})
	return recorder{spans, sdk.NewTracerProvider(sdk.WithSpanProcessor(spans))}
}

// formatTree lists the spans under a parent in the order in which they began, with ! after those that failed.
func (r recorder) formatTree(parent trace.SpanID) string {
	var names []string
	for _, span := range r.Started() {
		if span.Parent().SpanID() != parent {
			continue
		}
		name := span.Name()
		if span.Status().Code == codes.Error {
			name += "!"
		}
		if within := r.formatTree(span.SpanContext().SpanID()); within != "" {
			name += "(" + within + ")"
		}
		names = append(names, name)
	}
	return strings.Join(names, ", ")
}

func (r recorder) assertTree(t *testing.T, outline string) {
	t.Helper()
	if got := r.formatTree(trace.SpanID{}); got != outline {
		t.Errorf("the spans are\n%s\nexpected\n%s", got, outline)
	}
}

func (r recorder) assertAttributes(t *testing.T, name string, attributes ...attribute.KeyValue) {
	t.Helper()
	spans := r.Ended()
	span := spans[slices.IndexFunc(spans, func(s sdk.ReadOnlySpan) bool { return s.Name() == name })]
	for _, expected := range attributes {
		if !slices.Contains(span.Attributes(), expected) {
			t.Errorf("%s lacks %s = %s", name, expected.Key, expected.Value.String())
		}
	}
}

func (r recorder) dumpText() string {
	var all strings.Builder
	for _, span := range r.Ended() {
		fmt.Fprintln(&all, span.Name(), span.Status().Description, span.Events())
		for _, pair := range span.Attributes() {
			fmt.Fprintln(&all, pair.Value.String())
		}
	}
	return all.String()
}

// newAgentWithSubAgent has a sub-agent, whose tool makes a span of its own. Each text that it handles has 机密 in it.
func newAgentWithSubAgent(confirm string) *errand.Agent {
	lookup := errand.Func("lookup", "", func(ctx context.Context, _ struct{ Q string }) (string, error) {
		_, span := trace.SpanFromContext(ctx).TracerProvider().Tracer("own").Start(ctx, "query")
		span.End()
		return "机密 result", nil
	})
	lookup.Confirm = confirm
	broken := errand.Func("broken", "", func(context.Context, struct{}) (string, error) { return "", errors.New("机密 error") })
	helper := &errand.Agent{Name: "helper", Tools: []errand.Tool{lookup}, Model: errandtest.Always(errandtest.ByStep(
		errandtest.Call("lookup", `{"Q":"机密 argument"}`), errandtest.Say("机密 finding")))}
	return &errand.Agent{Name: "boss", Tools: []errand.Tool{helper.AsTool(), broken}, Model: errandtest.Always(errandtest.ByStep(
		errandtest.Call("helper", `{"task":"机密 errand"}`),
		errandtest.Together(errandtest.Call("broken", `{}`), errandtest.Call("absent", `{}`)),
		errandtest.Say("机密 answer")))}
}

const finalSpans = "chat script, execute_tool broken!, execute_tool absent!, chat script"

func TestSpanTreeAndAttributes(t *testing.T) {
	r := newRecorder(t)
	ctx, request := r.provider.Tracer("own").Start(t.Context(), "request")
	result, err := tracing.Instrument(newAgentWithSubAgent(""), r.provider).Run(ctx, "机密 task")
	if request.End(); err != nil {
		t.Fatal(err)
	}
	r.assertTree(t, "request(invoke_agent boss(chat script, execute_tool helper(invoke_agent helper(chat script, execute_tool lookup(query), chat script)), "+finalSpans+"))")

	first := result.Session.Events(0)[1]
	r.assertAttributes(t, "invoke_agent boss", semconv.GenAIOperationNameInvokeAgent, semconv.GenAIAgentName("boss"), semconv.GenAIConversationID(result.Session.ID))
	r.assertAttributes(t, "chat script", semconv.GenAIOperationNameChat, semconv.GenAIProviderNameKey.String("errandtest"), semconv.GenAIRequestModel("script"),
		semconv.GenAIUsageInputTokens(first.Usage.InputTokens), semconv.GenAIUsageOutputTokens(first.Usage.OutputTokens), semconv.GenAIUsageCacheReadInputTokens(0))
	r.assertAttributes(t, "execute_tool helper", semconv.GenAIOperationNameExecuteTool, semconv.GenAIToolName("helper"), semconv.GenAIToolType("function"),
		semconv.GenAIToolCallID(first.Message.Calls[0].ID))
	r.assertAttributes(t, "execute_tool absent", semconv.ErrorTypeKey.String("not_run"), attribute.String("errand.error.code", "unknown_tool"))
	r.assertAttributes(t, "execute_tool broken", semconv.ErrorTypeKey.String("tool_error"), attribute.String("errand.error.code", "failed"))
	r.assertAttributes(t, "execute_tool helper", attribute.String("errand.tool.kind", "agent"), attribute.String("errand.origin", "model"))
	if text := r.dumpText(); strings.Contains(text, "机密") {
		t.Errorf("the spans hold content that was not asked for:\n%s", text)
	}
}

func TestContentCapture(t *testing.T) {
	r := newRecorder(t)
	t.Setenv("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT", "True")
	if _, err := tracing.Instrument(newAgentWithSubAgent(""), r.provider).Run(t.Context(), "机密 task"); err != nil {
		t.Fatal(err)
	}
	r.assertAttributes(t, "invoke_agent boss",
		semconv.GenAIInputMessagesKey.String(`[{"role":"user","parts":[{"type":"text","content":"机密 task"}]}]`),
		semconv.GenAIOutputMessagesKey.String(`[{"role":"assistant","parts":[{"type":"text","content":"机密 answer"}],"finish_reason":"stop"}]`))
	r.assertAttributes(t, "execute_tool lookup", semconv.GenAIToolCallArgumentsKey.String(`{"Q":"机密 argument"}`), semconv.GenAIToolCallResultKey.String("机密 result"))
	if !strings.Contains(r.dumpText(), "机密 error") {
		t.Error("the error's words are missing")
	}
}

func TestContentLimit(t *testing.T) {
	for size, expectedWhole := range map[int]bool{32 << 10: true, 1 << 20: false} {
		r, task := newRecorder(t), strings.Repeat("x", size)
		if _, err := tracing.Instrument(newAgentWithSubAgent(""), r.provider, tracing.Content(true)).Run(t.Context(), task); err != nil {
			t.Fatal(err)
		}
		if text := r.dumpText(); strings.Contains(text, task) != expectedWhole || strings.Count(text, "xxxxxxxx") > 4<<10 {
			t.Errorf("a task of %d bytes gives spans of %d bytes", size, len(text))
		}
	}
}

func TestContentOptionPrecedence(t *testing.T) {
	r := newRecorder(t)
	t.Setenv("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT", "true")
	if _, err := tracing.Instrument(newAgentWithSubAgent(""), r.provider, tracing.Content(false)).Run(t.Context(), "机密 task"); err != nil {
		t.Fatal(err)
	}
	if strings.Contains(r.dumpText(), "机密") {
		t.Error("a span holds content")
	}
}

func TestPauseAndResume(t *testing.T) {
	r := newRecorder(t)
	agent := tracing.Instrument(newAgentWithSubAgent("Sure?"), r.provider)
	result, err := agent.Run(t.Context(), "task")
	if !errors.Is(err, errand.ErrPaused) {
		t.Fatal(err)
	}
	r.assertAttributes(t, "invoke_agent helper", attribute.String("errand.status", "paused"))
	if err := result.Session.Approve(t.Context(), result.Pending[0].Place, "ann"); err != nil {
		t.Fatal(err)
	}
	if _, err := agent.In(result.Session).Resume(t.Context()); err != nil {
		t.Fatal(err)
	}
	r.assertTree(t, "invoke_agent boss(chat script, execute_tool helper(invoke_agent helper(chat script))), "+
		"invoke_agent boss(execute_tool helper(invoke_agent helper(execute_tool lookup(query), chat script)), "+finalSpans+")")
}

func TestNestedCallsAndRunFailure(t *testing.T) {
	r := newRecorder(t)
	var agent *errand.Agent
	inner := errand.Func("inner", "", func(ctx context.Context, _ struct{}) (string, error) {
		_, err := agent.In(errand.ScopeFrom(ctx).Session()).Run(t.Context(), "a run that finds the session busy")
		return fmt.Sprint(err), nil
	})
	outer := errand.Func("outer", "", func(ctx context.Context, _ struct{}) (*errand.Output, error) {
		return errand.ScopeFrom(ctx).Call(ctx, 1, &inner, []byte("{}"))
	})
	outer.Nested = true
	model := errandtest.Script(errandtest.Call("outer", "{}"), errandtest.Fail(errors.New("down")))
	agent = tracing.Instrument(&errand.Agent{Model: model, Tools: []errand.Tool{outer}}, r.provider)
	if _, err := agent.Run(t.Context(), "task"); err == nil {
		t.Fatal("the run did not fail")
	}
	r.assertTree(t, "invoke_agent!(chat script, execute_tool outer(execute_tool inner))")
	r.assertAttributes(t, "execute_tool inner", attribute.String("errand.origin", "code"))
}

func TestConcurrentRuns(t *testing.T) {
	r := newRecorder(t)
	agent := tracing.Instrument(newAgentWithSubAgent(""), r.provider)
	var runs sync.WaitGroup
	for range 20 {
		runs.Go(func() { _, _ = agent.Run(t.Context(), "task") })
	}
	runs.Wait()
	sizes := map[trace.TraceID]int{}
	for _, span := range r.Ended() {
		sizes[span.SpanContext().TraceID()]++
	}
	for _, size := range sizes {
		if size != 12 || len(sizes) != 20 {
			t.Fatalf("the sizes of the traces are %v", sizes)
		}
	}
}
