//go:build unix

package cli

import (
	"bytes"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"charm.land/cvt"
	"github.com/creack/pty"

	"github.com/errand/errand/internal/testenv"
)

const waitTimeout = time.Minute

// A fixture is a directory, a model and a home, in which errand can be run more than once.
type fixture struct {
	*testing.T
	dir   string
	model *fakeModel
}

func newFixture(t *testing.T, replies ...string) *fixture {
	t.Parallel()
	d := &fixture{T: t, dir: t.TempDir()}
	d.model = newFakeModel(filepath.Join(d.dir, "request.json"))
	d.model.script.Store(strings.Join(replies, "\n---\n"))
	t.Cleanup(d.model.Close)
	d.writeFile("shop.yaml", "action_type: tool_calling\ntools: [calculate, user_input, {name: send, description: Send., command: [record, sent], "+
		"parameters: {type: object, properties: {to: {type: string}}}, confirm: It cannot be taken back.}]\n")
	return d
}

func (d *fixture) writeFile(name, text string) {
	if err := os.WriteFile(filepath.Join(d.dir, name), []byte(text), 0o600); err != nil {
		d.Fatal(err)
	}
}

func (d *fixture) readFile(name string) string {
	data, _ := os.ReadFile(filepath.Join(d.dir, name))
	return string(data)
}

func (d *fixture) newCommand(args ...string) *exec.Cmd {
	cmd := exec.CommandContext(d.Context(), "errand", args...)
	cmd.Dir, cmd.Env = d.dir, append(d.model.environment(d.dir), "PATH="+os.Getenv("PATH"), "TERM=xterm", "ERRAND_PYTHON=none")
	return cmd
}

func (d *fixture) runForOutput(args ...string) string {
	output, err := d.newCommand(args...).Output()
	if err != nil {
		d.Fatalf("errand %s: %v", args, err)
	}
	return string(output)
}

func (d *fixture) waitForModelRequest() {
	select {
	case <-d.model.hanging:
	case <-time.After(waitTimeout):
		d.Fatal("the model was not asked")
	}
}

func (d *fixture) assertMatches(text, pattern string) {
	d.Helper()
	if !regexp.MustCompile(pattern).MatchString(text) {
		d.Fatalf("no %q in:\n%s", pattern, text)
	}
}

// A terminalSession is errand on a pseudo-terminal, seen through an emulator.
type terminalSession struct {
	*fixture
	cmd  *exec.Cmd
	pty  *os.File
	done chan struct{}

	mu     sync.Mutex
	screen *cvt.Emulator
	raw    bytes.Buffer
}

func (d *fixture) startOnTerminal(columns int, cmd *exec.Cmd) *terminalSession {
	const rows = 100
	w := &terminalSession{fixture: d, cmd: cmd, screen: cvt.NewEmulator(columns, rows), done: make(chan struct{})}
	var err error
	if w.pty, err = pty.StartWithSize(cmd, &pty.Winsize{Cols: uint16(columns), Rows: rows}); err != nil {
		testenv.Missing(d, "there is no pseudo-terminal: %v", err)
	}
	d.Cleanup(func() { w.pty.Close() })
	go func() {
		_, _ = io.Copy(w, w.pty) // it ends in an error when errand does
		close(w.done)
	}()
	return w
}

func (w *terminalSession) Write(data []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.raw.Write(data)
	return w.screen.Write(data)
}

func (w *terminalSession) screenText() string {
	w.mu.Lock()
	defer w.mu.Unlock()
	return strings.TrimSpace(regexp.MustCompile(` +\n`).ReplaceAllString(w.screen.String(), "\n"))
}

// waitAndType waits until the screen matches, and then types.
func (w *terminalSession) waitAndType(pattern, keys string) {
	w.Helper()
	for deadline := time.Now().Add(waitTimeout); !regexp.MustCompile(pattern).MatchString(w.screenText()); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			w.assertMatches(w.screenText(), pattern)
		}
	}
	if _, err := w.pty.WriteString(keys); err != nil {
		w.Fatal(err)
	}
}

func (w *terminalSession) waitForExit(expected int) string {
	w.Helper()
	select {
	case <-w.done:
	case <-time.After(waitTimeout):
		w.Fatalf("errand is still running:\n%s", w.screenText())
	}
	if _ = w.cmd.Wait(); w.cmd.ProcessState.ExitCode() != expected {
		w.Fatalf("%s, expected %d:\n%s", w.cmd.ProcessState, expected, w.screenText())
	}
	return w.screenText()
}

func TestTerminalAnswer(t *testing.T) {
	d := newFixture(t, `call calculate {"expression": "2*3"}`, "# 结果\n\n**Six** ␛[2J and &#27;[2J\n\n- "+strings.Repeat("汉字", 15))
	w := d.startOnTerminal(40, d.newCommand("-f", "shop.yaml", "Multiply"))
	d.assertMatches(w.waitForExit(0), `(?s)^Using .*?\nStep 1\n  → calculate\(expression="2\*3"\)\n  ✓ calculate \S+\n    6\n\n`+
		`结果\n\nSix \\u001b\[2J and \\u001b\[2J\n\n• (汉字){9}汉\n  字(汉字){5}\n+2 steps`)
	d.assertMatches(w.raw.String(), "\x1b\\[1mSix")

	plain := d.newCommand("-f", "shop.yaml", "Multiply")
	plain.Env = append(plain.Env, "NO_COLOR=1")
	w = d.startOnTerminal(40, plain)
	if w.waitForExit(0); regexp.MustCompile("\x1b\\[[0-9;]*m").Match(w.raw.Bytes()) {
		t.Errorf("styles in spite of NO_COLOR: %q", &w.raw)
	}
}

func TestApprovalPrompt(t *testing.T) {
	d := newFixture(t, `call send {"to": "a\u202eb\nc"}`, `call send {"to": "2"}`, `call send {"to": "3"}`, `call send {"to": "4"}`,
		`call user_input {"question": "More?"}`, "echo")
	w := d.startOnTerminal(80, d.newCommand("-f", "shop.yaml", "Send"))
	w.waitAndType("", "y\r") // typed before there was anything to approve
	w.waitAndType(`to: "a\\u202eb\\n\n.*c"\n  It cannot be taken back.\n.*o:$`, "\ryes but\rn\r")
	w.waitAndType(`optional\)$`, "不对\r")
	w.waitAndType(`(?s)refused this call. 不对.*to: "2".*o:$`, "y\r")
	w.waitAndType(`(?s)to: "3".*o:$`, "a\r")
	w.waitAndType(`More\?\n  Answer:$`, "No more\r")
	d.assertMatches(w.waitForExit(0), `\n\nNo more\n`)
	d.assertMatches(d.readFile("sent"), `^\{"to": ?"2"\}\s*\{"to": ?"3"\}\s*\{"to": ?"4"\}\s*$`)
}

func TestApprovalPromptUnanswered(t *testing.T) {
	d := newFixture(t, `call send {"to": "1"}`, "Sent.")
	w := d.startOnTerminal(80, d.newCommand("-f", "shop.yaml", "Send"))
	w.waitAndType(`o:$`, "\x03")
	w.waitForExit(exitInterrupted)
	d.assertMatches(d.runForOutput("sessions"), "cancelled")

	w = d.startOnTerminal(80, d.newCommand("-f", "shop.yaml", "Send"))
	w.waitAndType(`o:$`, "\x04")
	d.assertMatches(w.waitForExit(exitPaused), "errand approve")

	w = d.startOnTerminal(80, d.newCommand("chat", "-c"))
	w.waitAndType(`o:$`, "")
	d.assertMatches(d.runForOutput("approve", strings.Fields(d.runForOutput("approvals"))[0]), `^Sent\.\n$`)
	w.waitAndType(`(?s)decided elsewhere.*Sent\..*>$`, "\x04")
	w.waitForExit(0)
	d.assertMatches(d.readFile("sent"), `^\{"to": ?"1"\}\s*$`)
}

func TestModelPullPrompt(t *testing.T) {
	d := newFixture(t)
	var pulled atomic.Bool
	ollama := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.URL.Path == "/api/pull":
			pulled.Store(true)
			_, _ = w.Write([]byte(`{"status":"success"}`))
		case !pulled.Load():
			http.Error(w, `{"error":"model 'm' not found"}`, http.StatusNotFound)
		default:
			_, _ = w.Write([]byte(`{"message":{"content":"Here."},"done":true}`))
		}
	}))
	defer ollama.Close()
	for _, c := range []struct {
		keys, expected string
		status         int
	}{{"n\r", "ollama pull m", exitFailed}, {"\x03", "Interrupted", exitInterrupted}, {"y\r", "Here", 0}} {
		w := d.startOnTerminal(200, d.newCommand("-f", "shop.yaml", "-m", "ollama/m", "--api-base", ollama.URL, "Hello"))
		w.waitAndType(`Download it.*\]$`, c.keys)
		d.assertMatches(w.waitForExit(c.status), c.expected)
	}
}

func TestTerminalChat(t *testing.T) {
	d := newFixture(t, "echo", "echo", "echo", "hang")
	w := d.startOnTerminal(30, d.newCommand("chat", "-f", "shop.yaml"))
	w.waitAndType(`>$`, "你好吗\x7f世界\x1b[D\x1b[D，\x01oh \r")
	w.waitAndType(`(?s)\noh 你好，世界\n+1 step.*>$`, "\x1b[200~one\rtwo\x1b[201~")
	w.waitAndType(`> one\ntwo$`, "\\\rthree\r")
	w.waitAndType(`(?s)three.*\none\ntwo\nthree\n+1 step.*>$`, "dropped\x03\x1b[A\x1b[A\x1b[A\x1b[A again\r")
	w.waitAndType(`(?s)\noh 你好，世界 again\n+1 step.*>$`, "Hang\r")
	d.waitForModelRequest()
	w.waitAndType(`Waiting for the model`, "unseen\r\x03")
	d.model.script.Store(strings.Repeat("echo\n---\n", 3) + "Still here.")
	w.waitAndType(`(?s)> Hang\nInterrupted.*>$`, "Well?\r/us\t\r")
	w.waitAndType(`(?s)Still here.*has used.*>$`, "/exit\r")
	w.waitForExit(0)
	d.assertMatches(d.readFile("request.json"), `"oh 你好，世界".*"one\\ntwo\\nthree"`)
}

func TestWizard(t *testing.T) {
	d := newFixture(t, `call calculate {"expression": "6*7"}`, "echo")
	w := d.startOnTerminal(80, d.newCommand("--max-steps", "7"))
	w.waitAndType(`react\): tool_calling$`, "tool_caling\r")
	w.waitAndType(`(?s)Did you mean tool_calling.*react\): tool_calling$`, "\r")
	w.waitAndType(`none\): web_search visit_webpage$`, "calc\t\r")
	w.waitAndType(`name\): openai/test$`, "OpenAIServerModel\r")
	w.waitAndType(`Model id:$`, "chosen\r")
	w.waitAndType(`\[y/N\]$`, "y\r")
	w.waitAndType(`address:$`, d.model.URL+"\r")
	w.waitAndType(`hidden\):$`, "sk-hidden\r")
	w.waitAndType(`Imports:$`, "\r")
	w.waitAndType(`Task:$`, "Multiply\r")
	w.waitAndType(`file\? \[y/N\]$`, "y\r")
	w.waitAndType(`File: agent.yaml$`, "\r")
	w.waitAndType(`(?s)\n42\n.*>$`, "\x04")
	w.waitForExit(0)
	d.assertMatches(d.readFile("request.json"), "Bearer sk-hidden")
	d.assertMatches(d.readFile("agent.yaml"), `(?s)tool_calling.*model_id: chosen.*max_steps: 7.*- calculate`)
	if strings.Contains(w.raw.String()+d.readFile("agent.yaml"), "sk-hidden") {
		t.Error("the key was shown or saved")
	}
}

func TestResumeAfterSignal(t *testing.T) {
	d := newFixture(t)
	for _, signal := range []os.Signal{os.Interrupt, syscall.SIGTERM} {
		d.model.script.Store("hang")
		var stdout bytes.Buffer
		cmd := d.newCommand("-f", "shop.yaml", "--json", "Wait")
		if cmd.Stdout = &stdout; cmd.Start() != nil {
			t.Fatal("errand did not start")
		}
		d.waitForModelRequest()
		_ = cmd.Process.Signal(signal)
		if _ = cmd.Wait(); cmd.ProcessState.ExitCode() != exitInterrupted {
			t.Fatalf("%s: %s", signal, cmd.ProcessState)
		}
		d.assertMatches(stdout.String(), `"type":"end","status":"cancelled".*\n$`)
		d.model.script.Store("Back.")
		d.assertMatches(d.runForOutput("-c"), `^Back\.\n$`)
	}
}

func TestSilentPipe(t *testing.T) {
	if !isFile("/proc/self/stat") {
		t.Skip("only Linux tells an inherited pipe from a pipeline")
	}
	d := newFixture(t, "echo")
	cmd := d.newCommand("-f", "shop.yaml", "Just this")
	if _, err := cmd.StdinPipe(); err != nil {
		t.Fatal(err)
	}
	output, _ := cmd.CombinedOutput()
	d.assertMatches(string(output), `(?s)Nothing came on standard input in 2s.*\nJust this\n`)
}

func TestSlowPipeline(t *testing.T) {
	d := newFixture(t, "echo")
	cmd := d.newCommand()
	cmd.Path, cmd.Args = "/bin/sh", []string{"sh", "-c", "(sleep 2.5; echo late) | errand -f shop.yaml Read"}
	output, _ := cmd.Output()
	d.assertMatches(string(output), `\nlate\n`)
}

func TestConcurrentApprovers(t *testing.T) {
	d := newFixture(t, `call send {"to": "1"}`, "Sent.")
	_ = d.newCommand("-f", "shop.yaml", "Send").Run() // it pauses
	id := strings.Fields(d.runForOutput("approvals"))[0]
	var approvers sync.WaitGroup
	var winners atomic.Int32
	for range 6 {
		approvers.Go(func() {
			if d.newCommand("approve", id).Run() == nil {
				winners.Add(1)
			}
		})
	}
	if approvers.Wait(); winners.Load() != 1 {
		t.Errorf("%d approvers won", winners.Load())
	}
	d.assertMatches(d.readFile("sent"), `^\{"to": ?"1"\}\s*$`)
}

func TestLateStdin(t *testing.T) {
	if !isFile("/proc/self/stat") {
		testenv.Missing(t, "/proc is needed to detect an inherited pipe")
	}
	d := newFixture(t, "hang")
	var output bytes.Buffer
	cmd := d.newCommand("-f", "shop.yaml", "--json", "Sum up")
	stdin, err := cmd.StdinPipe()
	if cmd.Stdout = &output; err != nil || cmd.Start() != nil {
		t.Fatal("errand did not start")
	}
	d.waitForModelRequest()
	if _, err := io.WriteString(stdin, "late"); err != nil {
		t.Fatal(err)
	}
	if _ = cmd.Wait(); cmd.ProcessState.ExitCode() != exitUsage {
		t.Errorf("%s, expected exit status %d", cmd.ProcessState, exitUsage)
	}
	d.assertMatches(output.String(), `"status":"failed".*"answer":null.*errand \\"TASK\\" -`)
}
