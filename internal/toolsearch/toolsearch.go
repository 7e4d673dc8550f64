// Package toolsearch ranks tools by their relevance to a few keywords.
package toolsearch

import (
	"cmp"
	"slices"
	"strings"
	"unicode"

	"github.com/errand/errand/internal/truncate"
)

// Rank returns the tools that match query, best first. A keyword weighs more in a name than in a description,
// and more the fewer tools have it.
func Rank[Tool any](tools []Tool, describe func(Tool) (name, description string), query string) []Tool {
	scores := map[string]float64{}
	for _, keyword := range splitKeywords(query) {
		weights := map[string]float64{}
		for _, tool := range tools {
			if name, description := describe(tool); strings.Contains(strings.ToLower(name), keyword) {
				weights[name] = 2
			} else if strings.Contains(strings.ToLower(description), keyword) {
				weights[name] = 1
			}
		}
		for name, weight := range weights {
			scores[name] += weight / float64(len(weights))
		}
	}
	if name := strings.TrimSpace(query); scores[name] > 0 {
		scores[name] += 100
	}
	getScore := func(tool Tool) float64 {
		name, _ := describe(tool)
		return scores[name]
	}
	matches := slices.DeleteFunc(slices.Clone(tools), func(tool Tool) bool { return getScore(tool) == 0 })
	slices.SortStableFunc(matches, func(a, b Tool) int { return cmp.Compare(getScore(b), getScore(a)) })
	return matches
}

// splitKeywords splits a query into words without their plural s. Chinese, which has no spaces, is split into characters.
func splitKeywords(query string) []string {
	var words []string
	for _, word := range strings.FieldsFunc(strings.ToLower(truncate.Chars(query, 200)), func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) }) {
		switch {
		case strings.ContainsFunc(word, func(r rune) bool { return unicode.Is(unicode.Han, r) }):
			words = append(words, strings.Split(word, "")...)
		case len(word) > 3:
			words = append(words, strings.TrimSuffix(word, "s"))
		default:
			words = append(words, word)
		}
	}
	return words
}
