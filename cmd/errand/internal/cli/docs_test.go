package cli

import (
	"flag"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/charmbracelet/x/ansi"
)

var update = flag.Bool("update", false, "rewrite the parts of docs/command.md that come from --help")

func runHelp(t *testing.T, args ...string) string {
	cmd := exec.Command("errand", args...)
	cmd.Env = append(os.Environ(), "GORACE=atexit_sleep_ms=0")
	output, err := cmd.Output()
	if err != nil {
		t.Fatalf("errand %s: %v", args, err)
	}
	return string(output)
}

func TestHelpSize(t *testing.T) {
	for _, name := range append(listCommandNames(new(app).rootCommand()), "") {
		text := runHelp(t, strings.Fields(name+" --help")...)
		if rows := strings.Count(text, "\n"); rows > 24 {
			t.Errorf("the help of %q has %d rows", name, rows)
		}
		for row := range strings.Lines(text) {
			if ansi.StringWidth(row) > helpWidth {
				t.Errorf("too wide: %s", row)
			}
		}
	}
}

func TestDocsMatchHelp(t *testing.T) {
	const path = "../../../../docs/command.md"
	table := func(topic string) (rows string) {
		for line := range strings.Lines(strings.ReplaceAll(runHelp(t, "help", topic), "|", `\|`)) {
			form, meaning, _ := strings.Cut(line, "  ")
			rows += fmt.Sprintf("| `%s` | %s |\n", form, strings.TrimSpace(meaning))
		}
		return rows
	}
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	page := string(data)
	for opening, expected := range map[string]string{
		"```text\n": runHelp(t, "--help") + "```\n",
		"| Command | What it does |\n|---|---|\n": table("commands"),
		"| Flag | Meaning |\n|---|---|\n":         table("flags"),
	} {
		before, rest, _ := strings.Cut(page, opening)
		end := regexp.MustCompile("(?m)^$").FindStringIndex(rest)[0]
		if strings.HasPrefix(opening, "```") {
			end = strings.Index(rest, "```\n") + len("```\n")
		}
		page = before + opening + expected + rest[end:]
	}
	if *update {
		err = os.WriteFile(path, []byte(page), 0o644)
	} else if page != string(data) {
		t.Error("docs/command.md differs from --help; run go test ./cmd/errand/internal/cli -run Docs -update")
	}
	if err != nil {
		t.Fatal(err)
	}
}
