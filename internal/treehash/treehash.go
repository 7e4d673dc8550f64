// Package treehash hashes files and directory trees within fixed limits, to detect that they have changed.
package treehash

import (
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// MaxEntries bounds the directory entries that one call of [Write] visits.
const MaxEntries = 20_000

// Beyond these limits, a file is identified by its size and modification time instead of its content.
const (
	maxFileBytes  = 1 << 20
	maxTotalBytes = 32 << 20
)

// Write writes to hash the path and content of root, if it is a regular file, or else of the files in its tree for which include,
// unless it is nil, returns true. It follows symbolic links, and skips what is unreadable and each [IsDependencyDirectory].
// It reports false if the tree has over MaxEntries entries.
func Write(hash io.Writer, root string, include func(path string, info fs.FileInfo) bool) (isComplete bool) {
	w := walker{hash: hash, root: root, include: include, visitedDirectories: map[string]bool{}}
	w.visitPath(root)
	return w.entryCount <= MaxEntries
}

// IsDependencyDirectory reports whether path is a hidden directory, or one of installed packages or bytecode.
func IsDependencyDirectory(path string) bool {
	if name := filepath.Base(path); strings.HasPrefix(name, ".") || name == "node_modules" || name == "__pycache__" {
		return true
	}
	_, err := os.Stat(filepath.Join(path, "pyvenv.cfg"))
	return err == nil
}

type walker struct {
	hash               io.Writer
	root               string
	include            func(path string, info fs.FileInfo) bool
	visitedDirectories map[string]bool // by resolved path, since links can form a cycle
	entryCount         int
	byteCount          int64
}

func (w *walker) visitPath(path string) {
	switch info, err := os.Stat(path); {
	case err != nil:
	case info.IsDir() && (path == w.root || !IsDependencyDirectory(path)):
		w.visitDirectory(path)
	case info.Mode().IsRegular() && (w.include == nil || w.include(path, info)):
		w.hashFile(path, info)
	}
}

func (w *walker) visitDirectory(path string) {
	resolved, err := filepath.EvalSymlinks(path)
	if err != nil || w.visitedDirectories[resolved] {
		return
	}
	w.visitedDirectories[resolved] = true
	entries, _ := os.ReadDir(path) // a tool cannot read an unreadable directory either
	for _, entry := range entries {
		if w.entryCount++; w.entryCount > MaxEntries {
			return
		}
		w.visitPath(filepath.Join(path, entry.Name()))
	}
}

func (w *walker) hashFile(path string, info fs.FileInfo) {
	fmt.Fprintln(w.hash, path, info.Size())
	if info.Size() > min(maxFileBytes, maxTotalBytes-w.byteCount) {
		fmt.Fprintln(w.hash, info.ModTime().UnixNano())
	} else if file, err := os.Open(path); err == nil {
		defer file.Close()
		copied, _ := io.CopyN(w.hash, file, info.Size()) // a short read changes the hash
		w.byteCount += copied
	}
}
