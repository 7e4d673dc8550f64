package wire

import (
	"maps"
	"slices"
)

// RewriteSchema passes each subschema to edit, outermost first, which reports whether it changed anything.
// A schema that needs no change keeps its bytes, and so the order of its properties.
// The schema true, which some servers cannot read, becomes {}.
func RewriteSchema(schema []byte, edit func(node Object, depth int) bool) Raw {
	var root any
	if Unmarshal(schema, &root) != nil {
		return schema // encoding the request reports it
	}
	changed := false
	var walk func(v any, depth int) any
	walk = func(v any, depth int) any {
		switch node := v.(type) {
		case bool:
			if node {
				changed = true
				return Object{}
			}
		case []any:
			for i := range node {
				node[i] = walk(node[i], depth)
			}
		case Object:
			changed = edit(node, depth) || changed
			for _, keyword := range []string{"items", "prefixItems", "anyOf", "oneOf", "allOf"} {
				if child, ok := node[keyword]; ok {
					node[keyword] = walk(child, depth+1)
				}
			}
			if child, ok := node["additionalProperties"].(Object); ok {
				walk(child, depth+1)
			}
			for _, keyword := range []string{"properties", "$defs", "definitions"} {
				children, _ := node[keyword].(Object)
				for _, name := range slices.Sorted(maps.Keys(children)) {
					children[name] = walk(children[name], depth+1)
				}
			}
		}
		return v
	}
	if root = walk(root, 0); !changed {
		return schema
	}
	return Encode(root)
}
