package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/errand/errand"
	"github.com/errand/errand/cmd/errand/internal/term"
	"github.com/errand/errand/internal/document"
	"github.com/errand/errand/internal/textencoding"
)

const (
	maxInputBytes = 20 << 20 // of piped input, and of each attachment

	// inheritedStdinTimeout bounds the wait for the first byte of a pipe that was inherited from the parent process.
	inheritedStdinTimeout = 2 * time.Second
	stdinWarningDelay     = 30 * time.Second
)

const encodingRemediation = "name its encoding, as in --encoding gbk or --encoding cp1252"

// A taskInput is the text of a task with its piped input and attachments.
type taskInput struct {
	text      string
	inputs    []errand.Input
	isPrivate bool // it has a file from /attach
}

// addContent appends data as an image, or as text labelled with name.
func (m *taskInput) addContent(ctx context.Context, name string, data []byte, decoder textencoding.Decoder) error {
	kind := http.DetectContentType(data)
	if slices.Contains([]string{"image/png", "image/jpeg", "image/gif", "image/webp"}, kind) {
		m.inputs = append(m.inputs, errand.Image{MediaType: kind, Data: data})
		return nil
	}
	text, valid := decoder.Decode(data)
	if converted, err := document.Convert(ctx, data); !errors.Is(err, document.ErrNotDocument) {
		if err == nil {
			text, err = m.addScannedPages(ctx, data, converted)
		}
		if err != nil {
			return usagef("%s: %w", name, err)
		}
	} else if !valid {
		return usagef("%s is not UTF-8 text, a PDF, a .docx, .xlsx or .pptx file, or a PNG, JPEG, GIF or WebP image; "+
			"if it is text, %s; otherwise put it in a directory and pass -w DIR so that the agent can open it", name, encodingRemediation)
	}
	m.text += fmt.Sprintf("\n\n<input name=%q>\n%s\n</input>", name, strings.TrimRight(text, "\r\n"))
	return nil
}

func (m *taskInput) attachFiles(ctx context.Context, paths []string, decoder textencoding.Decoder) error {
	for _, path := range paths {
		data, err := readFile(path, maxInputBytes, "put it in a directory and pass -w DIR")
		if err != nil {
			return usagef("cannot attach: %w", err)
		}
		if err := m.addContent(ctx, filepath.Base(path), data, decoder); err != nil {
			return err
		}
	}
	return nil
}

// readFile returns an error that ends in remediation if the file has over limit bytes.
func readFile(path string, limit int, remediation string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, int64(limit)+1))
	if len(data) > limit {
		return nil, fmt.Errorf("%s is over the limit of %s; %s", path, formatByteSize(int64(limit)), remediation)
	}
	return data, err
}

func formatByteSize(n int64) string {
	switch {
	case n >= 1<<30:
		return fmt.Sprintf("%.1f GiB", float64(n)/(1<<30))
	case n >= 1<<20:
		return fmt.Sprintf("%d MiB", n>>20)
	}
	return fmt.Sprintf("%d KiB", n>>10)
}

// readStdin returns standard input, unless it is a terminal. If required is set, inheritedStdinTimeout does not apply.
// If input arrives after that timeout, it calls abort, since the task has started without it.
func (a *app) readStdin(ctx context.Context, required bool, abort context.CancelCauseFunc) ([]byte, error) {
	info, err := os.Stdin.Stat()
	if err != nil || info.Mode()&os.ModeCharDevice != 0 && !required {
		return nil, nil
	}
	var data []byte
	received, onData := context.WithCancel(context.Background())
	detector := writeDetector(onData)
	done := make(chan error, 1)
	go func() {
		var err error
		data, err = io.ReadAll(io.LimitReader(io.TeeReader(os.Stdin, detector), maxInputBytes+1))
		done <- err
	}()
	if !term.IsTerminal(os.Stdin) {
		a.progress.SetStatus("Reading standard input")
	}
	for timeout, warningTimer := time.After(inheritedStdinTimeout), time.After(stdinWarningDelay); ; {
		select {
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		case err := <-done:
			if len(data) > maxInputBytes {
				return nil, usagef("standard input is over the limit of %s; put it in a directory and pass -w DIR", formatByteSize(maxInputBytes))
			}
			if len(data) == 0 && errors.Is(err, syscall.EBADF) { // nohup opens it for writing only
				err = nil
			}
			return data, err
		case <-timeout:
			if !required && received.Err() == nil && (info.Mode()&os.ModeSocket != 0 || isOpenInParent(info)) {
				a.warn("Nothing came on standard input in %s, so the task runs without it. Put - after the task to wait for it.", inheritedStdinTimeout)
				context.AfterFunc(received, func() {
					abort(usagef(`standard input arrived after the task had started without it; to wait for it, run errand "TASK" -`))
				})
				return nil, nil
			}
		case <-warningTimer:
			if !required {
				a.warn("Still waiting for standard input to end. If the task needs none, run it with </dev/null.")
			}
		}
	}
}

// A writeDetector is a writer that calls a function at each write.
type writeDetector func()

func (notify writeDetector) Write(data []byte) (int, error) {
	notify()
	return len(data), nil
}

// isOpenInParent reports whether the parent process has either end of pipe open. A shell closes those of a pipeline. It needs
// /proc, so it is false outside Linux.
func isOpenInParent(pipe os.FileInfo) bool {
	descriptors, _ := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", os.Getppid())) // the pattern is valid
	return slices.ContainsFunc(descriptors, func(path string) bool {
		info, err := os.Stat(path)
		return err == nil && os.SameFile(info, pipe)
	})
}

// warn prints a warning at every verbosity level.
func (a *app) warn(format string, args ...any) {
	a.progress.ClearStatus()
	a.stderr.PrintLine(term.Yellow, format, args...)
}
