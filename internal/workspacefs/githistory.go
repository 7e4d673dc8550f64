package workspacefs

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io/fs"
	"iter"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"

	"github.com/errand/errand"
	"github.com/errand/errand/internal/gitfile"
)

// historyTool names the nested call that asks whether processes may read the objects of a repository that has tracked a secret.
const historyTool = "read_git_history"

// eventHistoryApproved is logged when that call is approved. It holds for the rest of the session.
const eventHistoryApproved errand.EventType = "git_objects_approved"

// historyArguments are the same for every object, so that one denial covers them all.
var historyArguments = json.RawMessage(`{"path":".git/objects","python":"read"}`)

// A TrackedLister yields each path that the repository in workspace has ever tracked. It runs git in a sandbox that files serves.
type TrackedLister func(ctx context.Context, workspace string, files Handler) iter.Seq2[string, error]

// A historyCheck is the result of searching the repository's history for secrets, for one block or command.
type historyCheck struct {
	mu         sync.Mutex
	isReadable bool // changed with both mu and the journal's lock
	reason     string
}

// A historyCache holds the result of the session's last search, for the repository state in fingerprint.
type historyCache struct {
	mu                  sync.Mutex
	fingerprint, reason string
}

// findHistoryReason returns why op, an operation on the repository, needs approval to reveal the content of tracked files, or "".
func (a *Access) findHistoryReason(ctx context.Context, op Operation) string {
	var directory *Directory
	_ = a.update(ctx, func(d *Directory) error {
		if a.ListTracked != nil && op.IsRead() && !a.history.isReadable && !a.Stage.Covers(op.Path) && d.classifyGitFile(op.Path) == gitfile.Content {
			if kind, _ := d.StatKind(op.Path); kind != KindNone {
				directory = d
			}
		}
		return nil
	})
	if directory == nil {
		return ""
	}
	check := &a.history
	check.mu.Lock()
	defer check.mu.Unlock()
	if slices.ContainsFunc(directory.session.Events(0), func(e errand.Event) bool { return e.Type == eventHistoryApproved }) {
		check.reason = ""
	} else if check.reason == "" {
		check.reason = a.searchHistory(ctx, &directory.journal.history)
	}
	_ = a.update(ctx, func(*Directory) error {
		check.isReadable = check.reason == ""
		return nil
	})
	return check.reason
}

func (a *Access) searchHistory(ctx context.Context, cache *historyCache) (reason string) {
	cache.mu.Lock()
	defer cache.mu.Unlock()
	d, err := a.fsys.Open(ctx)
	if err == nil {
		defer d.Close()
		fingerprint := fingerprintRepository(d.absolutePath(gitDirectory))
		if cache.fingerprint == fingerprint {
			return cache.reason
		}
		var name string
		if name, err = a.findTrackedSecret(ctx, d); name != "" {
			reason = fmt.Sprintf("The repository has tracked the secret file %q, so a command that reads its history can see that file.", name)
		}
		if err == nil {
			cache.fingerprint, cache.reason = fingerprint, reason
			return reason
		}
	}
	return fmt.Sprintf("The repository's history could not be checked for secret files (%v).", err)
}

// findTrackedSecret returns the path of a secret file that the repository has ever tracked, or "".
func (a *Access) findTrackedSecret(ctx context.Context, d *Directory) (string, error) {
	files := func(op Operation) (*os.File, error) {
		if !op.IsRead() || !op.isInGit() {
			return nil, syscall.EACCES
		}
		d.journal.mu.Lock()
		defer d.journal.mu.Unlock()
		return d.openGitFile(op.Path)
	}
	checked := map[string]bool{".": true, "/": true}
	for name, err := range a.ListTracked(ctx, d.realPath, files) {
		if err != nil {
			return "", err
		}
		for prefix := name; !checked[prefix]; prefix = path.Dir(prefix) {
			if checked[prefix] = true; d.IsSecret(prefix) {
				return name, nil
			}
		}
	}
	return d.findAddedSecret(), nil
}

// findAddedSecret returns a secret file whose content is a loose object, as after git add and git reset, or "".
func (d *Directory) findAddedSecret() string {
	type queued struct {
		rel      string
		isSecret bool
	}
	index, _ := d.readGitFile(gitDirectory + "/index") // a new repository has none
	remaining := maxLinkSearchEntries
	for queue := []queued{{rel: "."}}; len(queue) > 0 && remaining > 0; queue = queue[1:] {
		entries, _ := d.ReadDir(queue[0].rel, remaining)
		remaining -= len(entries)
		for _, entry := range entries {
			rel := path.Join(queue[0].rel, entry.Name())
			switch isSecret := queue[0].isSecret || d.IsSecret(rel); {
			case entry.Name() == gitDirectory:
			case entry.IsDir():
				queue = append(queue, queued{rel, isSecret})
			case isSecret && d.isUnindexedObject(rel, index):
				return rel
			}
		}
	}
	return ""
}

// isUnindexedObject reports whether the content of rel is a loose object. One that index names is that of an ordinary file too,
// as when .env is a copy of .env.example.
func (d *Directory) isUnindexedObject(rel string, index []byte) bool {
	content, _ := d.readGitFile(rel)
	return len(content) > 0 && slices.ContainsFunc(gitfile.HashBlob(content), func(id []byte) bool {
		kind, _ := d.StatKind(fmt.Sprintf("%s/objects/%x/%x", gitDirectory, id[:1], id[1:]))
		return kind == KindFile && !bytes.Contains(index, id)
	})
}

// fingerprintRepository changes when an object is added to the repository or a submodule, or the index is replaced.
func fingerprintRepository(directory string) string {
	var fingerprint strings.Builder
	_ = filepath.WalkDir(directory, func(name string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.IsDir() {
			return nil
		}
		if info, err := entry.Info(); err == nil {
			fmt.Fprintln(&fingerprint, name, info.ModTime().UnixNano())
		}
		if filepath.Base(filepath.Dir(name)) == "objects" { // its own timestamp covers its files
			return fs.SkipDir
		}
		return nil
	})
	return fingerprint.String()
}
