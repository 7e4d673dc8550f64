//go:build linux || darwin

package workspacefs

import (
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

// readXattrs returns the extended attributes of file that this user can read. On Linux they include its access control list.
func readXattrs(file *os.File) map[rawName][]byte {
	fd, attributes := int(file.Fd()), map[rawName][]byte{}
	names := readSized(func(buffer []byte) (int, error) { return unix.Flistxattr(fd, buffer) })
	for name := range strings.SplitSeq(string(names), "\x00") {
		// The kernel drops or recomputes these when the content changes.
		if name == "" || name == "security.capability" || name == "security.ima" || name == "security.evm" {
			continue
		}
		if value := readSized(func(buffer []byte) (int, error) { return unix.Fgetxattr(fd, name, buffer) }); value != nil {
			attributes[rawName(name)] = value
		}
	}
	return attributes
}

// readSized calls read for the size of a value, and then for the value. It returns nil on an error.
func readSized(read func(buffer []byte) (int, error)) []byte {
	size, err := read(nil)
	if err != nil {
		return nil
	}
	buffer := make([]byte, size)
	if size > 0 {
		if size, err = read(buffer); err != nil {
			return nil
		}
	}
	return buffer[:size]
}

// writeXattrs sets those of attributes that this user may set.
func writeXattrs(file *os.File, attributes map[rawName][]byte) {
	for name, value := range attributes {
		_ = unix.Fsetxattr(int(file.Fd()), string(name), value, 0)
	}
}
