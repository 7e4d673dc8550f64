// Package tracing gives an agent OpenTelemetry spans, in the GenAI conventions, for its runs, model calls, tools and sub-agents.
package tracing

import (
	"context"
	"encoding/json"
	"os"
	"slices"
	"strings"
	"sync"

	"go.opentelemetry.io/otel/trace"

	"github.com/errand/errand"
)

// An Option changes what the spans hold.
type Option func(*observer)

// Content says whether spans hold tasks, replies, arguments, results and the words of errors.
// Without it, OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT decides, and by default they do not.
func Content(captured bool) Option { return func(o *observer) { o.content = captured } }

// Instrument returns a copy of the agent that makes spans, for its sub-agents too. It adds to the agent's OnEvent and Middleware.
// A run's span is a child of the span in its context, and a tool's context holds the span of its call.
func Instrument(agent *errand.Agent, provider trace.TracerProvider, options ...Option) *errand.Agent {
	setting := strings.ToLower(strings.TrimSpace(os.Getenv("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT")))
	o := &observer{
		tracer:  provider.Tracer("github.com/errand/errand/tracing", trace.WithSchemaURL(schemaURL)),
		content: slices.Contains([]string{"true", "span_only", "span_and_event"}, setting),
	}
	for _, option := range options {
		option(o)
	}
	traced, onEvent := *agent, agent.OnEvent
	traced.Middleware = append([]errand.Middleware{o.wrapHandler}, agent.Middleware...)
	traced.OnEvent = func(ctx context.Context, event errand.Event) {
		o.handleEvent(ctx, &event)
		if onEvent != nil {
			onEvent(ctx, event)
		}
	}
	return &traced
}

type observer struct {
	tracer  trace.Tracer
	content bool
	runs    sync.Map // of *runSpans, by session
}

func (o *observer) findRun(session string) *runSpans {
	value, _ := o.runs.Load(session)
	r, _ := value.(*runSpans)
	return r
}

func (o *observer) handleEvent(ctx context.Context, event *errand.Event) {
	r := o.findRun(event.Session)
	switch top := event.Place == ""; {
	case top && (event.Type == errand.EventTask || event.Type == errand.EventResume):
		if r != nil { // its end has been overtaken
			r.endSpans(new(errand.Event))
		}
		r = newRunSpans(ctx, o, event)
		o.runs.Store(event.Session, r)
	case r == nil:
		return
	case top && event.Type == errand.EventEnd:
		// A run's context is over before its end is told. Any other end is that of a run which found the session busy.
		if r.ctx.Err() != nil && o.runs.CompareAndDelete(event.Session, r) {
			r.endSpans(event)
		}
		return
	}
	r.handleEvent(event)
}

func (o *observer) wrapHandler(tool *errand.Tool, next errand.Handler) errand.Handler {
	return func(ctx context.Context, args json.RawMessage) (any, error) {
		scope := errand.ScopeFrom(ctx)
		if r := o.findRun(scope.Session().ID); r != nil {
			ctx = r.enterHandler(ctx, scope.Path(), tool, args)
		}
		return next(ctx, args)
	}
}
