package term

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode"

	uv "github.com/charmbracelet/ultraviolet"
	"github.com/charmbracelet/x/ansi"
)

// An editor holds the entry that is being typed, with the keys that shells have.
type editor struct {
	Prompt
	screen *Screen

	text         []rune
	cursor       int
	history      []string // the last is the new entry
	historyIndex int
	cursorRow    int    // of the cursor, within what was drawn
	echoed       string // on a terminal that cannot move its cursor
}

func (e *editor) handleEvent(event uv.Event) (done bool, err error) {
	switch event := event.(type) {
	case uv.PasteEvent:
		e.replace(e.cursor, e.cursor, event.Content)
	case oversizedPaste:
		e.commitLine()
		fmt.Fprintf(e.screen, "That paste is over %d MiB, so it was left out. Use --attach or a workspace.\r\n", maxPasteBytes>>20)
	case uv.KeyPressEvent:
		if event.Text == "" {
			return e.handleKey(event.Keystroke())
		}
		e.replace(e.cursor, e.cursor, event.Text)
	}
	return false, nil
}

func (e *editor) handleKey(name string) (done bool, err error) {
	before, after := max(e.cursor-1, 0), min(e.cursor+1, len(e.text))
	switch name {
	case "enter", "ctrl+j": // a line that was typed ahead ends in the latter
		if e.UseHistory && e.cursor == len(e.text) && e.cursor > 0 && e.text[before] == '\\' {
			e.replace(before, e.cursor, "\n")
			return false, nil
		}
		return true, nil
	case "alt+enter", "shift+enter":
		e.replace(e.cursor, e.cursor, "\n")
	case "ctrl+c":
		if len(e.text) == 0 || !e.UseHistory {
			return false, ErrInterrupted
		}
		e.replace(0, len(e.text), "")
	case "ctrl+d", "delete":
		if len(e.text) == 0 && name == "ctrl+d" {
			return false, io.EOF
		}
		e.replace(e.cursor, after, "")
	case "backspace", "ctrl+h":
		e.replace(before, e.cursor, "")
	case "ctrl+w", "alt+backspace":
		e.replace(e.wordStart(), e.cursor, "")
	case "ctrl+u":
		e.replace(e.lineStart(e.cursor), e.cursor, "")
	case "ctrl+k":
		e.replace(e.cursor, e.lineEnd(e.cursor), "")
	case "left", "ctrl+b":
		e.cursor = before
	case "right", "ctrl+f":
		e.cursor = after
	case "alt+b", "alt+left", "ctrl+left":
		e.cursor = e.wordStart()
	case "alt+f", "alt+right", "ctrl+right":
		e.cursor = e.wordEnd()
	case "home", "ctrl+a":
		e.cursor = e.lineStart(e.cursor)
	case "end", "ctrl+e":
		e.cursor = e.lineEnd(e.cursor)
	case "up", "ctrl+p":
		e.moveVertically(e.lineStart(e.cursor)-1, -1)
	case "down", "ctrl+n":
		e.moveVertically(e.lineEnd(e.cursor)+1, +1)
	case "tab":
		e.complete()
	}
	return false, nil
}

func (e *editor) replace(from, to int, text string) {
	runes := []rune(text)
	e.text, e.cursor = slices.Replace(e.text, from, to, runes...), from+len(runes)
}

func (e *editor) lineStart(index int) int {
	for index > 0 && e.text[index-1] != '\n' {
		index--
	}
	return index
}

func (e *editor) lineEnd(index int) int {
	for index < len(e.text) && e.text[index] != '\n' {
		index++
	}
	return index
}

func (e *editor) wordStart() int {
	index := e.cursor
	for _, space := range []bool{true, false} {
		for index > 0 && unicode.IsSpace(e.text[index-1]) == space {
			index--
		}
	}
	return index
}

func (e *editor) wordEnd() int {
	index := e.cursor
	for _, space := range []bool{true, false} {
		for index < len(e.text) && unicode.IsSpace(e.text[index]) == space {
			index++
		}
	}
	return index
}

// moveVertically moves the cursor to the line that contains index target or, if target is out of range, moves by step in the
// history.
func (e *editor) moveVertically(target, step int) {
	if 0 <= target && target <= len(e.text) {
		e.cursor = min(e.lineStart(target)+e.cursor-e.lineStart(e.cursor), e.lineEnd(target))
	} else if next := e.historyIndex + step; 0 <= next && next < len(e.history) {
		e.history[e.historyIndex], e.historyIndex = string(e.text), next
		e.replace(0, len(e.text), e.history[next])
	}
}

// complete extends the word before the cursor as far as the choices agree.
func (e *editor) complete() {
	typed := string(e.text[:e.cursor])
	word := typed[strings.LastIndexAny(typed, " \n")+1:]
	matches := slices.DeleteFunc(slices.Clone(e.Choices), func(choice string) bool { return !strings.HasPrefix(choice, word) })
	if len(matches) == 0 {
		return
	}
	common, last := []rune(slices.Min(matches)), slices.Max(matches)
	for !strings.HasPrefix(last, string(common)) {
		common = common[:len(common)-1]
	}
	e.replace(e.cursor, e.cursor, string(common)[len(word):])
}

func (e *editor) displayText(text []rune) string {
	if e.Secret {
		return strings.Repeat("*", min(len(text), 8))
	}
	return expandTabs(Sanitize(string(text)))
}

// draw shows the rows around the cursor, as many as the window holds.
func (e *editor) draw() {
	if !e.screen.supportsCursor {
		e.echo()
		return
	}
	width, height := e.screen.size()
	layout := func(text string) []string {
		return strings.Split(ansi.Hardwrap(e.screen.ApplyStyle(Bold, e.Label)+text, width-1, true), "\n")
	}
	from, to := max(0, e.cursor-width*height), min(len(e.text), e.cursor+width*height)
	head, rows := layout(e.displayText(e.text[from:e.cursor])), layout(e.displayText(e.text[from:to]))
	if len(e.text) == 0 {
		rows = layout(e.screen.ApplyStyle(Dim, e.displayText([]rune(e.Default))))
	}
	top := max(0, len(head)-height)
	rows = rows[top:min(len(rows), top+height)]
	out := eraseRows(e.cursorRow) + strings.Join(rows, "\r\n") + "\r"
	e.cursorRow = len(head) - 1 - top
	if up := len(rows) - 1 - e.cursorRow; up > 0 {
		out += ansi.CursorUp(up)
	}
	if column := ansi.StringWidth(head[len(head)-1]); column > 0 {
		out += ansi.CursorForward(column)
	}
	fmt.Fprint(e.screen, out)
}

func (e *editor) echo() {
	line := e.Label
	if e.Default != "" && !e.Secret {
		line += "[" + Sanitize(e.Default) + "] "
	}
	line += e.displayText(e.text)
	added, grew := strings.CutPrefix(line, e.echoed)
	if !grew {
		added = "\r" + strings.Repeat(" ", ansi.StringWidth(e.echoed)) + "\r" + line
	}
	e.echoed = line
	fmt.Fprint(e.screen, strings.ReplaceAll(added, "\n", "\r\n"))
}

// commitLine prints the whole entry permanently, and moves to the next row.
func (e *editor) commitLine() {
	if e.screen.supportsCursor {
		fmt.Fprint(e.screen, eraseRows(e.cursorRow), e.screen.ApplyStyle(Bold, e.Label), strings.ReplaceAll(e.displayText(e.text), "\n", "\r\n"))
	} else {
		e.echo()
	}
	fmt.Fprint(e.screen, "\r\n")
	e.cursorRow, e.echoed = 0, ""
}
