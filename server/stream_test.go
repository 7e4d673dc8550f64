package server_test

import (
	"context"
	"fmt"
	"iter"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/errand/errand"
	"github.com/errand/errand/server"
)

// summarizeEvents formats a stream as one line, and calls onText after its first delta.
func summarizeEvents(events iter.Seq[errand.Event], onText func()) string {
	var line []string
	for event := range events {
		if event.Type != errand.EventText {
			line = append(line, fmt.Sprint(event.Seq, ":", event.Type))
			continue
		}
		if line = append(line, event.Text); onText != nil {
			onText()
			onText = nil
		}
	}
	return strings.Join(line, "|")
}

func TestStreamJoinDuringReply(t *testing.T) {
	t.Parallel()
	var startedCount atomic.Int64
	release := make(chan struct{})
	n := startServer(t, server.Config{Agent: newBlockingAgent(release, &startedCount)})
	session := n.startTask("Hello.")
	for event := range n.openEvents(session + "/events") { // a client that goes away
		if event.Type == errand.EventText {
			break
		}
	}
	got := summarizeEvents(n.openEvents(session+"/events?after=0", "Last-Event-ID", "1"), func() { close(release) })
	if expected := "2:resume|你好, |<world>|3:reply|4:end"; got != expected {
		t.Errorf("got %s, expected %s", got, expected)
	}
	if got := summarizeEvents(n.openEvents(session+"/events"), nil); got != "1:task|2:resume|3:reply|4:end" {
		t.Error(got)
	}
}

func TestStreamFollowExternalDecision(t *testing.T) {
	t.Parallel()
	n := startServer(t, server.Config{Agent: newApprovalAgent(new(atomic.Int64))})
	session, seq := n.startTask("Go."), 0
	for event := range n.openEvents(session + "/events?follow=true") {
		if event.Seq != 0 {
			if seq++; event.Seq != seq {
				t.Fatalf("event %d came instead of %d", event.Seq, seq)
			}
		}
		switch event.Status {
		case errand.StatusPaused:
			if err := must(n.db.Load(t.Context(), event.Session)).Approve(t.Context(), "1.1", "terminal"); err != nil {
				t.Fatal(err)
			}
		case errand.StatusDone:
			return
		}
	}
	t.Fatal("the stream closed")
}

func TestStreamSlowReader(t *testing.T) {
	t.Parallel()
	const deltaCount = 30_000 // with their JSON, far more than the sockets' buffers hold
	delta := strings.Repeat("\x01", 30)
	joined, said, release := make(chan struct{}), make(chan struct{}), make(chan struct{})
	model := modelFunc(func(_ context.Context, _ *errand.Request, emit func(errand.Delta) bool) (errand.Message, error) {
		<-joined
		for range deltaCount {
			emit(errand.Delta{Text: delta})
		}
		close(said)
		<-release
		return errand.Message{Text: "Done."}, nil
	})
	n := startServer(t, server.Config{Agent: &errand.Agent{Model: model}})
	events := n.openEvents(n.startTask("Go.") + "/events")
	close(joined)
	<-said

	var logged []int
	length := 0
	for event := range events {
		switch event.Type {
		case errand.EventRestart:
			length = 0
		case errand.EventText:
			if length += len(event.Text); length == deltaCount*len(delta) {
				close(release)
			}
		default:
			logged = append(logged, event.Seq)
		}
	}
	if !slices.Equal(logged, []int{1, 2, 3, 4}) || length != deltaCount*len(delta) {
		t.Fatal(logged, length)
	}
}
