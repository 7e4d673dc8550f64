//go:build amd64 || arm64

package sandbox

import (
	"fmt"
	"os"
	"unsafe"

	"golang.org/x/sys/unix"
)

const (
	accessList      = unix.LANDLOCK_ACCESS_FS_READ_DIR
	accessRead      = unix.LANDLOCK_ACCESS_FS_READ_FILE | accessList
	accessReadWrite = unix.LANDLOCK_ACCESS_FS_READ_FILE | unix.LANDLOCK_ACCESS_FS_WRITE_FILE | unix.LANDLOCK_ACCESS_FS_TRUNCATE
	// accessFile is the part that applies to a file rather than to a directory.
	accessFile = accessReadWrite | unix.LANDLOCK_ACCESS_FS_EXECUTE
	accessAll  = accessReadWrite | accessList | unix.LANDLOCK_ACCESS_FS_REFER |
		unix.LANDLOCK_ACCESS_FS_REMOVE_DIR | unix.LANDLOCK_ACCESS_FS_REMOVE_FILE |
		unix.LANDLOCK_ACCESS_FS_MAKE_DIR | unix.LANDLOCK_ACCESS_FS_MAKE_REG | unix.LANDLOCK_ACCESS_FS_MAKE_SYM |
		unix.LANDLOCK_ACCESS_FS_MAKE_FIFO | unix.LANDLOCK_ACCESS_FS_MAKE_SOCK
)

// ruleset is a Landlock ruleset that the host fills and the guest applies.
type ruleset struct {
	file    *os.File
	abi     int
	handled uint64
}

// newRuleset forbids all that the kernel's Landlock can, or if maxABI is not
// zero, all that that version can. The seccomp filter covers what older versions do not.
func newRuleset(maxABI int) (*ruleset, error) {
	version, _, errno := unix.Syscall(unix.SYS_LANDLOCK_CREATE_RULESET, 0, 0, unix.LANDLOCK_CREATE_RULESET_VERSION)
	if errno == unix.EOPNOTSUPP {
		return nil, fmt.Errorf("this kernel has Landlock turned off (%w): add landlock to its lsm= boot option", errno)
	}
	if errno != 0 {
		return nil, fmt.Errorf("no Landlock here (%w): it needs Linux 5.13 or later and, in a container, a seccomp profile that allows it", errno)
	}
	abi := int(version)
	if maxABI != 0 {
		abi = min(abi, maxABI)
	}
	attr := unix.LandlockRulesetAttr{Handled_access_fs: unix.LANDLOCK_ACCESS_FS_MAKE_SYM<<1 - 1}
	if abi >= 2 {
		attr.Handled_access_fs |= unix.LANDLOCK_ACCESS_FS_REFER
	}
	if abi >= 3 {
		attr.Handled_access_fs |= unix.LANDLOCK_ACCESS_FS_TRUNCATE
	}
	if abi >= 4 {
		attr.Handled_access_net = unix.LANDLOCK_ACCESS_NET_BIND_TCP | unix.LANDLOCK_ACCESS_NET_CONNECT_TCP
	}
	if abi >= 5 {
		attr.Handled_access_fs |= unix.LANDLOCK_ACCESS_FS_IOCTL_DEV
	}
	if abi >= 6 {
		attr.Scoped = unix.LANDLOCK_SCOPE_ABSTRACT_UNIX_SOCKET | unix.LANDLOCK_SCOPE_SIGNAL
	}
	fd, _, errno := unix.Syscall(unix.SYS_LANDLOCK_CREATE_RULESET, uintptr(unsafe.Pointer(&attr)), unsafe.Sizeof(attr), 0)
	if errno != 0 {
		return nil, os.NewSyscallError("landlock_create_ruleset", errno)
	}
	return &ruleset{file: os.NewFile(fd, "ruleset"), abi: abi, handled: attr.Handled_access_fs}, nil
}

func (r *ruleset) addGrants(g *grants, config Config) error {
	var execute uint64
	if config.Subprocesses {
		execute = unix.LANDLOCK_ACCESS_FS_EXECUTE
	}
	pathsByAccess := map[uint64][]string{accessRead | execute: g.read, accessList: g.list, accessAll | execute: g.write, accessReadWrite: {os.DevNull}}
	if config.Subprocesses && config.Workspace != "" {
		// Executing a file needs the right to read it. The listener therefore never lets the kernel open a file for reading.
		if err := r.addRule(config.Workspace, accessRead|execute); err != nil {
			return err
		}
	}
	for access, paths := range pathsByAccess {
		for _, path := range paths {
			if err := r.addRule(path, access); err != nil {
				return err
			}
		}
	}
	return nil
}

// addRule skips a path that the host cannot open.
func (r *ruleset) addRule(path string, access uint64) error {
	fd, err := unix.Open(path, unix.O_PATH|unix.O_CLOEXEC|unix.O_NOFOLLOW, 0)
	if err == unix.ENOENT || err == unix.EACCES {
		return nil
	}
	if err != nil {
		return &os.PathError{Op: "grant", Path: path, Err: err}
	}
	defer func() { _ = unix.Close(fd) }()
	var stat unix.Stat_t
	if err := unix.Fstat(fd, &stat); err != nil || stat.Mode&unix.S_IFMT != unix.S_IFDIR {
		access &= accessFile
	}
	rule := unix.LandlockPathBeneathAttr{Allowed_access: access & r.handled, Parent_fd: int32(fd)}
	_, _, errno := unix.Syscall6(unix.SYS_LANDLOCK_ADD_RULE, r.file.Fd(), unix.LANDLOCK_RULE_PATH_BENEATH, uintptr(unsafe.Pointer(&rule)), 0, 0, 0)
	if errno != 0 {
		return &os.PathError{Op: "grant", Path: path, Err: errno}
	}
	return nil
}
