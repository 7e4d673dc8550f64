package errand

import (
	"encoding/json"
	"reflect"

	"github.com/errand/errand/internal/schema"
)

// A Schema is a compiled JSON Schema. It is immutable, so it can be shared. A nil *Schema describes the empty object.
type Schema schema.Schema

// A Param is one property of an object's schema, with its Name, Python Type, Description, Required and Default.
type Param = schema.Param

// ParseSchema parses a JSON Schema of at most 1 MiB, in draft 7 or 2020-12. It fetches no references.
func ParseSchema(data []byte) (*Schema, error) {
	parsed, err := schema.Parse(data)
	return (*Schema)(parsed), err
}

// SchemaFor derives a schema from a Go type. A field is named by its json tag, described by its jsonschema tag,
// and limited to the comma-separated values of its enum tag. It is optional if it is a pointer, omitempty or omitzero.
// The tags minimum, maximum, exclusiveMinimum, exclusiveMaximum, minLength, maxLength, pattern, format, minItems and maxItems
// set the keywords of those names.
func SchemaFor[T any]() (*Schema, error) {
	derived, err := schema.Derive(reflect.TypeFor[T]())
	return (*Schema)(derived), err
}

// JSON returns the schema as it was written, without white space.
func (s *Schema) JSON() json.RawMessage { return s.leaf().JSON() }

// Params lists the properties of an object's schema in the order in which they were written.
func (s *Schema) Params() []Param { return s.leaf().Params() }

// TypeHint formats the schema like a Python type, such as list[{"title": str, "year": int}].
func (s *Schema) TypeHint() string { return s.leaf().TypeHint() }

// Conform validates a value, after coercing what has only one possible meaning: "3" for 3, 3 for "3", a list written
// as a string, an enum's value in other letter case, and null for an optional property. Its errors are written for a model.
func (s *Schema) Conform(data json.RawMessage) (json.RawMessage, error) {
	return s.leaf().Conform(data)
}

func (s *Schema) leaf() *schema.Schema { return (*schema.Schema)(s) }
