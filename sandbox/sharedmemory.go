//go:build darwin || (linux && (amd64 || arm64))

package sandbox

import (
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/errand/errand/internal/pathutil"
)

// isSharedMemory reports whether path names a POSIX semaphore or shared memory object.
func (w *router) isSharedMemory(path string) bool {
	directory, name := filepath.Split(path)
	return w.sharedMemoryPath != "" && directory == "/dev/shm/" && filepath.IsLocal(name) && name != "." &&
		!pathutil.IsWithin(w.workspace, path) && !pathutil.IsWithin(w.sharedMemoryPath, path) && !pathutil.IsWithin(path, w.workspace)
}

// routeSharedMemory redirects r to a private directory, since the real /dev/shm is shared with other processes.
// Only the host can create entries in that directory, and only regular files.
func (w *router) routeSharedMemory(r request) action {
	path := filepath.Join(w.sharedMemoryPath, filepath.Base(r.path))
	return func() (*os.File, error) {
		switch {
		case r.operation == opOpen:
			return os.OpenFile(path, r.flags&(unix.O_ACCMODE|unix.O_CREAT|unix.O_EXCL|unix.O_TRUNC|unix.O_DIRECTORY), r.permissions())
		case r.operation == opUnlink:
			return nil, unix.Unlink(path)
		case r.operation == opLink && w.isSharedMemory(r.newPath):
			return nil, unix.Link(path, filepath.Join(w.sharedMemoryPath, filepath.Base(r.newPath)))
		}
		return nil, unix.EACCES
	}
}
