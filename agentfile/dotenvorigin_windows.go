package agentfile

import (
	"os"
	"syscall"
)

// wasWrittenInPlace reports whether path is a regular file that was not modified before it was created, as a copy or an extracted file is.
func wasWrittenInPlace(path string) bool {
	info, err := os.Lstat(path)
	return err == nil && info.Mode().IsRegular() && info.Sys().(*syscall.Win32FileAttributeData).CreationTime.Nanoseconds() <= info.ModTime().UnixNano()
}
