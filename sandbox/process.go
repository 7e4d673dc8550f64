//go:build darwin || (linux && (amd64 || arm64))

package sandbox

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime"
	"strconv"
	"sync"
	"sync/atomic"
	"syscall"
)

var errClosed = errors.New("the sandbox was closed")

// guest is the part of a Process that only supported systems have.
type guest struct {
	process               *os.Process // the launcher: the guest itself, or the supervisor of its process tree
	mainProcess           *os.Process
	hasSupervisor         bool
	forked                *forkedGuest // nil unless a fork server started the launcher
	subprocesses          subprocessMonitor
	sharedMemory          sharedMemoryAccount
	private               *privateDirectory
	lifetime              context.Context // ends with the process
	cancelLifetime        context.CancelFunc
	closers               []io.Closer
	workers               sync.WaitGroup
	frozen                atomic.Bool
	hasFrozenSubprocesses atomic.Bool
	killReason            atomic.Pointer[error]

	// killMutex orders kill and the end of lifetime, after which a supervisor can have another guest.
	killMutex     sync.Mutex
	resourceMutex sync.Mutex

	closeOnce sync.Once
	closeErr  error
}

// launch forks the launcher or, if it cannot, starts cmd, whose errors say more.
func (p *Process) launch(ctx context.Context, cmd *exec.Cmd, config Config) (err error) {
	p.hasSupervisor, p.sharedMemory.limit = config.Subprocesses, config.Memory
	if !config.Launcher.Fork || config.NoNotify || config.noFork {
		return p.spawn(cmd, config)
	}
	if p.forked, err = forkGuest(ctx, cmd, config); err != nil {
		if ctx.Err() != nil {
			return err
		}
		return p.spawn(cmd, config)
	}
	pid := p.forked.mainPID
	if p.hasSupervisor {
		pid = p.forked.supervisorPID
	}
	p.process, _ = os.FindProcess(pid) // it never fails on Unix
	p.mainProcess, p.Confinement.Forked = p.process, true
	go func() { p.recordExit(p.forked.waitForExit()) }()
	return nil
}

// spawn starts cmd so that it cannot outlive the host.
func (p *Process) spawn(cmd *exec.Cmd, config Config) error {
	hasDeathSignal := setParentDeathSignal(cmd.SysProcAttr, p.terminationSignal())
	started := make(chan error)
	go func() {
		// To Linux the parent is this thread, so it must last as long as the guest.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		if err := cmd.Start(); err != nil {
			started <- err
			return
		}
		p.process, p.mainProcess = cmd.Process, cmd.Process
		var err error
		release := func() {}
		if !hasDeathSignal || config.Unconfined { // an unconfined guest can have children
			if release, err = startGroupKiller(cmd.Process.Pid); hasDeathSignal {
				err = nil
			}
		}
		started <- err
		_ = cmd.Wait()
		release()
		p.recordExit(cmd.ProcessState.Sys().(syscall.WaitStatus))
	}()
	return <-started
}

func (p *Process) recordExit(status syscall.WaitStatus) {
	p.exitCode, p.err = status.ExitStatus(), fmt.Errorf("exit status %d", status.ExitStatus())
	if status.Signaled() {
		p.exitCode, p.err = 128+int(status.Signal()), fmt.Errorf("signal: %s", status.Signal())
		if reason := p.killReason.Load(); reason != nil {
			p.err = *reason
		}
	}
	p.killMutex.Lock()
	p.cancelLifetime()
	p.killMutex.Unlock()
	close(p.done)
}

// startGroupKiller starts a shell that kills a process group when the host exits or calls release.
func startGroupKiller(group int) (release func(), err error) {
	cmd := exec.Command("/bin/sh", "-c", `read _; kill -s KILL -- "-$0"`, strconv.Itoa(group))
	cmd.Env = []string{}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	pipe, err := cmd.StdinPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return func() {}, fmt.Errorf("start the process that kills the guest when the host exits: %w", err)
	}
	return func() {
		_ = pipe.Close()
		_ = cmd.Wait()
	}, nil
}

func (p *Process) kill(reason error) {
	if reason != nil {
		p.killReason.CompareAndSwap(nil, &reason)
	}
	p.killMutex.Lock()
	defer p.killMutex.Unlock()
	if p.lifetime.Err() == nil {
		_ = p.process.Signal(p.terminationSignal())
	}
}

// terminationSignal ends the guest. A supervisor responds to SIGTERM by killing the process tree.
func (p *Process) terminationSignal() syscall.Signal {
	if p.hasSupervisor {
		return syscall.SIGTERM
	}
	return syscall.SIGKILL
}

// listProcesses returns the IDs of the guest's main process and, if it is confined, of its descendants.
func (p *Process) listProcesses() []int {
	switch {
	case p.lifetime.Err() != nil:
		return nil
	case p.hasSupervisor:
		return listDescendants(p.process.Pid, nil)
	}
	return []int{p.process.Pid}
}

// SubprocessActivity returns a counter. If two calls return the same value, the guest had no subprocess between them.
// It does not detect the subprocesses of a guest that ignores SIGCHLD, or those of a guest on macOS.
func (p *Process) SubprocessActivity() uint64 {
	var pids []int
	if !p.frozen.Load() || p.hasFrozenSubprocesses.Load() { // otherwise Freeze has found none
		pids = p.listProcesses()
	}
	return p.subprocesses.sampleActivity(pids, p.mainProcess.Pid)
}

// Interrupt sends SIGINT to the guest's main process and, if it is confined, its process group.
// A call to Files that has begun is not abandoned.
func (p *Process) Interrupt() error {
	// As from a terminal, since system(3) ignores SIGINT while it waits. A live main process keeps its group's ID.
	if p.hasSupervisor && p.mainProcess.Signal(syscall.Signal(0)) == nil {
		return syscall.Kill(-p.mainProcess.Pid, syscall.SIGINT)
	}
	return p.mainProcess.Signal(syscall.SIGINT)
}

// Freeze stops every thread of the guest until Thaw.
func (p *Process) Freeze() error {
	if err := p.mainProcess.Signal(syscall.SIGSTOP); err != nil {
		return err
	}
	p.hasFrozenSubprocesses.Store(p.stopProcesses() || p.hasFrozenSubprocesses.Load())
	p.frozen.Store(true)
	return nil
}

// Thaw resumes a frozen guest.
func (p *Process) Thaw() error {
	p.frozen.Store(false)
	if p.hasFrozenSubprocesses.Swap(false) {
		for _, pid := range p.listProcesses() {
			if pid != p.mainProcess.Pid {
				_ = syscall.Kill(pid, syscall.SIGCONT)
			}
		}
	}
	return p.mainProcess.Signal(syscall.SIGCONT)
}

// Close kills the guest, waits for it and removes its temporary directory. It does
// not wait for calls to Files, whose results are dropped.
func (p *Process) Close() error {
	p.closeOnce.Do(func() {
		if p.process != nil {
			p.kill(errClosed)
			<-p.done
		}
		p.cancelLifetime()
		for _, c := range p.closers {
			_ = c.Close()
		}
		p.workers.Wait()
		if p.mainProcess != p.process {
			_ = p.mainProcess.Release()
		}
		if p.forked != nil {
			_ = p.process.Release()
			p.forked.release(true)
		}
		p.resourceMutex.Lock()
		defer p.resourceMutex.Unlock()
		if p.private != nil {
			p.closeErr = p.private.remove()
		}
	})
	return p.closeErr
}
