package errand_test

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/errand/errand"
	"github.com/errand/errand/errandtest"
)

func TestSteerDeliveredOnce(t *testing.T) {
	for _, moment := range []string{"queued", "reply", "call", "answer", "check"} {
		t.Run(moment, func(t *testing.T) {
			session, steered := errand.NewSession(), false
			steerAt := func(now string) {
				if now == moment && !steered {
					if steered = true; session.Steer(t.Context(), "Use euros.") != nil {
						t.Error("Steer failed")
					}
				}
			}
			model := errandtest.Always(func(request *errand.Request) (errand.Message, error) {
				if len(request.Messages) == 1 {
					steerAt("reply")
					return errandtest.Call("work", "{}")(request)
				}
				steerAt("answer")
				return errand.Message{Text: "Done."}, nil
			})
			agent := &errand.Agent{
				Model: model, Check: func(context.Context, string) error { steerAt("check"); return nil },
				Tools: []errand.Tool{{Name: "work", Run: func(context.Context, json.RawMessage) (any, error) { steerAt("call"); return "ok", nil }}},
			}
			if err := session.Send(t.Context(), "Price it."); err != nil {
				t.Fatal(err)
			}
			steerAt("queued")
			if _, err := agent.In(session).Resume(t.Context()); err != nil {
				t.Fatal(err)
			}
			var roles []errand.Role
			for _, message := range model.Requests()[len(model.Requests())-1].Messages {
				roles = append(roles, slices.Repeat([]errand.Role{message.Role}, strings.Count(message.Text, "Use euros."))...)
			}
			if !slices.Equal(roles, []errand.Role{errand.RoleUser}) {
				t.Errorf("the last request has the message in the roles %q, expected one user message", roles)
			}
			if err := session.Steer(t.Context(), "Too late."); !errors.Is(err, errand.ErrNoTask) {
				t.Errorf("Steer after the end: %v", err)
			}
		})
	}
}

func TestSteerWithdrawnWithTask(t *testing.T) {
	session, model := errand.NewSession(), errandtest.Always(errandtest.Say("Done."))
	if err := errors.Join(session.Send(t.Context(), "Tidy up."), session.Steer(t.Context(), "Delete a.csv."), session.Cancel(t.Context())); err != nil {
		t.Fatal(err)
	}
	if _, err := (&errand.Agent{Model: model}).In(session).Run(t.Context(), "Count the rows."); err != nil {
		t.Fatal(err)
	}
	if sent, _ := json.Marshal(model.Requests()); strings.Contains(string(sent), "Delete a.csv") {
		t.Errorf("the cancelled task's message was sent: %s", sent)
	}
}

func TestCompactOnRequest(t *testing.T) {
	model := errandtest.Script(errandtest.Say("A long answer."), errandtest.Fail(errors.New("down")), errandtest.Say("The gist."), errandtest.Say("Done."))
	runner := (&errand.Agent{Model: model}).In(errand.NewSession())
	if _, err := runner.Run(t.Context(), "Always use euros."); err != nil {
		t.Fatal(err)
	}
	if compacted, err := runner.Compact(t.Context()); compacted || err == nil {
		t.Errorf("Compact with a failing model: %t, %v", compacted, err)
	}
	for _, expected := range []bool{true, false} {
		if compacted, err := runner.Compact(t.Context()); compacted != expected || err != nil {
			t.Errorf("Compact: %t, %v; expected %t", compacted, err, expected)
		}
	}
	if _, err := runner.Run(t.Context(), "Next."); err != nil {
		t.Fatal(err)
	}
	sent, _ := json.Marshal(model.Requests()[3].Messages)
	for text, expected := range map[string]int{"A long answer.": 0, "The gist.": 1, "Always use euros.": 1, "Next.": 1} {
		if count := strings.Count(string(sent), text); count != expected {
			t.Errorf("%q was sent %d times, expected %d: %s", text, count, expected, sent)
		}
	}
}
