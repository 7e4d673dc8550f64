// Package readable rewrites JSON and text for the people and models who read them.
package readable

import (
	"fmt"
	"slices"
	"strings"
	"unicode"
	"unicode/utf16"

	"encoding/json/jsontext"
)

// JSON removes white space and unnecessary escapes, such as those that Python writes for non-ASCII text.
// It preserves key order and number literals. Invalid JSON is returned unchanged.
func JSON(data []byte) []byte {
	value := jsontext.Value(slices.Clone(data))
	if value.Format(jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true)) != nil {
		return data
	}
	return value
}

// Line replaces each non-graphic character, such as a newline or a bidirectional override, with a \u escape.
func Line(text string) string {
	var line strings.Builder
	for _, r := range text {
		if unicode.IsGraphic(r) {
			line.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&line, `\u%04x`, unit)
		}
	}
	return line.String()
}
