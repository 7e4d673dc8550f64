// Package schema parses, derives and validates JSON Schemas, and coerces the values that models write to them.
package schema

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"reflect"
	"regexp/syntax"
	"slices"
	"strings"

	"github.com/google/jsonschema-go/jsonschema"

	"github.com/errand/errand/internal/lenientjson"
)

// A Schema is a JSON Schema that is ready for use. It never changes, so it can be shared.
type Schema struct {
	raw      json.RawMessage
	root     *jsonschema.Schema
	resolved *jsonschema.Resolved
	params   []Param
	// checksFormats makes Conform check the keyword format. In another program's schema, that is only an annotation.
	checksFormats bool
	// requiresOffset rejects a time without a UTC offset. It is set for answers and Go types; a Python function takes either.
	requiresOffset bool
	// hasStringRules reports whether any subschema has a known format, or one of ecmaPatterns, which are those that RE2 rejects.
	hasStringRules bool
	ecmaPatterns   map[string]*syntax.Regexp
}

// A Param is one property of an object's schema, in the terms of Python.
type Param struct {
	Name        string
	Type        string // such as list[str]
	Description string
	Required    bool
	Default     string // a literal; None if the schema gives none
}

const (
	maxSchemaBytes = 1 << 20
	maxSchemaDepth = 128
	noParameters   = `{"type":"object","properties":{}}`
)

// Parse reads a JSON Schema of at most 1 MiB, in draft 7 or 2020-12. It fetches no references.
// It rejects a misspelt keyword, and the result checks formats.
func Parse(data []byte) (*Schema, error) { return parse(data, true) }

// ParseExternal is [Parse] for a schema that another program wrote, in which formats and unknown keywords are annotations.
func ParseExternal(data []byte) (*Schema, error) { return parse(data, false) }

func parse(data []byte, strict bool) (*Schema, error) {
	if len(data) > maxSchemaBytes {
		return nil, fmt.Errorf("the JSON Schema is over the limit of %d MiB", maxSchemaBytes>>20)
	}
	var compact bytes.Buffer
	if err := json.Compact(&compact, data); err != nil {
		return nil, fmt.Errorf("the JSON Schema is not JSON: %w", err)
	}
	if tooDeep(compact.Bytes()) {
		return nil, fmt.Errorf("the JSON Schema nests over %d deep; flatten it with $defs and $ref", maxSchemaDepth)
	}
	s := &Schema{raw: compact.Bytes(), root: new(jsonschema.Schema), checksFormats: strict}
	err := json.Unmarshal(s.raw, s.root)
	if err != nil {
		return nil, fmt.Errorf("invalid JSON Schema: %w", err)
	}
	// The validator knows two drafts, each by one exact address; the others differ little from these.
	if strings.Contains(s.root.Schema, "/draft-0") {
		s.root.Schema = "http://json-schema.org/draft-07/schema#"
	} else {
		s.root.Schema = ""
	}
	if err := s.compile(); err != nil {
		return nil, fmt.Errorf("invalid JSON Schema: %w", err)
	}
	s.params = s.listParams()
	return s, nil
}

// tooDeep guards the validator, which reads a schema again at each level.
func tooDeep(schema []byte) bool {
	if bytes.Count(schema, []byte("{"))+bytes.Count(schema, []byte("[")) <= maxSchemaDepth {
		return false
	}
	for tokens, depth := json.NewDecoder(bytes.NewReader(schema)), 0; depth <= maxSchemaDepth; {
		switch token, err := tokens.Token(); {
		case err != nil:
			return false
		case token == json.Delim('{'), token == json.Delim('['):
			depth++
		case token == json.Delim('}'), token == json.Delim(']'):
			depth--
		}
	}
	return true
}

// Derive derives a schema from a Go type. A field is named by its json tag, described by its jsonschema tag,
// and limited to the comma-separated values of its enum tag. It is optional if it is a pointer, omitempty or omitzero.
func Derive(t reflect.Type) (*Schema, error) {
	root, err := jsonschema.ForType(t, &jsonschema.ForOptions{TypeSchemas: map[reflect.Type]*jsonschema.Schema{
		reflect.TypeFor[json.RawMessage](): {},
		reflect.TypeFor[[]byte]():          {Type: "string", ContentEncoding: "base64"},
	}})
	if err != nil {
		return nil, err
	}
	if err := applyTags(root, t); err != nil {
		return nil, err
	}
	data, err := lenientjson.Marshal(root)
	if err != nil {
		return nil, err
	}
	derived, err := Parse(data)
	if err == nil {
		derived.requiresOffset = true
	}
	return derived, err
}

// applyTags adds what the schema library does not derive, and takes out the nulls, which only confuse models.
func applyTags(s *jsonschema.Schema, t reflect.Type) error {
	if s == nil {
		return nil
	}
	if len(s.Types) == 2 && s.Types[0] == "null" {
		s.Type, s.Types = s.Types[1], nil
	}
	for t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	switch t.Kind() {
	case reflect.Slice, reflect.Array:
		return applyTags(s.Items, t.Elem())
	case reflect.Map:
		return applyTags(s.AdditionalProperties, t.Elem())
	case reflect.Struct:
		if s.Type == "object" && s.Properties == nil {
			s.Properties = map[string]*jsonschema.Schema{}
		}
		for _, field := range reflect.VisibleFields(t) {
			if err := applyFieldTags(s, field); err != nil {
				return err
			}
		}
	}
	return nil
}

func applyFieldTags(parent *jsonschema.Schema, field reflect.StructField) error {
	name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
	if name == "" {
		name = field.Name
	}
	s := parent.Properties[name]
	if s == nil || field.Anonymous {
		return nil
	}
	if err := cmp.Or(applyTags(s, field.Type), applyConstraintTags(s, field)); err != nil {
		return err
	}
	if field.Type.Kind() == reflect.Pointer {
		parent.Required = slices.DeleteFunc(parent.Required, func(n string) bool { return n == name })
	}
	values, ok := field.Tag.Lookup("enum")
	if !ok {
		return nil
	}
	if s.Items != nil {
		s = s.Items
	}
	for text := range strings.SplitSeq(values, ",") {
		var value any = strings.TrimSpace(text)
		if s.Type != "string" {
			_ = json.Unmarshal([]byte(text), &value) // what is no number stays a string
		}
		s.Enum = append(s.Enum, value)
	}
	return nil
}

// JSON is the schema as it was written, without white space. For nil it is the schema of an empty object.
func (s *Schema) JSON() json.RawMessage {
	if s == nil {
		return json.RawMessage(noParameters)
	}
	return s.raw
}

// Params lists the properties of an object's schema in the order in which they were written.
func (s *Schema) Params() []Param {
	if s == nil {
		return nil
	}
	return s.params
}

// ParamNames lists the names of [Schema.Params].
func (s *Schema) ParamNames() []string {
	var names []string
	for _, p := range s.Params() {
		names = append(names, p.Name)
	}
	return names
}

// IsObject reports whether the schema allows an object.
func (s *Schema) IsObject() bool { return slices.Contains(s.types(s.root), "object") }

func (s *Schema) listParams() []Param {
	var written struct {
		Properties json.RawMessage `json:"properties"`
	}
	_ = json.Unmarshal(s.raw, &written) // a schema may be a bare true
	var params []Param
	for _, name := range lenientjson.Keys(written.Properties) {
		property := s.root.Properties[name]
		if property == nil {
			continue
		}
		params = append(params, Param{
			Name:        name,
			Type:        s.hint(property, 0),
			Description: property.Description,
			Required:    slices.Contains(s.root.Required, name),
			Default:     pythonLiteral(property.Default),
		})
	}
	return params
}

// follow resolves a reference to one of the schema's own definitions.
func (s *Schema) follow(node *jsonschema.Schema) *jsonschema.Schema {
	if node == nil {
		return &jsonschema.Schema{}
	}
	if name, ok := strings.CutPrefix(node.Ref, "#/$defs/"); ok && s.root.Defs[name] != nil {
		return s.root.Defs[name]
	}
	if name, ok := strings.CutPrefix(node.Ref, "#/definitions/"); ok && s.root.Definitions[name] != nil {
		return s.root.Definitions[name]
	}
	return node
}

// branches lists the alternatives of a union, or the node alone.
func (s *Schema) branches(node *jsonschema.Schema) []*jsonschema.Schema {
	node = s.follow(node)
	union := slices.Concat(node.AnyOf, node.OneOf)
	if len(union) == 0 || node.Type != "" {
		return []*jsonschema.Schema{node}
	}
	for i := range union {
		union[i] = s.follow(union[i])
	}
	return union
}

// types lists the JSON types that a node allows. Nil means any.
func (s *Schema) types(node *jsonschema.Schema) []string {
	var types []string
	for _, branch := range s.branches(node) {
		switch {
		case branch.Type != "":
			types = append(types, branch.Type)
		case branch.Types != nil:
			types = append(types, branch.Types...)
		case branch.Properties != nil:
			types = append(types, "object")
		default:
			return nil
		}
	}
	return types
}
