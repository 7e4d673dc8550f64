package space

import (
	"bufio"
	"bytes"
	"encoding/json"
	"image"
	"image/color"
	"image/png"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/errand/errand"
	"github.com/errand/errand/errandtest"
	"github.com/errand/errand/internal/testenv"
	"github.com/errand/errand/tools/workspace"
)

// launchApp starts testdata/app.py with the Python that a variable names, and returns its address.
func launchApp(t *testing.T, variable string) string {
	python := os.Getenv(variable)
	if python == "" {
		testenv.Missing(t, "%v", variable+" does not name a Python that has Gradio")
	}
	var stderr bytes.Buffer
	temp := t.TempDir()
	cmd := exec.CommandContext(t.Context(), python, "testdata/app.py")
	cmd.Env = append(os.Environ(), "GRADIO_ANALYTICS_ENABLED=False", "HF_HUB_OFFLINE=1", "GRADIO_TEMP_DIR="+temp, "TMPDIR="+temp, "no_proxy=*")
	cmd.Stderr = &stderr
	_, _ = cmd.StdinPipe() // held open, so that the app lives as long as this process
	output, _ := cmd.StdoutPipe()
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = cmd.Wait() })
	address, err := bufio.NewReader(output).ReadString('\n')
	if err != nil {
		t.Fatal(cmd.Wait(), stderr.String())
	}
	return strings.TrimSpace(address)
}

// callTool has a model call the tool of a ref, and returns what the model was told.
func callTool(t *testing.T, ref string, ws *workspace.Workspace, args string) (string, *errand.Session) {
	t.Helper()
	tools, err := Open(t.Context(), ref, Options{Workspace: ws})
	if err != nil {
		t.Fatal(err)
	}
	agent := &errand.Agent{Model: errandtest.Script(errandtest.Call(tools[0].Name, args), errandtest.Echo()), Tools: tools}
	result, err := agent.Run(t.Context(), "Go.")
	t.Cleanup(func() { result.Session.Close() })
	if err != nil {
		return err.Error(), result.Session
	}
	return result.Answer, result.Session
}

func newWorkspace(t *testing.T, files map[string]string) *workspace.Workspace {
	ws := &workspace.Workspace{Dir: t.TempDir()}
	for name, content := range files {
		if err := os.WriteFile(filepath.Join(ws.Dir, name), []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return ws
}

func readWorkspaceFile(ws *workspace.Workspace, name string) string {
	content, _ := os.ReadFile(filepath.Join(ws.Dir, name))
	return string(content)
}

func TestRealGradio(t *testing.T) {
	for _, variable := range []string{"ERRAND_TEST_GRADIO5", "ERRAND_TEST_GRADIO6"} {
		t.Run(variable, func(t *testing.T) {
			t.Parallel()
			address := launchApp(t, variable)
			t.Run("signature", func(t *testing.T) { testSignature(t, address) })
			t.Run("calls", func(t *testing.T) { testCalls(t, address) })
			t.Run("files", func(t *testing.T) { testFiles(t, address) })
			t.Run("pictures", func(t *testing.T) { testImages(t, address) })
		})
	}
}

func testSignature(t *testing.T, address string) {
	var notice string
	tools, err := Open(t.Context(), address, Options{Notice: func(text string) { notice = text }})
	if err != nil {
		t.Fatal(err)
	}
	expected := `workshop(name: str, times: float = 1, tone: "Hello" | "你好" = "Hello")  # Greet someone. ` +
		`Returns a list: Result (string), Letters (number) (name: Who; times: numeric value between 1 and 3)`
	if got := tools[0].Signature(); got != expected || len(tools) != 1 || !strings.Contains(notice, "mirror, shout") {
		t.Errorf("got %s\nwith the notice %q", got, notice)
	}
	if tools, err = Open(t.Context(), address+"#count,/shout", Options{}); err != nil || tools[1].Name != "workshop_shout" {
		t.Errorf("got %v, %v", tools, err)
	}
	if _, err = Open(t.Context(), address+"#missing", Options{}); err == nil || !strings.Contains(err.Error(), "greet") {
		t.Errorf("got %v", err)
	}
}

func testCalls(t *testing.T, address string) {
	ws := newWorkspace(t, map[string]string{"a.txt": "one", ".env": "KEY=1"})
	outside, _ := json.Marshal(filepath.Join(newWorkspace(t, map[string]string{"b.txt": "two"}).Dir, "b.txt"))
	for _, c := range [][3]string{
		{"greet", `{"name":"武汉","tone":"你好"}`, `["你好 武汉! ",2]`},
		{"greet", `{"name":"a.txt"}`, `["Hello a.txt! ",5]`},
		{"greet", `{"name":"x","times":9}`, "greater than maximum"},
		{"count", `{"limit":3}`, "counted 3"},
		{"chat", `{"message":{"text":"a.txt","files":["a.txt"]}}`, "a.txt: ['one']"},
		{"direct", `{}`, "set"},
		{"fail", `{}`, "out of paint"},
		{"crash", `{}`, "the app failed"},
		{"shout", `{"paths":[".env"],"note":""}`, "secret"},
		{"shout", `{"paths":[` + string(outside) + `],"note":""}`, "outside"},
		{"shout", `{"paths":["` + address + `"],"note":""}`, "not a URL"},
	} {
		if got, _ := callTool(t, address+"#"+c[0], ws, c[1]); !strings.Contains(got, c[2]) || strings.Contains(got, "__type__") {
			t.Errorf("%s %s: got %s, expected %s", c[0], c[1], got, c[2])
		}
	}
}

func testFiles(t *testing.T, address string) {
	ws := newWorkspace(t, map[string]string{"报告 1.txt": "one"})
	const args = `{"paths":["报告 1.txt"],"note":"n"}`
	first, _ := callTool(t, address+"#shout", ws, args)
	second, session := callTool(t, address+"#shout", ws, args)
	if first != `[["outputs/报告_1.txt"],"n"]` || second != `[["outputs/报告_1-2.txt"],"n"]` || readWorkspaceFile(ws, "outputs/报告_1-2.txt") != "ONE" {
		t.Fatalf("got %s and %s", first, second)
	}
	if _, err := workspace.Undo(t.Context(), session, 0); err != nil || readWorkspaceFile(ws, "outputs/报告_1-2.txt") != "" || readWorkspaceFile(ws, "outputs/报告_1.txt") != "ONE" {
		t.Errorf("undo did not take back just its own file: %v", err)
	}
	guarded := &workspace.Workspace{Dir: ws.Dir, Guarded: []string{ws.Dir}}
	if got, _ := callTool(t, address+"#shout", guarded, args); !strings.Contains(got, errand.ErrPaused.Error()) {
		t.Errorf("saving among programs did not ask: %s", got)
	}
}

func testImages(t *testing.T, address string) {
	source := image.NewGray(image.Rect(0, 0, 2, 1))
	source.Set(0, 0, color.White)
	var encoded strings.Builder
	_ = png.Encode(&encoded, source)
	ws := newWorkspace(t, map[string]string{"in.png": encoded.String()})
	got, _ := callTool(t, address+"#mirror", ws, `{"picture":"in.png"}`)
	if got != `["outputs/image.png",[{"caption":"before","image":"outputs/image-2.png"}]]` {
		t.Fatalf("got %s", got)
	}
	mirrored, err := png.Decode(strings.NewReader(readWorkspaceFile(ws, "outputs/image.png")))
	if err != nil || color.GrayModel.Convert(mirrored.At(1, 0)) != (color.Gray{Y: 255}) {
		t.Errorf("got %v, %v", mirrored, err)
	}
}
