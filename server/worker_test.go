package server_test

import (
	"context"
	"errors"
	"io"
	"net"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/errand/errand"
	"github.com/errand/errand/errandtest"
	"github.com/errand/errand/server"
)

func TestRestartResumes(t *testing.T) {
	t.Parallel()
	var startedCount atomic.Int64
	old := startServer(t, server.Config{Agent: newBlockingAgent(nil, &startedCount), MaxRuns: 1})
	running, queued := old.startTask("One."), old.startTask("Two.")
	old.waitUntil("a run begins", func() bool { return startedCount.Load() == 1 })
	stream := old.openEvents(running + "/events")
	old.server.Close()
	for event := range stream {
		if event.Type == errand.EventEnd {
			t.Error("a suspended run has an end: ", event)
		}
	}
	old.request(503, "POST /api/sessions", encodeTask("Three."))
	old.request(503, "GET /healthz", "")

	otherServer := startServer(t, server.Config{Agent: newBlockingAgent(nil, &startedCount), DB: old.db, Queue: "another agent"})
	otherServer.request(404, "GET "+running, "")
	n := startServer(t, server.Config{Agent: newEchoAgent(), DB: old.db})
	n.assertContains(n.waitForStatus(running, "done").Answer, "One.")
	n.assertContains(n.waitForStatus(queued, "done").Answer, "Two.")
}

func TestServeDrains(t *testing.T) {
	t.Parallel()
	within, release := make(chan struct{}), make(chan struct{})
	db := openDB(t, t.TempDir()+"/errand.db")
	s := must(server.New(server.Config{Agent: newToolAgent(func(context.Context) { close(within); <-release }), DB: db, Tokens: newTokens(), Drain: time.Hour}))
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	ctx, stop := context.WithCancel(t.Context())
	served := make(chan error)
	go func() { served <- s.Serve(ctx, listener) }()

	c := client{t, "http://" + listener.Addr().String(), "ann"}
	stream := c.openEvents(c.startTask("Go.") + "/events")
	<-within
	stop()
	c.waitUntil("the server says that it is stopping", func() bool { return c.request(0, "GET /healthz", "").Code == 503 })
	close(release)
	c.assertContains(summarizeEvents(stream, nil), ":finished", ":end")
	if err := <-served; err != nil {
		t.Fatal(err)
	}
}

func TestDrainSuspendsBetweenCalls(t *testing.T) {
	t.Parallel()
	var calls atomic.Int64
	agent := newToolAgent(func(context.Context) { calls.Add(1); time.Sleep(50 * time.Millisecond) })
	agent.MaxSteps, agent.Model = 1000, newScriptedModel(func(request *errand.Request) (errand.Message, error) {
		return errandtest.Call("send", map[string]string{"To": strconv.Itoa(len(request.Messages))})(request)
	})
	n := startServer(t, server.Config{Agent: agent, Drain: 10 * time.Second})
	stream := n.openEvents(n.startTask("Go on for ever.") + "/events")
	n.waitUntil("a call is made", func() bool { return calls.Load() > 0 })
	go n.server.Close()
	if log := summarizeEvents(stream, nil); !strings.HasSuffix(log, ":reply") {
		t.Fatal(log)
	}
}

func TestUnrecoverableRunErrors(t *testing.T) {
	t.Parallel()
	twice := newToolAgent(func(context.Context) {})
	twice.Tools = append(twice.Tools, twice.Tools[0])
	panicking := newEchoAgent()
	panicking.OnEvent = func(context.Context, errand.Event) { panic("out of order") }
	for expected, agent := range map[string]*errand.Agent{
		"two tools are named": twice, "out of order": panicking, "no credit": {Model: errandtest.Always(errandtest.Fail(errors.New("no credit")))},
	} {
		t.Run(expected, func(t *testing.T) {
			t.Parallel()
			n := startServer(t, server.Config{Agent: agent})
			n.assertContains(n.waitForStatus(n.startTask("Go."), "failed").Body, expected)
		})
	}
}

func TestCrashLimit(t *testing.T) {
	t.Parallel()
	db := openDB(t, t.TempDir()+"/errand.db")
	session := must(db.NewFor(t.Context(), "ann", "shop"))
	must(db.Send(t.Context(), session.ID, nil, "Go."))
	for range 10 {
		ctx, crash := context.WithCancelCause(t.Context())
		agent := newEchoAgent()
		agent.OnEvent = func(context.Context, errand.Event) { crash(errand.ErrSuspended) }
		_, _ = agent.In(session).Resume(ctx)
	}
	n := startServer(t, server.Config{Agent: newEchoAgent(), DB: db})
	n.assertContains(n.waitForStatus("/api/sessions/"+session.ID, "failed").Body, "interrupted 10 times")
}

// An interpreter counts how many of its kind are open.
type interpreter struct{ open *atomic.Int64 }

func (i interpreter) Close() error { i.open.Add(-1); return nil }

func newInterpreterAgent(opened, open *atomic.Int64) *errand.Agent {
	agent := newToolAgent(func(ctx context.Context) {
		errand.ScopeFrom(ctx).LoadOrCreateResource("interpreter", func() io.Closer {
			opened.Add(1)
			open.Add(1)
			return interpreter{open}
		})
	})
	call, echo := errandtest.Call("send", `{"To":"x"}`), errandtest.Echo()
	agent.Model = newScriptedModel(errandtest.ByStep(call, echo, call, echo, call, echo))
	return agent
}

func TestIdleSessionEviction(t *testing.T) {
	t.Parallel()
	var opened, open atomic.Int64
	n := startServer(t, server.Config{Agent: newInterpreterAgent(&opened, &open), Idle: time.Millisecond})
	n.waitForStatus(n.startTask("Go."), "done")
	n.waitUntil("the interpreter is closed", func() bool { return opened.Load() == 1 && open.Load() == 0 })

	n = startServer(t, server.Config{Agent: newInterpreterAgent(&opened, &open), MaxRuns: 1})
	session := n.startTask("Go.")
	n.waitForStatus(session, "done")
	n.request(202, "POST "+session+"/messages", encodeTask("Again."))
	id := n.waitForStatus(session, "done").ID
	if opened.Load() != 2 {
		t.Fatal("the interpreter was not kept between two tasks")
	}
	n.waitUntil("another process adds to the session", func() bool {
		other := must(n.db.Load(t.Context(), id))
		return other.Exclusive(t.Context(), func(ctx context.Context) error { return other.Record(ctx, "note", 1) }) == nil
	})
	n.request(202, "POST "+session+"/messages", encodeTask("Once more."))
	if n.waitForStatus(session, "done"); opened.Load() != 3 {
		t.Fatal("an interpreter that may be out of date was used")
	}
	for range 20 {
		n.waitForStatus(n.startTask("Go."), "done")
	}
	n.waitUntil("only so many are kept", func() bool { return open.Load() == 16 })
	if n.server.Close(); open.Load() != 0 {
		t.Fatal(open.Load(), "interpreters outlive the server")
	}
}
