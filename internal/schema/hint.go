package schema

import (
	"encoding/json"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/google/jsonschema-go/jsonschema"

	"github.com/errand/errand/internal/lenientjson"
)

const (
	// AnyHint is the hint of a schema that allows every value.
	AnyHint = "Any"
	// A hint is for a prompt, so a deep, wide or recursive schema is abridged.
	maxHintDepth  = 4
	maxHintLength = 600
)

// TypeHint writes the schema in the manner of a Python type, such as list[{"title": str, "year": int}].
func (s *Schema) TypeHint() string { return s.hint(s.root, 0) }

func (s *Schema) hint(node *jsonschema.Schema, depth int) string {
	var hints []string
	for _, branch := range s.branches(node) {
		for _, value := range branch.Enum {
			literal, _ := lenientjson.Marshal(value)
			hints = append(hints, pythonLiteral(literal))
		}
		if len(branch.Enum) > 0 {
			continue
		}
		for _, name := range s.types(branch) {
			if name != "null" {
				hints = append(hints, s.typeHint(branch, name, depth))
			}
		}
	}
	if len(hints) == 0 {
		return AnyHint
	}
	return strings.Join(hints, " | ")
}

func (s *Schema) typeHint(node *jsonschema.Schema, name string, depth int) string {
	switch name {
	case "string":
		return "str"
	case "integer":
		return "int"
	case "number":
		return "float"
	case "boolean":
		return "bool"
	case "array":
		if node.Items == nil || depth >= maxHintDepth {
			return "list"
		}
		return "list[" + s.hint(node.Items, depth+1) + "]"
	}
	if len(node.Properties) == 0 || depth >= maxHintDepth {
		return "dict"
	}
	var fields []string
	length := 0
	for _, name := range propertyNames(node) {
		if length > maxHintLength {
			fields = append(fields, "...")
			break
		}
		fields = append(fields, strconv.Quote(name)+": "+s.hint(node.Properties[name], depth+1))
		length += len(fields[len(fields)-1])
	}
	return "{" + strings.Join(fields, ", ") + "}"
}

// propertyNames puts the required properties first, since only their order survives parsing.
func propertyNames(node *jsonschema.Schema) []string {
	names := slices.DeleteFunc(slices.Clone(node.Required), func(name string) bool { return node.Properties[name] == nil })
	for _, name := range slices.Sorted(maps.Keys(node.Properties)) {
		if !slices.Contains(node.Required, name) {
			names = append(names, name)
		}
	}
	return names
}

func pythonLiteral(value json.RawMessage) string {
	switch string(value) {
	case "", "null":
		return "None"
	case "true":
		return "True"
	case "false":
		return "False"
	}
	return string(value)
}
