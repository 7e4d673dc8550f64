package store_test

import (
	"context"

	"github.com/errand/errand"
)

// testSteering appends the message through a second connection, between the model's answer and the end event.
func testSteering(s testDatabase) {
	session, other := must(s.open().New(s.Context())), s.open()
	stale := must(other.Load(s.Context(), session.ID))
	s.assertErrorIs(stale.Steer(s.Context(), "Too early."), errand.ErrNoTask)
	agent := newEchoAgent()
	agent.Check = func(ctx context.Context, answer string) error {
		if answer != "Use euros." {
			s.requireNoError(stale.Steer(ctx, "Use euros."))
		}
		return nil
	}
	if result := must(agent.In(session).Run(s.Context(), "Price it.")); result.Answer != "Use euros." || result.Steps != 2 {
		s.Errorf("got %q after %d steps", result.Answer, result.Steps)
	}
	s.assertErrorIs(stale.Steer(s.Context(), "Too late."), errand.ErrNoTask)
	s.assertStatus(other, session.ID, errand.StatusDone)
}
