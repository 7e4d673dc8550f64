// Package language guesses the language of a short text from its script.
package language

import (
	"strings"
	"unicode"
)

// Language returns the code of the commonest language written in a text's script, and "en" for Latin.
func Language(text string) string {
	// Japanese and Korean may have Han characters too, so they come first.
	for _, s := range []struct {
		letters *unicode.RangeTable
		code    string
	}{
		{unicode.Hiragana, "ja"}, {unicode.Katakana, "ja"}, {unicode.Hangul, "ko"}, {unicode.Han, "zh"},
		{unicode.Cyrillic, "ru"}, {unicode.Arabic, "ar"}, {unicode.Hebrew, "he"}, {unicode.Thai, "th"},
		{unicode.Devanagari, "hi"}, {unicode.Bengali, "bn"}, {unicode.Tamil, "ta"}, {unicode.Georgian, "ka"}, {unicode.Armenian, "hy"},
	} {
		if strings.ContainsFunc(text, func(r rune) bool { return unicode.Is(s.letters, r) }) {
			return s.code
		}
	}
	// Greek letters are also symbols in other languages.
	isGreek, isLatin := func(r rune) bool { return unicode.Is(unicode.Greek, r) }, func(r rune) bool { return unicode.Is(unicode.Latin, r) }
	if strings.ContainsFunc(text, isGreek) && !strings.ContainsFunc(text, isLatin) {
		return "el"
	}
	return "en"
}
