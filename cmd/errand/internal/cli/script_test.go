package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/errand/errand"
	"github.com/errand/errand/errandtest"
	"github.com/errand/errand/internal/pyruntime"
	"github.com/errand/errand/internal/testenv"
	"github.com/errand/errand/sandbox"
)

func TestMain(m *testing.M) {
	testscript.Main(m, map[string]func(){
		"errand": func() { os.Exit(Main("v9.9.9")) },
		// "exits N ARGS…" runs errand, and succeeds if its exit status is N.
		"exits": func() {
			expected := os.Args[1]
			os.Args = os.Args[1:]
			if got := strconv.Itoa(Main("v9.9.9")); got != expected {
				fmt.Fprintf(os.Stderr, "exit status %s, expected %s\n", got, expected)
				os.Exit(1)
			}
		},
		// "record FILE" is a command tool that appends its arguments to a file.
		"record": func() {
			file, err := os.OpenFile(os.Args[1], os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
			if err == nil {
				_, err = file.ReadFrom(os.Stdin)
			}
			if err != nil {
				panic(err)
			}
			fmt.Print("recorded")
		},
	})
}

// A fakeModel serves a script whose replies are parted by lines of ---. It saves its last request in a file.
// A reply is text, or "echo", "fail", "hang", or lines of "call TOOL ARGS". ␛ stands for the escape character.
type fakeModel struct {
	*httptest.Server
	script  atomic.Value
	hanging chan struct{}
}

func newFakeModel(requestFile string) *fakeModel {
	f := &fakeModel{hanging: make(chan struct{}, 16)}
	f.script.Store("")
	f.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		errandtest.Handler(errand.ModelFunc(func(ctx context.Context, request *errand.Request, emit func(errand.Delta) bool) (*errand.Reply, error) {
			data, _ := json.Marshal(map[string]any{"authorization": r.Header.Get("Authorization"), "request": request})
			if err := os.WriteFile(requestFile, data, 0o600); err != nil {
				return nil, err
			}
			var turns []errandtest.Turn
			for reply := range strings.SplitSeq(f.script.Load().(string), "\n---\n") {
				turns = append(turns, f.parseTurn(ctx, strings.ReplaceAll(strings.TrimSpace(reply), "␛", "\x1b")))
			}
			return errandtest.Always(errandtest.ByStep(turns...)).Generate(ctx, request, emit)
		})).ServeHTTP(w, r)
	}))
	return f
}

func (f *fakeModel) parseTurn(ctx context.Context, reply string) errandtest.Turn {
	switch {
	case reply == "echo":
		return errandtest.Echo()
	case reply == "fail":
		return errandtest.Fail(errors.New("the provider is down"))
	case reply == "hang":
		return func(*errand.Request) (errand.Message, error) {
			f.hanging <- struct{}{}
			<-ctx.Done()
			return errand.Message{}, ctx.Err()
		}
	case strings.HasPrefix(reply, "```python\n"):
		return errandtest.Code(strings.TrimSuffix(strings.TrimPrefix(reply, "```python\n"), "\n```"))
	case strings.HasPrefix(reply, "call "):
		var calls []errandtest.Turn
		for line := range strings.Lines(reply) {
			words := strings.SplitN(line, " ", 3)
			calls = append(calls, errandtest.Call(words[1], words[2]))
		}
		return errandtest.Together(calls...)
	}
	return errandtest.Say(reply)
}

func (f *fakeModel) environment(dir string) []string {
	return []string{
		"HOME=" + filepath.Join(dir, ".home"), "ERRAND_HOME=" + filepath.Join(dir, ".home", "errand"),
		"ERRAND_MODEL=openai/test", "OPENAI_BASE_URL=" + f.URL, "OLLAMA_HOST=" + f.URL, "MODEL_URL=" + f.URL,
		"GORACE=atexit_sleep_ms=0",
	}
}

// findSandboxedPython returns an interpreter that the sandbox can run here, or "".
func findSandboxedPython(t *testing.T) string {
	python, err := pyruntime.Find(t.Context(), os.Getenv("ERRAND_PYTHON"))
	if err != nil || sandbox.Available() != nil {
		if os.Getenv("CI") != "" { // elsewhere, only the scripts that need Python are skipped
			testenv.Missing(t, "no Python that the sandbox can run: %v", err)
		}
		return ""
	}
	return python.Executable
}

func TestScripts(t *testing.T) {
	type modelKey struct{}
	python, cache := findSandboxedPython(t), t.TempDir()
	testscript.Run(t, testscript.Params{
		Dir: "testdata",
		Setup: func(env *testscript.Env) error {
			model := newFakeModel(filepath.Join(env.WorkDir, "request.json"))
			env.Defer(model.Close)
			env.Values[modelKey{}] = model
			env.Vars = append(append(env.Vars, model.environment(env.WorkDir)...), "ERRAND_PYTHON="+python, "XDG_CACHE_HOME="+cache)
			return nil
		},
		Condition: func(name string) (bool, error) { return name == "python" && python != "", nil },
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			// "model FILE" sets the model's script.
			"model": func(ts *testscript.TestScript, _ bool, args []string) {
				ts.Value(modelKey{}).(*fakeModel).script.Store(ts.ReadFile(args[0]))
			},
			// "session" sets $ID to the session that the last command named.
			"session": func(ts *testscript.TestScript, _ bool, _ []string) {
				id := regexp.MustCompile(`(?:· session\s|"(?:session|id)":")(\w+)`).FindStringSubmatch(ts.ReadFile("stdout") + ts.ReadFile("stderr"))
				if id == nil {
					ts.Fatalf("no session was named")
				}
				ts.Setenv("ID", id[1])
			},
			// "write FILE TEXT" writes Go's quoted text, with variables expanded.
			"write": func(ts *testscript.TestScript, _ bool, args []string) {
				text, err := strconv.Unquote(`"` + args[1] + `"`)
				ts.Check(err)
				ts.Check(os.WriteFile(ts.MkAbs(args[0]), []byte(text), 0o600))
			},
		},
	})
}
