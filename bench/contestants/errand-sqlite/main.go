// Errand-sqlite does a scripted workload with every event durable in SQLite.
package main

import (
	"context"
	"errors"

	"github.com/errand/errand/bench/internal/errandagent"
	"github.com/errand/errand/bench/internal/work"
	"github.com/errand/errand/store/sqlite"
)

func main() {
	work.Main(func(_ context.Context, job work.Job) (work.Run, error) {
		agent, err := errandagent.NewAgent(job)
		if err != nil {
			return nil, err
		}
		db, err := sqlite.Open("errand.db")
		return func(ctx context.Context, task string) (string, int, error) {
			session, err := db.New(ctx)
			if err != nil {
				return "", 0, err
			}
			answer, streamed, err := errandagent.StreamTask(ctx, agent.In(session), task)
			return answer, streamed, errors.Join(err, session.Close())
		}, err
	})
}
