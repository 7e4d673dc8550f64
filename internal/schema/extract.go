package schema

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/errand/errand/internal/lenientjson"
)

// Extract returns the one value in an answer's text that matches the schema. If the answer came from code, value is its JSON.
func (s *Schema) Extract(text string, value json.RawMessage) (json.RawMessage, error) {
	candidates := []json.RawMessage{value}
	if value == nil || value[0] == '"' {
		candidates = lenientjson.Values(text)
		if types := s.types(s.root); types == nil || slices.Contains(types, "string") {
			if len(candidates) != 1 || candidates[0][0] != '"' && types != nil {
				candidates = []json.RawMessage{lenientjson.Quote(text)}
			}
		}
	}
	strict := *s
	strict.requiresOffset = true
	var matches []json.RawMessage
	mismatch := fmt.Errorf("it must be JSON of the form %s", s.TypeHint())
	for _, candidate := range candidates {
		coerced, err := strict.Conform(candidate)
		if err != nil {
			mismatch = fmt.Errorf("%w. It must be JSON of the form %s", err, s.TypeHint())
		} else if len(matches) == 0 || !lenientjson.Equal(matches[0], coerced) {
			matches = append(matches, coerced)
		}
	}
	switch len(matches) {
	case 0:
		return nil, mismatch
	case 1:
		return matches[0], nil
	}
	return nil, errors.New("it holds several JSON values, and must hold one")
}

// Equivalent reports whether args equals logged, either as it is or after coercion.
func (s *Schema) Equivalent(logged, args json.RawMessage) bool {
	if lenientjson.Equal(logged, args) {
		return true
	}
	coerced, err := s.Conform(args)
	return err == nil && lenientjson.Equal(logged, coerced)
}
