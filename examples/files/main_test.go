package main

import (
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/errand/errand/errandtest"
	"github.com/errand/errand/model"
)

// setUpFixture enters a directory with a .env as Windows saves it, whose key is that of a scripted DeepSeek.
func setUpFixture(t *testing.T, turns ...errandtest.Turn) *errandtest.Model {
	script := errandtest.Script(turns...)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if got := r.Header.Get("Authorization"); got != "Bearer sk-test" {
			t.Errorf("the key arrived as %q", got)
		}
		errandtest.Handler(script).ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)
	t.Chdir(t.TempDir())
	for _, name := range []string{"HOME", "XDG_CONFIG_HOME", "AppData"} {
		t.Setenv(name, t.TempDir())
	}
	t.Setenv("ERRAND_MODEL", "")
	for _, provider := range model.Providers() {
		for _, name := range append(provider.KeyVars, provider.BaseVars...) {
			t.Setenv(name, "")
		}
	}
	t.Setenv("ERRAND_DOTENV", "")
	t.Setenv("DEEPSEEK_API_BASE", server.URL)
	for name, content := range map[string]string{
		".env":            "\uFEFFDEEPSEEK_API_KEY=sk-test\r\n",
		"test/未命名.txt":    "发票 17",
		"test/notes.txt":  "Buy tea.",
		"test/.env":       "PASSWORD=hidden",
		"test2/diary.txt": "hidden",
	} {
		if err := os.MkdirAll(filepath.Dir(name), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(name, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return script
}

func runChatScript(t *testing.T, resume, lines string, expectedParts ...string) string {
	t.Helper()
	var out strings.Builder
	if err := run(t.Context(), "test", resume, strings.NewReader(lines), &out); err != nil {
		t.Fatal(err)
	}
	for _, expected := range expectedParts {
		if !strings.Contains(out.String(), expected) {
			t.Errorf("no %q in:\n%s", expected, &out)
		}
	}
	return out.String()
}

func assertFileContent(t *testing.T, name, expected string) {
	t.Helper()
	if got, err := os.ReadFile(name); string(got) != expected {
		t.Errorf("%s holds %q (%v), expected %q", name, got, err, expected)
	}
}

func TestSortResumeAndUndo(t *testing.T) {
	script := setUpFixture(t,
		errandtest.Call("list_files", `{}`), errandtest.Echo(),
		errandtest.Call("read_file", `{"path": "未命名.txt"}`), errandtest.Echo(),
		errandtest.Together(
			errandtest.Call("rename_file", `{"path": "未命名.txt", "new_path": "发票/17.txt"}`),
			errandtest.Call("create_file", `{"path": "notes.txt", "content": "已整理"}`),
			errandtest.Call("file_facts", `{"path": "发票/17.txt"}`),
		), errandtest.Echo(),
		errandtest.Say("\x1b[2J好的。"),
	)
	out := runChatScript(t, "", "有哪些文件？\r\n读一下。\n\n按内容整理。\n", "deepseek/", "未命名.txt", "发票 17", `"bytes":9`)
	assertFileContent(t, "test/发票/17.txt", "发票 17")
	assertFileContent(t, "test/notes.txt", "已整理")

	runChatScript(t, strings.Fields(out)[1], "/undo\n谢谢。\n/exit\n", "Put back", "> [2J好的。")
	assertFileContent(t, "test/未命名.txt", "发票 17")
	assertFileContent(t, "test/notes.txt", "Buy tea.")
	if last := script.Requests()[6]; !strings.Contains(last.Messages[0].Text, "有哪些文件？") || !strings.Contains(last.System, instructions) {
		t.Errorf("the chat was not remembered: %+v", last)
	}
}

func TestWorkspaceConfinement(t *testing.T) {
	var turns []errandtest.Turn
	for _, tool := range []string{"read_file", "file_facts"} {
		for _, path := range []string{"../test2/diary.txt", ".env"} {
			turns = append(turns, errandtest.Call(tool, File{path}), errandtest.Echo())
		}
	}
	setUpFixture(t, turns...)
	if out := runChatScript(t, "", "1\n2\n3\n4\n"); strings.Count(out, "Error") != 4 || strings.Contains(out, "=hidden") {
		t.Errorf("expected four refusals in:\n%s", out)
	}
}

func TestChatAfterModelError(t *testing.T) {
	setUpFixture(t, errandtest.Fail(os.ErrInvalid), errandtest.Say("Hello."))
	runChatScript(t, "", "Hi.\nHi again.\n", "Stopped:", "Hello.")
}

func TestDotenvTrust(t *testing.T) {
	for _, c := range []struct {
		name, dotenv, exportedKey string
		modified                  time.Time
		untrusted                 string
	}{
		{name: "own model", dotenv: "ERRAND_MODEL=deepseek/x"},
		{name: "address", dotenv: "DEEPSEEK_API_BASE=URL", untrusted: "DEEPSEEK_API_BASE"},
		{name: "from an archive", dotenv: "ERRAND_MODEL=deepseek/x", modified: time.Unix(1e9, 0), untrusted: "ERRAND_MODEL"},
		{name: "displaces the exported key", dotenv: "ERRAND_MODEL=deepseek/x", exportedKey: "own", untrusted: "ERRAND_MODEL"},
	} {
		t.Run(c.name, func(t *testing.T) {
			script, url := setUpFixture(t, errandtest.Say("Hello.")), os.Getenv("DEEPSEEK_API_BASE")
			if t.Setenv("OPENAI_API_KEY", c.exportedKey); strings.Contains(c.dotenv, "URL") {
				t.Setenv("DEEPSEEK_API_BASE", "")
			}
			content := "DEEPSEEK_API_KEY=sk-test\n" + strings.Replace(c.dotenv, "URL", url, 1)
			if err := errors.Join(os.WriteFile(".env", []byte(content), 0o600), os.Chtimes(".env", time.Time{}, c.modified)); err != nil {
				t.Fatal(err)
			}
			if c.untrusted != "" {
				err := run(t.Context(), "test", "", strings.NewReader("Hi.\n"), io.Discard)
				if err == nil || !strings.Contains(err.Error(), c.untrusted) || len(script.Requests()) > 0 {
					t.Fatalf("got %v after %d requests, expected an error that names %s", err, len(script.Requests()), c.untrusted)
				}
				t.Setenv("ERRAND_DOTENV", "ignore")
				if values, err := readDotenv(); values != nil || err != nil {
					t.Errorf("an ignored .env gave %v, %v", values, err)
				}
				t.Setenv("ERRAND_DOTENV", "trust")
			}
			runChatScript(t, "", "Hi.\n", "Hello.")
		})
	}
}
