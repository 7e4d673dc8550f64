package space

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// A simpleSchema is a JSON Schema reduced to what a model needs, in which a file is a path.
type simpleSchema struct {
	Type        string                   `json:"type,omitempty"`
	Description string                   `json:"description,omitempty"`
	Enum        []any                    `json:"enum,omitempty"`
	Default     json.RawMessage          `json:"default,omitempty"`
	Items       *simpleSchema            `json:"items,omitempty"`
	Properties  map[string]*simpleSchema `json:"properties,omitempty"`
	AnyOf       []*simpleSchema          `json:"anyOf,omitempty"`

	file bool
}

// Past these limits a part of a schema allows any value. Definitions may refer to themselves.
const (
	maxSchemaDepth = 8
	maxSchemaNodes = 200
)

type simplifier struct {
	definitions map[string]any
	nodes       int
}

func simplifySchema(schema any) *simpleSchema {
	root, _ := schema.(map[string]any)
	definitions, _ := root["$defs"].(map[string]any)
	s := (&simplifier{definitions: definitions}).simplifyNode(root, 0)
	if text, ok := root["description"].(string); ok && s.Type != "object" && !s.file {
		s.Description = fmt.Sprintf("%.200s", text)
	}
	return s
}

func (m *simplifier) simplifyNode(schema any, depth int) *simpleSchema {
	node, _ := schema.(map[string]any)
	if m.nodes++; m.nodes > maxSchemaNodes || depth > maxSchemaDepth {
		return new(simpleSchema)
	}
	if ref, ok := node["$ref"].(string); ok {
		return m.simplifyNode(m.definitions[strings.TrimPrefix(ref, "#/$defs/")], depth+1)
	}
	properties, _ := node["properties"].(map[string]any)
	if properties["path"] != nil && properties["orig_name"] != nil {
		return &simpleSchema{Type: "string", Description: "path of a file", file: true}
	}
	s := new(simpleSchema)
	// A list of choices is called a string whatever they are.
	if s.Enum, _ = node["enum"].([]any); slices.ContainsFunc(s.Enum, func(choice any) bool { return jsonTypeOf(choice) != "string" }) {
		return s
	}
	if kind, _ := node["type"].(string); slices.Contains(strings.Fields("string number integer boolean array object null"), kind) {
		s.Type = kind
	}
	if s.Type == "array" {
		s.Items = m.simplifyNode(node["items"], depth+1)
	}
	s.Properties = map[string]*simpleSchema{}
	for _, name := range slices.Sorted(maps.Keys(properties)) {
		s.Properties[name] = m.simplifyNode(properties[name], depth+1)
	}
	branches, _ := node["anyOf"].([]any)
	for _, branch := range branches {
		s.AnyOf = append(s.AnyOf, m.simplifyNode(branch, depth+1))
	}
	return s
}

func (s *simpleSchema) hasFiles() bool {
	return s != nil && (s.file || s.Items.hasFiles() ||
		slices.ContainsFunc(slices.AppendSeq(slices.Clone(s.AnyOf), maps.Values(s.Properties)), (*simpleSchema).hasFiles))
}

// replaceFiles replaces each path in value at which the schema has a file. No other string is treated as a path.
func (s *simpleSchema) replaceFiles(value any, replace func(path string) (any, error)) (_ any, err error) {
	if !s.hasFiles() {
		return value, nil
	}
	switch v := value.(type) {
	case string:
		if s.file {
			return replace(v)
		}
	case []any:
		for i := 0; i < len(v) && err == nil; i++ {
			v[i], err = s.Items.replaceFiles(v[i], replace)
		}
	case map[string]any:
		for name := range v {
			if v[name], err = s.Properties[name].replaceFiles(v[name], replace); err != nil {
				break
			}
		}
	}
	matching := slices.DeleteFunc(slices.Clone(s.AnyOf), func(branch *simpleSchema) bool { return branch.Type != jsonTypeOf(value) })
	if jsonTypeOf(value) == "string" && slices.ContainsFunc(matching, func(branch *simpleSchema) bool { return !branch.file }) {
		return value, nil // it may as well be plain text
	}
	for i := 0; i < len(matching) && err == nil; i++ {
		value, err = matching[i].replaceFiles(value, replace)
	}
	return value, err
}

func jsonTypeOf(value any) string {
	switch value.(type) {
	case string:
		return "string"
	case []any:
		return "array"
	case map[string]any:
		return "object"
	}
	return "other"
}
