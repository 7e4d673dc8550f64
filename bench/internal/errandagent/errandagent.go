// Package errandagent is Errand's side of the scripted workloads.
package errandagent

import (
	"context"

	"github.com/errand/errand"
	"github.com/errand/errand/bench/internal/work"
	"github.com/errand/errand/model"
)

// NewAgent makes the agent for a job.
func NewAgent(job work.Job) (*errand.Agent, error) {
	m, err := model.Open("openai/scripted", model.Options{APIBase: job.URL, APIKey: "none"})
	lookup := errand.Func(work.Tool, work.Description, func(_ context.Context, in work.Input) (string, error) {
		return work.Lookup(in.Key), nil
	})
	return &errand.Agent{Model: m, Tools: []errand.Tool{lookup}, MaxSteps: job.Steps + 1}, err
}

// StreamTask reads a run to its end.
func StreamTask(ctx context.Context, runner errand.Runner, task string) (answer string, streamed int, err error) {
	for event, err := range runner.Stream(ctx, task) {
		switch {
		case err != nil:
			return "", 0, err
		case event.Type == errand.EventText:
			streamed += len(event.Text)
		case event.Type == errand.EventEnd:
			answer = event.AnswerText()
		}
	}
	return answer, streamed, nil
}
