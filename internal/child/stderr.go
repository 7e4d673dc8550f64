package child

import (
	"io"
	"strings"
	"sync"
)

// tailBytes is how much of a child's standard error is kept for an error message.
const tailBytes = 2000

// An Error is the failure of a child process, with the end of its standard error.
type Error struct {
	Err    error
	Stderr string
}

func (e *Error) Error() string { return e.Err.Error() + ": " + e.Stderr }
func (e *Error) Unwrap() error { return e.Err }

// WithStderr wraps err in an [Error] with the end of stderr. It returns err itself if stderr is blank.
func WithStderr(err error, stderr string) error {
	stderr = strings.TrimSpace(strings.ToValidUTF8(stderr[max(0, len(stderr)-2*tailBytes):], ""))
	if stderr == "" {
		return err
	}
	return &Error{err, stderr}
}

// A Tail is a writer that keeps the last tailBytes bytes. It is safe for concurrent use.
type Tail struct {
	mu   sync.Mutex
	data []byte
	echo io.Writer
}

func (t *Tail) Write(data []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.echo != nil {
		_, _ = t.echo.Write(data)
	}
	t.data = append(t.data, data[max(0, len(data)-tailBytes):]...)
	t.data = t.data[max(0, len(t.data)-tailBytes):]
	return len(data), nil
}

func (t *Tail) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return strings.TrimSpace(strings.ToValidUTF8(string(t.data), ""))
}

// Wrap adds the kept bytes to err, as [WithStderr] does.
func (t *Tail) Wrap(err error) error { return WithStderr(err, t.String()) }
