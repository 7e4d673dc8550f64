package store_test

import (
	"context"
	"encoding/json"
	"os"
	"path/filepath"
	"testing"

	"github.com/errand/errand"
	"github.com/errand/errand/internal/writebehind"
)

const eventProbe errand.EventType = "probe"

func listProbes(session *errand.Session) (values []int) {
	for _, event := range session.Events(0) {
		if value := 0; event.Type == eventProbe && json.Unmarshal(event.Data, &value) == nil {
			values = append(values, value)
		}
	}
	return values
}

func TestSpoolWithConcurrentDecision(t *testing.T) {
	s := newSQLiteDatabase(t)
	db, other := s.open(), s.open()
	session := s.newPausedSession(db, "", "")
	remote, callPath := must(other.Load(t.Context(), session.ID)), session.Pending()[0].Place
	count := 0
	s.requireNoError(session.Exclusive(t.Context(), func(ctx context.Context) error {
		decided := make(chan error, 1)
		for ; count < 10 || len(decided) == 0; count++ {
			if err := session.Record(writebehind.With(ctx, true), eventProbe, count); err != nil {
				return err
			}
			if count == 5 {
				go func() { decided <- remote.Approve(ctx, callPath, "test") }()
			}
		}
		return <-decided
	}))
	reloaded := must(other.Load(t.Context(), session.ID))
	for i, value := range listProbes(reloaded) {
		if value != i {
			t.Fatalf("event %d has the value %d", i, value)
		}
	}
	if stored := len(listProbes(reloaded)); stored != count || len(reloaded.Pending()) > 0 {
		t.Errorf("%d of %d events are stored, and %d calls wait", stored, count, len(reloaded.Pending()))
	}
}

func TestSpoolRecovery(t *testing.T) {
	s := newSQLiteDatabase(t)
	db := s.open()
	session := must(db.New(t.Context()))
	s.requireNoError(session.Send(t.Context(), "Task"))
	path := filepath.Join(session.Dir(), "events.spool")
	var spooled []byte
	for spooled == nil { // the timer may flush first
		s.requireNoError(session.Exclusive(t.Context(), func(ctx context.Context) error {
			err := session.Record(writebehind.With(ctx, true), eventProbe, 7)
			spooled, _ = os.ReadFile(path)
			return err
		}))
	}
	// This is what a process leaves if it is killed before its commit, in the middle of another line.
	expected := len(listProbes(session))
	for _, loadAfterCrash := range []bool{false, true} {
		s.exec(`DELETE FROM errand_events WHERE seq = (SELECT MAX(seq) FROM errand_events)`)
		reloaded := must(s.open().Load(t.Context(), session.ID))
		s.requireNoError(os.WriteFile(path, append(spooled, `99 1 {"ty`...), 0o600))
		if len(listProbes(reloaded)) != expected-1 {
			t.Fatal("the event was not deleted")
		}
		if loadAfterCrash {
			reloaded = must(s.open().Load(t.Context(), session.ID))
		} else {
			s.requireNoError(reloaded.Exclusive(t.Context(), func(context.Context) error { return nil }))
		}
		if _, err := os.Stat(path); len(listProbes(reloaded)) != expected || err == nil {
			t.Errorf("recovered %v of %d events; stat of the spool: %v", listProbes(reloaded), expected, err)
		}
	}
}
