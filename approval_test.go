package errand_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/errand/errand"
	"github.com/errand/errand/errandtest"
)

// newRefundAgent makes the given calls in one reply. Its tool refund needs approval, and appends to executed.
func newRefundAgent(executed *[]string, turns ...errandtest.Turn) *errand.Agent {
	refund := errand.Func("refund", "Refund an order.\nMore details.", func(ctx context.Context, in struct{ Amount int }) (string, error) {
		if in.Amount < 0 {
			return "", errors.New("negative amount")
		}
		*executed = append(*executed, fmt.Sprint(in.Amount, errand.CallerFrom(ctx).User))
		return "refunded", nil
	})
	refund.Level = errand.Write
	lookUp := errand.Func("look_up", "", func(context.Context, struct{}) (string, error) { return "found", nil })
	lookUp.Level = errand.Read
	model := errandtest.Always(errandtest.ByStep(errandtest.Together(turns...), errandtest.Echo()))
	return &errand.Agent{Tools: []errand.Tool{refund, lookUp}, Model: model}
}

func callRefund(amount int) errandtest.Turn {
	return errandtest.Call("refund", map[string]int{"Amount": amount})
}

// runWithDecisions runs a task until it pauses, logs a decision for each request, and resumes it.
func runWithDecisions(t *testing.T, agent *errand.Agent, decisions ...errand.Decision) (paused, resumed errand.Result) {
	t.Helper()
	paused, err := agent.Run(t.Context(), "Go.", errand.User("customer"))
	if !errors.Is(err, errand.ErrPaused) || len(paused.Pending) != len(decisions) {
		t.Fatal(paused.Pending, err)
	}
	for i, decision := range decisions {
		if err := paused.Session.Decide(t.Context(), paused.Pending[i].Place, decision); err != nil {
			t.Fatal(err)
		}
	}
	if resumed, err = agent.In(paused.Session).Resume(t.Context()); err != nil {
		t.Fatal(err)
	}
	return paused, resumed
}

func listOutcomes(session *errand.Session) string {
	var outcomes []string
	for _, event := range session.Events(0) {
		if event.Type == errand.EventFinished {
			outcomes = append(outcomes, string(event.Outcome()))
		}
	}
	return strings.Join(outcomes, " ")
}

var approved = errand.Decision{Approved: true, By: "manager"}

func TestCallerInSubAgentAfterPause(t *testing.T) {
	var executed, callIDs []string
	billing := newRefundAgent(&executed, callRefund(5))
	billing.Name = "billing"
	agent := &errand.Agent{Tools: []errand.Tool{billing.AsTool()}, Model: errandtest.Script(errandtest.Call("billing", `{"task":"Go."}`), errandtest.Echo())}
	agent.Policy = func(ctx context.Context, tool *errand.Tool, _ json.RawMessage) (errand.Verdict, string) {
		if tool.Kind != errand.KindAgent {
			callIDs = append(callIDs, errand.CallerFrom(ctx).Call)
		}
		return errand.Abstain, ""
	}
	paused, _ := runWithDecisions(t, agent, approved)
	request, callID := paused.Pending[0], paused.Session.ID+"/1.1/1.1"
	if request.User != "customer" || !slices.Equal(request.Via, []string{"billing"}) || request.Group != "1" || !strings.HasSuffix(request.Reason, ": Refund an order.") {
		t.Errorf("got %+v", request)
	}
	if !slices.Equal(executed, []string{"5customer"}) || !slices.Equal(callIDs, []string{callID, callID}) {
		t.Error(executed, callIDs)
	}
}

func TestRunUsage(t *testing.T) {
	agent := newRefundAgent(new([]string), callRefund(5))
	paused, resumed := runWithDecisions(t, agent, approved)
	repeated, _ := agent.In(paused.Session).Resume(t.Context())
	if paused.RunUsage.Total() == 0 || paused.RunUsage.Total()+resumed.RunUsage.Total() != resumed.Usage.Total() || repeated.RunUsage.Total() != 0 {
		t.Error(paused.RunUsage, resumed.RunUsage, repeated.RunUsage, resumed.Usage)
	}
}

func TestChangedArguments(t *testing.T) {
	for args, expected := range map[string]string{`{"Amount":"3"}`: "executed [3customer]", `{"Amount":999}`: "denied []", `{"Amount":"x"}`: "failed []"} {
		var executed []string
		agent := newRefundAgent(&executed, callRefund(5))
		agent.Policy = func(_ context.Context, _ *errand.Tool, args json.RawMessage) (errand.Verdict, string) {
			if bytes.Contains(args, []byte("999")) {
				return errand.Deny, ""
			}
			return errand.Abstain, ""
		}
		_, result := runWithDecisions(t, agent, errand.Decision{Approved: true, Args: json.RawMessage(args), Text: "部分退款"})
		if actual := fmt.Sprint(listOutcomes(result.Session), " ", executed); actual != expected || !strings.Contains(result.Answer, args) || !strings.Contains(result.Answer, "部分退款") {
			t.Errorf("%s: got %s, expected %s; the model got %q", args, actual, expected, result.Answer)
		}
	}
}

func TestRejectedDecisions(t *testing.T) {
	agent := newRefundAgent(new([]string), callRefund(5), errandtest.Call("user_input", `{"question":"Which?"}`))
	agent.Tools = append(agent.Tools, errand.UserInput())
	var notified []errand.CallPath
	agent.Notify = func(_ context.Context, request errand.Approval) error {
		notified = append(notified, request.Place)
		return nil
	}
	result, _ := agent.Run(t.Context(), "Go.")
	if !slices.Equal(notified, []errand.CallPath{"1.1"}) {
		t.Error("notified of ", notified)
	}
	for _, test := range []struct {
		call     errand.CallPath
		approved bool
		args     string
	}{{"1.1", true, "{"}, {"1.1", true, "[]"}, {"1.1", true, ""}, {"1.1", false, "{}"}, {"1.2", true, `{"question":"x"}`}} {
		if err := result.Session.Decide(t.Context(), test.call, errand.Decision{Approved: test.approved, Args: []byte(test.args)}); !errors.Is(err, errand.ErrInvalidDecision) {
			t.Errorf("%+v: got %v", test, err)
		}
	}
	if err := result.Session.Decide(t.Context(), "1.1", approved); err != nil {
		t.Fatal(err)
	}
	if err := result.Session.Deny(t.Context(), "1.1", "late", ""); !errors.Is(err, errand.ErrDecided) || !strings.Contains(err.Error(), "approved by manager") {
		t.Error(err)
	}
}

func TestSideEffectsAfterFailure(t *testing.T) {
	for expected, first := range map[string]errand.Decision{"denied executed withdrawn": {}, "failed executed withdrawn": approved} {
		var executed []string
		_, result := runWithDecisions(t, newRefundAgent(&executed, callRefund(-1), errandtest.Call("look_up", "{}"), callRefund(5)), first, approved)
		if actual := listOutcomes(result.Session); actual != expected || executed != nil {
			t.Errorf("got %s, expected %s; executed %v", actual, expected, executed)
		}
	}
}

func TestApprovedCallsWaitForRate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var executed []string
		agent := newRefundAgent(&executed, callRefund(1), callRefund(2), callRefund(3))
		agent.Tools[0].RateLimit, agent.Timeout = &errand.Rate{Calls: 1, Per: time.Hour}, time.Minute
		start := time.Now()
		runWithDecisions(t, agent, approved, approved, approved)
		if elapsed := time.Since(start); len(executed) != 3 || elapsed != 2*time.Hour { // on synctest's clock
			t.Error(executed, elapsed)
		}
	})
}

func TestRatePerUser(t *testing.T) {
	var executed []string
	agent := newRefundAgent(&executed, callRefund(1))
	rate, err := errand.ParseRate("1/h per user")
	if err != nil || rate.String() != "1/h per user" {
		t.Fatal(rate, err)
	}
	agent.Tools[0].RateLimit, agent.Tools[0].Level = rate, ""
	for _, user := range []errand.User{"a", "b", "a"} {
		if _, err := agent.Run(t.Context(), "Go.", user); err != nil {
			t.Fatal(err)
		}
	}
	if !slices.Equal(executed, []string{"1a", "1b"}) {
		t.Error(executed)
	}
}

func TestPanicStackIsLogged(t *testing.T) {
	var logged bytes.Buffer
	defer slog.SetDefault(slog.Default())
	slog.SetDefault(slog.New(slog.NewTextHandler(&logged, nil)))
	agent := newRefundAgent(nil, callRefund(1)) // the tool dereferences nil
	_, result := runWithDecisions(t, agent, approved)
	if !strings.Contains(logged.String(), "approval_test.go") || strings.Contains(result.Answer, "approval_test.go") {
		t.Errorf("logged %s; the model got %s", &logged, result.Answer)
	}
}
