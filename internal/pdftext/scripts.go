package pdftext

import (
	"math"
	"slices"
	"strings"
	"unicode"
)

// A PDF has no markup for superscripts and subscripts, so this file finds them by their geometry.
// Otherwise 84 with footnote 2 would read as 842, and 10 to the 6th as 106.

// These are fractions of the font size.
const (
	digitHeight    = 0.7
	minScriptShift = 0.07 // of the baseline
	maxScriptShift = 0.75
	maxScriptGap   = 0.45 // between glyphs
	minWordGap     = 0.25
)

const (
	// minShiftPoints is the least difference between two baselines that is not a rounding error.
	minShiftPoints = 0.2
	// lineBreak is what PDFium inserts between lines, and also around a script that is shifted far.
	lineBreak = "\r\n"
)

// A script is the superscript or subscript in [start,end). It belongs to the character at base, which may precede or follow it.
type script struct {
	start, end, base int
	isRaised         bool
}

func (t *textPage) markUpScripts() string {
	var output strings.Builder
	written := 0
	scripts := t.findScripts()
	for _, s := range scripts {
		t.markStruckAsWhole(s.start, s.end)
	}
	for _, s := range scripts {
		before := t.formatChars(written, s.start)
		if s.base < s.start {
			before = strings.TrimSuffix(before, lineBreak)
		}
		output.WriteString(before + t.formatStruckEdge(s.start, -1) + t.formatScript(s) + t.formatStruckEdge(s.end-1, 1))
		written = s.end
		if next := t.skipLineBreak(s.end); next > s.end && t.continuesLine(s, next) {
			if written = next; t.chars[next] != ' ' && t.measureGap(s.end-1, next) > minWordGap*t.measureFontSize(s.base) {
				output.WriteByte(' ')
			}
		}
	}
	return output.String() + t.formatChars(written, len(t.chars))
}

// formatScript leaves a script unmarked if it is clear as it is, as in 21st and CO2, so that a search finds it.
func (t *textPage) formatScript(s script) string {
	text := string(t.chars[s.start:s.end])
	switch {
	case s.isRaised && !slices.Contains([]string{"st", "nd", "rd", "th"}, text):
		return "<sup>" + text + "</sup>"
	case !s.isRaised && (unicode.IsDigit(t.charAt(s.base)) || unicode.IsDigit(t.charAt(t.skipLineBreak(s.end)))):
		return "<sub>" + text + "</sub>"
	}
	return text
}

// continuesLine reports whether the character at index follows s on the baseline of its base.
func (t *textPage) continuesLine(s script, index int) bool {
	if t.charAt(index) == ' ' {
		index++
	}
	size := t.measureFontSize(s.base)
	return !unicode.IsSpace(t.charAt(index)) && math.Abs(t.measureRise(s.base, index)) < minScriptShift*size && t.measureGap(s.end-1, index) > -size
}

// findScripts returns, in order, the scripts that start or end within a number or at its edge.
func (t *textPage) findScripts() (scripts []script) {
	scriptEnd := 0
	add := func(s script, found bool) {
		if found {
			scripts, scriptEnd = append(scripts, s), s.end
		}
	}
	for start := 0; start < len(t.chars) && t.err == nil; start++ {
		end := t.findNumberEnd(start)
		if end == start {
			continue
		}
		add(t.findShiftedScript(start, scriptEnd))
		if end-start > 1 && !t.isOneObject(start, end) {
			for index := start + 1; index < end; index++ {
				add(t.findShiftedScript(index, scriptEnd))
			}
		}
		add(t.findSuperiorDigits(end, scriptEnd))
		add(t.findShiftedScript(t.skipLineBreak(end), scriptEnd))
		start = end - 1
	}
	return scripts
}

// findNumberEnd returns the end of the number that begins at start, with its sign and separators, or else start.
func (t *textPage) findNumberEnd(start int) (end int) {
	end = start
	for unicode.IsDigit(t.charAt(end)) || unicode.IsDigit(t.charAt(end+1)) && strings.ContainsRune(".,+-−–", t.charAt(end)) {
		end++
	}
	return end
}

// findShiftedScript returns the script on either side of a change of baseline before index. It ignores characters before minIndex.
func (t *textPage) findShiftedScript(index, minIndex int) (s script, found bool) {
	previous := index - 1
	if lineEnd := index - len(lineBreak); t.skipLineBreak(lineEnd) == index {
		previous = lineEnd - 1
	}
	if previous < minIndex || unicode.IsSpace(t.charAt(previous)) || unicode.IsSpace(t.charAt(index)) {
		return s, false
	}
	rise := t.measureRise(previous, index)
	if math.Abs(rise) < minShiftPoints {
		return s, false
	}
	previousSize, size := t.measureFontSize(previous), t.measureFontSize(index)
	baseSize := max(previousSize, size)
	if shift := math.Abs(rise) / baseSize; !(shift >= minScriptShift && shift <= maxScriptShift) || math.Abs(t.measureGap(previous, index)) > maxScriptGap*baseSize {
		return s, false
	}
	isSameSize := math.Abs(size-previousSize) < 0.05*baseSize
	switch {
	case isSameSize && math.Abs(rise) < 2*minScriptShift*baseSize: // an uneven baseline, as in the text layer of a scan
		return s, false
	case isSameSize && rise < 0 && !unicode.IsDigit(t.chars[index]): // a symbol that is lowered, as an asterisk for multiplication is
		return s, false
	case isSameSize && rise > 0 || !isSameSize && size < previousSize:
		return script{index, t.findScriptEdge(index, 1, minIndex, baseSize) + 1, previous, rise > 0}, true
	}
	return script{t.findScriptEdge(previous, -1, minIndex, baseSize), previous + 1, index, rise < 0}, unicode.IsDigit(t.chars[previous])
}

// findScriptEdge returns the last character in the direction step that is on the line and the baseline of the one at first.
// A space ends the script unless it follows a comma, as in a list of citations.
func (t *textPage) findScriptEdge(first, step, minIndex int, fontSize float64) (edge int) {
	for edge = first; ; {
		next := edge + step
		if t.charAt(next) == ' ' && t.charAt(next-1) == ',' {
			next += step
		}
		if next < minIndex || unicode.IsSpace(t.charAt(next)) || math.Abs(t.measureRise(first, next)) >= minScriptShift*fontSize {
			return edge
		}
		edge = next
	}
}

// findSuperiorDigits returns the digits before end whose glyphs float above their own baseline, as those of OpenType's sups feature do.
func (t *textPage) findSuperiorDigits(end, minIndex int) (s script, found bool) {
	start := end
	for start > minIndex && unicode.IsDigit(t.charAt(start-1)) {
		if box := t.measureBox(start-1, start-1); box.top <= box.bottom || box.bottom < 0.4*(box.top-box.bottom) {
			break
		}
		start--
	}
	return script{start, end, start - 1, true}, start < end && !unicode.IsSpace(t.charAt(start-1))
}

// measureGap returns the distance along the baseline from the glyph at left to the glyph at right.
func (t *textPage) measureGap(left, right int) float64 {
	return t.measureBox(left, right).left - t.measureBox(left, left).right
}

// skipLineBreak returns the index after the line break at index, or index if there is none.
func (t *textPage) skipLineBreak(index int) int {
	if t.charAt(index) == '\r' && t.charAt(index+1) == '\n' {
		return index + len(lineBreak)
	}
	return index
}
