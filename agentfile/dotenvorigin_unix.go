//go:build unix

package agentfile

import (
	"os"

	"golang.org/x/sys/unix"
)

// wasWrittenInPlace reports whether path is a regular file of this user whose modification time is not older than its inode's last
// change, as it is after extracting an archive.
func wasWrittenInPlace(path string) bool {
	var stat unix.Stat_t
	return unix.Lstat(path, &stat) == nil && stat.Mode&unix.S_IFMT == unix.S_IFREG && int(stat.Uid) == os.Geteuid() && stat.Ctim.Sec-stat.Mtim.Sec <= 1
}
