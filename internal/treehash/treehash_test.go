package treehash

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

func TestWriteDetectsChanges(t *testing.T) {
	root, outside := t.TempDir(), t.TempDir()
	if err := errors.Join(os.Symlink(outside, filepath.Join(root, "link")), os.Symlink(root, filepath.Join(outside, "cycle"))); err != nil {
		t.Fatal(err)
	}
	largeContent, previous := strings.Repeat("x", maxFileBytes+1), ""
	for i, c := range []struct {
		name, content string
		isChanged     bool
	}{
		{"a/data.csv", "1", true}, {"a/data.csv", "1", false}, {"a/data.csv", "2", true}, {".env", "", true}, {"link/data.csv", "", true},
		{"large.db", largeContent, true}, {"large.db", largeContent, true},
		{".git/index", "", false}, {"__pycache__/a.pyc", "", false}, {"venv/pyvenv.cfg", "", false},
	} {
		path := filepath.Join(root, c.name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(c.content), 0o600), os.Chtimes(path, time.Time{}, time.Unix(int64(1e9+i), 0))); err != nil {
			t.Fatal(err)
		}
		var hashed strings.Builder
		if isComplete := Write(&hashed, root, nil); !isComplete || (hashed.String() != previous) != c.isChanged {
			t.Errorf("step %d, %s: complete %t; expected a change: %t", i, c.name, isComplete, c.isChanged)
		}
		previous = hashed.String()
	}
}

func TestEntryLimit(t *testing.T) {
	root := t.TempDir()
	if err := os.WriteFile(filepath.Join(root, "a"), nil, 0o600); err != nil {
		t.Fatal(err)
	}
	for entryCount, expected := range map[int]bool{MaxEntries - 1: true, MaxEntries: false} {
		var hashed strings.Builder
		w := walker{hash: &hashed, root: root, visitedDirectories: map[string]bool{}, entryCount: entryCount}
		if w.visitPath(root); (hashed.Len() > 0) != expected || (w.entryCount <= MaxEntries) != expected {
			t.Errorf("after %d entries: hashed %q, counted %d", entryCount, &hashed, w.entryCount)
		}
	}
}
