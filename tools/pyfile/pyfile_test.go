package pyfile_test

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/errand/errand"
	"github.com/errand/errand/errandtest"
	"github.com/errand/errand/internal/child"
	"github.com/errand/errand/internal/testenv"
	"github.com/errand/errand/tools/pyfile"
)

// requirePython returns the interpreter that a variable names, if it has the modules.
func requirePython(t *testing.T, variable, modules string) string {
	name := cmp.Or(os.Getenv(variable), "python3")
	if err := exec.Command(name, "-c", "import importlib.util as u, sys; sys.exit(not all(map(u.find_spec, sys.argv[1].split())))", modules).Run(); err != nil {
		testenv.Missing(t, "set %s to a Python that has %s", variable, modules)
	}
	return name
}

func openFile(t *testing.T, name, interpreter string) *pyfile.File {
	file, err := pyfile.Open(t.Context(), filepath.Join("testdata", name), pyfile.Options{Python: interpreter})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = file.Close() })
	return file
}

func callTool(ctx context.Context, file *pyfile.File, name, args string) (string, error) {
	for _, tool := range file.Tools {
		if !strings.HasPrefix(tool.Name, name) {
			continue
		}
		conformed, err := tool.Parameters.Conform(json.RawMessage(args))
		if err != nil {
			return "", err
		}
		result, err := tool.Run(ctx, conformed)
		out, _ := result.(errand.Output)
		return out.String(), err
	}
	return "", errors.New("no such tool")
}

// assertCalls makes calls, each a name, its arguments and the start of its result or error.
func assertCalls(t *testing.T, file *pyfile.File, calls ...[3]string) {
	t.Helper()
	for _, call := range calls {
		actual, err := callTool(t.Context(), file, call[0], call[1])
		if err != nil {
			actual = "error: " + err.Error()
		}
		if !strings.HasPrefix(actual, call[2]) {
			t.Errorf("%s(%s) = %s\nexpected %s", call[0], call[1], actual, call[2])
		}
	}
}

func assertSignatures(t *testing.T, file *pyfile.File, expected string) {
	t.Helper()
	var actual []string
	for _, tool := range file.Tools {
		actual = append(actual, tool.Signature())
	}
	if strings.Join(actual, "\n") != strings.TrimSpace(expected) {
		t.Errorf("got\n%s", strings.Join(actual, "\n"))
	}
}

func TestPlainFunctions(t *testing.T) {
	t.Setenv("SHOP_TOKEN", "named")
	t.Setenv("OPENAI_API_KEY", "not named")
	file := openFile(t, "plain.py", requirePython(t, "ERRAND_PYTHON", "json"))
	assertSignatures(t, file, `
order(lines: list[{"size": "s" | "l", "count": int, "parts": list[Any]}], to: {"city": str}, day: str, note: str = None) -> dict  # Place an order. (lines: What to buy, line by line.; to: Where it goes.; day: an ISO 8601 date)
weather(city: str, unit: "c" | "f" = "c", thing: Any = None) -> str  # (city: 城市)
scale(value: float, factor: int = 2) -> float  # Scale a number. (value: The number.)
tool_3f154c4b(number: int)  # 查订单: 按编号查找。 (number: 订单号)
later() -> bool
noisy() -> str
count() -> int
misbehave(how: str)
keys() -> list[str]`)
	assertCalls(t, file,
		[3]string{"order", `{"lines":[{"size":"l"}],"to":{"city":"武汉"},"day":"2024-02-29","note":"a.txt"}`, `{"size":"LARGE","city":"武汉","weekday":"Thu","note":".txt"}`},
		[3]string{"weather", `{"city":"北京"}`, "北京 20c"},
		[3]string{"weather", `{"city":"北京","unit":"k"}`, "error: unit"},
		[3]string{"scale", `{"value":2}`, "4.0"},
		[3]string{"tool_", `{"number":1}`, `{"1":null,"set":[3],"line":{"size":"l","count":1,"parts":[]}}`},
		[3]string{"later", `{}`, "true"},
		[3]string{"later", `{}`, "true"},
		[3]string{"noisy", `{}`, "quiet"},
		[3]string{"keys", `{}`, `["named"]`},
		[3]string{"misbehave", `{"how":"raise"}`, "error: ValueError: 没有 (plain.py, line "},
		[3]string{"misbehave", `{"how":"exit"}`, "error: SystemExit: 3"},
		[3]string{"count", `{}`, "3"},
	)
}

func TestReloadAfterCrashOrTimeout(t *testing.T) {
	file := openFile(t, "plain.py", requirePython(t, "ERRAND_PYTHON", "json"))
	firstCount := [3]string{"count", `{}`, "1"}
	assertCalls(t, file, firstCount, [3]string{"misbehave", `{"how":"crash"}`, "error: plain.py: the Python process exited (exit status 7: loading\nfatal error)"}, firstCount)
	ctx, cancel := context.WithTimeout(t.Context(), 300*time.Millisecond)
	defer cancel()
	if _, err := callTool(ctx, file, "misbehave", `{"how":"hang"}`); !errors.Is(err, context.DeadlineExceeded) {
		t.Fatal(err)
	}
	assertCalls(t, file, firstCount)
}

func TestFileForSmolagents(t *testing.T) {
	file := openFile(t, "for_smolagents.py", requirePython(t, "ERRAND_PYTHON", "json"))
	assertSignatures(t, file, `
travel_time(start: str, hours: int = None) -> str  # Time of a journey. (start: Where it begins.; hours: When to leave.)
borrowed(code: str) -> str  # Uses the package itself. (code: Python.)
shout(text: str) -> str  # Make text loud. (text: What to say.)`)
	assertCalls(t, file, [3]string{"travel_time", `{"start":"Lyon","hours":9}`, "Lyon 9"}, [3]string{"shout", `{"text":"hi"}`, "HI NONE!"})
}

func TestToolImportsRealPackage(t *testing.T) {
	file := openFile(t, "for_smolagents.py", requirePython(t, "ERRAND_TEST_PEERS", "smolagents"))
	assertCalls(t, file, [3]string{"borrowed", `{"code":"6*7"}`, "Stdout:\n\nOutput: 42"}, [3]string{"shout", `{"text":"hi"}`, "HI NONE!"})
}

func TestFileForPydanticAI(t *testing.T) {
	for variable, modules := range map[string]string{"ERRAND_PYTHON": "pydantic", "ERRAND_TEST_PEERS": "pydantic_ai"} {
		t.Run(modules, func(t *testing.T) {
			file := openFile(t, "for_pydantic_ai.py", requirePython(t, variable, modules))
			assertSignatures(t, file, `
player(greeting: str) -> str  # Greet the player.
first_pet(owner: {"pets": list[{"name": str}]}) -> {"name": str}
roll(sides: int, times: int = 3) -> int  # (sides: Faces.; times: Rolls.)`)
			assertCalls(t, file,
				[3]string{"roll", `{"sides":6}`, "18"},
				[3]string{"roll", `{"sides":1}`, "error: "},
				[3]string{"player", `{"greeting":"Hi"}`, "Hi Anne"},
				[3]string{"first_pet", `{"owner":{"pets":[{"name":"Rex"}]}}`, `{"name":"Rex"}`},
				[3]string{"first_pet", `{"owner":{"pets":[]}}`, "error: ModelRetry: Name a pet."},
			)
		})
	}
}

func TestLoading(t *testing.T) {
	options := pyfile.Options{Python: requirePython(t, "ERRAND_PYTHON", "json")}
	for source, expected := range map[string]string{
		"\uFEFFdef f():\r\n\treturn '好'\r\n":             "",
		"# coding: gbk\ndef f(): return '\xba\xc3'":      "",
		"from sibling import word\ndef f(): return word": "",
		"def f(:\n":             "SyntaxError",
		"import nowhere\n":      "No module named 'nowhere' (my tools.py, line 1); install it",
		"def f(): ...\ninput()": `under if __name__ == "__main__":`,
		"x = 1\n":               "defines no public function",
	} {
		dir := t.TempDir()
		path := filepath.Join(dir, "my tools.py")
		if err := errors.Join(os.WriteFile(path, []byte(source), 0o600), os.WriteFile(filepath.Join(dir, "sibling.py"), []byte("word = '好'"), 0o600)); err != nil {
			t.Fatal(err)
		}
		file, err := pyfile.Open(t.Context(), path, options)
		if err == nil && expected == "" {
			assertCalls(t, file, [3]string{"f", `{}`, "好"})
			_ = file.Close()
		} else if err == nil || expected == "" || !strings.Contains(err.Error(), expected) {
			t.Errorf("%q: got %v, expected %q", source, err, expected)
		}
	}
}

// cancelOnWrite is an Options.Stderr that cancels a context once the host has written to its standard error.
type cancelOnWrite context.CancelFunc

func (cancel cancelOnWrite) Write(data []byte) (int, error) {
	cancel()
	return len(data), nil
}

func writeToolFile(t *testing.T, source string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "tools.py")
	if err := os.WriteFile(path, []byte(source), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestHostFailureReportsStderr(t *testing.T) {
	const log = "os.write(2, b'waiting for lock'); "
	for name, source := range map[string]string{
		"stall while loading": log + "time.sleep(3600)",
		"stall in a call":     "def f(): " + log + "time.sleep(3600)",
		"exit while loading":  log + "os._exit(1)",
		"exit in a call":      "def f(): " + log + "os._exit(1)",
	} {
		t.Run(name, func(t *testing.T) {
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			options := pyfile.Options{Python: requirePython(t, "ERRAND_PYTHON", "json")}
			if strings.HasPrefix(name, "stall") {
				options.Stderr = cancelOnWrite(cancel)
			}
			file, err := pyfile.Open(ctx, writeToolFile(t, "import os, time\n"+source), options)
			if err == nil {
				defer file.Close()
				_, err = callTool(ctx, file, "f", `{}`)
			}
			if failure, ok := errors.AsType[*child.Error](err); !ok || failure.Stderr != "waiting for lock" {
				t.Errorf("got %v, expected a child.Error with the host's standard error", err)
			}
		})
	}
}

func TestCallerVariables(t *testing.T) {
	file := openSource(t, requirePython(t, "ERRAND_PYTHON", ""), "import os\ndef who(): return os.environ['ERRAND_USER'] + ' ' + os.environ['ERRAND_CALL']")
	agent := &errand.Agent{Tools: file.Tools, Model: errandtest.Always(errandtest.ByStep(errandtest.Call("who", "{}"), errandtest.Echo()))}
	for _, user := range []string{"a=b", ""} {
		if result, err := agent.Run(t.Context(), "go", errand.User(user)); err != nil || result.Answer != strings.TrimSpace(user+" "+result.Session.ID+"/1.1") {
			t.Error(result.Answer, err)
		}
	}
}

func TestImageResult(t *testing.T) {
	file := openSource(t, requirePython(t, "ERRAND_PYTHON", "PIL"), "from PIL import Image\ndef draw(): return Image.new('CMYK', (2, 2))")
	result, err := file.Tools[0].Run(t.Context(), json.RawMessage(`{}`))
	if output, _ := result.(errand.Output); err != nil || len(output.Images) != 1 || !strings.HasPrefix(string(output.Images[0].Data), "\x89PNG") {
		t.Errorf("got %+v, %v", result, err)
	}
}

func TestOldestPython(t *testing.T) {
	testenv.UseOldestPython(t)
	t.Run("functions", TestPlainFunctions)
	t.Run("reload", TestReloadAfterCrashOrTimeout)
	t.Run("after run", TestToolsDefinedAfterRun)
}
