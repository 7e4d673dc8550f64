// Package term shows runs on a terminal or in a log, and reads what the user types.
package term

import (
	"fmt"
	"io"
	"os"
	"strings"

	"charm.land/lipgloss/v2"
	"github.com/charmbracelet/x/ansi"
	"golang.org/x/term"
)

// A Screen is standard output or standard error, with what it is able to show.
type Screen struct {
	io.Writer
	// Terminal reports whether the writer is a terminal.
	Terminal bool

	supportsCursor bool // the cursor can be moved
	colour         bool
	fd             int
}

// NewScreen asks the terminal nothing, since waiting for its reply would delay every run.
func NewScreen(w io.Writer, getenv func(string) string) *Screen {
	s := &Screen{Writer: w}
	if file, ok := w.(*os.File); ok && IsTerminal(file) {
		lipgloss.EnableLegacyWindowsANSI(file)
		s.Terminal, s.fd = true, int(file.Fd())
		s.supportsCursor = getenv("TERM") != "dumb"
		s.colour = s.supportsCursor && getenv("NO_COLOR") == ""
	}
	return s
}

// IsTerminal reports whether the file is one.
func IsTerminal(file *os.File) bool { return term.IsTerminal(int(file.Fd())) }

// size is asked for each time, to follow a window that is resized.
func (s *Screen) size() (width, height int) {
	if s.Terminal {
		if width, height, err := term.GetSize(s.fd); err == nil && width > 0 {
			return max(width, 10), max(height, 4)
		}
		return 80, 24
	}
	return 160, 24
}

// A Style is an SGR parameter. Only the terminal's own palette is used, which suits any background.
type Style string

// The styles of text.
const (
	Plain         Style = ""
	Bold          Style = "1"
	Dim           Style = "2"
	italic        Style = "3"
	underline     Style = "4"
	strikethrough Style = "9"
	Red           Style = "31"
	Green         Style = "32"
	Yellow        Style = "33"
	magenta       Style = "35"
	Cyan          Style = "36"
)

// ApplyStyle applies [Sanitize] to text, and styles it if colour is enabled.
func (s *Screen) ApplyStyle(style Style, text string) string {
	text = Sanitize(text)
	if !s.colour || style == Plain || text == "" {
		return text
	}
	return "\x1b[" + string(style) + "m" + text + ansi.ResetStyle
}

// PrintLine prints a line of text in a style.
func (s *Screen) PrintLine(style Style, format string, args ...any) {
	s.PrintLabeled("", s.ApplyStyle(style, fmt.Sprintf(format, args...)))
}

// PrintLabeled prints styled text after label, with a hanging indent.
func (s *Screen) PrintLabeled(label, styled string) {
	rows := s.wrapIndented(label, strings.Repeat(" ", ansi.StringWidth(label)), styled)
	fmt.Fprintln(s, strings.Join(rows, "\n"))
}

// wrapIndented wraps at words on a terminal. In a log, lines stay whole.
func (s *Screen) wrapIndented(first, rest, styled string) []string {
	if s.Terminal {
		width, _ := s.size()
		styled = wrap(styled, width-ansi.StringWidth(first))
	}
	return prefixLines(first, rest, styled)
}

// wrap breaks lines at spaces. The library would also break at each hyphen, which splits flags, dates and -1.
func wrap(styled string, width int) string {
	const hyphen = "\uE02D" // for private use
	return strings.ReplaceAll(lipgloss.Wrap(strings.ReplaceAll(expandTabs(styled), "-", hyphen), max(width, 8), ""), hyphen, "-")
}

func prefixLines(first, rest, text string) []string {
	rows := strings.Split(text, "\n")
	for i, row := range rows {
		rows[i] = first + row
		if row == "" {
			rows[i] = strings.TrimRight(first, " ")
		}
		first = rest
	}
	return rows
}

func expandTabs(text string) string { return strings.ReplaceAll(text, "\t", "    ") }

// PrintTable prints rows in columns. On a terminal the last column is cut to fit.
func (s *Screen) PrintTable(header []string, rows [][]string) {
	if header != nil {
		rows = append([][]string{header}, rows...)
	}
	widths := map[int]int{}
	for _, row := range rows {
		for i, cell := range row {
			widths[i] = max(widths[i], ansi.StringWidth(cellText(cell)))
		}
	}
	width, _ := s.size()
	for n, row := range rows {
		var line strings.Builder
		for i, cell := range row {
			cell = cellText(cell)
			line.WriteString(cell + strings.Repeat(" ", widths[i]-ansi.StringWidth(cell)+2))
		}
		text, style := strings.TrimRight(line.String(), " "), Plain
		if s.Terminal {
			text = ansi.Truncate(text, width, "…")
		}
		if n == 0 && header != nil {
			style = Dim
		}
		fmt.Fprintln(s, s.ApplyStyle(style, text))
	}
}

func cellText(text string) string {
	return Sanitize(strings.NewReplacer("\n", " ", "\t", " ").Replace(text))
}

// eraseRows returns the sequence that erases from rows above the cursor to the end of the screen.
func eraseRows(rows int) string {
	if rows == 0 {
		return "\r" + ansi.EraseScreenBelow
	}
	return "\r" + ansi.CursorUp(rows) + ansi.EraseScreenBelow
}
