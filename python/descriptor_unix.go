//go:build unix

package python

import (
	"io/fs"
	"os"
	"syscall"
)

// encodeRights returns the ancillary data that passes file over a Unix socket.
func encodeRights(file *os.File) []byte { return syscall.UnixRights(int(file.Fd())) }

// refersTo reports whether the guest's descriptor is open on the file that info describes.
func (d descriptor) refersTo(info fs.FileInfo) bool {
	stat := info.Sys().(*syscall.Stat_t)
	return d.Inode == stat.Ino && d.Device == int64(stat.Dev)
}
