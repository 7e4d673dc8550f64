package workspacefs

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/errand/errand"
)

// maxLinkSearchEntries bounds the delay that a huge workspace adds to each task.
const maxLinkSearchEntries = 50_000

// A secretLinkCache holds the targets of the secrets that are symbolic links.
// An agent can neither create nor move such a link, so one search is valid for a task.
type secretLinkCache struct {
	mu           sync.Mutex
	searchedPath string
	lastSeq      int
	targets      []string
}

// listSecretLinkTargets returns the folded paths in the workspace that secrets link to.
func (d *Directory) listSecretLinkTargets() []string {
	cache := &d.journal.secretLinks
	cache.mu.Lock()
	defer cache.mu.Unlock()
	for _, event := range d.session.Events(cache.lastSeq) {
		if cache.lastSeq = event.Seq; event.Type == errand.EventTask && event.Place == "" {
			cache.searchedPath = ""
		}
	}
	if cache.searchedPath != d.realPath {
		cache.searchedPath, cache.targets = d.realPath, searchSecretLinks(d.realPath)
	}
	return cache.targets
}

// searchSecretLinks searches root breadth first.
func searchSecretLinks(root string) (targets []string) {
	type queued struct {
		dir      string
		isSecret bool
	}
	queue, remaining := []queued{{dir: root}}, maxLinkSearchEntries
	for ; len(queue) > 0 && remaining > 0; queue = queue[1:] {
		entries := readEntries(queue[0].dir, remaining)
		remaining -= len(entries)
		for _, entry := range entries {
			isLink := entry.Type()&fs.ModeSymlink != 0
			// A repository's hooks often link to ordinary scripts.
			if !isLink && (!entry.IsDir() || entry.Name() == ".git") {
				continue
			}
			name := filepath.Join(queue[0].dir, entry.Name())
			if isSecret := queue[0].isSecret || isSecretPath(FoldPath(name)); !isLink {
				queue = append(queue, queued{name, isSecret})
			} else if isSecret {
				targets = append(targets, traceLinks(name)...)
			}
		}
	}
	root = FoldPath(root)
	return slices.DeleteFunc(targets, func(target string) bool { return target == root || !IsWithin(target, root) })
}

// readEntries returns at most limit entries of a directory, and none if it cannot be read.
func readEntries(name string, limit int) []fs.DirEntry {
	dir, err := os.OpenFile(name, os.O_RDONLY|flagNonBlock|flagDirectory, 0)
	if err != nil {
		return nil
	}
	defer dir.Close()
	entries, _ := dir.ReadDir(limit)
	return entries
}
