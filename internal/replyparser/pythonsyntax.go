package replyparser

import (
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/errand/errand/internal/lenientjson"
)

// Just enough of Python's syntax to tell code from prose, and a string's content from the end of a block.

// IsPythonKeyword reports whether word is reserved in Python, other than a constant.
func IsPythonKeyword(word string) bool {
	switch word {
	case "and", "as", "assert", "async", "await", "break", "class", "continue", "def", "del", "elif", "else", "except",
		"finally", "for", "from", "global", "if", "import", "in", "is", "lambda", "nonlocal", "not", "or", "pass",
		"raise", "return", "try", "while", "with", "yield":
		return true
	}
	return false
}

// stringLength is the length of the literal at the start of code. One that is not closed ends with its line,
// or with the code if it is in triple quotes.
func stringLength(code string) (length int, closed bool) {
	quote := code[:1]
	if triple := strings.Repeat(quote, 3); strings.HasPrefix(code, triple) {
		quote = triple
	}
	for i := len(quote); i < len(code); i++ {
		switch {
		case code[i] == '\\':
			i++
		case strings.HasPrefix(code[i:], quote):
			return i + len(quote), true
		case code[i] == '\n' && len(quote) == 1:
			return i, false
		}
	}
	return len(code), false
}

// findCloser returns where closer first stands outside a string, or else -1 and whether the code ends within a string.
func findCloser(code, closer string) (at int, inString bool) {
	comment := false
	for i := 0; i < len(code); i++ {
		switch c := code[i]; {
		case strings.HasPrefix(code[i:], closer) && (!comment || closer[0] == '<'):
			return i, false
		case c == '\n' || c == '#':
			comment = c == '#'
		case (c == '"' || c == '\'') && !comment:
			length, closed := stringLength(code[i:])
			i, inString = i+length-1, !closed && i+length == len(code)
		}
	}
	return -1, inString
}

// LooksLikeCode reports whether text could be Python, and calls something.
func LooksLikeCode(text string, tools Tools) bool {
	var operand, callsKnown, callsOther, statement bool
	depth := 0
	for at := 0; at < len(text); {
		r, size := utf8.DecodeRuneInString(text[at:])
		switch {
		case r == '#':
			line, _, _ := strings.Cut(text[at:], "\n")
			size = len(line)
		case r == '"' || r == '\'':
			var closed bool
			if size, closed = stringLength(text[at:]); !closed {
				return false
			}
			operand = true
		case lenientjson.IsWordRune(r):
			rest := strings.TrimLeftFunc(text[at:], lenientjson.IsWordRune)
			word := text[at : len(text)-len(rest)]
			if operand && !IsPythonKeyword(word) && text[at-1] != '"' && text[at-1] != '\'' {
				return false // two words in a row are a sentence
			}
			if strings.HasPrefix(rest, "(") && !unicode.IsDigit(r) {
				opensWithText := isQualifier(text[:at]) && (strings.HasPrefix(rest, `("`) || strings.HasPrefix(rest, "('"))
				known := opensWithText || word == "print" || strings.Contains(word, "_") || tools.has(word)
				callsKnown, callsOther = callsKnown || known, callsOther || r < utf8.RuneSelf
			}
			statement = statement || word == "import" || word == "def" || isAssignment(text[:at], rest)
			size, operand = len(word), !IsPythonKeyword(word)
		case strings.ContainsRune("([{", r):
			depth, operand = depth+1, false
		case strings.ContainsRune(")]}", r):
			depth, operand = depth-1, true
		case r == ' ' || r == '\t' || r == '\r':
		case !strings.ContainsRune("\n\\+-*/%&|^~<>=!.,:;@", r):
			return false
		default:
			operand = false
		}
		at += size
	}
	last, _ := utf8.DecodeLastRuneInString(text)
	return depth == 0 && !slices.Contains([]rune(".!:"), last) && (callsKnown || callsOther && statement) && !startsAsLabel(text)
}

// isQualifier reports whether text is empty, or the "os.path." before a function's name.
func isQualifier(text string) bool {
	return text == "" || strings.HasSuffix(text, ".") && !strings.ContainsFunc(text, func(r rune) bool { return r != '.' && !lenientjson.IsWordRune(r) })
}

// isAssignment reports whether the word between before and after starts a line and is assigned to.
func isAssignment(before, after string) bool {
	after = strings.TrimLeft(after, " ")
	return (before == "" || strings.HasSuffix(before, "\n")) && strings.HasPrefix(after, "=") && !strings.HasPrefix(after, "==")
}

// startsAsLabel reports whether text opens like "Answer:" or a bullet, which Python's grammar would let pass.
func startsAsLabel(text string) bool {
	rest := strings.TrimLeftFunc(text, lenientjson.IsWordRune)
	if len(rest) == len(text) {
		return strings.HasPrefix(text, "- ") || strings.HasPrefix(text, "*")
	}
	first, _ := utf8.DecodeRuneInString(text)
	return strings.HasPrefix(rest, ":") && !unicode.IsLower(first)
}
