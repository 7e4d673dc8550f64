package pgtest

import (
	"os"
	"syscall"
)

const (
	immediateShutdown = syscall.SIGQUIT
	nobody            = 65534 // Postgres refuses to run as root
)

func newProcessAttributes() *syscall.SysProcAttr {
	attributes := &syscall.SysProcAttr{Pdeathsig: immediateShutdown}
	if os.Geteuid() == 0 {
		attributes.Credential = &syscall.Credential{Uid: nobody, Gid: nobody}
	}
	return attributes
}

// ChownToServerUser makes the server's user the owner of dir.
func ChownToServerUser(dir string) error {
	if os.Geteuid() != 0 {
		return nil
	}
	return os.Chown(dir, nobody, nobody)
}
