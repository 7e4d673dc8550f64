//go:build darwin || (linux && (amd64 || arm64))

package sandbox

import (
	"bufio"
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/errand/errand/internal/pathutil"
	"github.com/errand/errand/internal/sandboxtest"
)

func TestEnvironment(t *testing.T) {
	t.Setenv("SOME_API_KEY", "secret")
	for _, unconfined := range []bool{false, true} {
		config := Config{Unconfined: unconfined, Env: []string{"PYTHONHASHSEED=7"}, Argv: pythonArgv(`
import os, sys
print(__name__, "SOME_API_KEY" in os.environ, repr(sys.stdin.read()), "" in sys.path, "\\ \"中文\"", hash("a"))`)}
		actual := runGuest(t, config)
		if !strings.HasPrefix(actual, `__main__ False '' False \ "中文"`) || actual != runGuest(t, config) {
			t.Errorf("printed %q, or another hash the second time", actual)
		}
	}
}

func TestInterrupt(t *testing.T) {
	p, wait := launchGuest(t, Config{Argv: pythonArgv(`
import os
try:
    os.write(3, b"\n")
    while True: pass
except KeyboardInterrupt:
    raise SystemExit(7)`)})
	_, err := bufio.NewReader(p.Conn).ReadString('\n')
	assertNoError(t, errors.Join(err, p.Err(), p.Interrupt()))
	if out := wait(); p.Err().Error() != "exit status 7" {
		t.Errorf("%v\n%s", p.Err(), out)
	}
}

func TestCloseDuringFilesCall(t *testing.T) {
	runInBothModes(t, func(t *testing.T, noNotify bool) {
		config, files := newConfig(t, t.TempDir(), `
import os
unlistable = os.environ["TMPDIR"] + "/unlistable"
os.mkdir(unlistable, 0o300)
open(unlistable + "/file", "w").close()
open("missing")`)
		config.NoNotify = noNotify
		entered, release := make(chan bool), make(chan bool)
		defer close(release)
		files.BeforeCall = func() { entered <- true; <-release }
		p, _ := launchGuest(t, config)
		<-entered
		assertNoError(t, p.Close())
		if _, err := os.Stat(p.private.path); err == nil || !errors.Is(p.Err(), errClosed) {
			t.Errorf("temporary directory: %v; process: %v", err, p.Err())
		}
	})
}

func TestStartCanceled(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := StartWithLauncher(ctx, t, Config{Argv: pythonArgv("")}); !errors.Is(err, context.Canceled) {
		t.Errorf("actual %v", err)
	}
}

func TestRemoveAbandonedDirectories(t *testing.T) {
	parent := t.TempDir()
	t.Setenv("TMPDIR", parent)
	live, err := newPrivateDirectory()
	assertNoError(t, err)
	defer func() { assertNoError(t, live.remove()) }()
	dead, err := newPrivateDirectory()
	assertNoError(t, err)
	assertNoError(t, dead.lock.Close())
	sandboxtest.WriteFiles(t, parent, privatePrefix+"notes/file", "a user's")
	users := filepath.Join(pathutil.Resolve(parent), privatePrefix+"notes")
	for _, path := range []string{live.path, dead.path, users} {
		assertNoError(t, os.Chtimes(path, time.Time{}, time.Now().Add(-time.Hour)))
	}
	removeAbandonedDirectories(parent)
	if left, _ := filepath.Glob(pathutil.Resolve(parent) + "/*"); !slices.Equal(left, []string{live.path, users}) {
		t.Errorf("left %q", left)
	}
}

func TestSeatbeltPathParameters(t *testing.T) {
	const odd = `/work/")) (allow default) ;`
	args := buildSeatbeltArgs(&grants{read: []string{"/python/lib"}, list: []string{odd}, write: []string{"/temp"}}, []string{"/python/bin/python"})
	profile := args[len(args)-1]
	if strings.Contains(profile, "allow default") || !slices.Contains(args, "P2="+odd) ||
		!strings.Contains(profile, `(subpath (param "P2")) (vnode-type DIRECTORY)`) ||
		strings.Count(profile, "(") != strings.Count(profile, ")") {
		t.Errorf("%q", args)
	}
}
