// Fantasy does a scripted workload with charm.land/fantasy.
package main

import (
	"context"

	"charm.land/fantasy"
	"charm.land/fantasy/providers/openaicompat"

	"github.com/errand/errand/bench/internal/work"
)

func main() { work.Main(newRun) }

func newRun(ctx context.Context, job work.Job) (work.Run, error) {
	provider, err := openaicompat.New(openaicompat.WithBaseURL(job.URL), openaicompat.WithAPIKey("none"))
	if err != nil {
		return nil, err
	}
	model, err := provider.LanguageModel(ctx, "scripted")
	if err != nil {
		return nil, err
	}
	lookup := fantasy.NewAgentTool(work.Tool, work.Description, func(_ context.Context, in work.Input, _ fantasy.ToolCall) (fantasy.ToolResponse, error) {
		return fantasy.NewTextResponse(work.Lookup(in.Key)), nil
	})
	agent := fantasy.NewAgent(model, fantasy.WithTools(lookup), fantasy.WithStopConditions(fantasy.StepCountIs(job.Steps+1)))
	return func(ctx context.Context, task string) (answer string, streamed int, err error) {
		result, err := agent.Stream(ctx, fantasy.AgentStreamCall{Prompt: task, OnTextDelta: func(_, text string) error {
			streamed += len(text)
			return nil
		}})
		if err != nil {
			return "", 0, err
		}
		return result.Response.Content.Text(), streamed, nil
	}, nil
}
