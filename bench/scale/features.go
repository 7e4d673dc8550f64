package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/errand/errand/agentfile"
	"github.com/errand/errand/errandtest"
)

// A feature sets a trial up for a size. Its size here is ten times the usual one.
type feature struct {
	name, description string
	size              int
	setUp             func(ctx context.Context, t *trial, n int) error
}

func listFeatures() []feature {
	return []feature{
		{"session", "steps of a session that is opened and resumed", 5000, setUpLongSession},
		{"listing", "sessions listed", 100_000, setUpManySessions},
		{"search", "sessions searched for one title", 10_000, setUpSessionSearch},
		{"workspace", "files listed and searched", 100_000, setUpManyFiles},
		{"write", "small files written by Python", 3000, fileLoops["write"].setUp},
		{"read", "small files read by Python", 3000, fileLoops["read"].setUp},
		{"result", "bytes of a result passed to Python", 50_000_000, setUpLargeResult},
		{"page", "bytes of a web page", 10_000_000, setUpLargePage},
		{"tools", "tools", 500, setUpManyTools},
		{"calls", "tool calls in one block", 10_000, setUpManyCalls},
		{"lookups", "calls of a read-only tool in one block", 10_000, setUpManyLookups},
		{"shell", "shell commands that each start a program", 200, setUpManyCommands},
		{"start", "files in the workspace of one shell command", 10_000, setUpFirstCommand},
		{"build", "modules of Python's library compiled in the shell", 200, setUpBuild},
		{"diff", "changed files in a diff", 1000, setUpDiff},
		{"undo", "changed files undone and redone", 500, setUpUndo},
		{"docx", "paragraphs of a Word document", 20_000, setUpWordDocument},
		{"pdf", "pages of a PDF", 200, setUpPDF},
		{"batch", "rows of a batch", 1000, setUpBatch},
		{"snapshots", "bytes of variables, over 10 blocks", 50_000_000, setUpSnapshots},
		{"history", "earlier blocks, at the next turn", 200, setUpManyBlocks},
		{"variables", "bytes of variables, at the next turn", 200_000_000, setUpLargeVariables},
		{memoryFeature, "server sessions with pandas", memorySessionCount, nil},
	}
}

func setUpLongSession(ctx context.Context, t *trial, n int) error {
	t.spec.ActionType, t.spec.Tools, t.spec.MaxSteps = "tool_calling", agentfile.Named("calculate"), n+1
	var steps []errandtest.Turn
	for i := range n {
		steps = append(steps, errandtest.Call("calculate", fmt.Sprintf(`{"expression": "%d * 7"}`, i)))
	}
	t.setupTurns = append(steps, errandtest.Say("Done."))
	t.turns, t.expected = []errandtest.Turn{errandtest.Call("calculate", `{"expression": "6 * 7.5"}`), errandtest.Echo()}, "45"
	return t.runSetupTask(ctx)
}

func setUpManySessions(ctx context.Context, t *trial, n int) error {
	var group errgroup.Group
	group.SetLimit(256) // they share commits
	for i := range n {
		group.Go(func() error {
			session, err := t.db.NewFor(ctx, name, name)
			if err != nil {
				return err
			}
			return errors.Join(session.Send(ctx, fmt.Sprint("Task ", i)), session.Cancel(ctx))
		})
	}
	t.operation, t.expected = newListingOperation(""), fmt.Sprint(n)
	return group.Wait()
}

func setUpSessionSearch(ctx context.Context, t *trial, n int) error {
	err := setUpManySessions(ctx, t, n)
	t.operation, t.expected = newListingOperation(fmt.Sprint("task ", n-1)), "1"
	return err
}

func setUpManyFiles(_ context.Context, t *trial, n int) error {
	t.spec.Workspace = filepath.Join(t.dir, "files")
	for i := range n {
		directory := filepath.Join(t.spec.Workspace, fmt.Sprint("box", i/100))
		if err := os.MkdirAll(directory, 0o777); err != nil {
			return err
		}
		if err := os.WriteFile(filepath.Join(directory, fmt.Sprint("note", i, ".txt")), fmt.Appendf(nil, "Ticket %d is open.\n", i), 0o666); err != nil {
			return err
		}
	}
	t.setCodeTask(`final_answer(f"{sum(name.endswith('.txt') for name in list_files())} {len(search_files('Ticket 0 is'))}")`, fmt.Sprint(n, " 1"))
	return nil
}

func setUpLargeResult(_ context.Context, t *trial, n int) error {
	t.setCodeTask("final_answer(len(export()))", fmt.Sprint(n/10*10))
	return t.writePythonTools(fmt.Sprintf("def export() -> str:\n    'Export the table.'\n    return 'a,b,12345;' * %d\n", n/10))
}

func setUpLargePage(_ context.Context, t *trial, n int) error {
	const section = `<h2>Tides</h2><p>The harbour is <b>open</b> at high water, as the <a href="/tables">tables</a> say, and closed to large ships at other times.</p><ul><li>North quay</li><li>South quay</li></ul>`
	page := "<html><head><title>Harbour</title></head><body>" + strings.Repeat(section, n/len(section)) + "</body></html>"
	site := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "text/html; charset=utf-8")
		fmt.Fprint(w, page)
	}))
	t.cleanUps = append(t.cleanUps, site.Close)
	t.spec.Tools, t.spec.AllowHost = agentfile.Named("visit_webpage"), []string{site.Listener.Addr().String()}
	t.setCodeTask(fmt.Sprintf("final_answer(visit_webpage(%q).count('North quay'))", site.URL), fmt.Sprint(n/len(section)))
	return nil
}

func setUpManyTools(_ context.Context, t *trial, n int) error {
	var source strings.Builder
	for i := range n {
		fmt.Fprintf(&source, "def add_%d(number: int) -> int:\n    'Add %[1]d to a number.'\n    return number + %[1]d\n", i)
	}
	t.setCodeTask(fmt.Sprintf("final_answer(add_%d(1))", n-1), fmt.Sprint(n))
	return t.writePythonTools(source.String())
}

func setUpManyCalls(_ context.Context, t *trial, n int) error {
	t.setCodeTask(fmt.Sprintf("final_answer(sum(double(i) for i in range(%d)))", n), fmt.Sprint(n*(n-1)))
	return t.writePythonTools(double)
}

func setUpManyLookups(ctx context.Context, t *trial, n int) error {
	err := setUpManyCalls(ctx, t, n)
	t.spec.Tools[0].Level = "read"
	return err
}

const double = "def double(number: int) -> int:\n    'Double a number.'\n    return 2 * number\n"

func setUpManyBlocks(ctx context.Context, t *trial, n int) error {
	t.spec.MaxSteps = n + 2
	var blocks []errandtest.Turn
	for i := range n {
		blocks = append(blocks, errandtest.Code(fmt.Sprintf("total += double(%d)\nprint(total)", i)))
	}
	t.setupTurns = slices.Concat([]errandtest.Turn{errandtest.Code("total = 0")}, blocks, []errandtest.Turn{errandtest.Say("Done.")})
	t.setCodeTask("final_answer(total)", fmt.Sprint(n*(n-1)))
	if err := t.writePythonTools(double); err != nil {
		return err
	}
	return t.runSetupTask(ctx)
}

// createVariables makes variables of two kinds: half of byteCount is one buffer, and half are strings of 1,000 characters.
func createVariables(byteCount int) errandtest.Turn {
	return errandtest.Code(fmt.Sprintf("import os\nbuffer = os.urandom(%d)\nrows = [os.urandom(500).hex() for _ in range(%d)]", byteCount/2, byteCount/2000))
}

const countVariableBytes = "final_answer(len(buffer) + sum(map(len, rows)))"

// setUpSnapshots changes one variable in each block, so that no snapshot can be skipped.
func setUpSnapshots(_ context.Context, t *trial, n int) error {
	t.setCodeTask(countVariableBytes, fmt.Sprint(n))
	t.turns = slices.Concat([]errandtest.Turn{createVariables(n)}, slices.Repeat([]errandtest.Turn{errandtest.Code("rows.append('')")}, 8), t.turns)
	return nil
}

func setUpLargeVariables(ctx context.Context, t *trial, n int) error {
	t.setupTurns = []errandtest.Turn{createVariables(n), errandtest.Say("Done.")}
	t.setCodeTask(countVariableBytes, fmt.Sprint(n))
	return t.runSetupTask(ctx)
}
