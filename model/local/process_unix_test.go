//go:build unix

package local

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/errand/errand/internal/testenv"
)

// listProcesses maps the id of each live process to its parent's.
func listProcesses(t *testing.T) map[string]string {
	testenv.RequireProgram(t, "ps")
	out, err := exec.Command("ps", "-A", "-o", "pid=", "-o", "ppid=", "-o", "stat=").Output()
	assertNoError(t, err)
	parents := map[string]string{}
	for line := range strings.Lines(string(out)) {
		if f := strings.Fields(line); !strings.HasPrefix(f[2], "Z") {
			parents[f[0]] = f[1]
		}
	}
	return parents
}

func listDescendants(parents map[string]string, of string) (ids []string) {
	for id, parent := range parents {
		if parent == of {
			ids = append(append(ids, id), listDescendants(parents, id)...)
		}
	}
	return ids
}

const hostVariable = "ERRAND_TEST_BE_HOST"

// runHostProcess loads a model, closes the server when told to, and then lives on.
func runHostProcess(t *testing.T) {
	s := startServer(t, smallModel, Options{})
	postRequest(t, s, "/api/generate", map[string]any{})
	fmt.Println("loaded")
	_, _ = os.Stdin.Read(make([]byte, 1))
	s.Close()
	_, _ = io.Copy(io.Discard, os.Stdin)
}

func TestProcessTreeCleanup(t *testing.T) {
	requireOllama(t)
	if os.Getenv(hostVariable) != "" {
		runHostProcess(t)
		return
	}
	for _, how := range []string{"closed", "killed"} {
		t.Run(how, func(t *testing.T) {
			cmd := exec.Command(os.Args[0], "-test.run=^TestProcessTreeCleanup$")
			cmd.Env = append(os.Environ(), hostVariable+"=1")
			stdin, err := cmd.StdinPipe()
			assertNoError(t, err)
			stdout, err := cmd.StdoutPipe()
			assertNoError(t, err)
			assertNoError(t, cmd.Start())
			defer func() {
				_ = cmd.Process.Kill()
				_ = cmd.Wait()
			}()
			if line, _ := bufio.NewReader(stdout).ReadString('\n'); line != "loaded\n" {
				t.Fatalf("the host said %q", line)
			}
			processIDs := listDescendants(listProcesses(t), fmt.Sprint(cmd.Process.Pid))
			if len(processIDs) < 3 {
				t.Fatalf("found processes %v, expected a guard, a server and a runner", processIDs)
			}

			if how == "killed" {
				err = cmd.Process.Kill()
			} else {
				_, err = io.WriteString(stdin, "\n")
			}
			assertNoError(t, err)
			deadline := time.Now().Add(time.Minute)
			for _, id := range processIDs {
				for listProcesses(t)[id] != "" {
					if time.Now().After(deadline) {
						t.Fatalf("process %s is still running", id)
					}
					time.Sleep(50 * time.Millisecond)
				}
			}
		})
	}
}

func TestOllamaEnvironment(t *testing.T) {
	bin := t.TempDir()
	script := "#!/bin/sh\n/usr/bin/env >seen\necho 'Error: no space left' >&2\nexit 1\n"
	assertNoError(t, os.WriteFile(filepath.Join(bin, "ollama"), []byte(script), 0o700))
	t.Setenv("PATH", bin)
	for _, name := range []string{"OPENAI_API_KEY", "OLLAMA_API_KEY", "HF_TOKEN", "OLLAMA_HOST", "OLLAMA_ORIGINS"} {
		t.Setenv(name, "private")
	}
	t.Setenv("CUDA_VISIBLE_DEVICES", "1")
	cache := t.TempDir()
	_, err := Start(t.Context(), writeDirectory(t, oneFile), Options{CacheDir: cache})
	assertErrorContains(t, err, "no space left")

	written := listFilesLargerThan(t, cache, 0)
	if len(written) != 1 {
		t.Fatalf("the cache holds %q", written)
	}
	data, err := os.ReadFile(written[0])
	assertNoError(t, err)
	env := "\n" + string(data)
	if strings.Contains(env, "=private") || !strings.Contains(env, "\nHOME="+cache) || !strings.Contains(env, "\nCUDA_VISIBLE_DEVICES=1") {
		t.Errorf("Ollama saw %s", env)
	}
}
