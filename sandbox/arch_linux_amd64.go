package sandbox

import "golang.org/x/sys/unix"

const auditArch = unix.AUDIT_ARCH_X86_64

var legacyLookupCalls = []uint32{unix.SYS_STAT, unix.SYS_LSTAT, unix.SYS_ACCESS, unix.SYS_READLINK}

// addLegacyRules adds the older calls that arm64 never had.
func (rs *rules) addLegacyRules(pathVerdict, metadataVerdict, ownerVerdict verdict) {
	rs.addOpen(pathVerdict, unix.SYS_OPEN, 1)
	rs.add(pathVerdict, unix.SYS_CREAT, unix.SYS_MKDIR, unix.SYS_RMDIR, unix.SYS_UNLINK, unix.SYS_RENAME, unix.SYS_LINK)
	rs.add(allow, unix.SYS_STAT, unix.SYS_LSTAT, unix.SYS_ACCESS, unix.SYS_READLINK, unix.SYS_GETDENTS,
		unix.SYS_SYMLINK, unix.SYS_DUP2, unix.SYS_PIPE, unix.SYS_POLL, unix.SYS_SELECT,
		unix.SYS_EPOLL_CREATE, unix.SYS_EPOLL_WAIT, unix.SYS_ALARM, unix.SYS_PAUSE, unix.SYS_TIME,
		unix.SYS_GETPGRP, unix.SYS_ARCH_PRCTL)
	// The C library implements utime, utimes and futimesat with utimensat.
	rs.add(metadataVerdict, unix.SYS_CHMOD)
	rs.addChown(ownerVerdict, unix.SYS_CHOWN, 1)
	rs.addChown(ownerVerdict, unix.SYS_LCHOWN, 1)
	rs.add(deny, unix.SYS_FORK, unix.SYS_VFORK, unix.SYS_MKNOD)
}

func (rs *rules) addLegacySubprocessRules() {
	rs.add(allow, unix.SYS_FORK, unix.SYS_VFORK)
	rs.add(notifyHost, unix.SYS_SYMLINK, unix.SYS_MKNOD)
}

// normalizeSyscall rewrites an older call as its equivalent among the *at calls.
func normalizeSyscall(call int32, a [6]uint64) (int32, [6]uint64) {
	const cwd = workingDirectoryFD
	switch call {
	case unix.SYS_OPEN:
		return unix.SYS_OPENAT, [6]uint64{cwd, a[0], a[1], a[2]}
	case unix.SYS_STAT:
		return unix.SYS_NEWFSTATAT, [6]uint64{cwd, a[0], a[1]}
	case unix.SYS_LSTAT:
		return unix.SYS_NEWFSTATAT, [6]uint64{cwd, a[0], a[1], unix.AT_SYMLINK_NOFOLLOW}
	case unix.SYS_ACCESS:
		return unix.SYS_FACCESSAT, [6]uint64{cwd, a[0], a[1]}
	case unix.SYS_READLINK:
		return unix.SYS_READLINKAT, [6]uint64{cwd, a[0], a[1], a[2]}
	case unix.SYS_CREAT:
		return unix.SYS_OPENAT, [6]uint64{cwd, a[0], unix.O_WRONLY | unix.O_CREAT | unix.O_TRUNC, a[1]}
	case unix.SYS_MKDIR:
		return unix.SYS_MKDIRAT, [6]uint64{cwd, a[0], a[1]}
	case unix.SYS_CHMOD:
		return unix.SYS_FCHMODAT, [6]uint64{cwd, a[0], a[1]}
	case unix.SYS_CHOWN:
		return unix.SYS_FCHOWNAT, [6]uint64{cwd, a[0], a[1], a[2]}
	case unix.SYS_LCHOWN:
		return unix.SYS_FCHOWNAT, [6]uint64{cwd, a[0], a[1], a[2], unix.AT_SYMLINK_NOFOLLOW}
	case unix.SYS_LINK:
		return unix.SYS_LINKAT, [6]uint64{cwd, a[0], cwd, a[1]}
	case unix.SYS_SYMLINK:
		return unix.SYS_SYMLINKAT, [6]uint64{a[0], cwd, a[1]}
	case unix.SYS_MKNOD:
		return unix.SYS_MKNODAT, [6]uint64{cwd, a[0], a[1]}
	case unix.SYS_RMDIR:
		return unix.SYS_UNLINKAT, [6]uint64{cwd, a[0], unix.AT_REMOVEDIR}
	case unix.SYS_UNLINK:
		return unix.SYS_UNLINKAT, [6]uint64{cwd, a[0]}
	case unix.SYS_RENAME:
		return unix.SYS_RENAMEAT, [6]uint64{cwd, a[0], cwd, a[1]}
	}
	return call, a
}
