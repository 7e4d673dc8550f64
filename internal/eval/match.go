package eval

import (
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"
)

const maxTolerance = 0.00501

// normalizeText folds letter case, full-width forms and the spellings of a minus sign.
func normalizeText(text string) string {
	return strings.NewReplacer("−", "-", "–", "-", "‐", "-", "’", "'").Replace(strings.ToLower(norm.NFKC.String(text)))
}

// A numberToken is a number in a text, with the byte offsets of its sign and of its end.
type numberToken struct {
	value      float64
	start, end int
}

var numberPattern = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?:^|[^\w.])((-[$€£¥]?|minus |negative |负|負|零下)?` +
		`(?:((?:\d{1,3}(?:,\d{3})+\b|\d+)\.\d+|\d{1,3}(?:,\d{3})+\b)|(\d+,\d{1,2}\b|\.?\d+))(e[-+]?\d+)?(?:/(\d+))?)`)
})

// findNumbers reads 1,899 as 1899, 42,5 as 42.5 and 1/4 as 0.25. The text must be normalized.
func findNumbers(text string) (tokens []numberToken) {
	for _, match := range numberPattern().FindAllStringSubmatchIndex(text, -1) {
		group := func(n int) string { return text[max(match[2*n], 0):max(match[2*n+1], 0)] }
		value, err := strconv.ParseFloat(strings.ReplaceAll(group(3), ",", "")+strings.ReplaceAll(group(4), ",", ".")+group(5), 64)
		if denominator, _ := strconv.ParseFloat(group(6), 64); denominator > 0 {
			value /= denominator
		}
		start := match[2]
		if group(2) == "" && strings.HasSuffix(text[:start], "-") && !endsInWordRune(text[:start-1]) { // the pattern took the sign as its boundary
			start, value = start-1, -value
		} else if group(2) != "" {
			value = -value
		}
		if err == nil {
			tokens = append(tokens, numberToken{value, start, match[3]})
		}
	}
	return tokens
}

// computeTolerance allows rounding: half a unit of the last decimal of literal, or a thousandth of its value, up to maxTolerance.
func computeTolerance(literal string, value float64) float64 {
	tolerance := max(math.Abs(value)/1000, 1e-12)
	if _, decimals, found := strings.Cut(literal, "."); found && !strings.ContainsAny(decimals, "eE") {
		tolerance = max(tolerance, 0.501*math.Pow10(-len(decimals)))
	}
	return min(tolerance, maxTolerance)
}

// matchesNumber takes the last number of answer as its result, or the first of at most three, ignoring those that the task has.
func (t Task) matchesNumber(answer string, expected float64) bool {
	tolerance, given := computeTolerance(string(t.Answer), expected), findNumbers(normalizeText(t.Task))
	isNear := func(n numberToken) bool { return math.Abs(n.value-expected) <= tolerance }
	found := slices.DeleteFunc(findNumbers(normalizeText(answer)), func(n numberToken) bool {
		return !isNear(n) && slices.ContainsFunc(given, func(g numberToken) bool { return g.value == n.value })
	})
	return len(found) > 0 && (isNear(found[len(found)-1]) || len(found) <= 3 && isNear(found[0]))
}

// A mention is an occurrence of an expected or a wrong text in an answer.
type mention struct {
	start, end int
	negated    bool
}

// matchesText reports whether answer mentions an expected text without negating it, and no text of Wrong comes first or overlaps it.
func (t Task) matchesText(answer string) bool {
	answer = normalizeText(answer)
	right, found := findFirstMention(answer, t.expectedTexts())
	if !found || right.negated {
		return false
	}
	return !slices.ContainsFunc(t.Wrong, func(text string) bool {
		wrong, found := findFirstMention(answer, []string{text})
		return found && !wrong.negated && (wrong.start < right.start || wrong.start == right.start && wrong.end > right.end)
	})
}

var (
	negationPrefix = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`(?:(?:\b(?:not|no|never|neither|nor)|n't) +(?:(?:an?|the|in|be|been|yet|very) +)*|\b(?:non|un)-|` +
			`(?:[不未没沒无無]|(?:^|[^东南西北中])非)(?:是|有|在|太|算|够|能|会|可|被|予)?|불|안 )[*_"'“「]*$`)
	})
	negationSuffix = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`^[*_"'”」]*(?:(?:では|じゃ|で|し|してい)(?:な[いか]|(?:あり)?ません)|[이가] 아[니닙닌])`)
	})
)

// findFirstMention returns the first occurrence of any of texts in the normalized answer that is a whole word or a whole number.
func findFirstMention(answer string, texts []string) (first mention, found bool) {
	numbers := findNumbers(answer)
	for _, text := range texts {
		text = strings.TrimSpace(normalizeText(text))
		for offset := 0; text != ""; {
			index := strings.Index(answer[offset:], text)
			if index < 0 {
				break
			}
			start, end := offset+index, offset+index+len(text)
			if offset = start + 1; splitsWord(answer, start) || splitsWord(answer, end) || splitsNumber(numbers, text, start, end) {
				continue
			}
			if !found || start < first.start || start == first.start && end > first.end {
				first, found = mention{start, end, negationPrefix().MatchString(answer[:start]) || negationSuffix().MatchString(answer[end:])}, true
			}
			break
		}
	}
	return first, found
}

// isWordRune is false for the scripts that do not mark the end of a word with a space.
func isWordRune(r rune) bool {
	return r == '_' || unicode.In(r, unicode.Letter, unicode.Digit, unicode.Mark) &&
		!unicode.In(r, unicode.Han, unicode.Hiragana, unicode.Katakana, unicode.Hangul, unicode.Thai, unicode.Lao, unicode.Khmer, unicode.Myanmar, unicode.Lm)
}

func endsInWordRune(text string) bool {
	last, _ := utf8.DecodeLastRuneInString(text)
	return isWordRune(last)
}

func splitsWord(text string, offset int) bool {
	next, _ := utf8.DecodeRuneInString(text[offset:])
	return endsInWordRune(text[:offset]) && isWordRune(next)
}

// splitsNumber reports whether text, at [start,end), is only part of a number with another value, as 42 is of 42.5 or -42.
func splitsNumber(numbers []numberToken, text string, start, end int) bool {
	value, err := strconv.ParseFloat(text, 64)
	return slices.ContainsFunc(numbers, func(n numberToken) bool {
		return (n.start < start && start < n.end || n.start < end && end < n.end) && (err != nil || value != n.value)
	})
}
