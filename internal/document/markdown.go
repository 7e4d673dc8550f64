package document

import (
	"cmp"
	"strings"
	"unicode"
)

// mergedCellText stands in a table cell that continues the cell above it.
const mergedCellText = "(merged with above)"

// A textStyle is the formatting that changes what a text means. Bold and italic are left out, so that they split no phrase for a search.
type textStyle struct {
	isStruck, isSuperscript, isSubscript bool
	url                                  string
}

type span struct {
	text string
	textStyle
}

// formatSpans joins adjacent spans of one style, since editors split text into runs at arbitrary offsets, and marks them up.
func formatSpans(spans []span) string {
	var output, run strings.Builder
	for i, s := range spans {
		run.WriteString(s.text)
		if i+1 < len(spans) && spans[i+1].textStyle == s.textStyle {
			continue
		}
		output.WriteString(s.markUp(run.String()))
		run.Reset()
	}
	return output.String()
}

func (s textStyle) markUp(text string) string {
	core := strings.TrimSpace(text)
	if core == "" || s == (textStyle{}) {
		return text
	}
	start := len(text) - len(strings.TrimLeftFunc(text, unicode.IsSpace))
	before, after := text[:start], text[start+len(core):]
	switch {
	case s.isSuperscript:
		core = "<sup>" + core + "</sup>"
	case s.isSubscript:
		core = "<sub>" + core + "</sub>"
	}
	if s.isStruck {
		core = "~~" + core + "~~"
	}
	if s.url != "" && s.url != core {
		core = "[" + core + "](" + s.url + ")"
	}
	return before + core + after
}

// joinBlocks separates the non-empty blocks with blank lines.
func joinBlocks(blocks []string) string {
	var output strings.Builder
	for _, block := range blocks {
		if strings.TrimSpace(block) == "" {
			continue
		}
		if output.Len() > 0 {
			output.WriteString("\n\n")
		}
		output.WriteString(block)
	}
	return output.String()
}

// A blockList collects blocks, and joins consecutive list items into one.
type blockList struct {
	blocks, listItems []string
}

func (l *blockList) add(blocks ...string) {
	if len(blocks) > 0 {
		l.blocks = append(l.finish(), blocks...)
	}
}

func (l *blockList) addListItem(level int, marker, text string) {
	indent := strings.Repeat("    ", level)
	l.listItems = append(l.listItems, indent+marker+" "+strings.ReplaceAll(text, "\n", "\n  "+indent))
}

func (l *blockList) finish() []string {
	if l.listItems != nil {
		l.blocks, l.listItems = append(l.blocks, strings.Join(l.listItems, "\n")), nil
	}
	return l.blocks
}

// formatTable formats rows as a table whose header is the first row. Short rows are padded.
func (c *conversion) formatTable(rows [][]string) string {
	columnCount := 0
	for _, row := range rows {
		columnCount = max(columnCount, len(row))
	}
	if columnCount == 0 || !c.countText(len(rows)*columnCount*len(" | ")) {
		return ""
	}
	var output strings.Builder
	for i, row := range rows {
		writeTableRow(&output, row, columnCount, i == 0)
	}
	return output.String()
}

func writeTableRow(output *strings.Builder, cells []string, columnCount int, isHeader bool) {
	if !isHeader {
		output.WriteByte('\n')
	}
	for i := range columnCount {
		output.WriteString("| ")
		if i < len(cells) && cells[i] != "" {
			output.WriteString(escapeCell(cells[i]) + " ")
		}
	}
	output.WriteByte('|')
	if isHeader {
		output.WriteString("\n" + strings.Repeat("|---", columnCount) + "|")
	}
}

func escapeCell(text string) string {
	text = strings.TrimSpace(text)
	if !strings.ContainsAny(text, "|\r\n") {
		return text
	}
	lines := strings.FieldsFunc(text, func(r rune) bool { return r == '\r' || r == '\n' })
	return strings.ReplaceAll(strings.Join(lines, "<br>"), "|", `\|`)
}

func collapseSpace(text string) string { return strings.Join(strings.Fields(text), " ") }

// formatPlaceholder names content that has no text form, such as an image, with its description if it has one.
func formatPlaceholder(kind, description string) string {
	return "[" + strings.TrimSuffix(kind+": "+collapseSpace(description), ": ") + "]"
}

func formatComment(author, text string) string {
	return "Comment by " + cmp.Or(author, "an unknown author") + ": " + text
}
