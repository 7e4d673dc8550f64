package schema

import (
	"fmt"
	"regexp"
	"regexp/syntax"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf16"
)

// lookaroundNames are the names of the capture groups that stand for lookaround in RE2's syntax tree.
var lookaroundNames = map[string]string{"(?=": "_ahead", "(?!": "_notAhead", "(?<=": "_behind", "(?<!": "_notBehind"}

// parseECMAPattern parses a pattern that may have lookaround and JavaScript's \u escapes. Backreferences are an error.
func parseECMAPattern(pattern string) (*syntax.Regexp, error) {
	token := regexp.MustCompile(`\\u[dD][89abAB][[:xdigit:]]{2}\\u[[:xdigit:]]{4}|\\u[[:xdigit:]]{4}|\\u\{|\\[pP]\{(?:Script|sc)=|\\.|\(\?<?[=!]|[\[\]]`)
	inClass := false
	translated := token.ReplaceAllStringFunc(pattern, func(text string) string {
		switch {
		case text == "[" || text == "]":
			inClass = text == "["
		case text == `\u{`:
			return `\x{`
		case strings.HasPrefix(text, `\u`) && len(text) > 2:
			var units []uint16
			for digits := range strings.SplitSeq(text[2:], `\u`) {
				unit, _ := strconv.ParseUint(digits, 16, 16) // token matched four digits
				units = append(units, uint16(unit))
			}
			return fmt.Sprintf(`\x{%x}`, utf16.Decode(units)[0])
		case text[0] == '\\' && text[1] > unicode.MaxASCII:
			return text[1:]
		case text[0] == '\\' && len(text) > 2:
			return text[:len(`\p{`)]
		case text[0] == '(' && !inClass:
			return "(?P<" + lookaroundNames[text] + ">"
		}
		return text
	})
	tree, err := syntax.Parse(translated, syntax.Perl)
	if err != nil {
		return nil, err
	}
	return tree.Simplify(), nil
}

// A patternMatcher evaluates a syntax tree on sets of indexes into text, so it never backtracks.
type patternMatcher struct {
	text     []rune
	deadline time.Time
}

// matchECMAPattern reports whether tree matches anywhere in text. After deadline its result is meaningless.
func matchECMAPattern(tree *syntax.Regexp, text string, deadline time.Time) bool {
	m := patternMatcher{[]rune(text), deadline}
	return len(m.advance(tree, m.listIndexes())) > 0
}

func (m *patternMatcher) listIndexes() []int {
	indexes := make([]int, len(m.text)+1)
	for i := range indexes {
		indexes[i] = i
	}
	return indexes
}

// advance returns the sorted indexes at which a match of node can end, if it begins at any of starts.
func (m *patternMatcher) advance(node *syntax.Regexp, starts []int) (ends []int) {
	if len(starts) == 0 || time.Now().After(m.deadline) {
		return nil
	}
	switch node.Op {
	case syntax.OpConcat:
		for _, sub := range node.Sub {
			starts = m.advance(sub, starts)
		}
		return starts
	case syntax.OpCapture:
		return m.advanceGroup(node, starts)
	case syntax.OpAlternate:
		for _, sub := range node.Sub {
			ends = append(ends, m.advance(sub, starts)...)
		}
	case syntax.OpQuest:
		ends = slices.Concat(starts, m.advance(node.Sub[0], starts))
	case syntax.OpStar:
		ends = m.advanceRepeatedly(node.Sub[0], starts)
	case syntax.OpPlus:
		ends = m.advanceRepeatedly(node.Sub[0], m.advance(node.Sub[0], starts))
	default:
		for _, start := range starts {
			if length, matched := m.matchLeaf(node, start); matched {
				ends = append(ends, start+length)
			}
		}
	}
	slices.Sort(ends)
	return slices.Compact(ends)
}

func (m *patternMatcher) advanceRepeatedly(node *syntax.Regexp, frontier []int) (ends []int) {
	for visited := map[int]bool{}; len(frontier) > 0; {
		for _, index := range frontier {
			visited[index], ends = true, append(ends, index)
		}
		frontier = slices.DeleteFunc(slices.Clone(m.advance(node, frontier)), func(index int) bool { return visited[index] })
	}
	return ends
}

func (m *patternMatcher) advanceGroup(group *syntax.Regexp, starts []int) []int {
	body, negated := group.Sub[0], strings.HasPrefix(group.Name, "_not")
	switch group.Name {
	case "_ahead", "_notAhead":
		return slices.DeleteFunc(slices.Clone(starts), func(start int) bool { return (len(m.advance(body, []int{start})) > 0) == negated })
	case "_behind", "_notBehind":
		ends := m.advance(body, m.listIndexes())
		return slices.DeleteFunc(slices.Clone(starts), func(start int) bool {
			_, found := slices.BinarySearch(ends, start)
			return found == negated
		})
	}
	return m.advance(body, starts)
}

// matchLeaf matches a literal, a character class or an anchor at index.
func (m *patternMatcher) matchLeaf(node *syntax.Regexp, index int) (length int, matched bool) {
	previous, next := rune(-1), rune(-1)
	if index > 0 {
		previous = m.text[index-1]
	}
	if index < len(m.text) {
		next = m.text[index]
	}
	switch node.Op {
	case syntax.OpLiteral:
		found, literal := string(m.text[index:min(index+len(node.Rune), len(m.text))]), string(node.Rune)
		return len(node.Rune), found == literal || node.Flags&syntax.FoldCase != 0 && strings.EqualFold(found, literal)
	case syntax.OpCharClass: // Rune holds the bounds of sorted ranges
		position, isBound := slices.BinarySearch(node.Rune, next)
		return 1, isBound || position%2 == 1
	case syntax.OpAnyChar, syntax.OpAnyCharNotNL:
		return 1, next >= 0 && (next != '\n' || node.Op == syntax.OpAnyChar)
	}
	return 0, node.Op == syntax.OpEmptyMatch || syntax.EmptyOpContext(previous, next)&anchorConditions[node.Op] != 0
}

var anchorConditions = map[syntax.Op]syntax.EmptyOp{
	syntax.OpBeginLine: syntax.EmptyBeginLine, syntax.OpEndLine: syntax.EmptyEndLine,
	syntax.OpBeginText: syntax.EmptyBeginText, syntax.OpEndText: syntax.EmptyEndText,
	syntax.OpWordBoundary: syntax.EmptyWordBoundary, syntax.OpNoWordBoundary: syntax.EmptyNoWordBoundary,
}
