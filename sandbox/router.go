//go:build darwin || (linux && (amd64 || arm64))

package sandbox

import (
	"crypto/rand"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/errand/errand/internal/pathutil"
)

// A router decides which requests go to Files.
//
// Leaving a request to the kernel is safe, since the kernel allows no change in the workspace, and the listener never
// leaves it a read that it would allow there. A path that changes during these checks therefore gains the guest no access.
type router struct {
	workspace        string
	files            Files
	tryOpen          func(name string) (*os.File, error)
	overlay          Overlay
	grants           *grants
	privatePaths     []string // served by the kernel even if they are in the workspace
	sharedMemoryPath string   // empty if /dev/shm is not redirected
	protectedPaths   []string // in lower case
	hasSubprocesses  bool
	isHidden         func(path string) bool
	maxFileBytes     int64
}

// newRouter protects the grants and config.ProtectedPaths from changes through the workspace. A directory moved to
// where a grant is, or will be at the next start, would become readable with its secrets.
func newRouter(config Config, grants *grants, private *privateDirectory) *router {
	w := &router{
		workspace: config.Workspace, files: config.Files, tryOpen: config.TryOpen, overlay: config.Overlay, grants: grants, privatePaths: append([]string{private.path}, grants.write...),
		hasSubprocesses: config.Subprocesses, isHidden: config.IsHidden, maxFileBytes: config.limits.fileBytes,
	}
	if !config.NoNotify {
		w.sharedMemoryPath = private.sharedMemoryPath()
	}
	paths := slices.Concat(grants.read, w.privatePaths)
	for _, path := range slices.Concat(grants.omitted, config.ProtectedPaths) {
		paths = append(paths, pathutil.Resolve(path))
	}
	for _, path := range paths {
		if path != w.workspace && pathutil.IsWithin(path, w.workspace) {
			w.protectedPaths = append(w.protectedPaths, strings.ToLower(path))
		}
	}
	return w
}

// route returns the action for r, or nil to leave r to the kernel.
func (w *router) route(r request) action {
	switch r.operation {
	case opChmod, opUtime:
		return w.routeMetadata(r)
	case opChown:
		return returnError(w.checkOwner(r))
	}
	if w.isSharedMemory(r.path) {
		return w.routeSharedMemory(r)
	}
	isRead := r.isReadOnlyOpen()
	if isRead && !strings.Contains(r.path, "..") && pathutil.IsWithinAny(r.path, w.grants.read) {
		return nil
	}
	path := w.resolvePath(r, r.path, r.followsLastLink(), false)
	name, inWorkspace := w.workspaceName(path)
	if inWorkspace && w.hasSubprocesses {
		// A link can lead from the workspace to a writable directory.
		if target := w.resolvePath(r, r.path, r.followsLastLink(), true); target == os.DevNull || pathutil.IsWithinAny(target, w.grants.write) {
			path, inWorkspace = target, false
		}
	}
	switch {
	case r.operation == opRename:
		return w.routeRename(path, w.resolvePath(r, r.newPath, false, false), !r.noReplace)
	case r.operation == opLink:
		return w.routeLink(w.resolvePath(r, r.path, r.followsLastLink(), true), w.resolvePath(r, r.newPath, false, false))
	case r.operation == opTruncate && !inWorkspace: // which early versions of Landlock do not restrict
		return w.routeToWritableRoot(path, func(root *os.Root, name string) error { return w.truncateFile(root.OpenFile, name, r.length) })
	case !inWorkspace || isRead && pathutil.IsWithinAny(path, w.grants.read):
		return nil
	case !isRead && w.isProtected(path):
		return returnError(unix.EACCES)
	case r.operation == opOpen:
		return w.routeOpen(r, path, name)
	}
	return func() (*os.File, error) { return nil, w.changeWorkspace(r, name) }
}

func (w *router) changeWorkspace(r request, name string) error {
	switch isRemoval := r.operation == opRmdir || r.operation == opUnlink; {
	case name == "." && isRemoval:
		return unix.EBUSY
	case name == ".":
		return unix.EEXIST
	case isRemoval:
		return w.files.Remove(name, r.operation == opRmdir)
	case r.operation == opMkdir:
		return w.files.Mkdir(name, r.permissions())
	case r.operation == opTruncate:
		return w.truncateFile(w.files.Open, name, r.length)
	}
	files, ok := w.files.(LinkFiles)
	switch {
	case ok && r.operation == opSymlink:
		return files.Symlink(r.linkTarget, name)
	case ok && r.operation == opMknod && r.mode&unix.S_IFMT == unix.S_IFIFO:
		// A FIFO in the workspace could connect the guest to an outside process, so the workspace gets a link to a private one.
		path := filepath.Join(w.grants.write[len(w.grants.write)-1], ".fifo-"+rand.Text())
		if err := unix.Mkfifo(path, uint32(r.permissions())); err != nil {
			return err
		}
		return files.Symlink(path, name)
	}
	return unix.EPERM
}

// truncateFile enforces the limit on file size, which applies to the guest and not to the host.
func (w *router) truncateFile(open func(string, int, fs.FileMode) (*os.File, error), name string, length int64) error {
	if length > w.maxFileBytes {
		return unix.EFBIG
	}
	file, err := open(name, os.O_RDWR, 0) // O_WRONLY would block on a FIFO
	if err != nil {
		return err
	}
	return errors.Join(file.Truncate(length), file.Close())
}

func (w *router) routeOpen(r request, path, name string) action {
	if r.flags&(unix.O_DIRECTORY|openPathOnly) != 0 || strings.HasSuffix(r.path, "/") {
		if r.flags&unix.O_ACCMODE != unix.O_RDONLY && r.flags&unix.O_DIRECTORY != 0 {
			return returnError(unix.EOPNOTSUPP) // O_TMPFILE: callers fall back to a named file
		}
		return nil
	}
	accessMode := r.flags & unix.O_ACCMODE
	if accessMode == unix.O_ACCMODE || accessMode == unix.O_RDONLY && r.flags&unix.O_TRUNC != 0 {
		return returnError(unix.EACCES)
	}
	if info, err := os.Lstat(w.locate(path)); err == nil {
		switch kind := info.Mode().Type(); {
		case kind == fs.ModeDir:
			return nil
		case kind == fs.ModeSymlink && r.flags&unix.O_NOFOLLOW != 0:
			return returnError(unix.ELOOP)
		case kind != fs.ModeSymlink && kind != 0:
			return returnError(unix.EACCES)
		}
	}
	return func() (*os.File, error) {
		const supportedFlags = unix.O_ACCMODE | unix.O_CREAT | unix.O_EXCL | unix.O_TRUNC | unix.O_APPEND
		file, err := w.files.Open(name, r.flags&supportedFlags, r.permissions())
		if err != nil {
			return nil, err
		}
		if info, err := file.Stat(); err != nil || !info.Mode().IsRegular() {
			_ = file.Close()
			return nil, unix.EACCES
		}
		return file, nil
	}
}

func (w *router) routeRename(oldPath, newPath string, replace bool) action {
	oldName, oldInWorkspace := w.workspaceName(oldPath)
	newName, newInWorkspace := w.workspaceName(newPath)
	switch {
	case !oldInWorkspace && !newInWorkspace:
		return nil
	case oldInWorkspace != newInWorkspace:
		return returnError(unix.EXDEV) // callers fall back to copying
	case oldName == "." || newName == ".":
		return returnError(unix.EBUSY)
	case w.isProtected(oldPath) || w.isProtected(newPath) || w.containsProtected(oldPath) || w.containsProtected(newPath):
		return returnError(unix.EACCES)
	}
	return func() (*os.File, error) { return nil, w.files.Rename(oldName, newName, replace) }
}

func (w *router) routeLink(oldPath, newPath string) action {
	oldName, oldInWorkspace := w.workspaceName(oldPath)
	newName, newInWorkspace := w.workspaceName(newPath)
	files, ok := w.files.(LinkFiles)
	switch {
	case !oldInWorkspace && !newInWorkspace:
		return nil
	case oldInWorkspace != newInWorkspace:
		return returnError(unix.EXDEV)
	case !ok || !w.hasSubprocesses || w.isProtected(oldPath) || w.isProtected(newPath):
		return returnError(unix.EPERM) // as from a file system without hard links
	}
	return func() (*os.File, error) { return nil, files.Link(oldName, newName) }
}

// workspaceName returns the name by which Files knows path, if Files serves it.
func (w *router) workspaceName(path string) (string, bool) {
	if !pathutil.IsWithin(path, w.workspace) || pathutil.IsWithinAny(path, w.privatePaths) {
		return "", false
	}
	name, err := filepath.Rel(w.workspace, path)
	return name, err == nil
}

func (w *router) getOverlayRoot() string {
	if w.overlay == nil {
		return ""
	}
	return w.overlay.Root()
}

// locate returns the path of the file that the guest sees at path: the overlay's, or path itself.
func (w *router) locate(path string) string {
	if root := w.getOverlayRoot(); root != "" {
		if name, ok := w.workspaceName(path); ok && w.overlay.Covers(name) {
			return filepath.Join(root, name)
		}
	}
	return path
}

// unalias maps a path in the overlay, as the kernel reports for the descriptor of a staged file, to that in the workspace.
func (w *router) unalias(path string) string {
	if root := w.getOverlayRoot(); root != "" && pathutil.IsWithin(path, root) {
		return w.workspace + path[len(root):]
	}
	return path
}

func (w *router) isProtected(path string) bool {
	return len(w.protectedPaths) > 0 && pathutil.IsWithinAny(canonicalizePath(path), w.protectedPaths)
}

func (w *router) containsProtected(path string) bool {
	return slices.ContainsFunc(w.protectedPaths, func(protected string) bool { return pathutil.IsWithin(protected, canonicalizePath(path)) })
}

// canonicalizePath maps all the names of a file, existing or not, to one string.
func canonicalizePath(path string) string { return strings.ToLower(pathutil.Resolve(path)) }

// resolvePath cleans path as the kernel would for the thread that made r, or returns "" if it cannot. Symbolic links in
// the workspace are left for Files to check, unless followAll is set or a later ".." depends on them.
func (w *router) resolvePath(r request, path string, followLast, followAll bool) string {
	if !filepath.IsAbs(path) || len(path) > 2*maxPath {
		return ""
	}
	resolved, path := "/", w.unalias(path)
	if w.workspace != "/" && pathutil.IsWithin(path, w.workspace) { // whose own path has no links
		resolved, path = w.workspace, path[len(w.workspace):]
	}
	remaining := strings.FieldsFunc(path, func(r rune) bool { return r == '/' })
	for linkCount := 0; len(remaining) > 0; {
		next := filepath.Join(resolved, remaining[0])
		remaining = remaining[1:]
		if next == "/proc" && r.threadID == 0 {
			return ""
		}
		if next == "/proc/self" || next == "/proc/thread-self" {
			resolved = "/proc/" + strconv.Itoa(r.threadID)
			continue
		}
		_, inWorkspace := w.workspaceName(resolved)
		if len(remaining) == 0 && !followLast || inWorkspace && !followAll && !slices.Contains(remaining, "..") {
			resolved = next
			continue
		}
		target, err := os.Readlink(w.locate(next))
		if errors.Is(err, unix.EINVAL) || err != nil && !slices.Contains(remaining, "..") {
			resolved = next
			continue
		}
		if linkCount++; err != nil || linkCount > 40 {
			return ""
		}
		if strings.HasPrefix(next, "/proc/") && (!filepath.IsAbs(target) || strings.HasSuffix(target, deletedSuffix)) {
			return filepath.Join(append([]string{next}, remaining...)...) // a descriptor of a file that has no path
		}
		if filepath.IsAbs(target) {
			resolved = "/"
		}
		remaining = append(strings.Split(w.unalias(target), "/"), remaining...)
	}
	return resolved
}
