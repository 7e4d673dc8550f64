package e2e

import (
	"bufio"
	"bytes"
	"database/sql"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/errand/errand"
	"github.com/errand/errand/errandtest"
	"github.com/errand/errand/store"
)

var (
	killedRuns = flag.Int("kills", 3, "how many runs to kill; the full check is 500")
	firstSeed  = flag.Int("seed", 1, "the seed of the first killed run")
)

// Both tools have an effect and then linger, so that kills fall between an effect and its record.
// Calls of ping run in parallel, and those of charge in turn.
const killTestAgent = `
workspace: work
action_type: tool_calling
allow: [charge]
tools:
  - &ping
    name: ping
    description: Records an effect.
    command: [sh, -c, "cat >> effects; sleep 0.02; echo ok"]
    parameters: {type: object, properties: {id: {type: string}}, required: [id]}
    level: compute
    idempotent: false
  - {<<: *ping, name: charge, level: write}
agents:
  - name: clerk
    description: Keeps the books.
    instructions: You are the clerk.
    action_type: code
    tools: [*ping]
`

const firstBlock = `import os, shutil
os.makedirs("报告/2026", exist_ok=True)
total = 0
with open("ledger.txt", "a") as ledger:
    for i in range(3):
        ledger.write(f"entry {i}\n")
        ledger.flush()
        ping(f"loop {i}")
        total += i
shutil.copy("销售.csv", "报告/2026/副本.csv")
os.remove("old/draft.txt")
os.rmdir("old")
print(total)`

const secondBlock = `from concurrent.futures import ThreadPoolExecutor
with ThreadPoolExecutor() as pool:
    list(pool.map(ping, ["thread 1", "thread 2"]))
with open("new.tmp", "w") as file:
    file.write(f"总计 {total}\n")
os.replace("new.tmp", "销售.csv")
ping("last")
final_answer(total)`

// The model never repeats a call, so an effect that is there twice is Errand's doing.
func newKillTestScript() errandtest.Turn {
	effect := func(tool, id string) errandtest.Turn { return errandtest.Call(tool, map[string]string{"id": id}) }
	return withSubAgent(errandtest.ByStep(
		errandtest.Together(effect("ping", "甲"), effect("ping", "乙"), effect("ping", "丙"), effect("charge", "before")),
		errandtest.Together(errandtest.Call("clerk", `{"task": "记账"}`), effect("ping", "beside")),
		errandtest.Together(
			errandtest.Call("rename_file", `{"path": "run.sh", "new_path": "scripts/运行.sh"}`),
			errandtest.Call("edit_file", `{"path": "ledger.txt", "old": "opened", "new": "closed"}`),
			effect("charge", "after"),
		),
		errandtest.Say("完成。"),
	), "You are the clerk.", errandtest.ByStep(errandtest.Code(firstBlock), errandtest.Code(secondBlock), errandtest.Say("Stopped short.")))
}

type killTestRun struct {
	*fixture
	session  string
	original string
	// shown holds the logged events that any process has printed.
	shown []errand.Event
}

func newKillTestRun(t *testing.T) *killTestRun {
	u := newFixture(t)
	u.requirePython()
	u.setModelScript(newKillTestScript())
	u.writeFile("agent.yaml", killTestAgent)
	for name, content := range map[string]string{"销售.csv": "月,额\n1,5\n", "ledger.txt": "opened\n", "old/draft.txt": "草稿", "run.sh": "true\n"} {
		u.writeFile("work/"+name, content)
	}
	u.assertNoError(os.Chmod(filepath.Join(u.dir, "work/run.sh"), 0o750))
	u.assertNoError(os.Chmod(filepath.Join(u.dir, "work/old/draft.txt"), 0o600))
	return &killTestRun{fixture: u, original: u.snapshotTree("work")}
}

// runUntilKilled starts or resumes the run, and kills it a delay after it has printed so many logged events.
func (r *killTestRun) runUntilKilled(events int, delay time.Duration) (killed bool) {
	cmd := r.newCommand("errand", "-f", "agent.yaml", "--json", "整理账目")
	if r.session != "" {
		cmd = r.newCommand("errand", "resume", r.session, "--json")
	}
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	stdout, err := cmd.StdoutPipe()
	r.assertNoError(err)
	r.assertNoError(cmd.Start())
	count := func() {
		if events--; events == -1 {
			time.AfterFunc(delay, func() { _ = cmd.Process.Kill() })
		}
	}
	count()
	for lines := bufio.NewScanner(stdout); lines.Scan(); {
		var event errand.Event
		if json.Unmarshal(lines.Bytes(), &event) == nil && event.Seq > 0 {
			r.shown = append(r.shown, event)
			count()
		}
	}
	err = cmd.Wait()
	if killed = !cmd.ProcessState.Exited(); err != nil && !killed {
		r.Fatalf("%q: %v\n%s", cmd.Args, err, &stderr)
	}
	r.findSession()
	return killed
}

// findSession looks in the store, since a kill can come before the first event is printed.
func (r *killTestRun) findSession() {
	for _, info := range decodeJSONLines[store.Info](r.fixture, r.runErrand(0, "sessions", "--json").stdout) {
		if info.Status != "new" {
			r.session = info.ID
		}
	}
	if len(r.shown) > 0 && r.session != r.shown[0].Session {
		r.Fatalf("session %s is lost", r.shown[0].Session)
	}
}

// waitForOrphans fails if a process outlives the command. The test is a subreaper, so any such is now its child.
func (r *killTestRun) waitForOrphans() {
	for deadline := time.Now().Add(time.Minute); ; {
		switch pid, err := unix.Wait4(-1, nil, unix.WNOHANG, nil); {
		case errors.Is(err, unix.ECHILD):
			return
		case time.Now().After(deadline):
			r.Fatal("a process has outlived the command")
		case pid == 0:
			time.Sleep(5 * time.Millisecond)
		}
	}
}

// checkLog returns the errors of the calls that failed, which only a kill makes them do.
func (r *killTestRun) checkLog() (failures string) {
	log := r.readEvents(r.session)
	for _, event := range r.shown {
		if event.Seq > len(log) || !log[event.Seq-1].Time.Equal(event.Time) || log[event.Seq-1].Type != event.Type {
			r.Fatalf("an event was printed and is not in the log: %+v", event)
		}
	}
	assertEqual(r.fixture, "the answer", log[len(log)-1].AnswerText(), "完成。")

	effects := map[string]int{}
	for _, effect := range decodeJSONLines[struct{ ID string }](r.fixture, r.readFile("effects")) {
		effects[effect.ID]++
	}
	started, ids := map[string]bool{}, map[errand.CallPath]string{}
	for i, event := range log {
		assertEqual(r.fixture, "an event's number", event.Seq, i+1)
		switch {
		case event.Type == errand.EventStarted && slices.Contains([]string{"ping", "charge"}, event.Call.Name):
			id := decodeJSONLines[struct{ ID string }](r.fixture, string(event.Call.Args))[0].ID
			started[id], ids[event.Place] = true, id
		case event.Type == errand.EventFinished && event.Output.Failed:
			failures += fmt.Sprintf("%s %s: %q\n", event.Place, event.Call.Name, event.Output.Text)
		case event.Type == errand.EventFinished && ids[event.Place] != "":
			assertEqual(r.fixture, "effects of the finished call "+ids[event.Place], effects[ids[event.Place]], 1)
		}
	}
	for id, count := range effects {
		assertEqual(r.fixture, "effects of "+id, count, 1)
		assertEqual(r.fixture, "logged before its effect: "+id, started[id], true)
	}
	for i := range 3 {
		if ledger := r.readFile("work/ledger.txt"); strings.Count(ledger, fmt.Sprint("entry ", i)) > 1 {
			r.Errorf("Python appended a line twice:\n%s", ledger)
		}
	}

	db, err := sql.Open("sqlite", filepath.Join(r.home, "errand", "errand.db"))
	r.assertNoError(err)
	defer db.Close()
	var verdict string
	var tables int
	r.assertNoError(db.QueryRow("SELECT *, (SELECT count(*) FROM sqlite_schema) FROM pragma_integrity_check").Scan(&verdict, &tables))
	assertEqual(r.fixture, "the database", fmt.Sprint(verdict, " ", tables > 0), "ok true")
	return failures
}

func (r *killTestRun) checkUndo() {
	r.runErrand(0, "undo", r.session)
	assertEqual(r.fixture, "the tree after undo", r.snapshotTree("work"), r.original)
}

// TestKills is not parallel, because it waits for any child of the test process.
// A seed fixes the event and the delay of each kill; what is under way at that moment still varies.
func TestKills(t *testing.T) {
	const never = -1
	whole := newKillTestRun(t)
	whole.assertNoError(unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0))
	defer func() { _ = unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 0, 0, 0, 0) }()
	whole.runUntilKilled(never, 0)
	whole.waitForOrphans()
	assertEqual(whole.fixture, "failed calls with no kill", whole.checkLog(), "")
	assertEqual(whole.fixture, "effects with no kill", strings.Count(whole.readFile("effects"), "\n"), 12)
	finished := whole.snapshotTree("work")
	whole.checkUndo()

	var kills, unharmed, restarted int
	for seed := *firstSeed; seed < *firstSeed+*killedRuns; seed++ {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			random := rand.New(rand.NewPCG(uint64(seed), 0))
			var r *killTestRun
			kill := func() bool {
				left := max(1, len(whole.shown)-len(r.shown))
				// Most delays are about as short as one write to the log, and some as long as Python's start.
				return r.runUntilKilled(random.IntN(left), time.Duration(random.Int64N(int64(time.Millisecond)<<random.IntN(8))))
			}
			for r = newKillTestRun(t); !kill(); { // a run that ended before its kill does not count
				r = newKillTestRun(t)
			}
			defer func() {
				if t.Failed() && r.session != "" {
					t.Log(runToCompletion(r.newCommand("errand", "show", r.session, "--json")).stdout)
				}
			}()
			for kills++; random.IntN(2) == 0 && kill(); {
				kills++
			}
			r.runUntilKilled(never, 0)
			r.waitForOrphans()
			failures := r.checkLog()
			if strings.Contains(failures, "are gone") {
				restarted++
				t.Log(failures)
			}
			if failures == "" {
				unharmed++
				assertEqual(r.fixture, "the tree when no call failed", r.snapshotTree("work"), finished)
			}
			r.checkUndo()
		})
	}
	t.Logf("%d runs of %d events, %d kills; in %d no call failed, and in %d Python lost its variables",
		*killedRuns, len(whole.shown), kills, unharmed, restarted)
}
