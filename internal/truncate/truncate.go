// Package truncate shortens text without splitting a character.
package truncate

import (
	"strings"
	"unicode/utf8"
)

// Head returns the first n characters of a text.
func Head(text string, n int) string {
	for i := range text {
		if n--; n < 0 {
			return text[:i]
		}
	}
	return text
}

// Tail returns the last n characters of a text.
func Tail(text string, n int) string {
	start := len(text)
	for ; n > 0 && start > 0; n-- {
		_, size := utf8.DecodeLastRuneInString(text[:start])
		start -= size
	}
	return text[start:]
}

// Chars shortens a text to n characters, and marks the cut.
func Chars(text string, n int) string {
	if head := Head(text, n); len(head) < len(text) {
		return head + "…"
	}
	return text
}

// Bytes shortens a text to n bytes, and marks the cut.
func Bytes(text string, n int) string {
	if len(text) <= n {
		return text
	}
	return strings.ToValidUTF8(text[:n], "") + "…"
}

// CountIfOver returns the number of characters in text, or len(text) if that is already within limit.
func CountIfOver(text string, limit int) int {
	if len(text) <= limit {
		return len(text)
	}
	return utf8.RuneCountInString(text)
}
