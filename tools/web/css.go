package web

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/andybalholm/cascadia"
)

// These bound the time of matching selectors.
const (
	maxStyleRules    = 10_000 // for one property
	maxSelectorParts = 8
)

type styleRule struct {
	selector cascadia.Sel
	value    string
}

// indexDelimiter returns the index of the first of delimiters that is not escaped, quoted or in parentheses, or -1.
func indexDelimiter(css, delimiters string) int {
	quote, depth := byte(0), 0
	for i := 0; i < len(css); i++ {
		switch c := css[i]; {
		case c == '\\':
			i++
		case quote != 0:
			if c == quote || c == '\n' {
				quote = 0
			}
		case c == '"' || c == '\'':
			quote = c
		case c == '(':
			depth++
		case c == ')':
			depth = max(depth-1, 0)
		case depth == 0 && strings.IndexByte(delimiters, c) >= 0:
			return i
		}
	}
	return -1
}

// cutAtDelimiter is like [strings.Cut], for a delimiter that indexDelimiter finds.
func cutAtDelimiter(css, delimiter string) (before, after string) {
	if i := indexDelimiter(css, delimiter); i >= 0 {
		return css[:i], css[i+1:]
	}
	return css, ""
}

func removeComments(css string) string {
	var code strings.Builder
	for i := indexDelimiter(css, "/"); i >= 0; i = indexDelimiter(css, "/") {
		if comment, isComment := strings.CutPrefix(css[i:], "/*"); isComment {
			code.WriteString(css[:i])
			_, css, _ = strings.Cut(comment, "*/")
		} else {
			code.WriteString(css[:i+1])
			css = css[i+1:]
		}
	}
	return code.String() + css
}

// appliesToScreen reports whether a media query list holds on every screen.
func appliesToScreen(queries string) bool {
	for query := range strings.SplitSeq(strings.ToLower(queries), ",") {
		if slices.Contains([]string{"", "all", "screen", "only screen"}, strings.TrimSpace(query)) {
			return true
		}
	}
	return false
}

var importPattern = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?is)^@import\s*(?:url\(\s*)?(?:"([^"]*)"|'([^']*)'|([^\s)]+))\s*\)?\s*(?:layer(?:\([^)]*\))?)?(.*)`)
})

// parseImports returns the URLs of the @import rules for a screen, which precede the first block.
func parseImports(css string) (references []string) {
	for len(references) <= maxLinkedSheets {
		end := indexDelimiter(css, ";{")
		if end < 0 {
			end = len(css)
		}
		if match := importPattern().FindStringSubmatch(strings.TrimSpace(css[:end])); match != nil && appliesToScreen(match[4]) {
			references = append(references, match[1]+match[2]+match[3])
		}
		if end == len(css) || css[end] == '{' {
			break
		}
		css = css[end+1:]
	}
	return references
}

// findDeclaration returns the value of property, or of its longhand property-line, that prevails in a list of declarations.
func findDeclaration(declarations, property string) (value string) {
	for declaration := range strings.SplitSeq(strings.ToLower(declarations), ";") {
		name, text, _ := strings.Cut(declaration, ":")
		if strings.TrimSuffix(strings.TrimSpace(name), "-line") == property && rankImportance(text) >= rankImportance(value) {
			value = strings.TrimSpace(text)
		}
	}
	return value
}

// rankImportance returns 1 for a value with !important, and otherwise 0.
func rankImportance(value string) int {
	if strings.Contains(value, "!") {
		return 1
	}
	return 0
}

// parseStyleRules returns the rules of sheets that set property, by ascending precedence.
// It leaves out those that depend on a condition, such as a width or :hover, and nested rules.
func parseStyleRules(sheets []string, property string) (rules []styleRule) {
	for _, css := range sheets {
		rules = appendStyleRules(rules, css, property)
	}
	slices.SortStableFunc(rules, func(a, b styleRule) int {
		left, right := a.selector.Specificity(), b.selector.Specificity()
		return cmp.Or(rankImportance(a.value)-rankImportance(b.value), slices.Compare(left[:], right[:]))
	})
	return rules
}

func appendStyleRules(rules []styleRule, css, property string) []styleRule {
	for depth, prelude := 0, ""; ; {
		end := indexDelimiter(css, "{}")
		if end < 0 {
			return rules
		}
		text, isOpening := css[:end], css[end] == '{'
		css = css[end+1:]
		if isOpening {
			prelude = strings.TrimSpace(text[strings.LastIndexByte(text, ';')+1:])
			queries, isMedia := strings.CutPrefix(prelude, "@media")
			if isUnconditional := strings.HasPrefix(prelude, "@layer") || isMedia && appliesToScreen(queries); depth > 0 || !isUnconditional {
				depth++
			}
			continue
		}
		if value := findDeclaration(text, property); depth == 1 && value != "" {
			for prelude != "" && len(rules) < maxStyleRules {
				var source string
				source, prelude = cutAtDelimiter(prelude, ",")
				if selector := parseSelector(source); selector != nil {
					rules = append(rules, styleRule{selector, value})
				}
			}
		}
		depth, prelude = max(depth-1, 0), ""
	}
}

// supportedPseudoClass matches the pseudo-classes that need no user interaction and no search of the document, and an escaped colon.
var supportedPseudoClass = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`:(?:not|is|where)\([^() >+]*(?:, [^() >+]*)*\)|:(?:first|last|only)-child|\\:`)
})

// parseSelector returns nil for a selector that is invalid, depends on a condition, or is slow to match.
func parseSelector(source string) cascadia.Sel {
	partCount := len(strings.FieldsFunc(source, func(r rune) bool { return r <= ' ' || r == '>' || r == '+' }))
	if partCount > maxSelectorParts || strings.Contains(source, "~") || strings.Contains(supportedPseudoClass().ReplaceAllString(source, ""), ":") {
		return nil
	}
	selector, err := cascadia.Parse(source)
	if err != nil {
		return nil
	}
	return selector
}
