package child

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"sync/atomic"
	"time"
)

// A Process is a running program with a JSON Lines protocol. Read returns its messages, and Write writes to its standard input.
type Process struct {
	io.Reader
	io.Writer

	cmd           *exec.Cmd
	stdin         io.Closer
	messages      *io.PipeReader
	stderr        *Tail
	kill          func()
	exceededLimit atomic.Int64 // maxLineBytes, once a line has exceeded it
	exited        chan struct{}
}

// Open starts the program. A line of standard output is a message if it is a JSON object that contains marker.
// Other lines, and standard error, go to stderr, which may be nil. A line over maxLineBytes kills the process.
func (p Program) Open(marker string, maxLineBytes int, stderr io.Writer) (*Process, error) {
	cmd, err := p.buildCommand()
	if err != nil {
		return nil, err
	}
	// Unlike StdoutPipe's, this pipe can be read to its end after the program has exited.
	stdout, stdoutWriter, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer stdoutWriter.Close()
	process := &Process{cmd: cmd, stderr: &Tail{echo: stderr}, exited: make(chan struct{})}
	cmd.Stdout, cmd.Stderr = stdoutWriter, process.stderr
	stdin, err := cmd.StdinPipe()
	if err == nil {
		process.kill, err = Start(cmd)
	}
	if err != nil {
		_ = stdout.Close()
		return nil, fmt.Errorf("cannot start %s: %w", p.Command[0], err)
	}
	messages, messageWriter := io.Pipe()
	process.Reader, process.messages, process.Writer, process.stdin = messages, messages, stdin, stdin
	routed := make(chan struct{})
	go func() {
		process.routeOutput(stdout, messageWriter, marker, maxLineBytes)
		close(routed)
	}()
	go func() {
		_ = cmd.Wait() // ProcessState has the outcome
		process.kill()
		select {
		case <-routed:
		case <-time.After(time.Second): // a process that left the group holds the pipe
		}
		_ = stdout.Close()
		_ = messageWriter.Close()
		close(process.exited)
	}()
	return process, nil
}

func (p *Process) routeOutput(stdout io.Reader, messages *io.PipeWriter, marker string, maxLineBytes int) {
	defer messages.Close()
	lines := bufio.NewScanner(stdout)
	lines.Buffer(nil, maxLineBytes)
	for lines.Scan() {
		line, destination := bytes.TrimSpace(lines.Bytes()), io.Writer(p.stderr)
		if bytes.HasPrefix(line, []byte("{")) && bytes.Contains(line, []byte(marker)) {
			destination = messages
		}
		if len(line) == 0 {
			continue
		}
		_, _ = destination.Write(line) // fails after the reader is closed
		_, _ = io.WriteString(destination, "\n")
	}
	if errors.Is(lines.Err(), bufio.ErrTooLong) {
		p.exceededLimit.Store(int64(maxLineBytes))
		p.kill()
	}
}

// Close closes the program's input, gives it two seconds to exit, and then kills it with its descendants.
func (p *Process) Close() error {
	_ = p.stdin.Close()
	_ = p.messages.Close()
	select {
	case <-p.exited:
	case <-time.After(2 * time.Second):
		p.Kill()
	}
	return nil
}

// Kill ends the program and its descendants at once.
func (p *Process) Kill() {
	_ = p.messages.Close()
	p.kill()
	_ = p.cmd.Process.Kill() // it may have left the group
	<-p.exited
}

// Exited is closed once the program has ended.
func (p *Process) Exited() <-chan struct{} { return p.exited }

// End closes the process, and returns an error with its exit status and the end of its standard error.
func (p *Process) End() error {
	_ = p.Close()
	if limit := p.exceededLimit.Load(); limit > 0 {
		return fmt.Errorf("a message exceeded the limit of %d MiB", limit>>20)
	}
	return p.WithStderr(errors.New(p.cmd.ProcessState.String()))
}

// WithStderr adds the end of the process's standard error to err.
func (p *Process) WithStderr(err error) error { return p.stderr.Wrap(err) }
