package store_test

import (
	"context"
	"encoding/json"
	"flag"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/errand/errand"
	"github.com/errand/errand/errandtest"
	"github.com/errand/errand/internal/lenientjson"
	"github.com/errand/errand/internal/testenv"
	"github.com/errand/errand/python"
	"github.com/errand/errand/store"
	"github.com/errand/errand/tools/workspace"
)

var release = flag.String("release", "", "keep a database of this build in testdata/released/NAME")

// A releaseAgent writes a file, calls a sub-agent, and then waits for approval within a block of Python.
type releaseAgent struct {
	*errand.Agent
	files *workspace.Workspace
	sent  int
}

func newReleaseAgent(t *testing.T) *releaseAgent {
	c := &releaseAgent{files: &workspace.Workspace{}}
	code := &python.Code{Interpreter: os.Getenv("ERRAND_PYTHON"), Workspace: c.files}
	if err := code.Check(t.Context()); err != nil {
		testenv.Missing(t, "%v", err)
	}
	helper := newFiveStepAgent()
	helper.Name = "helper"
	tools := append(c.files.Tools(), newApprovalAgent(func() { c.sent++ }).Tools[0], helper.AsTool())
	c.Agent = &errand.Agent{Style: code, Tools: tools, Model: errandtest.Always(errandtest.ByStep(
		errandtest.Code("create_file('账单.txt', 'first')\ntotal = int(helper('Count.'))"),
		errandtest.Code("with open('账单.txt', 'w') as f:\n    f.write('second')\ndel f\nfinal_answer(f'{send()} {total}')")))}
	return c
}

func TestWriteReleaseFixture(t *testing.T) {
	if *release == "" {
		t.Skip("-release NAME writes a new fixture")
	}
	dir := filepath.Join("testdata", "released", *release)
	s := testDatabase{T: t, address: filepath.Join(dir, "errand.db")}
	s.requireNoError(os.MkdirAll(filepath.Dir(dir), 0o777))
	s.requireNoError(os.Mkdir(dir, 0o777)) // a fixture is never written again
	db := s.open()
	done, paused := must(db.NewFor(t.Context(), "storefront", "")), must(db.New(t.Context()))
	must(newFiveStepAgent().In(done).Run(t.Context(), "数到四。", errand.Vars{"limit": 4}))
	_, err := newReleaseAgent(t).In(paused).Run(t.Context(), "Send the bill.")
	s.assertErrorIs(err, errand.ErrPaused)
	s.requireNoError(paused.Close())
	logs := map[string][]errand.Event{done.ID: done.Events(0), paused.ID: paused.Events(0)}
	s.requireNoError(os.WriteFile(filepath.Join(dir, "events.json"), must(json.MarshalIndent(logs, "", " ")), 0o666))
}

func TestReleasedFixtures(t *testing.T) {
	for _, fixture := range must(os.ReadDir("testdata/released")) {
		t.Run(fixture.Name(), func(t *testing.T) {
			dir := t.TempDir()
			s := testDatabase{T: t, address: filepath.Join(dir, "errand.db")}
			s.requireNoError(os.CopyFS(dir, os.DirFS(filepath.Join("testdata/released", fixture.Name()))))
			var logs map[string]json.RawMessage
			s.requireNoError(json.Unmarshal(must(os.ReadFile(filepath.Join(dir, "events.json"))), &logs))
			db := s.open()
			sessions, _, err := db.Sessions(t.Context(), store.Page{})
			if err != nil || len(sessions) != len(logs) {
				t.Fatalf("listed %d of %d sessions: %v", len(sessions), len(logs), err)
			}
			for id, expected := range logs {
				events := slices.Clone(must(db.Load(t.Context(), id)).Events(0))
				for i, event := range events {
					if event.Call != nil && (event.Origin == "" || event.Call.Name == "python" && event.Kind != errand.KindCode) {
						t.Errorf("event %d has origin %q and kind %q", event.Seq, event.Origin, event.Kind)
					}
					if fixture.Name() == "first" { // these are derived
						events[i].Origin, events[i].Kind = "", ""
					}
				}
				if got := must(json.Marshal(events)); !lenientjson.Equal(got, expected) {
					t.Errorf("the session %s is now %s", id, got)
				}
			}
			s.finishAndUndo(db)
		})
	}
}

func (s testDatabase) finishAndUndo(db *store.DB) {
	waiting, _, err := db.Approvals(s.Context(), store.Page{})
	if err != nil || len(waiting) != 1 {
		s.Fatalf("waiting: %v, %v", waiting, err)
	}
	c, session := newReleaseAgent(s.T), must(db.Load(s.Context(), waiting[0].Session))
	defer session.Close()
	s.requireNoError(session.Approve(s.Context(), waiting[0].Place, "test"))
	if result := must(c.In(session).Resume(s.Context())); result.Answer != "sent 4" || c.sent != 1 {
		s.Errorf("answered %q, and sent %d times", result.Answer, c.sent)
	}
	bill := filepath.Join(must(c.files.Path(session)), "账单.txt")
	if content := string(must(os.ReadFile(bill))); content != "second" {
		s.Errorf("the file holds %q", content)
	}
	s.requireNoError(os.Chmod(bill, 0o644)) // as it was written, whatever the umask is now
	must(workspace.Undo(context.Background(), session, 0))
	_, err = os.Stat(bill)
	s.assertErrorIs(err, os.ErrNotExist)
}
