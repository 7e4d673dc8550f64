package tracing_test

import (
	"context"
	"fmt"
	"log"

	"github.com/errand/errand"
	"github.com/errand/errand/errandtest"
	"github.com/errand/errand/tracing"
	"github.com/errand/errand/tracing/otlp"
)

func Example() {
	ctx := context.Background()
	agent := &errand.Agent{Model: errandtest.Script(errandtest.Say("Hello."))}

	provider, err := otlp.FromEnv(ctx)
	if err != nil {
		log.Fatal(err)
	}
	if provider != nil {
		defer func() { _ = provider.Shutdown(ctx) }()
		agent = tracing.Instrument(agent, provider)
	}

	result, err := agent.Run(ctx, "Say hello.")
	fmt.Println(result.Answer, err)
	// Output: Hello. <nil>
}
