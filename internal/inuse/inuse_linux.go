package inuse

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// ForWriting reports whether file, which must be open for reading only, may be open for writing elsewhere.
func ForWriting(file *os.File) bool { return probeLease(file) != nil }

// HasWriter reports whether file, which must be open for reading only, is certainly open for writing elsewhere.
func HasWriter(file *os.File) bool {
	var stat unix.Statfs_t
	if !errors.Is(probeLease(file), unix.EAGAIN) || unix.Fstatfs(int(file.Fd()), &stat) != nil {
		return false
	}
	// These file systems also deny a lease that their server has not delegated.
	kind := uint32(stat.Type)
	return kind != unix.NFS_SUPER_MAGIC && kind != unix.CIFS_SUPER_MAGIC && kind != unix.SMB2_SUPER_MAGIC
}

// probeLease takes and releases a read lease, which the kernel denies with EAGAIN while the file is open for writing.
func probeLease(file *os.File) error {
	_, err := unix.FcntlInt(file.Fd(), unix.F_SETLEASE, unix.F_RDLCK)
	if err == nil {
		_, _ = unix.FcntlInt(file.Fd(), unix.F_SETLEASE, unix.F_UNLCK)
	}
	return err
}
