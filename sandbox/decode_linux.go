//go:build amd64 || arm64

package sandbox

import (
	"bytes"
	"encoding/binary"
	"os"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// workingDirectoryFD is AT_FDCWD as a system call's argument.
const workingDirectoryFD = 1<<32 + unix.AT_FDCWD

// decodeRequest decodes the system call. An error is the call's result.
func (n *notification) decodeRequest(hasSubprocesses bool) (r request, err error) {
	call, args := normalizeSyscall(n.call, n.args)
	directoryFD, pathAddress := args[0], args[1]
	var atFlags uint64
	switch call {
	case unix.SYS_OPENAT:
		r.operation, r.flags, r.mode = opOpen, int(uint32(args[2])), uint32(args[3])
	case unix.SYS_MKDIRAT:
		r.operation, r.mode = opMkdir, uint32(args[2])
	case unix.SYS_UNLINKAT:
		if r.operation = opUnlink; args[2]&unix.AT_REMOVEDIR != 0 {
			r.operation = opRmdir
		}
	case unix.SYS_RENAMEAT2:
		if uint32(args[4])&^unix.RENAME_NOREPLACE != 0 {
			return r, unix.EINVAL // as from a file system that does not support the flag
		}
		r.noReplace = uint32(args[4]) != 0
		fallthrough
	case unix.SYS_RENAMEAT:
		r.operation = opRename
		r.newPath, err = n.readPath(args[2], args[3], 0)
	case unix.SYS_LINKAT:
		if r.operation = opLink; args[4]&unix.AT_SYMLINK_FOLLOW == 0 {
			r.flags = unix.O_NOFOLLOW
		}
		r.newPath, err = n.readPath(args[2], args[3], 0)
	case unix.SYS_SYMLINKAT:
		r.operation, directoryFD, pathAddress = opSymlink, args[1], args[2]
		r.linkTarget, err = readString(int(n.threadID), args[0])
	case unix.SYS_MKNODAT:
		r.operation, r.mode = opMknod, uint32(args[2])
	case unix.SYS_TRUNCATE:
		r.operation, r.length, directoryFD, pathAddress = opTruncate, int64(args[1]), workingDirectoryFD, args[0]
	case unix.SYS_EXECVE:
		r.operation, directoryFD, pathAddress = opExec, workingDirectoryFD, args[0]
	case unix.SYS_EXECVEAT:
		r.operation, atFlags = opExec, args[4]
	case unix.SYS_FCHMOD:
		r.operation, r.mode, pathAddress, atFlags = opChmod, uint32(args[1]), 0, unix.AT_EMPTY_PATH
	case unix.SYS_FCHMODAT2:
		atFlags = args[3]
		fallthrough
	case unix.SYS_FCHMODAT:
		r.operation, r.mode = opChmod, uint32(args[2])
	case unix.SYS_FCHOWN: // the file may have no path
		path := "/proc/self/fd/" + strconv.Itoa(int(int32(args[0])))
		return request{operation: opChown, path: path, user: uint32(args[1]), group: uint32(args[2]), threadID: int(n.threadID)}, nil
	case unix.SYS_FCHOWNAT:
		r.operation, r.user, r.group, atFlags = opChown, uint32(args[2]), uint32(args[3]), args[4]
	case unix.SYS_UTIMENSAT:
		if r.operation, atFlags = opUtime, args[3]; pathAddress == 0 {
			atFlags = unix.AT_EMPTY_PATH
		}
		r.times, err = n.readTimes(args[2])
	default:
		return r, unix.ENOSYS
	}
	if err != nil {
		return r, err
	}
	if atFlags&unix.AT_SYMLINK_NOFOLLOW != 0 {
		r.flags |= unix.O_NOFOLLOW
	}
	if hasSubprocesses || r.operation == opChmod { // the C library implements lchmod through /proc/self/fd
		r.threadID = int(n.threadID)
	}
	if r.operation == opMkdir || r.operation == opMknod || r.operation == opOpen && r.flags&unix.O_CREAT != 0 {
		r.mode &^= readUmask(int(n.threadID))
	}
	r.path, err = n.readPath(directoryFD, pathAddress, atFlags)
	return r, err
}

// readPath reads a path from the guest's memory and makes it absolute.
func (n *notification) readPath(directoryFD, address, atFlags uint64) (path string, err error) {
	allowsEmpty := atFlags&unix.AT_EMPTY_PATH != 0
	if address != 0 || !allowsEmpty {
		if path, err = readString(int(n.threadID), address); err != nil || strings.HasPrefix(path, "/") {
			return path, err
		}
	}
	if path == "" && !allowsEmpty {
		return "", unix.ENOENT
	}
	link := "cwd"
	if fd := int(int32(directoryFD)); fd != unix.AT_FDCWD {
		link = "fd/" + strconv.Itoa(fd)
	}
	base, err := os.Readlink(procPath(int(n.threadID), link))
	switch {
	case err != nil:
		return "", unix.EBADF
	case !strings.HasPrefix(base, "/"): // a pipe or a socket
		return "", unix.ENOTDIR
	case path == "":
		return base, nil
	}
	return base + "/" + path, nil
}

// readTimes reads the times argument of utimensat.
func (n *notification) readTimes(address uint64) (times [2]time.Time, err error) {
	specs := [2]unix.Timespec{{Nsec: unix.UTIME_NOW}, {Nsec: unix.UTIME_NOW}}
	if address != 0 {
		buffer := make([]byte, binary.Size(specs))
		if !readMemory(int(n.threadID), address, buffer) {
			return times, unix.EFAULT
		}
		_, _ = binary.Decode(buffer, binary.NativeEndian, &specs) // buffer has the size of specs
	}
	for i, spec := range specs {
		switch spec.Nsec {
		case unix.UTIME_OMIT:
		case unix.UTIME_NOW:
			times[i] = time.Now()
		default:
			times[i] = time.Unix(spec.Unix())
		}
	}
	return times, nil
}

func readString(threadID int, address uint64) (string, error) {
	// An aligned chunk never extends into a page that may be unmapped.
	const chunkSize = 512
	var text []byte
	for len(text) < maxPath {
		chunk := make([]byte, chunkSize-address%chunkSize)
		if !readMemory(threadID, address, chunk) {
			return "", unix.EFAULT
		}
		if end := bytes.IndexByte(chunk, 0); end >= 0 {
			return string(append(text, chunk[:end]...)), nil
		}
		text = append(text, chunk...)
		address += uint64(len(chunk))
	}
	return "", unix.ENAMETOOLONG
}

func readMemory(threadID int, address uint64, buffer []byte) bool {
	local := []unix.Iovec{{Base: &buffer[0], Len: uint64(len(buffer))}}
	n, err := unix.ProcessVMReadv(threadID, local, []unix.RemoteIovec{{Base: uintptr(address), Len: len(buffer)}}, 0)
	return err == nil && n == len(buffer)
}

// readUmask returns a thread's umask, which is in the second line of its status. It runs for each file that is created.
func readUmask(threadID int) uint32 {
	fd, err := unix.Open(procPath(threadID, "status"), unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return 0 // the thread has exited
	}
	defer unix.Close(fd)
	var status [256]byte
	n, _ := unix.Read(fd, status[:])
	_, rest, _ := bytes.Cut(status[:max(n, 0)], []byte("\nUmask:\t"))
	digits, _, _ := bytes.Cut(rest, []byte("\n"))
	umask, _ := strconv.ParseUint(string(digits), 8, 32)
	return uint32(umask)
}
