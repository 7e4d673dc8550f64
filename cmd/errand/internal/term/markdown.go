package term

import (
	"bytes"
	"fmt"
	"html"
	"strings"

	"charm.land/lipgloss/v2"
	"charm.land/lipgloss/v2/table"
	"github.com/charmbracelet/x/ansi"
	"github.com/yuin/goldmark"
	"github.com/yuin/goldmark/ast"
	"github.com/yuin/goldmark/extension"
	gfm "github.com/yuin/goldmark/extension/ast"
	"github.com/yuin/goldmark/text"
	"github.com/yuin/goldmark/util"
)

const (
	maxMarkdownBytes = 256 << 10
	maxProseWidth    = 120
)

// PrintAnswer prints an answer: as Markdown on a terminal, and untouched elsewhere.
func (s *Screen) PrintAnswer(answer string) error {
	switch {
	case s.Terminal && len(answer) <= maxMarkdownBytes:
		answer = s.renderMarkdown(answer)
	case s.Terminal:
		answer = Sanitize(answer)
	}
	if !strings.HasSuffix(answer, "\n") {
		answer += "\n"
	}
	_, err := fmt.Fprint(s, answer)
	return err
}

func (s *Screen) renderMarkdown(source string) string {
	m := markdownRenderer{s, []byte(Sanitize(source))}
	parser := goldmark.New(goldmark.WithExtensions(extension.Table, extension.Strikethrough)).Parser()
	width, _ := s.size()
	return m.renderBlocks(parser.Parse(text.NewReader(m.source)), min(width, maxProseWidth), "\n\n")
}

type markdownRenderer struct {
	*Screen
	source []byte
}

func (m markdownRenderer) renderBlocks(parent ast.Node, width int, between string) string {
	var parts []string
	for node := parent.FirstChild(); node != nil; node = node.NextSibling() {
		parts = append(parts, m.renderBlock(node, max(width, 8)))
	}
	return strings.Join(parts, between)
}

func (m markdownRenderer) renderBlock(node ast.Node, width int) string {
	switch n := node.(type) {
	case *ast.Heading:
		return wrap(m.renderInline(n, Bold+";"+Cyan), width)
	case *ast.Paragraph, *ast.TextBlock:
		return wrap(m.renderInline(n, Plain), width)
	case *ast.Blockquote:
		bar := m.ApplyStyle(Dim, "│") + " "
		return strings.Join(prefixLines(bar, bar, m.renderBlocks(n, width-2, "\n\n")), "\n")
	case *ast.List:
		return m.renderList(n, width)
	case *ast.ThematicBreak:
		return m.ApplyStyle(Dim, strings.Repeat("─", width))
	case *gfm.Table:
		return m.renderTable(n, width)
	case *ast.FencedCodeBlock:
		return m.renderCodeBlock(n, strings.HasPrefix(string(n.Language(m.source)), "py"))
	case *ast.HTMLBlock:
		if n.HasClosure() {
			n.Lines().Append(n.ClosureLine)
		}
	}
	return m.renderCodeBlock(node, false)
}

// renderCodeBlock has no gutter and is not wrapped, so that it can be copied.
func (m markdownRenderer) renderCodeBlock(node ast.Node, python bool) string {
	lines := strings.Split(strings.TrimRight(string(node.Lines().Value(m.source)), "\n"), "\n")
	if python && m.colour {
		l := codeRenderer{screen: m.Screen}
		for i, line := range lines {
			lines[i] = l.highlight(line)
		}
	}
	return strings.Join(lines, "\n")
}

func (m markdownRenderer) renderList(list *ast.List, width int) string {
	var rows []string
	for item := list.FirstChild(); item != nil; item = item.NextSibling() {
		bullet := "• "
		if list.IsOrdered() || !item.HasChildren() { // numbers stay as they are written, since they may be ranks or years
			number, _, _ := bytes.Cut(m.source[max(item.Pos(), 0):], []byte{list.Marker})
			bullet = fmt.Sprintf("%s%c ", bytes.TrimLeft(number, " \t>"), list.Marker)
		}
		margin := ansi.StringWidth(bullet)
		rows = append(rows, prefixLines(bullet, strings.Repeat(" ", margin), m.renderBlocks(item, width-margin, "\n"))...)
	}
	return strings.Join(rows, "\n")
}

func (m markdownRenderer) renderTable(node *gfm.Table, width int) string {
	cellStyle := func(_, column int) lipgloss.Style {
		style := lipgloss.NewStyle().Padding(0, 1)
		if column < len(node.Alignments) && node.Alignments[column] == gfm.AlignRight {
			return style.Align(lipgloss.Right)
		}
		return style
	}
	var rows [][]string
	for row, style := node.FirstChild(), Bold; row != nil; row, style = row.NextSibling(), Plain {
		var cells []string
		for cell := row.FirstChild(); cell != nil; cell = cell.NextSibling() {
			cells = append(cells, m.renderInline(cell, style))
		}
		rows = append(rows, cells)
	}
	if natural := table.New().StyleFunc(cellStyle).Headers(rows[0]...).Rows(rows[1:]...).String(); lipgloss.Width(natural) <= width {
		return natural
	}
	if width < 8*len(rows[0]) { // columns this narrow would be cut, so each row becomes a line
		var lines []string
		for _, cells := range rows {
			lines = append(lines, strings.Join(cells, " │ "))
		}
		return strings.Join(lines, "\n")
	}
	// The header becomes a row, because the library wraps a row but cuts a header.
	return table.New().StyleFunc(cellStyle).Rows(rows...).Width(width).BorderRow(true).String()
}

func (m markdownRenderer) renderInline(parent ast.Node, style Style) string {
	with := func(more Style) Style { return Style(strings.TrimPrefix(string(style+";"+more), ";")) }
	var out strings.Builder
	for node := parent.FirstChild(); node != nil; node = node.NextSibling() {
		switch n := node.(type) {
		case *ast.Text:
			out.WriteString(m.ApplyStyle(style, m.renderText(n)))
			if n.SoftLineBreak() || n.HardLineBreak() { // models mean the line ends that they write
				out.WriteByte('\n')
			}
		case *ast.CodeSpan:
			out.WriteString(m.renderInline(n, with(Cyan)))
		case *ast.Emphasis:
			out.WriteString(m.renderEmphasis(n, style, with))
		case *gfm.Strikethrough:
			if m.colour {
				out.WriteString(m.renderInline(n, with(strikethrough)))
			} else {
				out.WriteString("~~" + m.renderInline(n, style) + "~~")
			}
		case *ast.Link:
			out.WriteString(m.renderLink(n, n.Destination, style))
		case *ast.Image:
			out.WriteString(m.renderLink(n, n.Destination, style))
		case *ast.AutoLink:
			out.WriteString(m.ApplyStyle(with(underline), string(n.Label(m.source))))
		case *ast.RawHTML:
			out.WriteString(m.ApplyStyle(style, string(n.Segments.Value(m.source))))
		default:
			out.WriteString(m.renderInline(n, style))
		}
	}
	return out.String()
}

func (m markdownRenderer) renderText(node *ast.Text) string {
	value := node.Value(m.source)
	if node.IsRaw() {
		return string(value)
	}
	return html.UnescapeString(string(util.UnescapePunctuations(value)))
}

// renderEmphasis keeps the stars of 2*3*4 and the underscores of __init__, which are seldom meant as emphasis.
func (m markdownRenderer) renderEmphasis(node *ast.Emphasis, style Style, with func(Style) Style) string {
	if first, ok := node.FirstChild().(*ast.Text); ok {
		offset := first.Segment.Start - node.Level
		mark := string(m.source[max(offset, 0):first.Segment.Start])
		if mark == "__" || offset > 0 && (util.IsAlphaNumeric(m.source[offset-1]) || m.source[offset-1] == ')') {
			return m.ApplyStyle(style, mark) + m.renderInline(node, style) + m.ApplyStyle(style, mark)
		}
	}
	if node.Level > 1 {
		return m.renderInline(node, with(Bold))
	}
	return m.renderInline(node, with(italic))
}

// renderLink always shows the address, so that a label cannot hide where it leads.
func (m markdownRenderer) renderLink(node ast.Node, url []byte, style Style) string {
	label := m.renderInline(node, style)
	if plain := ansi.Strip(label); plain == "" || plain == string(url) {
		return m.ApplyStyle(underline, string(url))
	}
	return label + " (" + m.ApplyStyle(underline, string(url)) + ")"
}
