// Package sandboxtest has the fixtures that the tests of the sandbox and of its launcher share.
package sandboxtest

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/errand/errand/internal/pathutil"
)

// RunTests runs the tests with an empty cache directory, and fails if they leak a goroutine.
func RunTests(m *testing.M) {
	cacheDirectory, err := os.MkdirTemp("", "errand-test-cache")
	if err != nil {
		panic(err)
	}
	_ = os.Setenv("XDG_CACHE_HOME", cacheDirectory)
	goleak.VerifyTestMain(m, goleak.Cleanup(func(status int) {
		_ = os.RemoveAll(cacheDirectory)
		os.Exit(status)
	}))
}

// WriteFiles creates files under directory from pairs of name and content.
func WriteFiles(t testing.TB, directory string, pairs ...string) {
	t.Helper()
	for pair := range slices.Chunk(pairs, 2) {
		path := filepath.Join(directory, pair[0])
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(pair[1]), 0o644); err != nil {
			t.Fatal(err)
		}
	}
}

// Files implements sandbox.Files for a directory. It denies access to files named .env, and records every call.
type Files struct {
	// BeforeCall, if set, runs at the start of each call.
	BeforeCall func()

	root  *os.Root
	mutex sync.Mutex
	calls []string
}

// NewFiles returns a Files that serves directory until the test ends.
func NewFiles(t testing.TB, directory string) *Files {
	t.Helper()
	root, err := os.OpenRoot(directory)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = root.Close() })
	return &Files{root: root}
}

// Calls returns the calls so far, each as an operation and its names.
func (f *Files) Calls() []string {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	return slices.Clone(f.calls)
}

func (f *Files) runOperation(operation string, execute func() error, names ...string) error {
	f.mutex.Lock()
	f.calls = append(f.calls, operation+" "+strings.Join(names, " "))
	f.mutex.Unlock()
	if f.BeforeCall != nil {
		f.BeforeCall()
	}
	for _, name := range names {
		if filepath.Base(pathutil.Resolve(filepath.Join(f.root.Name(), name))) == ".env" {
			return fmt.Errorf("%s is a secret", name)
		}
	}
	return execute()
}

// Open implements sandbox.Files.
func (f *Files) Open(name string, flag int, perm fs.FileMode) (file *os.File, err error) {
	operation := map[bool]string{true: "read", false: "write"}[flag == os.O_RDONLY]
	err = f.runOperation(operation, func() (err error) {
		file, err = f.root.OpenFile(name, flag, perm)
		return err
	}, name)
	return file, err
}

// Mkdir implements sandbox.Files.
func (f *Files) Mkdir(name string, perm fs.FileMode) error {
	return f.runOperation("mkdir", func() error { return f.root.Mkdir(name, perm) }, name)
}

// Remove implements sandbox.Files.
func (f *Files) Remove(name string, isDirectory bool) error {
	operation := map[bool]string{true: "rmdir", false: "unlink"}[isDirectory]
	return f.runOperation(operation, func() error { return f.root.Remove(name) }, name)
}

// Rename implements sandbox.Files.
func (f *Files) Rename(oldName, newName string, replace bool) error {
	operation := map[bool]string{true: "replace", false: "rename"}[replace]
	return f.runOperation(operation, func() error { return f.root.Rename(oldName, newName) }, oldName, newName)
}

// Symlink implements sandbox.LinkFiles.
func (f *Files) Symlink(target, name string) error {
	return f.runOperation("symlink", func() error { return f.root.Symlink(target, name) }, name)
}

// Link implements sandbox.LinkFiles.
func (f *Files) Link(oldName, newName string) error {
	return f.runOperation("link", func() error { return f.root.Link(oldName, newName) }, oldName, newName)
}

// Chmod implements sandbox.Files.
func (f *Files) Chmod(name string, mode fs.FileMode) error {
	return f.runOperation("chmod", func() error { return f.root.Chmod(name, mode) }, name)
}

// Chtimes implements sandbox.Files.
func (f *Files) Chtimes(name string, accessTime, modificationTime time.Time) error {
	return f.runOperation("utime", func() error { return f.root.Chtimes(name, accessTime, modificationTime) }, name)
}
