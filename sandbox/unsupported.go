//go:build !darwin && !(linux && (amd64 || arm64))

package sandbox

import (
	"context"
	"fmt"
	"runtime"
)

type guest struct{}

// Start fails: there is no sandbox for this system.
func Start(context.Context, Config) (*Process, error) { return nil, Available() }

// Available returns an error that wraps [ErrUnavailable].
func Available() error {
	remediation := "run Errand on Linux (amd64 or arm64) or macOS"
	if runtime.GOOS == "windows" {
		remediation = "run Errand in WSL2"
	}
	return fmt.Errorf("%w on %s/%s: %s, or use --action-type tool_calling or react, which run no code",
		ErrUnavailable, runtime.GOOS, runtime.GOARCH, remediation)
}

// SubprocessesAvailable returns an error that wraps [ErrUnavailable].
func SubprocessesAvailable() error { return Available() }

// SubprocessActivity returns zero.
func (p *Process) SubprocessActivity() uint64 { return 0 }

// Interrupt sends SIGINT to the guest.
func (p *Process) Interrupt() error { return ErrUnavailable }

// Freeze stops the guest until Thaw.
func (p *Process) Freeze() error { return ErrUnavailable }

// Thaw resumes a frozen guest.
func (p *Process) Thaw() error { return ErrUnavailable }

// Close kills the guest.
func (p *Process) Close() error { return nil }
