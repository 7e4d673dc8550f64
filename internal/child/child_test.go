//go:build unix

package child

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

func newShellProgram(script string) Program { return Program{Command: []string{"sh", "-c", script}} }

// createFIFOHolder returns a script that starts a grandchild process, which keeps the FIFO at path open until it exits.
func createFIFOHolder(t *testing.T) (script, path string) {
	path = filepath.Join(t.TempDir(), "fifo")
	if err := syscall.Mkfifo(path, 0o600); err != nil {
		t.Fatal(err)
	}
	return fmt.Sprintf("exec 3>'%s'; sleep 3600 >/dev/null 2>&1 & ", path), path
}

// waitForFIFOClose waits until the FIFO has a writer, calls end, and returns when it has no writer.
func waitForFIFOClose(t *testing.T, path string, end func()) {
	fifo, err := os.Open(path)
	if err != nil {
		t.Fatal(err)
	}
	defer fifo.Close()
	end()
	if _, err := io.ReadAll(fifo); err != nil {
		t.Fatal(err)
	}
}

func TestRunKillsDescendants(t *testing.T) {
	for name, rest := range map[string]string{"exit": "true", "cancel": "wait"} {
		t.Run(name, func(t *testing.T) {
			script, path := createFIFOHolder(t)
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			done := make(chan error)
			go func() {
				_, err := newShellProgram(script+rest).Run(ctx, nil, 100)
				done <- err
			}()
			waitForFIFOClose(t, path, map[string]func(){"exit": func() {}, "cancel": cancel}[name])
			if err := <-done; errors.Is(err, context.Canceled) != (name == "cancel") {
				t.Errorf("got %v", err)
			}
		})
	}
}

func TestParentDeathKillsDescendants(t *testing.T) {
	if script := os.Getenv("ERRAND_TEST_SCRIPT"); script != "" {
		_, _ = newShellProgram(script).Run(t.Context(), nil, 100)
		return
	}
	script, path := createFIFOHolder(t)
	host := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
	host.Env = append(os.Environ(), "ERRAND_TEST_SCRIPT="+script+"wait")
	if err := host.Start(); err != nil {
		t.Fatal(err)
	}
	waitForFIFOClose(t, path, func() {
		_ = host.Process.Kill()
		_ = host.Wait()
	})
}

func TestCloseKillsUnresponsiveProcess(t *testing.T) {
	t.Parallel()
	script, path := createFIFOHolder(t)
	process, err := newShellProgram(script+"wait").Open("", 100, nil)
	if err != nil {
		t.Fatal(err)
	}
	waitForFIFOClose(t, path, func() { _ = process.Close() })
}

func TestOpenSeparatesMessagesFromLog(t *testing.T) {
	var log strings.Builder
	process, err := newShellProgram(`echo Welcome; echo '{"level":1}'; printf '{"rpc":1}\r\n'; exit 3`).Open(`"rpc"`, 100, &log)
	if err != nil {
		t.Fatal(err)
	}
	actual, _ := io.ReadAll(process)
	if end := process.End().Error(); string(actual) != "{\"rpc\":1}\n" || !strings.HasPrefix(end, "exit status 3: Welcome") || !strings.Contains(log.String(), "level") {
		t.Errorf("read %q, logged %q, ended with %q", actual, &log, end)
	}
}

func TestOpenLineLimit(t *testing.T) {
	process, err := newShellProgram(`cat /dev/zero`).Open("", 1<<20, nil)
	if err != nil {
		t.Fatal(err)
	}
	if _, err := bufio.NewReader(process).ReadByte(); err == nil || !strings.Contains(process.End().Error(), "limit of 1 MiB") {
		t.Errorf("got %v and %v", err, process.End())
	}
}

func TestPathErrorRemediation(t *testing.T) {
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, "tool.sh"), nil, 0o600); err != nil {
		t.Fatal(err)
	}
	for name, expected := range map[string]string{"tool.sh": "write ./tool.sh", "./tool.sh": "chmod +x", "no-such-program": "install it"} {
		if _, err := (Program{Command: []string{name}, Dir: dir}).Path(); err == nil || !strings.Contains(err.Error(), expected) {
			t.Errorf("%s: got %v, expected %q", name, err, expected)
		}
	}
}
