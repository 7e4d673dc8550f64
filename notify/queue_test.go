package notify

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/errand/errand"
	"github.com/errand/errand/errandtest"
)

func runUntilPaused(t *testing.T, queue *Queue) *errand.Session {
	tool := errand.Func("send", "", func(context.Context, struct{}) (string, error) { return "sent", nil })
	tool.Level = errand.Write
	result, err := (&errand.Agent{Model: errandtest.Script(errandtest.Call("send", "{}")), Tools: []errand.Tool{tool}, Notify: queue.Notify}).Run(t.Context(), "Go.")
	if !errors.Is(err, errand.ErrPaused) {
		t.Fatal(err)
	}
	return result.Session
}

func findFailure(session *errand.Session) string {
	events := session.Events(0)
	if index := slices.IndexFunc(events, func(e errand.Event) bool { return e.Type == errand.EventNotifyFailed }); index >= 0 {
		return events[index].Error
	}
	return ""
}

func TestQueueRetries(t *testing.T) {
	for _, test := range []struct {
		name                        string
		status                      int
		body                        string
		failureCount, expectedCount int64
	}{
		{"server error", 503, "", 2, 3}, {"rate limit", 429, "", 1, 2}, {"error in the body", 200, `{"errcode":45033}`, 1, 2},
		{"permanent error", 404, "", 9, 1}, {"outage", 500, "", 9, 4},
	} {
		t.Run(test.name, func(t *testing.T) {
			t.Parallel()
			var requestCount, otherCount atomic.Int64
			server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
				if requestCount.Add(1) <= test.failureCount {
					w.WriteHeader(test.status)
					_, _ = io.WriteString(w, test.body)
				}
			}))
			defer server.Close()
			webhook, _ := Webhook(WebhookConfig{URL: server.URL})
			queue := NewQueue(func(ctx context.Context, request errand.Approval) error {
				otherCount.Add(1)
				return errors.Join(nil, webhook(ctx, request))
			}, nil)
			session := runUntilPaused(t, queue)
			queue.Close()
			failure := findFailure(session)
			if requestCount.Load() != test.expectedCount || otherCount.Load() != 1 || (failure != "") != (test.failureCount >= test.expectedCount) {
				t.Errorf("got %d requests, %d sends and the failure %q", requestCount.Load(), otherCount.Load(), failure)
			}
		})
	}
}

func TestQueueBlockedSender(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var failed []string
		queue := NewQueue(func(ctx context.Context, _ errand.Approval) error {
			<-ctx.Done()
			return context.Cause(ctx)
		}, func(request errand.Approval, _ error) { failed = append(failed, request.Session) })
		first, decided, last := runUntilPaused(t, queue), runUntilPaused(t, queue), runUntilPaused(t, queue)
		if err := decided.Approve(t.Context(), "1.1", "test"); err != nil {
			t.Fatal(err)
		}
		queue.Close()
		if !slices.Equal(failed, []string{first.ID, last.ID}) || findFailure(last) != errQueueClosed.Error() {
			t.Errorf("the failures are %v, and the last is %q", failed, findFailure(last))
		}
	})
}

func TestServicePacing(t *testing.T) {
	for target, expected := range map[url.URL]time.Duration{{Path: "/robot/send"}: 2 * chatRobotWindow, {Host: "hooks.slack.com"}: 40 * time.Second, {}: 0} {
		synctest.Test(t, func(t *testing.T) {
			service, start := detectService(&target), time.Now()
			for range 41 {
				if err := service.waitForRate(t.Context()); err != nil {
					t.Fatal(err)
				}
			}
			if elapsed := time.Since(start); elapsed != expected { // on synctest's clock
				t.Errorf("%v: got %s, expected %s", target, elapsed, expected)
			}
		})
	}
}

func TestMessageContext(t *testing.T) {
	request := newApproval("{}")
	request.User, request.Via, request.Group = "storefront", []string{"python", "billing"}, "2"
	request.Diff = "--- a/a.txt\n+++ b/a.txt\n@@ -1 +1 @@\n-old\n+new <@all>\n" + strings.Repeat("+长\n", 3000)
	text := buildTemplateValues(request, "", escapeMentions)["text"]
	for _, expected := range []string{"Requested by: storefront, through python > billing (session s1, reply 2)", "\n| -old\n| +new < @ all>\n", "(cut)"} {
		if !strings.Contains(text, expected) {
			t.Errorf("%q is not in %s", expected, text)
		}
	}
	long := strings.Repeat("长", 3000)
	request.User, request.Via, request.Reason, request.Args = long, []string{long}, long, []byte(`{"a":"`+long+`"}`)
	if size := len(buildTemplateValues(request, "https://errand.example", escapeMentions)["text"]); size > 2048 {
		t.Errorf("the message has %d bytes", size)
	}
}

func TestQueueSendsOutcomes(t *testing.T) {
	var outcomes []string
	queue := NewQueue(func(_ context.Context, request errand.Approval) error {
		if request.Outcome != "" {
			outcomes = append(outcomes, fmt.Sprint(request.Tool, " ", request.Outcome, " ", request.Decision.By))
		}
		return nil
	}, nil)
	newTool := func(name string, run func(context.Context) error) errand.Tool {
		tool := errand.Func(name, "", func(ctx context.Context, _ struct{}) (string, error) { return "", run(ctx) })
		tool.Level = errand.Write
		return tool
	}
	stall := newTool("stall", func(ctx context.Context) error { <-ctx.Done(); return ctx.Err() })
	stall.Timeout = time.Millisecond
	call := func(name string) errandtest.Turn { return errandtest.Call(name, "{}") }
	agent := &errand.Agent{
		Model:  errandtest.Script(errandtest.Together(call("send"), call("fail"), call("send")), call("stall"), call("deny"), errandtest.Echo()),
		Notify: queue.Notify, NotifyOutcomes: true,
		Tools: []errand.Tool{
			newTool("send", func(context.Context) error { return nil }), newTool("fail", func(context.Context) error { return io.EOF }), stall, newTool("deny", nil),
		},
	}
	result, err := agent.Run(t.Context(), "Go.")
	for ; errors.Is(err, errand.ErrPaused); result, err = agent.In(result.Session).Resume(t.Context()) {
		for _, request := range result.Pending {
			if err := result.Session.Decide(t.Context(), request.Place, errand.Decision{Approved: request.Tool != "deny", By: "lee"}); err != nil {
				t.Fatal(err)
			}
		}
	}
	queue.Close()
	if expected := []string{"send executed lee", "fail failed lee", "send withdrawn lee", "stall unknown lee"}; err != nil || !slices.Equal(outcomes, expected) {
		t.Errorf("got %q and %v, expected %q", outcomes, err, expected)
	}
}

func TestQueueLimit(t *testing.T) {
	release := make(chan struct{})
	queue := NewQueue(func(context.Context, errand.Approval) error { <-release; return nil }, nil)
	defer queue.Close()
	defer close(release)
	for range 1000 {
		if err := queue.Notify(t.Context(), errand.Approval{}); err != nil {
			t.Fatal(err)
		}
	}
	if err := queue.Notify(t.Context(), errand.Approval{}); err == nil || !strings.Contains(err.Error(), "1000 notifications") {
		t.Errorf("got %v", err)
	}
}
