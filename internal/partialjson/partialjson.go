// Package partialjson closes the prefix of a JSON object or array, so that it can be shown while it streams.
package partialjson

import (
	"encoding/json/jsontext"
	"strings"
)

// maxEscapeBytes is the length of an escaped surrogate pair, the longest part of a string that a prefix can split.
const maxEscapeBytes = 12

// Complete returns the first object or array of text as valid JSON, or nil if none has begun.
// It keeps an unfinished string, and drops an unfinished number, literal or key.
func Complete(text string) []byte {
	start := strings.IndexAny(text, "{[")
	if start < 0 {
		return nil
	}
	text = text[start:]
	decoder := jsontext.NewDecoder(strings.NewReader(text))
	var closers []byte // innermost last
	end := 0           // of the last token that a closer may follow
	for {
		token, err := decoder.ReadToken()
		offset := int(decoder.InputOffset())
		if err != nil || token.Kind() == '0' && strings.Trim(text[offset:], ".eE+-") == "" {
			break
		}
		switch token.Kind() {
		case '{':
			closers = append(closers, '}')
		case '[':
			closers = append(closers, ']')
		case '}', ']':
			closers = closers[:len(closers)-1]
		}
		if len(closers) == 0 {
			return []byte(text[:offset])
		}
		if kind, tokenCount := decoder.StackIndex(decoder.StackDepth()); kind != '{' || tokenCount%2 == 0 {
			end = offset
		}
	}
	suffix := make([]byte, len(closers))
	for i, closer := range closers {
		suffix[len(closers)-1-i] = closer
	}
	for length := len(text); length > max(end, len(text)-maxEscapeBytes); length-- {
		if candidate := jsontext.Value(text[:length] + `"` + string(suffix)); candidate.IsValid() {
			return candidate
		}
	}
	return append([]byte(text[:end]), suffix...)
}
