package server_test

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/errand/errand"
	"github.com/errand/errand/server"
)

func TestApprovalWithChanges(t *testing.T) {
	t.Parallel()
	var caller atomic.Value
	agent := newToolAgent(func(ctx context.Context) { caller.Store(errand.CallerFrom(ctx).User) })
	agent.Tools[0].Level = errand.Write
	old := startServer(t, server.Config{Agent: agent})
	old.request(400, "POST /api/sessions", `{"text":"Go.","user":"bob"}`)
	session := old.startTask("Go.")
	old.waitForStatus(session, "paused")
	old.server.Close()

	n := startServer(t, server.Config{Agent: agent, DB: old.db})
	approver, decide := n.withToken("boss"), "POST "+approvalPath(session)
	n.assertContains(approver.request(200, "GET /api/approvals", "").Body, `"user":"ann"`, `"group":"1"`)
	for _, args := range []string{`[]`, `{}`, `{"To":{}}`} {
		approver.request(400, decide, `{"approved":true,"args":`+args+`}`)
	}
	approver.request(200, decide, `{"approved":true,"args":{"To":"李四"},"text":"Other address."}`)
	n.assertContains(n.withToken("root").request(409, decide, `{"approved":false}`).Body, "approved by 审批")
	n.assertContains(n.waitForStatus(session, "done").Answer, "李四", "Other address.")
	n.assertContains(approver.request(200, "GET "+approvalPath(session), "").Body, `"args":{"To":"张三"}`, `"args":{"To":"李四"}`, `"outcome":"executed"`)
	if caller.Load() != "ann" {
		t.Error("the tool ran for ", caller.Load())
	}
}

func TestDeferredCallHoldsNoWorker(t *testing.T) {
	t.Parallel()
	var callCount atomic.Int64
	agent := newApprovalAgent(&callCount)
	agent.Tools[0].RateLimit = &errand.Rate{Calls: 1, Per: time.Hour}
	n := startServer(t, server.Config{Agent: agent, MaxRuns: 1})
	sessions := []string{n.startTask("One."), n.startTask("Two."), n.startTask("Three.")}
	for _, session := range sessions {
		n.waitForStatus(session, "paused")
	}
	for _, session := range sessions {
		n.withToken("boss").request(200, "POST "+approvalPath(session), `{"approved":true}`)
	}
	for _, session := range sessions[1:] {
		n.waitUntil("the call is deferred", func() bool { return strings.Contains(n.request(200, "GET "+session, "").Body, `"deferred":true`) })
		n.assertContains(n.request(200, "GET "+approvalPath(session), "").Body, `"outcome":"queued"`, `"until":"`)
	}
	n.request(202, "POST "+sessions[2]+"/cancel", "")
	n.waitForStatus(sessions[2], "cancelled")
	n.assertContains(n.request(200, "GET "+approvalPath(sessions[2]), "").Body, `"status":"approved"`, `"outcome":"withdrawn"`)
	if callCount.Load() != 1 {
		t.Error(callCount.Load())
	}
}

func TestDeferredCallExecutes(t *testing.T) {
	t.Parallel()
	agent := newApprovalAgent(new(atomic.Int64))
	agent.Tools[0].RateLimit = &errand.Rate{Calls: 1, Per: 2 * time.Second}
	n := startServer(t, server.Config{Agent: agent})
	sessions := []string{n.startTask("One."), n.startTask("Two.")}
	for _, session := range sessions {
		n.waitForStatus(session, "paused")
	}
	for _, session := range sessions {
		n.withToken("boss").request(200, "POST "+approvalPath(session), `{"approved":true}`)
	}
	for _, session := range sessions {
		n.assertContains(n.waitForStatus(session, "done").Answer, "sent")
	}
}

func TestQuestionsHiddenFromApprovers(t *testing.T) {
	t.Parallel()
	n := startServer(t, server.Config{Agent: newCommandAgent(nil)})
	question := n.startTask("wonder")
	n.waitForStatus(question, "paused")
	id := n.waitForStatus(n.startTask("ask"), "paused").ID
	approver := n.withToken("boss")
	if inbox := approver.request(200, "GET /api/approvals?limit=1", ""); len(inbox.Approvals) != 1 || inbox.Approvals[0].Session != id || inbox.Next != "" {
		t.Error(inbox.Body)
	}
	approver.request(404, "POST "+approvalPath(question), `{"approved":true,"text":"x"}`)
	n.request(200, "POST "+approvalPath(question), `{"approved":true,"text":"北京"}`)
	approver.request(404, "GET "+approvalPath(question), "")
}

func TestNotifyFailure(t *testing.T) {
	t.Parallel()
	agent, release := newApprovalAgent(new(atomic.Int64)), make(chan struct{})
	agent.Notify = func(context.Context, errand.Approval) error {
		<-release
		return errors.New("mail is down")
	}
	n := startServer(t, server.Config{Agent: agent})
	session := n.startTask("Go.")
	n.waitForStatus(session, "paused") // while Notify is blocked
	close(release)
	const expected = `"notify_error":"mail is down"`
	n.waitUntil("the inbox shows the failure", func() bool { return strings.Contains(n.request(200, "GET /api/approvals", "").Body, expected) })
	n.assertContains(n.request(200, "GET "+approvalPath(session), "").Body, expected)
}
