package store_test

import (
	"context"
	"database/sql"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/errand/errand"
	"github.com/errand/errand/errandtest"
	"github.com/errand/errand/internal/pgtest"
	"github.com/errand/errand/store"
	"github.com/errand/errand/store/postgres"
	"github.com/errand/errand/store/sqlite"
)

// A testDatabase is one database. Each DB opened on it simulates a process.
type testDatabase struct {
	*testing.T
	address string
	files   string
}

func newSQLiteDatabase(t *testing.T) testDatabase {
	return testDatabase{T: t, address: filepath.Join(t.TempDir(), "数据 ?#%41", "errand.db")}
}

func (s testDatabase) isPostgres() bool { return strings.HasPrefix(s.address, "postgres:") }

func (s testDatabase) tryOpen() (*store.DB, error) {
	if s.isPostgres() {
		return postgres.Open(context.Background(), s.address, s.files)
	}
	return sqlite.Open(s.address)
}

func (s testDatabase) open() *store.DB {
	s.Helper()
	db, err := s.tryOpen()
	s.requireNoError(err)
	s.Cleanup(func() { db.Close() })
	return db
}

// exec runs statements on a connection that the store does not own.
func (s testDatabase) exec(statements string) {
	s.Helper()
	if s.isPostgres() {
		s.requireNoError(pgtest.Exec(s.address, statements))
		return
	}
	link := filepath.Join(s.TempDir(), "plain.db") // the driver would read the odd characters of the real name
	s.requireNoError(os.Symlink(s.address, link))
	db := must(sql.Open("sqlite", link+"?_busy_timeout=30000"))
	defer db.Close()
	_, err := db.Exec(statements)
	s.requireNoError(err)
}

func (s testDatabase) requireNoError(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func (s testDatabase) assertErrorIs(err, expected error) {
	s.Helper()
	if !errors.Is(err, expected) {
		s.Fatalf("got the error %v, expected %v", err, expected)
	}
}

func (s testDatabase) assertErrorContains(err error, parts ...string) {
	s.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			s.Fatalf("the error %v does not say %q", err, part)
		}
	}
}

func (s testDatabase) assertStatus(db *store.DB, id string, expected errand.Status) {
	s.Helper()
	if got := must(db.Info(s.Context(), id)).Status; got != expected {
		s.Fatalf("the status is %s, expected %s", got, expected)
	}
}

func (s testDatabase) waitUntil(description string, condition func() bool) {
	s.Helper()
	for limit := time.Now().Add(time.Minute); !condition(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(limit) {
			s.Fatal("timed out waiting until ", description)
		}
	}
}

// newPausedSession makes a session that waits for approval of the call 1.1.
func (s testDatabase) newPausedSession(db *store.DB, owner, queue string) *errand.Session {
	s.Helper()
	session := must(db.NewFor(s.Context(), owner, queue))
	_, err := newApprovalAgent(func() {}).In(session).Run(s.Context(), "Send it.")
	s.assertErrorIs(err, errand.ErrPaused)
	return session
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func newEchoAgent() *errand.Agent { return &errand.Agent{Model: errandtest.Always(errandtest.Echo())} }

// newToolAgent calls a tool that is not idempotent, and answers with its result.
func newToolAgent(act func(context.Context)) *errand.Agent {
	tool := errand.Func("send", "Sends.", func(ctx context.Context, _ struct{}) (string, error) {
		act(ctx)
		return "sent", nil
	})
	return &errand.Agent{Model: errandtest.Always(errandtest.ByStep(errandtest.Call("send", "{}"), errandtest.Echo())), Tools: []errand.Tool{tool}}
}

func newApprovalAgent(act func()) *errand.Agent {
	agent := newToolAgent(func(context.Context) { act() })
	agent.Tools[0].Confirm = "不能撤回。"
	return agent
}

// startBlockedRun starts a run that stays in its tool until it is cancelled.
func startBlockedRun(ctx context.Context, session *errand.Session) <-chan error {
	within, done := make(chan struct{}), make(chan error, 1)
	go func() {
		_, err := newToolAgent(func(ctx context.Context) { close(within); <-ctx.Done() }).In(session).Run(ctx, "Send it.")
		done <- err
	}()
	<-within
	return done
}

// newFiveStepAgent makes four calls and answers.
func newFiveStepAgent() *errand.Agent {
	tool := errand.Func("add", "Adds one.", func(_ context.Context, in struct{ N int }) (int, error) { return in.N + 1, nil })
	var turns []errandtest.Turn
	for n := range 4 {
		turns = append(turns, errandtest.Call("add", map[string]int{"N": n}))
	}
	return &errand.Agent{Model: errandtest.Always(errandtest.ByStep(append(turns, errandtest.Echo())...)), Tools: []errand.Tool{tool}}
}
