package store_test

import (
	"errors"
	"slices"
	"testing"

	"github.com/errand/errand"
	"github.com/errand/errand/errandtest"
	"github.com/errand/errand/internal/pgtest"
	"github.com/errand/errand/store"
)

func TestRenameSearchAndRetry(t *testing.T) {
	t.Parallel()
	for name, newDatabase := range map[string]func(*testing.T) testDatabase{
		"sqlite":   newSQLiteDatabase,
		"postgres": func(t *testing.T) testDatabase { return testDatabase{t, pgtest.Start(t).Database(t), t.TempDir()} },
	} {
		t.Run(name, func(t *testing.T) {
			s := newDatabase(t)
			testRenameAndSearch(s)
			testRetry(s)
		})
	}
}

func testRenameAndSearch(s testDatabase) {
	db := s.open()
	for _, title := range []string{"Écran\nnoir", "100% écran", "Other", "noir ÉCRAN"} {
		session := must(db.New(s.Context()))
		s.requireNoError(db.Rename(s.Context(), session.ID, title))
		must(newEchoAgent().In(session).Run(s.Context(), "A task does not replace the title."))
	}
	s.assertErrorIs(db.Rename(s.Context(), "missing", "Title"), store.ErrNotFound)
	for query, expected := range map[string][]string{
		"écran": {"noir ÉCRAN", "100% écran", "Écran noir"}, "NOIR écran": {"noir ÉCRAN", "Écran noir"}, "%": {"100% écran"}, "task": nil,
	} {
		var actual []string
		for page := (store.Page{Limit: 2}); ; {
			matches, next, err := db.SearchSessions(s.Context(), query, page)
			s.requireNoError(err)
			for _, match := range matches {
				actual = append(actual, match.Title)
			}
			if page.After = next; next == "" {
				break
			}
		}
		if !slices.Equal(actual, expected) {
			s.Errorf("query %q: got %q, expected %q", query, actual, expected)
		}
	}
}

func testRetry(s testDatabase) {
	db := s.open()
	session := must(db.NewFor(s.Context(), "owner", "queue"))
	agent := &errand.Agent{Model: errandtest.Script(errandtest.Fail(errors.New("unavailable")), errandtest.Echo())}
	_, _ = agent.In(session).Run(s.Context(), "Go.")
	s.assertStatus(db, session.ID, errand.StatusFailed)
	s.requireNoError(db.Retry(s.Context(), session.ID))
	s.assertStatus(db, session.ID, store.StatusQueued)
	if result := must(agent.In(must(db.LoadJob(s.Context(), session.ID))).Resume(s.Context())); result.Answer != "Go." {
		s.Errorf("got %q", result.Answer)
	}
	s.assertErrorIs(db.Retry(s.Context(), session.ID), store.ErrNotFailed)
}
