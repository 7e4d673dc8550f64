package server_test

import (
	"context"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/errand/errand"
	"github.com/errand/errand/internal/pgtest"
	"github.com/errand/errand/server"
	"github.com/errand/errand/server/cluster"
	"github.com/errand/errand/store/postgres"
)

func startClusterServer(t *testing.T, url, files string, config server.Config) testServer {
	config.DB = must(postgres.Open(t.Context(), url, files))
	t.Cleanup(func() { config.DB.Close() })
	config.Cluster = must(cluster.Open(t.Context(), url))
	return startServer(t, config)
}

func TestClusterSharedSessions(t *testing.T) {
	t.Parallel()
	pg := pgtest.Start(t)
	pair := func(t *testing.T, agent *errand.Agent) (nodes [2]testServer) {
		url, files := pg.Database(t), t.TempDir()
		runInParallel(2, 2, func(i int) { nodes[i] = startClusterServer(t, url, files, server.Config{Agent: agent}) })
		return nodes
	}

	t.Run("live text", func(t *testing.T) {
		t.Parallel()
		text := strings.Repeat("长\x01", 9000) // many notifications long, and some of them alike
		joined, release := make(chan struct{}), make(chan struct{})
		nodes := pair(t, &errand.Agent{Model: modelFunc(func(_ context.Context, _ *errand.Request, emit func(errand.Delta) bool) (errand.Message, error) {
			<-joined
			emit(errand.Delta{Text: text[:4]})
			emit(errand.Delta{Text: text[4:]})
			<-release
			return errand.Message{Text: text}, nil
		})})
		session := nodes[0].startTask("Go.")
		var open, merged atomic.Int64
		runInParallel(2, 2, func(i int) {
			events, got := nodes[i].openEvents(session+"/events"), ""
			if open.Add(1) == 2 {
				close(joined)
			}
			for event := range events {
				if event.Type != errand.EventText {
					continue
				}
				if got += event.Text; got == text && merged.Add(1) == 2 {
					close(release)
				}
			}
			nodes[i].waitForStatus(session, "done")
		})
	})

	t.Run("approval", func(t *testing.T) {
		t.Parallel()
		var calls atomic.Int64
		nodes := pair(t, newApprovalAgent(&calls))
		session := nodes[0].startTask("Go.")
		nodes[1].waitForStatus(session, "paused")
		nodes[1].withToken("boss").request(200, "POST "+approvalPath(session), `{"approved":true}`)
		if nodes[0].waitForStatus(session, "done"); calls.Load() != 1 {
			t.Fatal(calls.Load())
		}
	})

	t.Run("fair queueing", func(t *testing.T) {
		t.Parallel()
		testFairQueueing(t, func(config server.Config) testServer {
			return startClusterServer(t, pg.Database(t), t.TempDir(), config)
		})
	})

	t.Run("cancel", func(t *testing.T) {
		t.Parallel()
		var startedCount atomic.Int64
		nodes := pair(t, newBlockingAgent(nil, &startedCount))
		for i := range 4 {
			session := nodes[0].startTask("Go.")
			nodes[0].waitUntil("the run begins", func() bool { return int(startedCount.Load()) == i+1 })
			nodes[i%2].request(202, "POST "+session+"/cancel", "")
			nodes[1].waitForStatus(session, "cancelled")
		}
	})

	t.Run("a worker dies between the job and the lease", func(t *testing.T) {
		t.Parallel()
		url, files := pg.Database(t), t.TempDir()
		db, dead := must(postgres.Open(t.Context(), url, files)), must(cluster.Open(t.Context(), url))
		defer db.Close()
		session := must(db.NewFor(t.Context(), "ann", "shop"))
		must(db.Send(t.Context(), session.ID, nil, "Go."))
		taken, finished := make(chan struct{}), make(chan struct{})
		if err := dead.Start("shop", 1, func(string) { close(taken); <-finished }, func(server.Update) {}); err != nil {
			t.Fatal(err)
		}
		defer dead.Close()
		if err := dead.Enqueue(t.Context(), must(db.Jobs(t.Context(), "shop"))); err != nil {
			t.Fatal(err)
		}
		<-taken
		if err := pgtest.Exec(url, `UPDATE errand_river.river_job SET attempted_at = now() - interval '1 minute'`); err != nil {
			t.Fatal(err)
		}
		startClusterServer(t, url, files, server.Config{Agent: newEchoAgent()}).waitForStatus("/api/sessions/"+session.ID, "done")
		close(finished)
		dead.Drain()
	})
}
