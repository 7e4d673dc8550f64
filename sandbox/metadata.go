//go:build darwin || (linux && (amd64 || arm64))

package sandbox

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/errand/errand/internal/pathutil"
)

// deletedSuffix ends the target of /proc/PID/fd/N if the file has been unlinked.
const deletedSuffix = " (deleted)"

// routeMetadata returns the action for a chmod or utime request. Landlock does not restrict these calls,
// so it never returns nil.
func (w *router) routeMetadata(r request) action {
	path := w.resolvePath(r, r.path, r.flags&unix.O_NOFOLLOW == 0, false)
	name, inWorkspace := w.workspaceName(path)
	writableRoot, writableName := w.splitWritablePath(path)
	info, err := os.Lstat(w.locate(path))
	switch {
	case err != nil && strings.HasSuffix(path, deletedSuffix):
		return returnError(nil)
	case err != nil:
		return returnError(err)
	case writableRoot == "" && (!inWorkspace || w.isProtected(path)):
		return returnError(unix.EPERM)
	case info.Mode().Type() == fs.ModeSymlink && r.flags&unix.O_NOFOLLOW != 0:
		if r.operation == opChmod {
			return returnError(unix.EOPNOTSUPP)
		}
		return returnError(nil) // the timestamps of a symbolic link are not set
	case writableRoot == "":
		return func() (*os.File, error) { return nil, applyMetadata(w.files, name, r) }
	}
	if writableName == "." {
		r.mode |= 0o700 // the watchdog must be able to list it
	}
	return w.routeToWritableRoot(path, func(root *os.Root, name string) error { return applyMetadata(root, name, r) })
}

// checkOwner returns the result of a chown request. The guest changes no owner, so it succeeds only if the file has the requested one.
func (w *router) checkOwner(r request) error {
	stat, followLast := os.Lstat, r.flags&unix.O_NOFOLLOW == 0
	if followLast {
		stat = os.Stat // resolvePath leaves the link of a descriptor whose file has no path
	}
	info, err := stat(w.locate(w.resolvePath(r, r.path, followLast, true)))
	if err != nil {
		return err
	}
	if owner := info.Sys().(*syscall.Stat_t); r.user != unchangedID && r.user != owner.Uid || r.group != unchangedID && r.group != owner.Gid {
		return unix.EPERM
	}
	return nil
}

// routeToWritableRoot returns an action that calls apply with the write grant that contains path.
func (w *router) routeToWritableRoot(path string, apply func(root *os.Root, name string) error) action {
	directory, name := w.splitWritablePath(path)
	if directory == "" {
		return returnError(unix.EACCES)
	}
	return func() (*os.File, error) {
		root, err := os.OpenRoot(directory)
		if err != nil {
			return nil, err
		}
		defer func() { _ = root.Close() }()
		return nil, apply(root, name)
	}
}

// metadataSetter is implemented by [Files] and [os.Root].
type metadataSetter interface {
	Chmod(name string, mode fs.FileMode) error
	Chtimes(name string, accessTime, modificationTime time.Time) error
}

func applyMetadata(target metadataSetter, name string, r request) error {
	if r.operation == opChmod {
		return target.Chmod(name, r.permissions())
	}
	return target.Chtimes(name, r.times[0], r.times[1])
}

// splitWritablePath returns the write grant that contains path and the path relative to it, or two empty strings.
func (w *router) splitWritablePath(path string) (root, name string) {
	for _, root := range append([]string{w.sharedMemoryPath}, w.grants.write...) {
		if pathutil.IsWithin(path, root) {
			name, _ := filepath.Rel(root, path) // both are absolute
			return root, name
		}
	}
	return "", ""
}
