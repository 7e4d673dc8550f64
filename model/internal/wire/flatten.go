package wire

import (
	"bytes"
	"maps"
	"slices"
	"strings"

	"github.com/errand/errand"
	"github.com/errand/errand/internal/textutil"
)

// maxFlattenedSchemas bounds the work on a schema whose references form a cycle.
const maxFlattenedSchemas = 200

// rootKeywords are those that Anthropic and OpenAI reject at the top of a tool's schema.
var rootKeywords = []string{"allOf", "anyOf", "oneOf", "not", "enum", "$ref"}

// flattenParameters rewrites a schema that has rootKeywords as one object with the properties of all its branches.
// That accepts more than the original, so the original constraint goes into the description. The tool executor validates it.
func flattenParameters(tool errand.ToolSpec) errand.ToolSpec {
	var root Object
	if !slices.ContainsFunc(rootKeywords, func(keyword string) bool { return bytes.Contains(tool.Parameters, []byte(`"`+keyword+`"`)) }) ||
		Unmarshal(tool.Parameters, &root) != nil {
		return tool
	}
	constraint := Object{}
	for _, keyword := range rootKeywords {
		if value, ok := root[keyword]; ok {
			constraint[keyword] = value
		}
	}
	if len(constraint) == 0 {
		return tool
	}
	f := flattener{schema: tool.Parameters, variants: map[string][]any{}}
	required := f.collect(root)
	properties := Object{}
	for name, variants := range f.variants {
		if properties[name] = variants[0]; len(variants) > 1 {
			properties[name] = Object{"anyOf": variants}
		}
	}
	maps.DeleteFunc(root, func(keyword string, _ any) bool { return slices.Contains(rootKeywords, keyword) })
	root["type"], root["properties"], root["required"] = "object", properties, required
	tool.Parameters = []byte(Encode(root))
	tool.Description = textutil.JoinParagraphs(tool.Description, "The arguments must also match this schema: "+string(Encode(constraint)))
	return tool
}

type flattener struct {
	schema     []byte
	variants   map[string][]any // the distinct schemas of each property
	visitCount int
}

// collect adds the properties of node and its branches, and returns the names that every valid value has.
func (f *flattener) collect(value any) (required []string) {
	node, _ := value.(Object)
	if f.visitCount++; f.visitCount > maxFlattenedSchemas {
		return nil
	}
	list := func(keyword string) []any {
		items, _ := node[keyword].([]any)
		return items
	}
	properties, _ := node["properties"].(Object)
	for name, schema := range properties {
		if !slices.ContainsFunc(f.variants[name], func(known any) bool { return bytes.Equal(Encode(known), Encode(schema)) }) {
			f.variants[name] = append(f.variants[name], schema)
		}
	}
	for _, name := range list("required") {
		required = append(required, formatValue(name))
	}
	if ref, ok := node["$ref"].(string); ok {
		required = append(required, f.collect(ResolveReference(f.schema, ref))...)
	}
	for _, branch := range list("allOf") {
		required = append(required, f.collect(branch)...)
	}
	for _, keyword := range []string{"anyOf", "oneOf"} {
		var common []string
		for i, branch := range list(keyword) {
			if names := f.collect(branch); i == 0 {
				common = names
			} else {
				common = slices.DeleteFunc(common, func(name string) bool { return !slices.Contains(names, name) })
			}
		}
		required = append(required, common...)
	}
	slices.Sort(required)
	return slices.Compact(required)
}

// ResolveReference returns a copy of the subschema that ref names, or nil.
func ResolveReference(schema []byte, ref string) Object {
	var node Object
	if Unmarshal(schema, &node) != nil || !strings.HasPrefix(ref, "#") {
		return nil
	}
	for _, name := range strings.Split(ref, "/")[1:] {
		node, _ = node[strings.NewReplacer("~1", "/", "~0", "~").Replace(name)].(Object)
	}
	return node
}
