//go:build darwin || (linux && (amd64 || arm64))

package sandbox

import (
	"errors"
	"io/fs"
	"math"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

const maxPath = 4096

// An operation is the kind of a request. The values are those of the control socket's protocol.
type operation string

const (
	opOpen     operation = "open"
	opMkdir    operation = "mkdir"
	opRmdir    operation = "rmdir"
	opUnlink   operation = "unlink"
	opRename   operation = "rename"
	opChmod    operation = "chmod"
	opUtime    operation = "utime"
	opResource operation = "resource"

	// These are only intercepted, never forwarded.
	opLink     operation = "link"
	opSymlink  operation = "symlink"
	opMknod    operation = "mknod"
	opTruncate operation = "truncate"
	opExec     operation = "exec"
	opChown    operation = "chown"
)

// unchangedID is -1 as a user or group ID of a chown.
const unchangedID = math.MaxUint32

// A request is a file operation of the guest: an intercepted system call, or one that the launcher forwarded.
type request struct {
	operation     operation
	path, newPath string // absolute, and otherwise as the guest wrote them
	flags         int    // of open; O_NOFOLLOW also applies to the other operations that follow links
	mode          uint32
	linkTarget    string       // of a symbolic link
	length        int64        // of a truncate
	user, group   uint32       // of a chown
	noReplace     bool         // a rename fails if newPath exists
	times         [2]time.Time // access and modification; zero leaves one unchanged
	threadID      int          // what /proc/self refers to; zero leaves paths under /proc unresolved
}

func (r request) isReadOnlyOpen() bool {
	return r.operation == opOpen && r.flags&(unix.O_ACCMODE|unix.O_CREAT|unix.O_TRUNC) == unix.O_RDONLY
}

// opensFileForReading reports whether r is an open that Landlock would allow on any file that may be executed.
func (r request) opensFileForReading() bool {
	return r.operation == opOpen && r.flags&(unix.O_ACCMODE|unix.O_DIRECTORY|openPathOnly) == unix.O_RDONLY
}

// followsLastLink reports whether r applies to the target of a symbolic link at r.path.
func (r request) followsLastLink() bool {
	return (r.operation == opOpen || r.operation == opTruncate || r.operation == opLink) && r.flags&(unix.O_NOFOLLOW|unix.O_EXCL) == 0
}

func (r request) permissions() fs.FileMode { return fs.FileMode(r.mode) & fs.ModePerm }

// An action executes a request. Only an open returns a file.
type action func() (*os.File, error)

// returnError returns an action that does nothing and returns err, which may be nil.
func returnError(err error) action { return func() (*os.File, error) { return nil, err } }

func toErrno(err error) unix.Errno {
	if code, ok := errors.AsType[unix.Errno](err); ok && code > 0 && code < statusNotServed && code != unix.EINTR {
		return code
	}
	switch {
	case err == nil:
		return 0
	case errors.Is(err, fs.ErrNotExist):
		return unix.ENOENT
	case errors.Is(err, fs.ErrExist):
		return unix.EEXIST
	default:
		return unix.EACCES
	}
}
