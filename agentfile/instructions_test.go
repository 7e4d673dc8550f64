package agentfile

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/errand/errand"
)

func TestWorkspaceInstructions(t *testing.T) {
	dir := t.TempDir()
	for name, text := range map[string]string{
		"AGENTS.md": "\uFEFFUse tabs.\r\nThe key is sk-0123456789abcdef.\r\n", ".gitignore": "vendor/\n", "vendor/AGENTS.md": "IGNORED",
		"api/AGENTS.md": "REPLACED", "api/AGENTS.override.md": "Use spaces.", "large/AGENTS.md": strings.Repeat("LARGE ", 6000),
		".env": "SECRET", "linked/notes.txt": "",
	} {
		writeFile(t, dir, "w/"+name, text)
	}
	if err := os.Symlink("../.env", filepath.Join(dir, "w/linked/AGENTS.md")); err != nil {
		t.Fatal(err)
	}
	options := optionsCallingTool("list_files", "{}")
	built := must(buildFromYAML(t, dir, "workspace: w\ninstructions: Be brief.\napi_key: sk-0123456789abcdef", options))
	text := built.Agent.Instructions
	for _, expected := range []string{"Be brief.\n\n", "## AGENTS.md\n\nUse tabs.\nThe key is [REDACTED", "Use spaces.", "## large/AGENTS.md\n\n(Not included"} {
		if !strings.Contains(text, expected) {
			t.Errorf("%q lacks %q", text, expected)
		}
	}
	for _, unexpected := range []string{"IGNORED", "REPLACED", "LARGE", "SECRET", "sk-0123"} {
		if strings.Contains(text, unexpected) {
			t.Errorf("%q contains %q", text, unexpected)
		}
	}
	if notices := strings.Join(built.Notices, "\n"); !strings.Contains(notices, "large/AGENTS.md exceeds") {
		t.Errorf("the notices are %q", notices)
	}
}

func TestInstructionChangesRequireApproval(t *testing.T) {
	for name, asks := range map[string]bool{"AGENTS.md": true, "notes.md": true, "new/agents.MD": true, "AGENTS.override.md": true, "other.md": false} {
		dir := t.TempDir()
		writeFile(t, dir, "w/notes.md", "Use tabs.")
		if err := os.Symlink("notes.md", filepath.Join(dir, "w/AGENTS.md")); err != nil {
			t.Fatal(err)
		}
		built := must(buildFromYAML(t, dir, "workspace: w", optionsCallingTool("create_file", `{"path":"`+name+`","content":"x"}`)))
		result, err := built.Agent.Run(t.Context(), "go")
		if errors.Is(err, errand.ErrPaused) != asks || asks && !strings.Contains(result.Pending[0].Reason, "later sessions") {
			t.Errorf("%s: got %+v, %v", name, result.Pending, err)
		}
	}
}
