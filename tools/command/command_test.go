//go:build unix

package command_test

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/errand/errand"
	"github.com/errand/errand/errandtest"
	"github.com/errand/errand/tools/command"
)

func newAgent(t *testing.T, config command.Config, script string) *errand.Agent {
	config.Name, config.Command = "tool", []string{"sh", "-c", script}
	config.Parameters, _ = errand.ParseSchema([]byte(`{"type":"object"}`))
	tool, err := command.Tool(config)
	if err != nil {
		t.Fatal(err)
	}
	model := errandtest.Always(errandtest.ByStep(errandtest.Call("tool", "{\"to\":\n \"张三; $(id)\"}"), errandtest.Echo()))
	return &errand.Agent{Model: model, Tools: []errand.Tool{tool}}
}

func TestCallerVariables(t *testing.T) {
	config := command.Config{Level: errand.Read, Env: []string{"ERRAND_USER=configured"}}
	result, err := newAgent(t, config, `echo "$ERRAND_USER $ERRAND_SESSION $ERRAND_CALL"`).Run(t.Context(), "go", errand.User("用户"))
	if id := result.Session.ID; err != nil || result.Answer != "用户 "+id+" "+id+"/1.1" {
		t.Error(result.Answer, err)
	}
}

func TestToolOutput(t *testing.T) {
	t.Setenv("OPENAI_API_KEY", "sk-secret")
	for _, test := range []struct{ name, script, expected string }{
		{"arguments come as one line", `read -r line; echo "$line"`, `{"to":"张三; $(id)"}`},
		{"escapes are undone", `printf '%s' '{"b": "\u5f20", "a": 12345678901234567890}'`, `{"b":"张","a":12345678901234567890}`},
		{"no key unless passed", `echo "[$OPENAI_API_KEY] [$SMTP_PASSWORD] ${PATH:+path}"`, "[] [hunter2] path"},
		{"a failure", `echo no such order >&2; exit 2`, "(exit status 2): no such order"},
		{"stderr is no result", `echo warning >&2; echo sent`, "sent"},
		{"endless output", `yes`, "over the limit"},
	} {
		t.Run(test.name, func(t *testing.T) {
			result, err := newAgent(t, command.Config{Level: errand.Read, Env: []string{"SMTP_PASSWORD=hunter2"}}, test.script).Run(t.Context(), "go")
			if err != nil || !strings.Contains(result.Answer, test.expected) || strings.Contains(result.Answer, "warning") {
				t.Errorf("got %q, %v; expected %q", result.Answer, err, test.expected)
			}
		})
	}
}

func TestTimeout(t *testing.T) {
	a := newAgent(t, command.Config{Level: errand.Read}, "sleep 3600")
	a.Tools[0].Timeout = 50 * time.Millisecond
	if result, err := a.Run(t.Context(), "go"); err != nil || !strings.Contains(result.Answer, "timed out") {
		t.Errorf("got %q, %v", result.Answer, err)
	}
}

func TestDefaultLevelRequiresApproval(t *testing.T) {
	dir := t.TempDir()
	a := newAgent(t, command.Config{Dir: dir}, "touch ran")
	result, err := a.Run(t.Context(), "go")
	if _, missing := os.Stat(filepath.Join(dir, "ran")); !errors.Is(err, errand.ErrPaused) || missing == nil {
		t.Fatalf("it did not wait: %v", err)
	}
	err = result.Session.Approve(t.Context(), result.Pending[0].Place, "test")
	_, failed := a.In(result.Session).Resume(t.Context())
	if _, missing := os.Stat(filepath.Join(dir, "ran")); errors.Join(err, failed, missing) != nil {
		t.Error(err, failed, missing)
	}
}
