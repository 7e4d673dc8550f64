package schema

import (
	"fmt"
	"maps"
	"regexp"
	"regexp/syntax"
	"slices"
	"strings"
	"time"

	"github.com/google/jsonschema-go/jsonschema"
)

// The validator ignores format, and compiles patterns as RE2, which has no lookaround or \u escape.
// So this file tests those rules on the strings of each value, and gives the validator a copy of the schema that lists
// the strings that failed. That keeps their meaning within anyOf, oneOf, not and if.

// patternTimeout bounds each match, and the matches for one value together.
const patternTimeout = 5 * time.Second

// compile checks the keywords of s.root, unless it is external, and sets s.resolved.
func (s *Schema) compile() (err error) {
	nodes := Subschemas(s.root)
	if err := checkKeywords(nodes); err != nil && s.checksFormats {
		return err
	}
	for _, node := range nodes {
		_, hasFormat := formats[node.Format]
		s.hasStringRules = s.hasStringRules || hasFormat
		for _, pattern := range append(slices.Collect(maps.Keys(node.PatternProperties)), node.Pattern) {
			if err := s.compilePattern(pattern); err != nil {
				return err
			}
		}
	}
	if s.hasStringRules {
		s.resolved, err = s.specialize(nil)
	} else {
		s.resolved, err = s.root.Resolve(nil)
	}
	return err
}

// compilePattern adds pattern to s.ecmaPatterns unless it is valid RE2.
func (s *Schema) compilePattern(pattern string) error {
	if pattern == "" {
		return nil
	}
	if _, err := regexp.Compile(pattern); err == nil {
		return nil
	}
	tree, err := parseECMAPattern(pattern)
	if err != nil {
		return fmt.Errorf("the pattern %q is invalid, or has a backreference, which is not supported: %w", pattern, err)
	}
	if s.ecmaPatterns == nil {
		s.ecmaPatterns = map[string]*syntax.Regexp{}
	}
	s.ecmaPatterns[pattern], s.hasStringRules = tree, true
	return nil
}

// findStringViolation returns the requirement of node, on the format or a pattern that is not RE2, that text does not meet, or "".
func (s *Schema) findStringViolation(node *jsonschema.Schema, text string) string {
	format, found := formats[node.Format]
	isLocalTime := !s.requiresOffset && (node.Format == "time" || node.Format == "date-time") && format.isValid(text+"Z")
	if found && s.checksFormats && !isLocalTime && !format.isValid(text) {
		return fmt.Sprintf("must have the format %s, such as %s", node.Format, format.example)
	}
	if s.ecmaPatterns[node.Pattern] != nil && !s.matchPattern(node.Pattern, text) {
		return "must match the pattern " + node.Pattern
	}
	return ""
}

func (s *Schema) matchPattern(pattern, text string) bool {
	return matchECMAPattern(s.ecmaPatterns[pattern], text, time.Now().Add(patternTimeout))
}

// validate validates a value that has plain numbers.
func (s *Schema) validate(value any) error {
	if !s.hasStringRules || !s.checksFormats && s.ecmaPatterns == nil {
		return s.resolved.Validate(value)
	}
	texts := map[string]bool{}
	collectStrings(value, texts)
	resolved, err := s.specialize(slices.Collect(maps.Keys(texts)))
	if err != nil {
		return err
	}
	if err = resolved.Validate(value); err != nil && s.resolved.Validate(value) == nil {
		return fmt.Errorf("a string does not have the format or the pattern that its schema requires: %w", err)
	}
	return err
}

func collectStrings(value any, texts map[string]bool) {
	switch v := value.(type) {
	case string:
		texts[v] = true
	case []any:
		for _, item := range v {
			collectStrings(item, texts)
		}
	case map[string]any:
		for name, item := range v {
			texts[name] = true
			collectStrings(item, texts)
		}
	}
}

// specialize returns a schema that needs no string rules, and that equals s for any value whose strings are all in texts.
func (s *Schema) specialize(texts []string) (*jsonschema.Resolved, error) {
	root, deadline := s.root.CloneSchemas(), time.Now().Add(patternTimeout)
	selectTexts := func(keep func(string) bool) (selected []string) {
		for _, text := range texts {
			if time.Now().Before(deadline) && keep(text) {
				selected = append(selected, text)
			}
		}
		return selected
	}
	for _, node := range Subschemas(root) {
		if _, hasFormat := formats[node.Format]; hasFormat || s.ecmaPatterns[node.Pattern] != nil {
			if invalid := selectTexts(func(text string) bool { return s.findStringViolation(node, text) != "" }); invalid != nil {
				excluded := new(jsonschema.Schema)
				for _, text := range invalid {
					excluded.Enum = append(excluded.Enum, text)
				}
				node.AllOf = append(node.AllOf, &jsonschema.Schema{Not: excluded})
			}
		}
		if s.ecmaPatterns[node.Pattern] != nil {
			node.Pattern = ""
		}
		for i, pattern := range slices.Sorted(maps.Keys(node.PatternProperties)) {
			if s.ecmaPatterns[pattern] != nil {
				exact := buildExactPattern(selectTexts(func(text string) bool { return s.matchPattern(pattern, text) }))
				node.PatternProperties[exact+strings.Repeat("(?:)", i)] = node.PatternProperties[pattern] // the suffix keeps the keys distinct
				delete(node.PatternProperties, pattern)
			}
		}
	}
	if len(texts) > 0 && time.Now().After(deadline) {
		return nil, fmt.Errorf("matching the schema's patterns took over %s; use fewer or shorter strings", patternTimeout)
	}
	return root.Resolve(nil)
}

// buildExactPattern returns an RE2 pattern that matches only texts.
func buildExactPattern(texts []string) string {
	alternatives := []string{`[^\s\S]`}
	for _, text := range texts {
		alternatives = append(alternatives, regexp.QuoteMeta(text))
	}
	return "^(?:" + strings.Join(alternatives, "|") + ")$"
}
