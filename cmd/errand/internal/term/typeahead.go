package term

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/charmbracelet/x/ansi"
)

// A Typeahead receives what the user types while no prompt is open. Its functions are called on another goroutine.
type Typeahead struct {
	// Choices are what Tab completes.
	Choices []string
	// OnEdit receives the incomplete line after each change.
	OnEdit func(text string)
	// OnLine receives each complete line that is not empty.
	OnLine func(line string)
}

// CaptureTypeahead passes input to t until stop is called, except while [Keyboard.ReadLine] runs. It draws nothing.
// An incomplete line becomes the initial text of the next prompt that has UseHistory.
func (k *Keyboard) CaptureTypeahead(t Typeahead) (stop func()) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.typeahead = &t
	k.resumeCapture()
	return func() {
		k.mu.Lock()
		defer k.mu.Unlock()
		k.pauseCapture()
		k.typeahead = nil
	}
}

// resumeCapture starts the goroutine that reads typeahead, if it is being captured. The caller holds k.mu.
func (k *Keyboard) resumeCapture() {
	if k.typeahead == nil {
		return
	}
	if k.screen.supportsCursor {
		fmt.Fprint(k.screen, ansi.SetModeBracketedPaste)
	}
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan struct{})
	k.stopCapture = func() { cancel(); <-done }
	go func(t *Typeahead) {
		defer close(done)
		k.readTypeahead(ctx, t)
	}(k.typeahead)
}

// pauseCapture waits for the goroutine that resumeCapture started to exit. The caller holds k.mu.
func (k *Keyboard) pauseCapture() {
	if k.stopCapture == nil {
		return
	}
	k.stopCapture()
	k.stopCapture = nil
	if k.screen.supportsCursor {
		fmt.Fprint(k.screen, ansi.ResetModeBracketedPaste)
	}
}

func (k *Keyboard) readTypeahead(ctx context.Context, t *Typeahead) {
	e := &editor{Prompt: Prompt{Choices: t.Choices, UseHistory: true}, screen: k.screen, text: k.incompleteLine, cursor: len(k.incompleteLine)}
	defer func() {
		k.incompleteLine = slices.Clone(e.text)
		t.OnEdit("")
	}()
	for {
		t.OnEdit(string(e.text))
		event, err := k.readEvent(ctx)
		if err != nil {
			return
		}
		if done, _ := e.handleEvent(event); done { // Ctrl-D is ignored, and Ctrl-C arrives as a signal
			line := strings.TrimSpace(string(e.text))
			if e.replace(0, len(e.text), ""); line != "" {
				k.addToHistory(line)
				t.OnLine(line)
			}
		}
	}
}

// SetTypeahead shows an incomplete line below the spinner, or nothing if text is empty.
func (p *Progress) SetTypeahead(text string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.typeahead = text
}

// renderTypeahead returns one row with the end of the incomplete line.
func (p *Progress) renderTypeahead(width int) string {
	runes := []rune(p.typeahead)
	text := cellText(string(runes[max(0, len(runes)-width):]))
	return p.screen.ApplyStyle(Bold, "> ") + ansi.TruncateLeft(text, max(0, ansi.StringWidth(text)-width+4), "…")
}
