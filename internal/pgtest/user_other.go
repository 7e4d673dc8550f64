//go:build !linux

package pgtest

import (
	"os"
	"syscall"
)

var immediateShutdown = os.Kill

func newProcessAttributes() *syscall.SysProcAttr { return nil }

// ChownToServerUser does nothing, since the server runs as the test's user.
func ChownToServerUser(string) error { return nil }
