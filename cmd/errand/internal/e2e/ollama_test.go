//go:build unix

package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"

	"github.com/errand/errand"
	"github.com/errand/errand/internal/testenv"
)

// The model is too small to be right, so this checks only the exchange.
func TestStylesWithOllama(t *testing.T) {
	cache, _ := os.UserCacheDir()
	imported, _ := filepath.Glob(filepath.Join(cache, "errand", "models", "smollm2-135m-instruct-*", "imported"))
	const model = "local/HuggingFaceTB/SmolLM2-135M-Instruct"
	if _, err := exec.LookPath("ollama"); err != nil || len(imported) == 0 || testing.Short() {
		testenv.Missing(t, "%v", "needs ollama on PATH, "+model+" in the cache, and no -short")
	}
	for _, style := range []string{"tool_calling", "react", "code"} {
		t.Run(style, func(t *testing.T) {
			u := newFixture(t)
			if style == "code" {
				u.requirePython()
			}
			u.env = append(u.env, "XDG_CACHE_HOME="+cache, "HOME="+os.Getenv("HOME"))
			u.writeFile("agent.yaml", "{tools: [calculate], temperature: 0, max_output_tokens: 16, max_steps: 1, context_window: 2048}")
			got := runToCompletion(u.newCommand("errand", "-f", "agent.yaml", "-m", model, "--action-type", style, "--json", "What is 17 * 23?"))
			if got.status != 0 && got.status != 4 {
				t.Fatalf("expected an answer or the limit, got %+v", got)
			}
			events := decodeJSONLines[errand.Event](u, got.stdout)
			first := slices.IndexFunc(events, func(event errand.Event) bool { return event.Type == errand.EventReply })
			if first < 0 {
				t.Fatalf("no reply in %s", got.stdout)
			}
			reply := events[first]
			assertEqual(u, "the author", reply.Message.Author, model)
			// The task and the chat template alone come to under 50 tokens.
			if reply.Usage.InputTokens < 60 || reply.Usage.OutputTokens == 0 || reply.Message.Text == "" && len(reply.Message.Calls) == 0 {
				t.Errorf("the tool did not reach the model, or nothing came back: %s", got.stdout)
			}
		})
	}
}
