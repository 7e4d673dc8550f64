package term

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"time"
	"unicode/utf8"

	uv "github.com/charmbracelet/ultraviolet"
	"github.com/charmbracelet/x/ansi"
	"golang.org/x/term"
)

const maxPasteBytes = 4 << 20

// ErrInterrupted says that the user pressed Ctrl-C at an empty prompt. Ctrl-D there gives io.EOF.
var ErrInterrupted = errors.New("interrupted")

// A Keyboard reads lines from a terminal. One prompt may be open at a time.
type Keyboard struct {
	in     *os.File
	screen *Screen

	buffer      []byte          // typed ahead, for this prompt or the next
	pendingRead chan readResult // a read that is still in progress after its prompt closed
	decoder     uv.EventDecoder
	history     []string

	mu             sync.Mutex // held by ReadLine, and while capture starts or stops
	typeahead      *Typeahead
	stopCapture    func()
	incompleteLine []rune
}

type readResult struct {
	data []byte
	err  error
}

// NewKeyboard returns nil unless both ends are a terminal.
func NewKeyboard(in *os.File, screen *Screen) *Keyboard {
	if !screen.Terminal || !IsTerminal(in) {
		return nil
	}
	return &Keyboard{in: in, screen: screen}
}

// A Prompt configures [Keyboard.ReadLine].
type Prompt struct {
	Label string
	// Default is shown faintly, and is what an empty line stands for.
	Default string
	// Choices are what Tab completes.
	Choices []string
	// Secret keeps what is typed off the screen.
	Secret bool
	// UseHistory adds the line to the history, and lets the arrow keys navigate it.
	UseHistory bool
	// DiscardTypeahead discards input that was typed before the prompt appeared.
	DiscardTypeahead bool
}

// ReadLine reads one entry, which may have several lines.
func (k *Keyboard) ReadLine(ctx context.Context, prompt Prompt) (string, error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.pauseCapture()
	defer k.resumeCapture()
	fd := int(k.in.Fd())
	cooked, err := term.MakeRaw(fd)
	if err != nil {
		return "", err
	}
	defer term.Restore(fd, cooked) //nolint:errcheck // it fails only if the terminal is gone
	if prompt.DiscardTypeahead {
		k.discardInput(ctx)
	}
	if k.screen.supportsCursor {
		fmt.Fprint(k.screen, ansi.SetModeBracketedPaste)
		defer fmt.Fprint(k.screen, ansi.ResetModeBracketedPaste)
	}
	e := &editor{Prompt: prompt, screen: k.screen}
	if prompt.UseHistory {
		e.history, e.historyIndex = append(append(e.history, k.history...), ""), len(k.history)
		e.replace(0, 0, string(k.incompleteLine))
		k.incompleteLine = nil
	}
	e.draw()
	for done := false; !done && err == nil; {
		var event uv.Event
		if event, err = k.readEvent(ctx); err == nil {
			done, err = e.handleEvent(event)
		}
		if len(k.buffer) == 0 && !done && err == nil {
			e.draw()
		}
	}
	line := strings.TrimSpace(string(e.text))
	if line == "" && err == nil {
		line, e.text = prompt.Default, []rune(prompt.Default)
	}
	e.commitLine()
	if err != nil {
		return "", err
	}
	if prompt.UseHistory {
		k.addToHistory(line)
	}
	return line, nil
}

func (k *Keyboard) addToHistory(line string) {
	if n := len(k.history); line != "" && (n == 0 || k.history[n-1] != line) {
		k.history = append(k.history, line)
	}
}

func (k *Keyboard) discardInput(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, 50*time.Millisecond)
	defer cancel()
	for k.buffer = nil; k.fillBuffer(ctx) == nil; {
		k.buffer = nil
	}
}

func (k *Keyboard) fillBuffer(ctx context.Context) error {
	if k.pendingRead == nil {
		k.pendingRead = make(chan readResult, 1)
		go func(reading chan<- readResult) {
			buffer := make([]byte, 4096)
			n, err := k.in.Read(buffer)
			reading <- readResult{buffer[:n], err}
		}(k.pendingRead)
	}
	select {
	case got := <-k.pendingRead:
		k.pendingRead, k.buffer = nil, append(k.buffer, got.data...)
		return got.err
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// readEvent returns a key, or a whole paste.
func (k *Keyboard) readEvent(ctx context.Context) (uv.Event, error) {
	for len(k.buffer) == 0 || !utf8.FullRune(k.buffer) {
		if err := k.fillBuffer(ctx); err != nil {
			return nil, err
		}
	}
	if r, size := utf8.DecodeRune(k.buffer); r >= utf8.RuneSelf {
		k.buffer = k.buffer[size:]
		return uv.KeyPressEvent{Code: r, Text: string(r)}, nil
	}
	n, event := k.decoder.Decode(k.buffer)
	if _, unknown := event.(uv.UnknownEvent); k.buffer[0] == ansi.ESC && n == len(k.buffer) && (unknown || n < 3) {
		// The rest of the sequence may still be on its way.
		soon, cancel := context.WithTimeout(ctx, 50*time.Millisecond)
		defer cancel()
		if k.fillBuffer(soon) == nil {
			return k.readEvent(ctx)
		}
	}
	k.buffer = k.buffer[max(n, 1):]
	if _, ok := event.(uv.PasteStartEvent); ok {
		return k.readPaste(ctx)
	}
	return event, nil
}

// An oversizedPaste is a paste that exceeded maxPasteBytes and was discarded.
type oversizedPaste struct{}

func (k *Keyboard) readPaste(ctx context.Context) (uv.Event, error) {
	end, tooLong := []byte(ansi.BracketedPasteEnd), false
	for from := 0; ; {
		if i := bytes.Index(k.buffer[from:], end); i >= 0 {
			text := string(k.buffer[:from+i])
			k.buffer = k.buffer[from+i+len(end):]
			if tooLong {
				return oversizedPaste{}, nil
			}
			return uv.PasteEvent{Content: strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(text)}, nil
		}
		if from = max(0, len(k.buffer)-len(end)); from > maxPasteBytes {
			k.buffer, from, tooLong = k.buffer[from:], 0, true
		}
		if err := k.fillBuffer(ctx); err != nil {
			return nil, err
		}
	}
}
