package cli

import (
	"context"
	"fmt"
	"os"
	"sync"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/propagation"
	sdk "go.opentelemetry.io/otel/sdk/trace"

	"github.com/errand/errand"
	"github.com/errand/errand/tracing"
	"github.com/errand/errand/tracing/otlp"
)

// traceFlushTimeout bounds the export of the remaining spans at exit.
const traceFlushTimeout = 3 * time.Second

// A traceExporter exports spans if the OTEL_* variables configure it. Its errors never fail a run.
type traceExporter struct {
	initOnce sync.Once
	provider *sdk.TracerProvider
}

// instrumentAgent returns agent with tracing, or unchanged if tracing is not configured.
func (a *app) instrumentAgent(ctx context.Context, agent *errand.Agent) *errand.Agent {
	t := &a.traces
	t.initOnce.Do(func() {
		otel.SetErrorHandler(otel.ErrorHandlerFunc(a.reportTraceError))
		var err error
		if t.provider, err = otlp.FromEnv(ctx, attribute.String("service.name", "errand"), attribute.String("service.version", a.version)); err != nil {
			otel.Handle(err)
		}
	})
	if t.provider == nil {
		return agent
	}
	agent = tracing.Instrument(agent, t.provider)
	onEvent, caller := agent.OnEvent, propagation.MapCarrier{"traceparent": os.Getenv("TRACEPARENT"), "tracestate": os.Getenv("TRACESTATE")}
	agent.OnEvent = func(ctx context.Context, event errand.Event) {
		onEvent(propagation.TraceContext{}.Extract(ctx, caller), event)
	}
	return agent
}

func (a *app) reportTraceError(err error) { a.printError(fmt.Errorf("tracing: %w", err)) }

func (t *traceExporter) close() {
	if t.provider == nil {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), traceFlushTimeout)
	defer cancel()
	if err := t.provider.Shutdown(ctx); err != nil {
		otel.Handle(fmt.Errorf("export remaining spans: %w", err))
	}
}
