// Errand does a scripted workload with sessions in memory, by native calls or by confined Python.
package main

import (
	"context"
	"errors"
	"os"

	"github.com/errand/errand"
	"github.com/errand/errand/bench/internal/errandagent"
	"github.com/errand/errand/bench/internal/work"
	"github.com/errand/errand/python"
)

func main() {
	work.Main(func(_ context.Context, job work.Job) (work.Run, error) {
		agent, err := errandagent.NewAgent(job)
		if job.Contestant == "errand-code" {
			agent.Style = &python.Code{Interpreter: os.Getenv("ERRAND_PYTHON"), Imports: job.Imports}
		}
		return func(ctx context.Context, task string) (string, int, error) {
			session := errand.NewSession()
			answer, streamed, err := errandagent.StreamTask(ctx, agent.In(session), task)
			return answer, streamed, errors.Join(err, session.Delete(ctx))
		}, err
	})
}
