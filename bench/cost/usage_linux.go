package main

import (
	"errors"
	"os"
	"os/exec"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// measureProcessTree runs a program, and counts it with all its descendants, even those that outlive it.
// It needs a small process of its own, since Linux starts a child's peak memory at its parent's.
func measureProcessTree(command []string) (sample, error) {
	if err := unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0); err != nil {
		return nil, err
	}
	cmd := exec.Command(command[0], command[1:]...)
	cmd.Stdout, cmd.Stderr = os.Stderr, os.Stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	startTime := time.Now()
	if err := cmd.Run(); err != nil {
		return nil, err
	}
	elapsed := time.Since(startTime)
	for {
		if _, err := unix.Wait4(-1, nil, 0, nil); errors.Is(err, unix.ECHILD) {
			break
		}
	}
	var used unix.Rusage
	err := unix.Getrusage(unix.RUSAGE_CHILDREN, &used)
	return sample{wallTime: elapsed.Seconds(), cpu: float64(used.Utime.Nano()+used.Stime.Nano()) / 1e9, memory: float64(used.Maxrss) * 1024}, err
}
