// Package textutil assembles text for prompts.
package textutil

import (
	"slices"
	"strings"
)

// JoinParagraphs joins the non-empty parts with blank lines.
func JoinParagraphs(parts ...string) string { return joinNonEmpty(parts, "\n\n") }

// JoinLines joins the non-empty parts with line breaks.
func JoinLines(parts ...string) string { return joinNonEmpty(parts, "\n") }

func joinNonEmpty(parts []string, separator string) string {
	return strings.Join(slices.DeleteFunc(slices.Clone(parts), func(part string) bool { return part == "" }), separator)
}
