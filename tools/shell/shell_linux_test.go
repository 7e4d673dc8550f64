package shell

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/errand/errand"
	"github.com/errand/errand/errandtest"
	"github.com/errand/errand/internal/sandboxtest"
	"github.com/errand/errand/python"
	"github.com/errand/errand/tools/workspace"
)

func TestResult(t *testing.T) {
	t.Setenv("SOME_API_KEY", "secret")
	f := newFixture(t)
	assertEqual(t, f.run("echo 一; echo two >&2\ncat; echo \"$SOME_API_KEY\" $# $errand_command; exit 3"), "Exit code 3\n一\ntwo\n 0")
	assertEqual(t, f.run(`printf '\377'; echo kept > ~/cache; touch $TMPDIR/a; export A=1; cd ~`), "Exit code 0\n\uFFFD")
	assertEqual(t, f.run(`cat ~/cache; ls -A . $TMPDIR | grep -v :; echo "[$A]"`), "Exit code 0\nkept\n\n[]")
	assertEqual(t, f.run("setsid sleep 600 & exit 0"), "Exit code 0")
	assertContains(t, f.run("echo a\x00b"), "NUL")
}

func TestLimits(t *testing.T) {
	f := newFixture(t)
	result, err := f.start(arguments{Command: "setsid sleep 600 & sleep 600", Timeout: 0.2})
	f.assertNoError(err)
	assertEqual(t, result.Answer, "Error: Exit code 137\n(The command was killed after its timeout of 0.2 seconds.)")

	output := f.run("seq 1000000")
	assertEqual(t, strings.HasPrefix(output, "Exit code 0\n1\n2\n") && strings.HasSuffix(output, "\n999999\n1000000"), true)
	assertContains(t, output, "[... 6872896 bytes omitted ...]")
	assertContains(t, f.run("yes"), "printed 256 MiB")
}

func TestUndo(t *testing.T) {
	f := newFixture(t, "a", "a\n", "b", "b\n", "c", "c\n", "d/e/f", "f\n", "run.sh", "#!/bin/sh\necho ran\n")
	before := f.readTree()
	assertEqual(t, f.run(`set -e; sed -i s/a/x/ a; echo y >> b; mv b b2; : > c; tar cf t d; rm -r d; mkdir n; tar xf t -C n
		chmod +x run.sh; ./run.sh; ln -s a l; ln n/d/e/f h; mkfifo p; cat l b2 h > p & cat p; wait`), "Exit code 0\nran\nx\nb\ny\nf")
	f.assertUndoRestores(before)
}

func TestSecrets(t *testing.T) {
	const key = "-----BEGIN PRIVATE KEY-----\nhunter2\n"
	f, outside := newFixture(t, ".env", "#!/bin/echo hunter2\n", "deep/.aws/credentials", "hunter2", "renamed-key", key), t.TempDir()
	sandboxtest.WriteFiles(t, outside, "allowed/data", "public", "allowed/.env", "hunter2", "allowed/.ssh/config", "hunter2", "other", "hunter2")
	f.runUnconfined("chmod +x .env; ln .env hard-link")
	f.shell.AllowRead = []string{outside + "/allowed"}
	output := f.run(`cat .env .ENV hard-link renamed-key; ln -s .env a; cat a; ln .env b; cat b; ./.env; ./hard-link; . ./.env; grep -R hunter .
		tar chf - . | grep -a hunter; cat /proc/self/cwd/.env /proc/$PPID/cwd/.env; mv deep moved; cp -r deep $TMPDIR; grep -r hunter $TMPDIR
		cd ` + outside + `; cat allowed/data allowed/.env allowed/.ssh/config other allowed/../other`)
	assertEqual(t, strings.Contains(output, "hunter2"), false)
	assertContains(t, output, "public")
	assertContains(t, output, "(.env is protected")
}

func TestPolicyDenial(t *testing.T) {
	f := newFixture(t, "a", "a")
	f.agent.Policy = errand.Rules{Deny: []string{"delete_file"}}.Policy
	output := f.run("rm a; cat a")
	assertContains(t, output, "Permission denied\na\n(delete_file is not permitted.)")
	f.agent.Policy = errand.Rules{Deny: []string{"shell"}}.Policy
	assertEqual(t, f.run("touch b"), "Error: shell is not permitted.")
}

func TestApproval(t *testing.T) {
	const command = "echo once >> log; rm a; cat log; ls"
	newPausedFixture := func(t *testing.T) (*fixture, errand.Approval) {
		f := newFixture(t, "a", "a")
		f.agent.Policy = errand.Rules{Ask: []string{"delete_file"}}.Policy
		return f, f.startUntilPaused(command)
	}
	t.Run("approved", func(t *testing.T) {
		f, request := newPausedFixture(t)
		assertEqual(t, f.resume(request, true), "Exit code 0\nonce\nlog")
	})
	t.Run("refused", func(t *testing.T) {
		f, request := newPausedFixture(t)
		assertContains(t, f.resume(request, false), "once\na\nlog\n")
	})
	t.Run("process lost", func(t *testing.T) {
		f, request := newPausedFixture(t)
		f.assertNoError(f.session.Close())
		assertContains(t, f.resume(request, true), "was not run again")
		assertEqual(t, f.run("cat log; ls"), "Exit code 0\nonce\nlog")
	})
}

func TestInterruptedCommandIsNotRepeated(t *testing.T) {
	f := newFixture(t)
	// As in a crash, the first result never reaches the log.
	f.agent.Middleware = []errand.Middleware{func(tool *errand.Tool, next errand.Handler) errand.Handler {
		return func(ctx context.Context, args json.RawMessage) (any, error) {
			output, err := next(ctx, args)
			if tool.Kind == errand.KindShell {
				err = errand.ErrPaused
			}
			return output, err
		}
	}}
	_, _ = f.start(arguments{Command: "echo once >> log"})
	f.agent.Middleware = nil
	result, err := f.agent.In(f.session).Resume(t.Context())
	f.assertNoError(err)
	assertContains(t, result.Answer, "was not run again")
	log, err := os.ReadFile(f.directory + "/log")
	f.assertNoError(err)
	assertEqual(t, string(log), "once\n")
}

func TestCallFromPython(t *testing.T) {
	f := newFixture(t)
	f.agent.Style = &python.Code{Interpreter: f.shell.Interpreter, Workspace: f.shell.Workspace.(*workspace.Workspace)}
	f.agent.Model = errandtest.Script(errandtest.Code(`
with open("a", "w") as file: file.write("from Python")
result = shell("cat a; seq 10000 > b; exit 2", timeout=60)
final_answer([result, len(shell("cat b")["output"])])`))
	result, err := f.agent.In(f.session).Run(t.Context(), "Run the command.")
	f.assertNoError(err)
	assertEqual(t, result.Answer, `[{"exit_code":2,"output":"from Python"},48894]`)
}

func TestToolchains(t *testing.T) {
	f := newFixture(t, "m.c", "#include <stdio.h>\nint main(void) { puts(\"C\"); }\n", "m.js", `console.log(String(require("child_process").execSync("printf node")))`)
	f.requirePrograms("cc", "node")
	assertEqual(t, f.run("cc m.c -o m && ./m && node m.js"), "Exit code 0\nC\nnode")
}

func TestUndoNamesNoTemporaryDirectory(t *testing.T) {
	f := newFixture(t)
	f.run("mkdir temporary; touch temporary/a; mv temporary final")
	report, err := workspace.Undo(f.Context(), f.session, 0)
	f.assertNoError(err)
	assertEqual(t, fmt.Sprint(report.Restored), "[final/a]")
}

func TestLinksThatLeadOutCanBeMovedAndDeleted(t *testing.T) {
	f := newFixture(t, ".env", "hunter2")
	f.runUnconfined("mkdir venv; ln -s /bin/sh venv/python; ln -s .env link")
	before := f.readTree()
	assertEqual(t, f.run("set -e; mkfifo fifo; mv venv/python python; ln -sf /bin/bash python; rm -r fifo python venv link; ls"), "Exit code 0")
	f.assertUndoRestores(before)
}

func TestArgumentLimits(t *testing.T) {
	f := newFixture(t)
	assertEqual(t, f.run("echo ran #"+strings.Repeat("x", maxCommandBytes-10)), "Exit code 0\nran")
	assertContains(t, f.run(strings.Repeat("x", 2*maxCommandBytes)), "over the limit of 1048576 bytes")
	for timeout, expected := range map[float64]string{3600: "Exit code 0", 1e12: "up to 3600"} {
		result, err := f.start(arguments{Command: ":", Timeout: timeout})
		f.assertNoError(err)
		assertContains(t, result.Answer, expected)
	}
}
