package mcp

import (
	"bytes"
	"cmp"
	"encoding/json"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/errand/errand"
	"github.com/errand/errand/internal/lenientjson"
	"github.com/errand/errand/internal/schema"
)

type object = map[string]any

// maxFlattenedSchemas bounds the subschemas that one schema's top level may expand to, since $ref can be recursive.
const maxFlattenedSchemas = 1000

// A flattener merges the anyOf, oneOf, allOf and $ref at the top of a schema into one object schema.
// Providers reject those keywords there, and a Python signature needs one list of parameters.
type flattener struct {
	root      object
	remaining int
	// alternatives lists, for each branch of a union, the properties that it requires beyond the common ones.
	alternatives []string
}

// flatten returns the properties of every branch of schema, and the names that all branches require.
func (f *flattener) flatten(schema object) (properties object, required []any) {
	properties = object{}
	if f.remaining--; f.remaining < 0 {
		return properties, nil
	}
	own, _ := schema["properties"].(object)
	maps.Copy(properties, own)
	addRequired := func(names []any) {
		for _, name := range names {
			if _, isString := name.(string); isString && !slices.Contains(required, name) {
				required = append(required, name)
			}
		}
	}
	addProperties := func(added object) {
		for name, property := range added {
			if _, exists := properties[name]; !exists {
				properties[name] = property
			}
		}
	}
	ownRequired, _ := schema["required"].([]any)
	addRequired(ownRequired)
	conjuncts := listSubschemas(schema["allOf"])
	if reference, ok := schema["$ref"].(string); ok {
		conjuncts = append(conjuncts, f.resolve(reference))
	}
	for _, conjunct := range conjuncts {
		added, names := f.flatten(conjunct)
		addProperties(added)
		addRequired(names)
	}
	for _, keyword := range []string{"anyOf", "oneOf"} {
		added, names := f.flattenUnion(listSubschemas(schema[keyword]))
		addProperties(added)
		addRequired(names)
	}
	return properties, required
}

func (f *flattener) flattenUnion(branches []object) (properties object, common []any) {
	variants, requiredByBranch := map[string][]any{}, make([][]any, len(branches))
	for i, branch := range branches {
		properties, requiredByBranch[i] = f.flatten(branch)
		for name, property := range properties {
			if !slices.ContainsFunc(variants[name], func(known any) bool { return reflect.DeepEqual(known, property) }) {
				variants[name] = append(variants[name], property)
			}
		}
		if i == 0 {
			common = slices.Clone(requiredByBranch[0])
		}
		common = slices.DeleteFunc(common, func(name any) bool { return !slices.Contains(requiredByBranch[i], name) })
	}
	for _, required := range requiredByBranch {
		var names []string
		for _, name := range required {
			if !slices.Contains(common, name) {
				names = append(names, name.(string))
			}
		}
		f.alternatives = append(f.alternatives, "("+strings.Join(names, ", ")+")")
	}
	properties = object{}
	for name, schemas := range variants {
		properties[name] = mergeVariants(schemas)
	}
	return properties, common
}

// mergeVariants returns a schema that accepts each of variants. Constants, as of a discriminator, become one enum.
func mergeVariants(variants []any) any {
	if len(variants) == 1 {
		return variants[0]
	}
	merged, constants, allConstant := object{}, []any{}, true
	for _, variant := range variants {
		keywords, _ := variant.(object)
		if description, ok := keywords["description"]; ok && merged["description"] == nil {
			merged["description"] = description
		}
		values, isEnum := keywords["enum"].([]any)
		if constant, ok := keywords["const"]; ok {
			values, isEnum = []any{constant}, true
		}
		constants, allConstant = append(constants, values...), allConstant && isEnum
	}
	if !allConstant {
		merged["anyOf"] = variants
		return merged
	}
	merged["enum"] = constants
	if !slices.ContainsFunc(constants, func(value any) bool { _, isString := value.(string); return !isString }) {
		merged["type"] = "string"
	}
	return merged
}

// resolve follows a JSON Pointer through the objects of the root schema. It returns nil for any other reference.
func (f *flattener) resolve(reference string) object {
	pointer, isLocal := strings.CutPrefix(reference, "#/")
	if !isLocal {
		return nil
	}
	node := f.root
	for key := range strings.SplitSeq(pointer, "/") {
		node, _ = node[strings.NewReplacer("~1", "/", "~0", "~").Replace(key)].(object)
	}
	return node
}

// listSubschemas returns the items of an array of schemas, except those of type null: arguments are always an object.
func listSubschemas(value any) (schemas []object) {
	items, _ := value.([]any)
	for _, item := range items {
		if schema, ok := item.(object); ok && schema["type"] != "null" {
			schemas = append(schemas, schema)
		}
	}
	return schemas
}

// convertInputSchema parses a tool's input schema. If the validator rejects it, as with a lookahead pattern,
// only names, types and descriptions are kept, and the server validates the rest.
// note describes the alternatives of a top-level union, for the tool's description.
func convertInputSchema(listed any) (_ *errand.Schema, note string) {
	schema, _ := listed.(object)
	f := &flattener{root: schema, remaining: maxFlattenedSchemas}
	properties, required := f.flatten(schema)
	if len(f.alternatives) > 1 && !slices.Contains(f.alternatives, "()") {
		note = "Give one of these sets of arguments: " + strings.Join(f.alternatives, " or ") + "."
	}
	otherKeywords := object{}
	maps.Copy(otherKeywords, schema)
	for _, keyword := range []string{"properties", "required", "$schema", "$ref", "anyOf", "oneOf", "allOf", "not", "enum", "const"} {
		delete(otherKeywords, keyword)
	}
	otherKeywords["type"] = "object"
	if parsed, err := parseExternalSchema(marshalOrderedSchema(otherKeywords, properties, required)); err == nil {
		return parsed, note
	}
	for _, keep := range [][]string{{"type", "description", "enum"}, {}} {
		plain := object{}
		for name, property := range properties {
			keywords, _ := property.(object)
			kept := object{}
			for _, keyword := range keep {
				if value, ok := keywords[keyword]; ok {
					kept[keyword] = value
				}
			}
			plain[name] = kept
		}
		if parsed, err := parseExternalSchema(marshalOrderedSchema(object{"type": "object"}, plain, required)); err == nil {
			return parsed, note
		}
	}
	permissive, _ := parseExternalSchema([]byte(`{"type":"object"}`))
	return permissive, note
}

// marshalOrderedSchema encodes a schema with its required properties first, as in a Python signature.
// The SDK does not preserve the server's property order.
func marshalOrderedSchema(otherKeywords, properties object, required []any) []byte {
	rank := func(name string) int {
		if i := slices.IndexFunc(required, func(r any) bool { return r == any(name) }); i >= 0 {
			return i
		}
		return len(required)
	}
	var pairs [][]byte
	for _, name := range slices.SortedFunc(maps.Keys(properties), func(a, b string) int { return cmp.Or(rank(a)-rank(b), cmp.Compare(a, b)) }) {
		pair, _ := lenientjson.Marshal(object{name: properties[name]}) // it came from JSON
		pairs = append(pairs, pair[1:len(pair)-1])
	}
	otherKeywords["properties"] = json.RawMessage("{" + string(bytes.Join(pairs, []byte(","))) + "}")
	if len(required) > 0 {
		otherKeywords["required"] = required
	}
	data, _ := lenientjson.Marshal(otherKeywords)
	return data
}

// convertOutputSchema returns the Python type of a result. wrapped reports the form {"result": value},
// which Python servers use for a value that is not an object.
func convertOutputSchema(listed any) (hint string, wrapped bool) {
	if listed == nil {
		return "", false
	}
	schema, _ := convertInputSchema(listed)
	if params := schema.Params(); len(params) == 1 && params[0].Name == "result" {
		return params[0].Type, true
	}
	if declared, _ := listed.(object); declared["type"] != "object" {
		return "", false
	}
	return schema.TypeHint(), false
}

func parseExternalSchema(data []byte) (*errand.Schema, error) {
	parsed, err := schema.ParseExternal(data)
	return (*errand.Schema)(parsed), err
}
