package server_test

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/errand/errand"
	"github.com/errand/errand/errandtest"
	"github.com/errand/errand/server"
	"github.com/errand/errand/tools/workspace"
)

func TestSeveralAgents(t *testing.T) {
	t.Parallel()
	support := &errand.Agent{Name: "support", Model: newScriptedModel(errandtest.Say("Support here."))}
	n := startServer(t, server.Config{Agent: newApprovalAgent(new(atomic.Int64)), MoreAgents: []server.AgentConfig{{Agent: support, Workspace: &workspace.Workspace{}}}})
	n.assertContains(n.request(200, "GET /v1/models", "").Body, `"id":"shop"`, `"id":"support"`)
	n.assertContains(n.request(200, "POST /v1/chat/completions", `{"model":"support","messages":[{"role":"user","content":"Hi."}]}`).Body, "Support here.")
	n.request(404, "POST /api/sessions", `{"agent":"sales","text":"Hi."}`)

	first, second := n.startTask("Go."), "/api/sessions/"+n.request(201, "POST /api/sessions", `{"agent":"support"}`).Session
	n.assertContains(n.waitForStatus(first, "paused").Body, `"agent":"shop"`)
	n.request(404, "PUT "+first+"/files/a.txt", "a")
	n.request(201, "PUT "+second+"/files/a.txt", "a")
	n.request(202, "POST "+second+"/messages", encodeTask("Hi."))
	n.assertContains(n.waitForStatus(second, "done").Body, `"agent":"support"`, "Support here.")
	if listed := n.request(200, "GET /api/sessions", ""); len(listed.Sessions) != 3 {
		t.Error(listed.Body)
	}
	if _, err := server.New(server.Config{Agent: support, MoreAgents: []server.AgentConfig{{Agent: support}}, DB: n.db, Tokens: newTokens()}); err == nil {
		t.Error("two agents with one name were accepted")
	}
}

func TestRetention(t *testing.T) {
	t.Parallel()
	old := startServer(t, server.Config{Agent: newCommandAgent(nil)})
	paused, done := old.startTask("ask"), old.startTask("Hello.")
	old.waitForStatus(paused, "paused")
	old.waitForStatus(done, "done")
	n := startServer(t, server.Config{Agent: newCommandAgent(nil), DB: old.db, Retention: time.Nanosecond})
	n.waitUntil("the finished session is deleted", func() bool { return n.request(0, "GET "+done, "").Code == 404 })
	n.waitForStatus(paused, "paused")
}

func TestFairQueueing(t *testing.T) {
	t.Parallel()
	testFairQueueing(t, func(config server.Config) testServer { return startServer(t, config) })
}

func testFairQueueing(t *testing.T, start func(server.Config) testServer) {
	started, release := make(chan string, 20), make(chan struct{})
	model := modelFunc(func(ctx context.Context, request *errand.Request, _ func(errand.Delta) bool) (errand.Message, error) {
		started <- request.Messages[0].Text
		select {
		case <-release:
		case <-ctx.Done():
		}
		return errand.Message{Text: "Done."}, ctx.Err()
	})
	n := start(server.Config{Agent: &errand.Agent{Model: model}, MaxRuns: 1, MaxQueued: 6})
	for range 6 {
		n.startTask("bulk")
	}
	order := []string{<-started}
	n.request(429, "POST /api/sessions", encodeTask("bulk"))
	other := n.withToken("bob")
	other.startTask("single")
	other.startTask("single")
	other.request(429, "POST /api/sessions", encodeTask("single")) // its share is a third of MaxQueued
	close(release)
	for range 7 {
		order = append(order, <-started)
	}
	if slices.Contains(order[4:], "single") {
		t.Error("the tasks started in the order ", order)
	}
}

func TestPerTokenLimits(t *testing.T) {
	t.Parallel()
	n := startServer(t, server.Config{Agent: newBlockingAgent(nil, new(atomic.Int64)), MaxQueuedPerToken: 1, MaxStreams: 1})
	for _, c := range []client{n.client, n.withToken("bob")} {
		session := c.startTask("One.")
		c.request(429, "POST /api/sessions", encodeTask("Two."))
		c.openEvents(session + "/events")
		c.request(429, "GET "+session+"/events", "")
	}
}

// It is not parallel, since it measures the heap.
func TestStalledReaderMemory(t *testing.T) {
	const readerCount, eventBytes = 40, 8 << 20
	n := startServer(t, server.Config{Agent: &errand.Agent{Name: "shop", Model: newScriptedModel(errandtest.Say("Done."))}})
	session := must(n.db.NewFor(t.Context(), "ann", "shop"))
	if err := session.Exclusive(t.Context(), func(ctx context.Context) (err error) {
		for _, size := range append(slices.Repeat([]int{100 << 10}, 3), eventBytes, 10) {
			if err == nil {
				err = session.Record(ctx, "note", strings.Repeat("x", size))
			}
		}
		return err
	}); err != nil {
		t.Fatal(err)
	}
	path := "/api/sessions/" + session.ID + "/events"
	heapBefore, _ := measureMemory()
	for range readerCount {
		response, err := n.sendRequest("GET", path, nil)
		if err != nil {
			t.Fatal(err)
		}
		defer response.Body.Close()
		must(io.CopyN(io.Discard, response.Body, 400<<10)) // stalls within the large event
	}
	if heap, _ := measureMemory(); heap > heapBefore+readerCount {
		t.Errorf("%d stalled readers raised the heap from %.1f to %.1f MiB", readerCount, heapBefore, heap)
	}
	var sizes []int
	for event := range n.openEvents(path + "?after=3") {
		sizes = append(sizes, len(event.Data))
	}
	if !slices.Equal(sizes, []int{eventBytes + 2, 12}) {
		t.Error("the events have the sizes ", sizes)
	}
}

func TestInterruptedUpload(t *testing.T) {
	t.Parallel()
	n := startServer(t, server.Config{Agent: newEchoAgent(), Workspace: &workspace.Workspace{}})
	files := "/api/sessions/" + n.request(201, "POST /api/sessions", "").Session + "/files"
	body, sender := io.Pipe()
	defer sender.Close()
	go func() {
		if response, err := n.sendRequest("PUT", files+"/a.txt", body); err == nil {
			response.Body.Close()
		}
	}()
	must(io.WriteString(sender, "partial"))
	listPartialFiles := func() []string { return must(filepath.Glob(filepath.Join(n.db.TempDir(), "upload-*"))) }
	n.waitUntil("the upload has begun", func() bool { return len(listPartialFiles()) == 1 })
	n.assertContains(n.request(200, "GET "+files, "").Body, `"files":[]`)
	sender.CloseWithError(io.ErrUnexpectedEOF)
	n.waitUntil("the partial file is removed", func() bool { return len(listPartialFiles()) == 0 })

	abandoned, past := filepath.Join(n.db.TempDir(), "upload-of-a-killed-server"), time.Now().Add(-time.Hour)
	must(os.Create(abandoned)).Close()
	if err := os.Chtimes(abandoned, past, past); err != nil {
		t.Fatal(err)
	}
	startServer(t, server.Config{Agent: newEchoAgent(), DB: n.db})
	n.waitUntil("the abandoned file is removed", func() bool { return len(listPartialFiles()) == 0 })
}

func TestHealthUnwritableDisk(t *testing.T) {
	t.Parallel()
	n := startServer(t, server.Config{Agent: newEchoAgent()})
	must(os.Create(n.db.TempDir())).Close() // a file in place of the directory
	n.assertContains(n.request(503, "GET /healthz", "").Body, `"code":"disk_full"`)
}

func TestChatDisconnect(t *testing.T) {
	t.Parallel()
	for _, stream := range []string{"true", "false"} {
		var startedCount atomic.Int64
		n := startServer(t, server.Config{Agent: newBlockingAgent(nil, &startedCount)})
		ctx, disconnect := context.WithCancel(t.Context())
		request := must(http.NewRequestWithContext(ctx, http.MethodPost, n.url+"/v1/chat/completions",
			strings.NewReader(`{"model":"shop","stream":`+stream+`,"messages":[{"role":"user","content":"Go."}]}`)))
		request.Header.Set("Authorization", "Bearer ann")
		go func() {
			if response, err := http.DefaultClient.Do(request); err == nil {
				<-ctx.Done()
				response.Body.Close()
			}
		}()
		n.waitUntil("the run has begun", func() bool { return startedCount.Load() == 1 })
		disconnect()
		n.waitForStatus("/api/sessions/"+n.request(200, "GET /api/sessions", "").Sessions[0].ID, "cancelled")
	}
}

func TestChatUtilityPrompts(t *testing.T) {
	t.Parallel()
	agent := newToolAgent(func(context.Context) {})
	agent.Model = modelFunc(func(_ context.Context, request *errand.Request, _ func(errand.Delta) bool) (errand.Message, error) {
		return errand.Message{Text: string(must(json.Marshal(len(request.Tools))))}, nil
	})
	n := startServer(t, server.Config{Agent: agent})
	for prompt, expectedToolCount := range map[string]string{
		"### Task:\nGenerate a title.\n### Chat History:\n<chat_history>\nUSER: Send it.\n</chat_history>\n": "0",
		"### Task:\nYou are an autocompletion system. Continue.":                                             "0",
		"### Task:\nRespond to the query.\n<context>\n</context>\nSend it.":                                  "1",
	} {
		if toolCount, session := n.sendChat(prompt); toolCount != expectedToolCount || (session == "/api/sessions/") != (toolCount == "0") {
			t.Errorf("%q got %s tools and the session %s", prompt, toolCount, session)
		}
	}
	if listed := n.request(200, "GET /api/sessions", ""); len(listed.Sessions) != 1 {
		t.Error(listed.Body)
	}
}
