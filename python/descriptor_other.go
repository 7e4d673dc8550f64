//go:build !unix

package python

import (
	"io/fs"
	"os"
)

// No guest starts on these systems.

func encodeRights(*os.File) []byte { return nil }

func (descriptor) refersTo(fs.FileInfo) bool { return false }
