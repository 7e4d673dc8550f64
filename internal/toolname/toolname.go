// Package toolname converts the tool names of other programs to identifiers that providers and Python accept.
package toolname

import (
	"fmt"
	"hash/crc32"
	"regexp"
	"strings"
	"unicode"
)

const maxLength = 64

// Safe returns name if it is valid, and otherwise a deterministic valid replacement.
func Safe(name string) string {
	safe := regexp.MustCompile(`[^\w-]+`).ReplaceAllString(name, "_")
	if safe == "" || safe[0] == '-' || unicode.IsDigit(rune(safe[0])) {
		safe = "tool_" + safe
	}
	// A checksum keeps truncated and non-ASCII names distinct.
	if len(safe) > maxLength || strings.ContainsFunc(name, func(r rune) bool { return r > unicode.MaxASCII }) {
		if safe = strings.Trim(safe, "_"); safe == "" || !unicode.IsLetter(rune(safe[0])) {
			safe = strings.TrimSuffix("tool_"+safe, "_")
		}
		safe = fmt.Sprintf("%s_%08x", safe[:min(len(safe), maxLength-9)], crc32.ChecksumIEEE([]byte(name)))
	}
	return safe
}

// Describe prefixes description with name if [Safe] changes name.
func Describe(name, description string) string {
	if Safe(name) == name {
		return description
	}
	return strings.TrimSuffix(name+": "+description, ": ")
}

// Key normalizes name, so that two names with the same Python identifier are equal.
func Key(name string) string { return strings.ReplaceAll(name, "-", "_") }

// A Set holds the names in use, by their Key.
type Set map[string]bool

// Claim adds and returns the [Safe] form of name, with a numeric suffix if that is already in s.
func (s Set) Claim(name string) string {
	candidate := Safe(name)
	for n := 2; s[Key(candidate)]; n++ {
		candidate = Safe(fmt.Sprintf("%s_%d", name, n))
	}
	s[Key(candidate)] = true
	return candidate
}
