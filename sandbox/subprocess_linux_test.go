//go:build amd64 || arm64

package sandbox

import (
	"bufio"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/errand/errand/internal/sandboxtest"
)

func newShellConfig(t *testing.T, directory, script string) Config {
	return Config{Argv: []string{"/bin/bash", "-ec", script}, Workspace: directory, Files: sandboxtest.NewFiles(t, directory), Subprocesses: true}
}

func TestSubprocessCommands(t *testing.T) {
	for _, test := range []struct{ name, script, expected string }{
		{"script", `printf '#!/bin/sh\necho "$1"' > s; chmod +x s; ./s one | tr a-z A-Z`, "ONE"},
		{"process substitution", `diff <(echo a) <(echo a); echo b | cat /dev/stdin > /dev/stdout`, "b"},
		{"large here-document", "cat /dev/stdin <<EOF | wc -c\n$(seq 20000)\nEOF", "108894"},
		{"sed -i", `echo a > f; chmod 750 f; sed -i s/a/b/ f; cat f; stat -c %a f`, "b\n750"},
		{"umask", `umask 077; touch f; mkdir d; stat -c %a f d`, "600\n700"},
		{"links", `echo a > f; ln -s f l; ln -s $TMPDIR t; cp l t/g; cat t/g; ln -s /bin/echo e; ./e b; ln f h; ln -L l i; stat -c %h f`, "a\nb\n3"},
		{"FIFO", `mkfifo p; test -p p; (sleep 0.1; echo a > p) & cat p; rm p`, "a"},
		{"two FIFOs", `cd $TMPDIR; mkfifo in out; cat <in >out & exec 5>in 6<out; echo a >&5; read r <&6; echo $r`, "a"},
		{"timeout", `timeout 0.1 sleep 600 || echo $?`, "124"},
		{"SIGPIPE", `yes | head -1`, "y"},
		{"tar", `mkdir -p d/e; echo a > d/e/f; ln -s e/f d/l; touch -d 2001-02-03 d/e/f; tar cf t d; rm -r d; tar xf t; cat d/l; date -r d/e/f +%F`, "a\n2001-02-03"},
		{"capabilities", `grep -E '^Cap(Prm|Eff)' /proc/self/status | grep -cE '\s0+[02]$'`, "2"},
		{"forkserver", `python3 -c 'import multiprocessing as m; print(m.get_context("forkserver").Pool(2).map(abs, [-1, -2]))'`, "[1, 2]"},
	} {
		t.Run(test.name, func(t *testing.T) {
			t.Parallel()
			if actual := runGuest(t, newShellConfig(t, t.TempDir(), test.script)); actual != test.expected {
				t.Errorf("printed %q, expected %q", actual, test.expected)
			}
		})
	}
}

func TestSubprocessPool(t *testing.T) {
	for _, unconfined := range []bool{false, true} {
		config, _ := newConfig(t, t.TempDir(), `
import concurrent.futures, multiprocessing, pathlib
def write_square(n): return pathlib.Path(str(n)).write_text(str(n * n))
with multiprocessing.Pool(2) as pool: print(pool.map(write_square, [3, 4]), end=" ")
multiprocessing.set_start_method("fork")
with concurrent.futures.ProcessPoolExecutor(2) as pool: print(*pool.map(write_square, range(10, 30)))`)
		config.Subprocesses, config.Unconfined = true, unconfined
		if actual := runGuest(t, config); actual != "[1, 2]"+strings.Repeat(" 3", 20) {
			t.Errorf("unconfined is %v: printed %q", unconfined, actual)
		}
	}
}

// A process alternates the path between a granted file and a secret while the host handles the open.
func TestSubprocessPathRace(t *testing.T) {
	directory := t.TempDir()
	sandboxtest.WriteFiles(t, directory, ".env", "secret")
	config, _ := newConfig(t, directory, `
import ctypes, mmap, os, tempfile
libc = ctypes.CDLL(None)
with tempfile.TemporaryFile() as file:
    file.truncate(16)
    shared = mmap.mmap(file.fileno(), 16)
if (pid := os.fork()) == 0:
    while True:
        shared[:10] = b"/dev/zero\0"
        shared[:5] = b".env\0"
path, contents, attempt_count = (ctypes.c_char * 16).from_buffer(shared), set(), 0
while attempt_count < 5000 or len(contents) < 2:
    attempt_count += 1
    fd = libc.open(path, os.O_RDONLY)
    contents.add(os.read(fd, 6) if fd >= 0 else b"denied")
    libc.close(fd)
os.kill(pid, 9)
print(b"secret" in contents)`)
	config.Subprocesses = true
	if actual := runGuest(t, config); actual != "False" {
		t.Errorf("read the secret: %s", actual)
	}
	config.Unconfined = true
	config.Argv[2] = strings.Replace(config.Argv[2], "len(contents) < 2", `b"secret" not in contents`, 1)
	if actual := runGuest(t, config); actual != "True" {
		t.Errorf("the unconfined control read the secret: %s", actual)
	}
}

func TestSubprocessHiddenPath(t *testing.T) {
	granted := t.TempDir()
	sandboxtest.WriteFiles(t, granted, "public", "public\n", "hidden", "hidden\n")
	assertNoError(t, os.Symlink("hidden", granted+"/link"))
	config := newShellConfig(t, t.TempDir(), `cd `+granted+`; cat public hidden link ./hidden 2>/dev/null || true`)
	config.FilteredPaths, config.IsHidden = []string{granted}, func(path string) bool { return filepath.Base(path) == "hidden" }
	if actual := runGuest(t, config); actual != "public" {
		t.Errorf("printed %q", actual)
	}
}

func TestSubprocessesKilledOnExit(t *testing.T) {
	config := newShellConfig(t, t.TempDir(), `setsid sh -c 'sleep 600 & echo $! > pid'; cat pid; kill -SEGV $$`)
	p, wait := launchGuest(t, config)
	var pid int
	_, err := fmt.Sscan(wait(), &pid)
	assertNoError(t, err)
	if states := readThreadStates(pid); states != "" || p.ExitCode() != 139 {
		t.Errorf("the background process has the states %q, and the exit code is %d", states, p.ExitCode())
	}
}

// Each process forks and exits at once, so that no process ID stays valid long enough to be killed.
func TestSubprocessChainKilledOnClose(t *testing.T) {
	p, wait := launchGuest(t, Config{Subprocesses: true, Argv: pythonArgv(`
import contextlib, os, time
if os.fork(): time.sleep(600)
for i in range(20000):
    if i == 20: os.write(3, b"\n")
    with contextlib.suppress(OSError): os.setsid()
    if os.fork(): os._exit(0)
print("survived")`)})
	_, err := bufio.NewReader(p.Conn).ReadString('\n')
	assertNoError(t, errors.Join(err, p.Close()))
	if output := wait(); output != "" {
		t.Errorf("printed %q", output)
	}
}

func TestSubprocessLimits(t *testing.T) {
	for _, test := range []struct{ name, script, expected string }{
		{"processes", `for i in $(seq 12); do setsid sleep 600 & done; wait`, "10 processes"},
		{"memory", `for i in 1 2 3; do python3 -c 'import time; a = b"x" * (50 << 20); time.sleep(600)' & done; wait`, "96 MiB of memory"},
		{"shared memory", `head -c 2000000 /dev/urandom > /dev/shm/errand-test; sleep 600`, "1 MiB of temporary"},
	} {
		t.Run(test.name, func(t *testing.T) {
			t.Parallel()
			config := newShellConfig(t, t.TempDir(), test.script)
			config.Memory, config.limits = 96<<20, defaultLimits(true)
			config.limits.processes, config.limits.tempBytes = 10, 1<<20
			p, wait := launchGuest(t, config)
			if output := wait(); !errors.Is(p.Err(), ErrLimit) || !strings.Contains(p.Err().Error(), test.expected) {
				t.Errorf("exited with %v\n%s", p.Err(), output)
			}
		})
	}
}

func TestSubprocessActivityAndFreeze(t *testing.T) {
	p, _ := launchGuest(t, Config{Subprocesses: true, Argv: pythonArgv(`
import os, subprocess
for line in open(3, closefd=False): os.write(3, b"%d\n" % eval(line))`)})
	evaluate := func(expression string) (result int, hadActivity bool) {
		before := p.SubprocessActivity()
		_, err := fmt.Fprintln(p.Conn, expression)
		assertNoError(t, err)
		_, err = fmt.Fscanln(p.Conn, &result)
		assertNoError(t, err)
		return result, p.SubprocessActivity() != before
	}
	var pid int
	for _, step := range []struct {
		expression string
		expected   bool
	}{{"1", false}, {"os.system('true')", true}, {"1", false}, {"subprocess.Popen(['sleep', '600']).pid", true}} {
		var hadActivity bool
		if pid, hadActivity = evaluate(step.expression); hadActivity != step.expected {
			t.Errorf("%s: activity is %v", step.expression, hadActivity)
		}
	}
	assertNoError(t, p.Freeze())
	waitUntil(t, "the subprocess stops", func() bool { return readThreadStates(pid) == "T" })
	assertNoError(t, p.Thaw())
	waitUntil(t, "the subprocess resumes", func() bool { return readThreadStates(pid) == "S" })
}
