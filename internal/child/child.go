// Package child runs child processes that inherit no API keys and do not outlive this process.
package child

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"
)

// Start starts cmd so that it and its descendants end when kill is called or this process dies.
func Start(cmd *exec.Cmd) (kill func(), err error) {
	if kill, err = startInProcessGroup(cmd); err != nil {
		return nil, err
	}
	return sync.OnceFunc(kill), nil
}

// A Program is an argv that is executed without a shell.
type Program struct {
	Command []string
	Dir     string
	// Env holds NAME=value pairs, in addition to the inherited variables such as PATH.
	Env []string
}

// Path returns the absolute path of the executable. A relative Command[0] is resolved against Dir.
func (p Program) Path() (string, error) {
	if len(p.Command) == 0 {
		return "", errors.New("the command is empty")
	}
	if info, err := os.Stat(p.Dir); p.Dir != "" && (err != nil || !info.IsDir()) {
		return "", fmt.Errorf("working directory %s of %s does not exist", p.Dir, p.Command[0])
	}
	name := p.Command[0]
	local, err := filepath.Abs(filepath.Join(p.Dir, name))
	if err != nil {
		return "", err
	}
	isBareName := filepath.Base(name) == name
	if !isBareName && !filepath.IsAbs(name) {
		name = local
	}
	path, err := exec.LookPath(name)
	if err == nil {
		return filepath.Abs(path)
	}
	if _, statErr := os.Stat(local); isBareName && statErr == nil {
		return "", fmt.Errorf("%s is not on PATH; write ./%[1]s for the file in %s", name, filepath.Dir(local))
	}
	if errors.Is(err, os.ErrPermission) {
		return "", fmt.Errorf("%s is not executable; name its interpreter first, or run chmod +x on it", name)
	}
	return "", fmt.Errorf("found no program called %q; install it, or give its full path", name)
}

// isInheritedVariable reports whether name is a path, locale or proxy variable, which holds no API key.
func isInheritedVariable(name string) bool {
	name = strings.ToUpper(name)
	return strings.HasPrefix(name, "LC_") || strings.HasPrefix(name, "XDG_") || slices.Contains([]string{
		"PATH", "HOME", "USER", "LOGNAME", "SHELL", "LANG", "LANGUAGE", "TZ", "TMPDIR", "DISPLAY", "WAYLAND_DISPLAY",
		"HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY", "SSL_CERT_FILE", "SSL_CERT_DIR", "REQUESTS_CA_BUNDLE", "NODE_EXTRA_CA_CERTS",
		"VIRTUAL_ENV", "CONDA_PREFIX", "PYENV_ROOT", "PYENV_VERSION", "JAVA_HOME",
		"SYSTEMROOT", "SYSTEMDRIVE", "WINDIR", "COMSPEC", "PATHEXT", "TEMP", "TMP", "USERNAME", "USERPROFILE", "HOMEDRIVE", "HOMEPATH",
		"APPDATA", "LOCALAPPDATA", "PROGRAMDATA", "PROGRAMFILES", "PROGRAMFILES(X86)", "PROCESSOR_ARCHITECTURE",
	}, name)
}

func (p Program) buildCommand() (*exec.Cmd, error) {
	path, err := p.Path()
	if err != nil {
		return nil, err
	}
	cmd := exec.Command(path, p.Command[1:]...)
	cmd.Env = slices.DeleteFunc(os.Environ(), func(pair string) bool {
		name, _, _ := strings.Cut(pair, "=")
		return !isInheritedVariable(name)
	})
	// Python would read a pipe in the system's code page.
	cmd.Env = append(append(cmd.Env, "PYTHONIOENCODING=utf-8"), p.Env...)
	// A process left in the background may hold the pipes open.
	cmd.Dir, cmd.WaitDelay = p.Dir, time.Second
	return cmd, nil
}

// Run writes input to standard input and returns standard output. It kills the process if the output exceeds limit bytes,
// and kills any remaining descendants when it returns.
func (p Program) Run(ctx context.Context, input []byte, limit int) (string, error) {
	cmd, err := p.buildCommand()
	if err != nil {
		return "", err
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	stdout, stderr := &limitedBuffer{limit: limit, onOverflow: cancel}, new(Tail)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = bytes.NewReader(input), stdout, stderr
	kill, err := Start(cmd)
	if err != nil {
		return "", fmt.Errorf("cannot start %s: %w", p.Command[0], err)
	}
	defer kill()
	defer context.AfterFunc(ctx, kill)()
	err = cmd.Wait()
	switch {
	case stdout.exceeded:
		return "", context.Cause(ctx)
	case err != nil && ctx.Err() != nil:
		return "", stderr.Wrap(context.Cause(ctx))
	case err != nil && !errors.Is(err, exec.ErrWaitDelay):
		stdoutTail := new(Tail)
		_, _ = io.WriteString(stdoutTail, stdout.text.String())
		return "", WithStderr(fmt.Errorf("the command failed (%w)", err), stdoutTail.String()+"\n"+stderr.String())
	}
	return stdout.text.String(), nil
}

type limitedBuffer struct {
	text       strings.Builder
	limit      int
	exceeded   bool
	onOverflow func(error)
}

func (c *limitedBuffer) Write(data []byte) (int, error) {
	if c.text.Len()+len(data) > c.limit {
		err := fmt.Errorf("the command printed over the limit of %d bytes and was stopped; it may have taken effect", c.limit)
		c.exceeded = true
		c.onOverflow(err)
		return 0, err
	}
	return c.text.Write(data)
}
