//go:build amd64 || arm64

package sandbox

import (
	"math"

	"golang.org/x/sys/unix"
)

const namespaceFlags = unix.CLONE_NEWNS | unix.CLONE_NEWCGROUP | unix.CLONE_NEWUTS | unix.CLONE_NEWIPC |
	unix.CLONE_NEWUSER | unix.CLONE_NEWPID | unix.CLONE_NEWNET

type rules []rule

func (rs *rules) add(v verdict, calls ...uint32) {
	for _, call := range calls {
		*rs = append(*rs, rule{call: call, verdict: v})
	}
}

func (rs *rules) addIf(v verdict, call uint32, conditions ...condition) {
	*rs = append(*rs, rule{call, conditions, v})
}

// allowOnly allows a call when an argument is one of the values.
func (rs *rules) allowOnly(call, arg uint32, values ...uint32) {
	for _, value := range values {
		rs.addIf(allow, call, condition{arg, math.MaxUint32, value})
	}
	rs.add(deny, call)
}

// addOpen denies the two kinds of open that Landlock, or its early versions, do
// not see as writing: access mode 3, and truncation in read-only mode.
func (rs *rules) addOpen(v verdict, call, flags uint32) {
	rs.addIf(deny, call, condition{flags, unix.O_ACCMODE, unix.O_ACCMODE})
	rs.addIf(deny, call, condition{flags, unix.O_ACCMODE | unix.O_TRUNC, unix.O_TRUNC})
	rs.addIf(allow, call, condition{flags, unix.O_ACCMODE | unix.O_DIRECTORY, unix.O_DIRECTORY})
	rs.add(v, call)
}

// addChown gives v to a call whose user and group IDs are the arguments from userArg. It never reaches the kernel, since
// Landlock does not restrict it. Without the host, which compares the IDs with the file's, it succeeds only if both are -1.
func (rs *rules) addChown(v verdict, call, userArg uint32) {
	if v != notifyHost {
		rs.addIf(fakeSuccess, call, condition{userArg, math.MaxUint32, unchangedID}, condition{userArg + 1, math.MaxUint32, unchangedID})
	}
	rs.add(v, call)
}

// buildSubprocessPolicy returns the rules that precede buildPolicy's for a process tree.
func buildSubprocessPolicy(landlockABI int) []rule {
	var rs rules
	// A fork is not intercepted: a SIGCHLD handler would make it fail with EINTR, which shells do not retry.
	rs.addIf(allow, unix.SYS_CLONE, condition{0, namespaceFlags, 0})
	rs.add(notifyHost, unix.SYS_EXECVE, unix.SYS_EXECVEAT, unix.SYS_SYMLINKAT, unix.SYS_MKNODAT)
	// These fail once the guest is being killed, so that no process can evade the signals to its group.
	rs.add(notifyHost, unix.SYS_SETSID, unix.SYS_SETPGID)

	signalVerdict := notifyHost
	if landlockABI >= 6 { // which scopes signals to the process tree
		signalVerdict = allow
	}
	rs.addIf(deny, unix.SYS_KILL, condition{0, math.MaxUint32, math.MaxUint32}) // -1, every process
	rs.add(signalVerdict, unix.SYS_KILL, unix.SYS_TKILL, unix.SYS_TGKILL)

	// Only connection-oriented Unix sockets, which cannot send to an address. Landlock restricts bind.
	for _, kind := range []uint32{unix.SOCK_STREAM, unix.SOCK_SEQPACKET} {
		for _, call := range []uint32{unix.SYS_SOCKET, unix.SYS_SOCKETPAIR} {
			rs.addIf(allow, call, condition{0, math.MaxUint32, unix.AF_UNIX}, condition{1, 0xf, kind})
		}
	}
	rs.add(notifyHost, unix.SYS_CONNECT, unix.SYS_LISTEN)
	rs.add(allow, unix.SYS_BIND, unix.SYS_ACCEPT, unix.SYS_ACCEPT4, unix.SYS_SETSOCKOPT)

	for _, option := range []uint32{unix.PR_SET_PDEATHSIG, unix.PR_GET_PDEATHSIG, unix.PR_CAPBSET_READ} {
		rs.addIf(allow, unix.SYS_PRCTL, condition{0, math.MaxUint32, option})
	}
	rs.addIf(allow, unix.SYS_SETPRIORITY, condition{0, math.MaxUint32, unix.PRIO_PROCESS}, condition{1, math.MaxUint32, 0})
	rs.add(allow, unix.SYS_WAITID, unix.SYS_GETSID, unix.SYS_CAPGET, unix.SYS_SIGNALFD4, unix.SYS_SPLICE, unix.SYS_TEE,
		// Without capabilities these cannot change an ID. posix_spawn calls them.
		unix.SYS_SETUID, unix.SYS_SETGID, unix.SYS_SETREUID, unix.SYS_SETREGID, unix.SYS_SETRESUID, unix.SYS_SETRESGID)
	rs.addLegacySubprocessRules()
	return rs
}

// buildPolicy lists the system calls of the guest whose process id is pid.
func buildPolicy(pid uint32, notify bool) []rule {
	var rs rules
	// Landlock restricts paths, but not changes of metadata. Archivers and databases stop if those fail.
	pathVerdict, metadataVerdict, ownerVerdict, sharedMemoryVerdict := allow, fakeSuccess, deny, deny
	if notify {
		pathVerdict, metadataVerdict, ownerVerdict, sharedMemoryVerdict = notifyHost, notifyHost, notifyHost, notifyHost
	}
	rs.addOpen(pathVerdict, unix.SYS_OPENAT, 2)
	rs.add(pathVerdict, unix.SYS_MKDIRAT, unix.SYS_UNLINKAT, unix.SYS_RENAMEAT, unix.SYS_RENAMEAT2, unix.SYS_LINKAT)
	if notify {
		rs.add(notifyHost, unix.SYS_TRUNCATE)
	}

	// Shared anonymous memory does not count against RLIMIT_DATA, so it needs the host to count it.
	const sharedAnonymous = unix.MAP_SHARED | unix.MAP_ANONYMOUS
	rs.addIf(deny, unix.SYS_MMAP, condition{3, unix.MAP_HUGETLB, unix.MAP_HUGETLB})
	rs.addIf(sharedMemoryVerdict, unix.SYS_MMAP, condition{3, sharedAnonymous, sharedAnonymous})
	rs.add(allow, unix.SYS_MMAP)

	// Threads but no processes. The flags of clone3 cannot be seen, so it is not implemented.
	const thread = unix.CLONE_THREAD | unix.CLONE_VM | unix.CLONE_FILES
	rs.addIf(allow, unix.SYS_CLONE, condition{0, thread | namespaceFlags, thread})
	rs.add(deny, unix.SYS_CLONE)

	// Event loops need a stream pair. A datagram socket could send to any address.
	rs.addIf(allow, unix.SYS_SOCKETPAIR, condition{0, math.MaxUint32, unix.AF_UNIX}, condition{1, 0xf, unix.SOCK_STREAM})
	rs.add(deny, unix.SYS_SOCKETPAIR)

	rs.allowOnly(unix.SYS_KILL, 0, pid)
	rs.allowOnly(unix.SYS_TGKILL, 0, pid)
	rs.allowOnly(unix.SYS_TKILL, 0, pid)
	rs.allowOnly(unix.SYS_PRLIMIT64, 0, 0, pid)
	rs.allowOnly(unix.SYS_SCHED_SETAFFINITY, 0, 0, pid)
	rs.allowOnly(unix.SYS_PRCTL, 0, unix.PR_SET_NAME, unix.PR_GET_NAME, unix.PR_SET_VMA)
	const fionread, fionbio, fionclex, fioclex = 0x541b, 0x5421, 0x5450, 0x5451
	// Programs fall back from cloning a file to copying it on EOPNOTSUPP, and not on EPERM.
	for _, clone := range []uint32{unix.FICLONE, unix.FICLONERANGE} {
		rs.addIf(retErrno|verdict(unix.EOPNOTSUPP), unix.SYS_IOCTL, condition{1, math.MaxUint32, clone})
	}
	rs.allowOnly(unix.SYS_IOCTL, 1, unix.TCGETS, unix.TCGETS2, unix.TIOCGWINSZ, fionread, fionbio, fionclex, fioclex)
	// Not F_SETOWN, which aims signals at other processes, nor leases and watches.
	rs.allowOnly(unix.SYS_FCNTL, 1, unix.F_GETFD, unix.F_SETFD, unix.F_GETFL, unix.F_SETFL, unix.F_DUPFD, unix.F_DUPFD_CLOEXEC,
		unix.F_GETLK, unix.F_SETLK, unix.F_SETLKW, unix.F_OFD_GETLK, unix.F_OFD_SETLK, unix.F_OFD_SETLKW,
		unix.F_GETPIPE_SZ, unix.F_SETPIPE_SZ)

	rs.add(allow,
		// Descriptors that the guest already has.
		unix.SYS_READ, unix.SYS_WRITE, unix.SYS_READV, unix.SYS_WRITEV, unix.SYS_PREAD64, unix.SYS_PWRITE64,
		unix.SYS_PREADV, unix.SYS_PWRITEV, unix.SYS_PREADV2, unix.SYS_PWRITEV2, unix.SYS_LSEEK, unix.SYS_CLOSE,
		unix.SYS_CLOSE_RANGE, unix.SYS_DUP, unix.SYS_DUP3, unix.SYS_PIPE2, unix.SYS_FSTAT, unix.SYS_FSTATFS,
		unix.SYS_GETDENTS64, unix.SYS_FTRUNCATE, unix.SYS_FSYNC, unix.SYS_FDATASYNC, unix.SYS_FLOCK,
		unix.SYS_FADVISE64, unix.SYS_READAHEAD, unix.SYS_SENDFILE, unix.SYS_COPY_FILE_RANGE,
		unix.SYS_SENDTO, unix.SYS_RECVFROM, unix.SYS_SENDMSG, unix.SYS_RECVMSG, unix.SYS_SHUTDOWN,
		unix.SYS_GETSOCKNAME, unix.SYS_GETPEERNAME, unix.SYS_GETSOCKOPT,
		unix.SYS_PPOLL, unix.SYS_PSELECT6, unix.SYS_EPOLL_CREATE1, unix.SYS_EPOLL_CTL, unix.SYS_EPOLL_PWAIT,
		unix.SYS_EPOLL_PWAIT2, unix.SYS_EVENTFD2, unix.SYS_TIMERFD_CREATE, unix.SYS_TIMERFD_SETTIME, unix.SYS_TIMERFD_GETTIME,
		// Names. Landlock keeps links to the temporary directory.
		unix.SYS_NEWFSTATAT, unix.SYS_STATX, unix.SYS_STATFS, unix.SYS_FACCESSAT, unix.SYS_FACCESSAT2, unix.SYS_READLINKAT,
		unix.SYS_GETCWD, unix.SYS_CHDIR, unix.SYS_FCHDIR, unix.SYS_UMASK, unix.SYS_SYMLINKAT,
		// Memory.
		unix.SYS_BRK, unix.SYS_MUNMAP, unix.SYS_MREMAP, unix.SYS_MPROTECT, unix.SYS_MADVISE, unix.SYS_MSYNC, unix.SYS_MEMBARRIER,
		// Threads and signals.
		unix.SYS_FUTEX, unix.SYS_SET_ROBUST_LIST, unix.SYS_SET_TID_ADDRESS, unix.SYS_RSEQ, unix.SYS_SCHED_YIELD,
		unix.SYS_SCHED_GETAFFINITY, unix.SYS_SCHED_GETPARAM, unix.SYS_SCHED_GETSCHEDULER, unix.SYS_SCHED_GET_PRIORITY_MAX,
		unix.SYS_SCHED_GET_PRIORITY_MIN, unix.SYS_GETCPU, unix.SYS_EXIT, unix.SYS_EXIT_GROUP, unix.SYS_WAIT4,
		unix.SYS_RT_SIGACTION, unix.SYS_RT_SIGPROCMASK, unix.SYS_RT_SIGRETURN, unix.SYS_RT_SIGPENDING,
		unix.SYS_RT_SIGSUSPEND, unix.SYS_RT_SIGTIMEDWAIT, unix.SYS_SIGALTSTACK, unix.SYS_RESTART_SYSCALL,
		// Time. A timer_create timer could thaw a frozen guest.
		unix.SYS_CLOCK_GETTIME, unix.SYS_CLOCK_GETRES, unix.SYS_CLOCK_NANOSLEEP, unix.SYS_NANOSLEEP,
		unix.SYS_GETTIMEOFDAY, unix.SYS_SETITIMER, unix.SYS_GETITIMER, unix.SYS_TIMES,
		// Process information.
		unix.SYS_GETPID, unix.SYS_GETPPID, unix.SYS_GETTID, unix.SYS_GETUID, unix.SYS_GETEUID, unix.SYS_GETGID,
		unix.SYS_GETEGID, unix.SYS_GETRESUID, unix.SYS_GETRESGID, unix.SYS_GETGROUPS, unix.SYS_GETPGID,
		unix.SYS_GETRLIMIT, unix.SYS_GETRUSAGE, unix.SYS_GETPRIORITY, unix.SYS_UNAME, unix.SYS_SYSINFO, unix.SYS_GETRANDOM)

	rs.add(metadataVerdict, unix.SYS_FCHMOD, unix.SYS_FCHMODAT, unix.SYS_FCHMODAT2, unix.SYS_UTIMENSAT)
	rs.addChown(ownerVerdict, unix.SYS_FCHOWN, 1)
	rs.addChown(ownerVerdict, unix.SYS_FCHOWNAT, 2)
	rs.add(retErrno|verdict(unix.EOPNOTSUPP), unix.SYS_FALLOCATE,
		unix.SYS_LISTXATTR, unix.SYS_LLISTXATTR, unix.SYS_FLISTXATTR, unix.SYS_GETXATTR, unix.SYS_LGETXATTR,
		unix.SYS_FGETXATTR, unix.SYS_SETXATTR, unix.SYS_LSETXATTR, unix.SYS_FSETXATTR)
	// ENOSYS would do, but "not permitted" tells the model more.
	rs.add(deny, unix.SYS_SOCKET, unix.SYS_CONNECT, unix.SYS_BIND, unix.SYS_EXECVE, unix.SYS_EXECVEAT, unix.SYS_TRUNCATE, unix.SYS_MKNODAT)

	rs.addLegacyRules(pathVerdict, metadataVerdict, ownerVerdict)
	return rs
}
