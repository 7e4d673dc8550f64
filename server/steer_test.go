package server_test

import (
	"context"
	"sync/atomic"
	"testing"

	"github.com/errand/errand"
	"github.com/errand/errand/server"
)

func TestSteerRunningTask(t *testing.T) {
	t.Parallel()
	started, release := new(atomic.Bool), make(chan struct{})
	agent := newToolAgent(func(ctx context.Context) {
		started.Store(true)
		select {
		case <-release:
		case <-ctx.Done():
		}
	})
	n := startServer(t, server.Config{Agent: agent})
	session := n.startTask("Price it.")
	n.waitUntil("the tool is called", started.Load)
	n.request(400, "POST "+session+"/steer", encodeTask(" "))
	n.request(202, "POST "+session+"/steer", encodeTask("Use euros."))
	close(release)
	n.assertContains(n.waitForStatus(session, string(errand.StatusDone)).Body, `"answer":"Use euros."`)
	n.assertContains(n.request(409, "POST "+session+"/steer", encodeTask("Too late.")).Body, "no_task")
}
