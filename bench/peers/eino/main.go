// Eino does a scripted workload with the agent development kit of github.com/cloudwego/eino.
package main

import (
	"context"
	"errors"
	"io"
	"strings"

	"github.com/cloudwego/eino-ext/components/model/openai"
	"github.com/cloudwego/eino/adk"
	"github.com/cloudwego/eino/components/tool"
	"github.com/cloudwego/eino/components/tool/utils"
	"github.com/cloudwego/eino/compose"
	"github.com/cloudwego/eino/schema"

	"github.com/errand/errand/bench/internal/work"
)

func main() { work.Main(newRun) }

func newRun(ctx context.Context, job work.Job) (work.Run, error) {
	model, err := openai.NewChatModel(ctx, &openai.ChatModelConfig{BaseURL: job.URL, APIKey: "none", Model: "scripted"})
	if err != nil {
		return nil, err
	}
	lookup, err := utils.InferTool(work.Tool, work.Description, func(_ context.Context, in work.Input) (string, error) {
		return work.Lookup(in.Key), nil
	})
	if err != nil {
		return nil, err
	}
	agent, err := adk.NewChatModelAgent(ctx, &adk.ChatModelAgentConfig{
		Name: "bench", Description: "Does jobs.", Model: model, MaxIterations: job.Steps + 1,
		ToolsConfig: adk.ToolsConfig{ToolsNodeConfig: compose.ToolsNodeConfig{Tools: []tool.BaseTool{lookup}}},
	})
	if err != nil {
		return nil, err
	}
	runner := adk.NewRunner(ctx, adk.RunnerConfig{Agent: agent, EnableStreaming: true})
	return func(ctx context.Context, task string) (answer string, streamed int, err error) {
		events := runner.Query(ctx, task)
		for event, more := events.Next(); more; event, more = events.Next() {
			if event.Err != nil {
				return "", 0, event.Err
			}
			if event.Output == nil || event.Output.MessageOutput == nil || !event.Output.MessageOutput.IsStreaming {
				continue
			}
			text, err := readStream(event.Output.MessageOutput.MessageStream)
			if err != nil {
				return "", 0, err
			}
			if event.Output.MessageOutput.Role == schema.Assistant {
				answer, streamed = text, streamed+len(text)
			}
		}
		return answer, streamed, nil
	}, nil
}

func readStream(stream *schema.StreamReader[*schema.Message]) (string, error) {
	defer stream.Close()
	var text strings.Builder
	for {
		delta, err := stream.Recv()
		if errors.Is(err, io.EOF) {
			return text.String(), nil
		}
		if err != nil {
			return "", err
		}
		text.WriteString(delta.Content)
	}
}
