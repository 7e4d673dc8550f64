package term

import (
	"fmt"
	"strings"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"
)

// Sanitize escapes control and bidirectional characters, except line feeds and tabs. It works rune by rune, so an escape
// sequence that is split across deltas is also neutralised.
func Sanitize(text string) string {
	return escapeRunes(strings.ReplaceAll(text, "\r\n", "\n"), func(r rune) bool {
		return r != '\n' && r != '\t' && (unicode.IsControl(r) || r > 0x2000 && unicode.Is(unicode.Bidi_Control, r))
	})
}

// EscapeInvisible escapes each invisible character as JSON would. It is for text that a user must approve.
func EscapeInvisible(text string) string {
	return escapeRunes(text, func(r rune) bool {
		const blankBraille = 0x2800
		return !unicode.IsPrint(r) || r == blankBraille ||
			unicode.In(r, unicode.Variation_Selector, unicode.Other_Default_Ignorable_Code_Point)
	})
}

// SanitizeLine joins the lines of text, and applies [Sanitize].
func SanitizeLine(text string) string { return Sanitize(strings.Join(strings.Fields(text), " ")) }

func escapeRunes(text string, hidden func(rune) bool) string {
	if utf8.ValidString(text) && !strings.ContainsFunc(text, hidden) {
		return text
	}
	var out strings.Builder
	for _, r := range text {
		if !hidden(r) {
			out.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&out, `\u%04x`, unit)
		}
	}
	return out.String()
}
