package term

import (
	"regexp"
	"slices"
	"strings"
	"sync"

	"charm.land/lipgloss/v2"
	"github.com/charmbracelet/x/ansi"
)

const pythonKeywords = "False None True and as assert async await break class continue def del elif else except finally " +
	"for from global if import in is lambda nonlocal not or pass raise return try while with yield"

var pythonToken = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`#.*|""".*?(?:"""|$)|'''.*?(?:'''|$)|"(?:\\.|[^"\\])*"?|'(?:\\.|[^'\\])*'?|\d[\w.]*|[\pL_][\pL\d_]*`)
})

// A codeRenderer renders code line by line. It highlights Python itself, because general highlighters load every language at
// start-up.
type codeRenderer struct {
	screen *Screen
	python bool
	quote  string // closes the long string that the last line left open
}

func (l *codeRenderer) renderLine(indent, line string) []string {
	s := l.screen
	if s.colour && l.python {
		line = l.highlight(line)
	} else {
		line = Sanitize(line)
	}
	gutter := indent + s.ApplyStyle(Dim, "│") + " "
	if s.Terminal {
		width, _ := s.size()
		width = max(width-ansi.StringWidth(gutter), 8)
		line = lipgloss.Wrap(ansi.Hardwrap(expandTabs(line), width, true), width, "") // the second carries styles over line ends
	}
	return prefixLines(gutter, gutter, line)
}

func (l *codeRenderer) highlight(line string) string {
	var out strings.Builder
	if l.quote != "" {
		text, rest, closed := strings.Cut(line, l.quote)
		if closed {
			text, l.quote = text+l.quote, ""
		}
		out.WriteString(l.screen.ApplyStyle(Green, text))
		line = rest
	}
	offset := 0
	for _, span := range pythonToken().FindAllStringIndex(line, -1) {
		token, style := line[span[0]:span[1]], Plain
		switch first := token[0]; {
		case first == '#':
			style = Dim
		case first == '"' || first == '\'':
			style = Green
			if long := strings.Repeat(token[:1], 3); strings.HasPrefix(token, long) && !strings.HasSuffix(token[3:], long) {
				l.quote = long
			}
		case '0' <= first && first <= '9':
			style = Yellow
		case slices.Contains(strings.Fields(pythonKeywords), token):
			style = magenta
		case strings.HasPrefix(line[span[1]:], "("):
			style = Cyan
		}
		out.WriteString(Sanitize(line[offset:span[0]]) + l.screen.ApplyStyle(style, token))
		offset = span[1]
	}
	return out.String() + Sanitize(line[offset:])
}

func (s *Screen) renderCode(indent, code string, python bool) (rows []string) {
	l := codeRenderer{screen: s, python: python}
	for line := range strings.Lines(strings.Trim(code, "\r\n")) {
		rows = append(rows, l.renderLine(indent, strings.TrimRight(line, "\r\n"))...)
	}
	return rows
}

func isPython(language string) bool { return language == "" || strings.HasPrefix(language, "py") }

// A replyRenderer renders a reply line by line: text unchanged, and fenced blocks with a codeRenderer.
type replyRenderer struct {
	screen *Screen
	indent string
	code   *codeRenderer
}

func (t *replyRenderer) renderLine(line string) []string {
	line = strings.TrimRight(line, "\r\n")
	mark := strings.TrimSpace(line)
	language, fenced := strings.CutPrefix(mark, "```")
	fenced = fenced && !strings.Contains(language, "`")
	switch {
	case t.code == nil && (fenced || mark == "<code>"):
		t.code = &codeRenderer{screen: t.screen, python: !fenced || isPython(language)}
	case t.code != nil && (mark == "```" || mark == "</code>"):
		t.code = nil
	case t.code != nil:
		return t.code.renderLine(t.indent, line)
	case mark != "":
		return t.screen.wrapIndented(t.indent, t.indent, Sanitize(line))
	}
	return nil
}
