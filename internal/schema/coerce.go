package schema

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/google/jsonschema-go/jsonschema"

	"github.com/errand/errand/internal/lenientjson"
	"github.com/errand/errand/internal/truncate"
)

// Conform validates a value, after coercing what has only one possible meaning: "3" for 3, 3 for "3",
// a list written as a string, an enum's value in other letter case, and null for an optional property.
// Its errors are written for a model to act on. A nil schema gives the empty object.
func (s *Schema) Conform(data json.RawMessage) (json.RawMessage, error) {
	if s == nil {
		return json.RawMessage("{}"), nil
	}
	value, err := lenientjson.Decode(data)
	if err != nil {
		return nil, err
	}
	c := coercer{schema: s}
	value = c.coerce(value, s.root, "")
	if len(c.errorMessages) > 0 {
		return nil, errors.New(strings.Join(c.errorMessages[:min(len(c.errorMessages), 8)], "; "))
	}
	if c.changed {
		if data, err = lenientjson.Marshal(value); err != nil {
			return nil, err
		}
	}
	if err := s.validate(withPlainNumbers(value)); err != nil {
		message := strings.NewReplacer("validating root: ", "", "validating ", "", "/properties", "").Replace(err.Error())
		return nil, errors.New(truncate.Chars(message, 600))
	}
	return data, nil
}

// A coercer walks a value together with its schema. It reports the common errors, all at once, more plainly than the validator does.
type coercer struct {
	schema        *Schema
	changed       bool
	errorMessages []string
}

func (c *coercer) addError(path, format string, args ...any) {
	if path == "" {
		path = "the value"
	}
	c.errorMessages = append(c.errorMessages, path+" "+fmt.Sprintf(format, args...))
}

func (c *coercer) coerce(value any, node *jsonschema.Schema, path string) any {
	types := c.schema.types(node)
	if types != nil && !matchesType(value, types) {
		converted, ok := convert(value, types)
		if !ok {
			written, _ := lenientjson.Marshal(value)
			c.addError(path, "must be %s, not %s", strings.Join(types, " or "), truncate.Chars(string(written), 80))
			return value
		}
		value, c.changed = converted, true
	}
	branches := slices.DeleteFunc(c.schema.branches(node), func(b *jsonschema.Schema) bool { return b.Type == "null" })
	if len(branches) != 1 {
		return value
	}
	node = branches[0]
	switch v := value.(type) {
	case map[string]any:
		c.coerceObject(v, node, path)
	case []any:
		for i := len(node.PrefixItems); node.Items != nil && i < len(v); i++ {
			v[i] = c.coerce(v[i], node.Items, path+"["+strconv.Itoa(i)+"]")
		}
	case string:
		if violation := c.schema.findStringViolation(node, v); violation != "" {
			c.addError(path, "%s", violation)
		}
		return c.coerceEnum(v, node, path)
	}
	return value
}

func (c *coercer) coerceObject(object map[string]any, node *jsonschema.Schema, path string) {
	if path != "" {
		path += "."
	}
	extra := node.AdditionalProperties
	for _, name := range slices.Sorted(maps.Keys(object)) {
		property, known := node.Properties[name]
		switch {
		case known && object[name] == nil && !slices.Contains(node.Required, name) && !slices.Contains(c.schema.types(property), "null"):
			delete(object, name)
			c.changed = true
		case known:
			object[name] = c.coerce(object[name], property, path+name)
		case extra == nil || node.PatternProperties != nil:
		case extra.Not != nil: // how the library holds "false"
			c.addError(path+name, "is not one of the fields (%s)", strings.Join(propertyNames(node), ", "))
		default:
			object[name] = c.coerce(object[name], extra, path+name)
		}
	}
	for _, name := range node.Required {
		if _, ok := object[name]; !ok {
			c.addError(path+name, "is missing")
		}
	}
}

func (c *coercer) coerceEnum(text string, node *jsonschema.Schema, path string) any {
	if len(node.Enum) == 0 || slices.Contains(node.Enum, any(text)) {
		return text
	}
	matches := slices.DeleteFunc(slices.Clone(node.Enum), func(option any) bool {
		name, ok := option.(string)
		return !ok || !strings.EqualFold(name, strings.TrimSpace(text))
	})
	if len(matches) == 1 {
		c.changed = true
		return matches[0]
	}
	c.addError(path, "must be %s, not %q", truncate.Chars(c.schema.hint(node, 0), 400), truncate.Chars(text, 80))
	return text
}

func matchesType(value any, types []string) bool {
	switch v := value.(type) {
	case string:
		return slices.Contains(types, "string")
	case bool:
		return slices.Contains(types, "boolean")
	case json.Number:
		return slices.Contains(types, "number") || slices.Contains(types, "integer") && !strings.ContainsAny(string(v), ".eE")
	case []any:
		return slices.Contains(types, "array")
	case map[string]any:
		return slices.Contains(types, "object")
	}
	return slices.Contains(types, "null")
}

func convert(value any, types []string) (any, bool) {
	switch v := value.(type) {
	case string:
		data, err := lenientjson.Parse(v)
		if err != nil || data[0] == '"' {
			return nil, false
		}
		inner, err := lenientjson.Decode(data)
		if err != nil {
			return nil, false
		}
		if matchesType(inner, types) {
			return inner, true
		}
		return convert(inner, types)
	case json.Number:
		f, err := v.Float64()
		if slices.Contains(types, "integer") && err == nil && f == math.Trunc(f) && math.Abs(f) < 1<<53 {
			return json.Number(strconv.FormatInt(int64(f), 10)), true
		}
		return string(v), slices.Contains(types, "string")
	}
	return nil, false
}

// withPlainNumbers readies a value for the validator, in place.
func withPlainNumbers(value any) any {
	switch v := value.(type) {
	case json.Number:
		if n, err := v.Int64(); err == nil {
			return n
		}
		f, _ := v.Float64()
		return max(-math.MaxFloat64, min(f, math.MaxFloat64))
	case []any:
		for i := range v {
			v[i] = withPlainNumbers(v[i])
		}
	case map[string]any:
		for name := range v {
			v[name] = withPlainNumbers(v[name])
		}
	}
	return value
}
