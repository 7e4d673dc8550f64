//go:build unix

package child

import (
	"os/exec"
	"syscall"
)

// startInProcessGroup starts cmd so that it and its descendants end when kill is called or this process dies.
//
// They join the process group of a shell that waits on a pipe and then kills the group. The kernel
// closes the pipe when this process exits. Linux's parent-death signal would miss the grandchildren, and macOS has none.
// The group also keeps a terminal's Ctrl-C, which only cancels a step, away from them.
func startInProcessGroup(cmd *exec.Cmd) (kill func(), err error) {
	watchdog := exec.Command("/bin/sh", "-c", "read line; kill -s KILL 0")
	watchdog.Env, watchdog.Dir = []string{}, "/"
	watchdog.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	pipe, err := watchdog.StdinPipe()
	if err != nil {
		return nil, err
	}
	if err := watchdog.Start(); err != nil {
		return nil, err
	}
	kill = func() {
		// Until it is waited for, the watchdog reserves the group id, even if it was killed.
		_ = syscall.Kill(-watchdog.Process.Pid, syscall.SIGKILL)
		_ = pipe.Close()
		_ = watchdog.Wait()
	}
	if cmd.SysProcAttr == nil {
		cmd.SysProcAttr = new(syscall.SysProcAttr)
	}
	cmd.SysProcAttr.Setpgid, cmd.SysProcAttr.Pgid = true, watchdog.Process.Pid
	if err := cmd.Start(); err != nil {
		kill()
		return nil, err
	}
	return kill, nil
}
