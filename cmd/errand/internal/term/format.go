package term

import (
	"encoding/json"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"charm.land/lipgloss/v2"
	"github.com/charmbracelet/x/ansi"

	"github.com/errand/errand"
	"github.com/errand/errand/internal/lenientjson"
)

// FormatCount formats a number with its noun, as in "1 step" and "1,200 tokens".
func FormatCount(n int, noun string) string {
	digits := strconv.Itoa(n)
	for i := len(digits) - 3; i > 0; i -= 3 {
		digits = digits[:i] + "," + digits[i:]
	}
	if n != 1 {
		noun += "s"
	}
	return digits + " " + noun
}

// FormatDuration formats d in milliseconds, tenths of a second or whole seconds, depending on its size.
func FormatDuration(d time.Duration) string {
	switch {
	case d < time.Second:
		return fmt.Sprintf("%dms", max(d.Milliseconds(), 1))
	case d < time.Minute:
		return fmt.Sprintf("%.1fs", d.Seconds())
	}
	return d.Round(time.Second).String()
}

// formatJSONValue formats value on one line, escaping only invisible characters.
func formatJSONValue(value json.RawMessage) string {
	var text string
	if json.Unmarshal(value, &text) == nil && value[0] == '"' {
		value, _ = lenientjson.Marshal(text) // a string always marshals
	} else if decoded, err := lenientjson.Decode(value); err == nil {
		value, _ = lenientjson.Marshal(decoded) // as does what was just decoded
	}
	return EscapeInvisible(string(value))
}

// PrintApproval prints an approval request. Its arguments are never truncated, and invisible characters are escaped.
func (s *Screen) PrintApproval(request errand.Approval) {
	asker := "The agent"
	if request.Agent != "" {
		asker = request.Agent
	}
	mark := s.ApplyStyle(Yellow, "?") + " "
	if request.Question {
		s.PrintLabeled(mark, Sanitize(asker)+" asks: "+s.ApplyStyle(Bold, request.Reason))
		return
	}
	s.PrintLabeled(mark, Sanitize(asker)+" wants to run "+s.ApplyStyle(Bold, request.Tool)+s.ApplyStyle(Dim, fmt.Sprintf(" (call %s)", request.Place)))
	if origin := describeRequester(request); origin != "" {
		s.PrintLabeled("  ", s.ApplyStyle(Dim, origin))
	}
	var values map[string]json.RawMessage
	_ = json.Unmarshal(request.Args, &values) // the tool executor has validated that Args is an object
	// A line break after each \n makes long text readable without removing anything.
	line := regexp.MustCompile(`(?:\\[^n]|[^\\])*(?:\\n|$)`)
	gutter := "  " + s.ApplyStyle(Yellow, "│") + " "
	for _, key := range lenientjson.Keys(request.Args) {
		text := EscapeInvisible(key) + ": " + strings.Join(line.FindAllString(formatJSONValue(values[key]), -1), "\n")
		if width, _ := s.size(); s.Terminal {
			text = ansi.Hardwrap(text, max(width-lipgloss.Width(gutter)-2, 4), true)
		}
		fmt.Fprintln(s, strings.Join(prefixLines(gutter, gutter+"  ", text), "\n"))
	}
	for line := range strings.Lines(request.Diff) {
		parts := strings.Split(strings.TrimSuffix(line, "\n"), "\t")
		for i := range parts {
			parts[i] = EscapeInvisible(parts[i])
		}
		style := map[byte]Style{'+': Green, '-': Red, '@': Dim}[line[0]]
		fmt.Fprintln(s, gutter+s.ApplyStyle(style, expandTabs(strings.Join(parts, "\t"))))
	}
	s.PrintLabeled("  ", s.ApplyStyle(Yellow, request.Reason))
}

func describeRequester(request errand.Approval) string {
	var text string
	if request.User != "" {
		text = " by " + request.User
	}
	if len(request.Via) > 0 {
		text += " through " + strings.Join(request.Via, " > ")
	}
	if text == "" {
		return ""
	}
	return "Requested" + text + "."
}
