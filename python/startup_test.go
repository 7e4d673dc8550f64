package python

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/errand/errand/internal/child"
	"github.com/errand/errand/internal/testenv"
)

func TestHandshakeFailureIncludesStderr(t *testing.T) {
	defer func(timeout time.Duration) { handshakeTimeout = timeout }(handshakeTimeout)
	handshakeTimeout = 3 * time.Second
	for name, action := range map[string]string{"stall": "time.sleep(3600)", "exit": "os._exit(3)"} {
		t.Run(name, func(t *testing.T) {
			f, venv := newFixture(t), t.TempDir()
			python, err := f.code.findInterpreter(t.Context())
			assertEqual(t, err, nil)
			assertEqual(t, exec.Command(python.Executable, "-m", "venv", "--without-pip", venv).Run(), nil)
			sites, _ := filepath.Glob(venv + "/lib/python*/site-packages")
			// Only the guest has this USER, so describing the interpreter succeeds.
			hook := "import os, sys, time; os.environ.get('USER') == 'errand' and (print('in the hook', file=sys.stderr, flush=True), " + action + ")\n"
			assertEqual(t, os.WriteFile(filepath.Join(sites[0], "hook.pth"), []byte(hook), 0o644), nil)
			f.code.Interpreter, f.code.Imports = venv+"/bin/python", []string{"json"}
			_, err = f.start("1")
			if failure, ok := errors.AsType[*child.Error](err); !ok || failure.Stderr != "in the hook" {
				t.Fatalf("actual %v, expected an error with the hook's standard error", err)
			}
		})
	}
}

func TestStandardLibraryInSandbox(t *testing.T) {
	for _, test := range []struct{ name, code, expected string }{
		{"zoneinfo", `import zoneinfo, datetime
print(datetime.datetime(2027, 7, 1, tzinfo=zoneinfo.ZoneInfo("Europe/Paris")).utcoffset(), len(zoneinfo.available_timezones()) > 100)`, "2:00:00 True"},
		{"tz_convert", `import pandas
print(pandas.Timestamp("2027-01-01", tz="UTC").tz_convert("Asia/Shanghai").hour)`, "8"},
		{"Path.copy", `import pathlib
pathlib.Path("a").write_text("content")
print(pathlib.Path("a").copy("b").read_text())`, "content\n(The code wrote a, wrote b.)"},
		{"frozendict", `final_answer(frozendict(a=1, b=2))`, `{"a":1,"b":2}`},
		{"Mapping", `import types, collections
final_answer([types.MappingProxyType({"a": 1}), collections.ChainMap({"b": 2})])`, `[{"a":1},{"b":2}]`},
	} {
		t.Run(test.name, func(t *testing.T) { assertEqual(t, newFixture(t, "pandas").run(test.code), test.expected) })
	}
}

func TestOldestPython(t *testing.T) {
	testenv.UseOldestPython(t)
	assertEqual(t, newFixture(t).run("import sys; print(sys.version_info[:2])"), "(3, 9)")
	t.Run("tools", TestToolFunctions)
	t.Run("final_answer", TestFinalAnswerCannotBeCaught)
	t.Run("files", TestUndoPythonChanges)
	t.Run("snapshot", TestVariablesSurviveRestartWithoutExecutingAgain)
	t.Run("approval", TestPausedBlockContinuesAfterApproval)
}
