package wire

import (
	"slices"
	"strings"

	"github.com/errand/errand/internal/lenientjson"
)

// toStrictSchema rewrites a schema in the subset that every provider's structured output takes, with the properties in
// their order. It drops bounds and formats, which the agent loop validates. With requireAll, an optional property becomes
// required and nullable. It returns nil if the subset cannot describe every valid answer.
func toStrictSchema(schema []byte, requireAll bool) Raw {
	var root struct {
		Type any `json:"type"`
	}
	if Unmarshal(schema, &root) != nil || root.Type != "object" {
		return nil
	}
	converter := strictConverter{requireAll: requireAll}
	converted := converter.convert(schema)
	// The loop removes the null of an optional property only where it knows the branch.
	if converter.unsupported || converter.addedNull && converter.hasUnion {
		return nil
	}
	return converted
}

type strictConverter struct {
	requireAll                       bool
	unsupported, addedNull, hasUnion bool
}

func (c *strictConverter) convert(schema []byte) Raw {
	var node map[string]Raw
	if Unmarshal(schema, &node) != nil {
		c.unsupported = true
		return schema
	}
	has := func(keywords ...string) bool {
		return slices.ContainsFunc(keywords, func(keyword string) bool { return node[keyword] != nil })
	}
	hasType := func(name string) bool { return strings.Contains(string(node["type"]), name) }
	extra := node["additionalProperties"]
	if !has("type", "enum", "const", "anyOf", "oneOf", "$ref") || has("allOf", "not", "if", "patternProperties", "prefixItems", "dependentRequired") ||
		has("type") && has("anyOf", "oneOf") || extra != nil && string(extra) != "false" ||
		hasType("object") && !has("properties") || hasType("array") && !has("items") {
		c.unsupported = true
	}
	converted := Object{}
	for keyword, value := range node {
		switch keyword {
		case "type", "enum", "const", "description", "$ref":
			converted[keyword] = value
		case "items":
			converted[keyword] = c.convert(value)
		case "$defs", "definitions":
			converted[keyword] = c.convertMembers(value, func(string) bool { return false })
		case "anyOf", "oneOf":
			var branches []Raw
			_ = Unmarshal(value, &branches) // the schema has been parsed before
			for i := range branches {
				branches[i] = c.convert(branches[i])
			}
			isOptional := len(branches) == 2 && slices.ContainsFunc(branches, func(branch Raw) bool { return string(branch) == `{"type":"null"}` })
			converted["anyOf"], c.hasUnion = branches, c.hasUnion || !isOptional
		case "properties":
			var required []string
			_ = Unmarshal(node["required"], &required) // it may be absent
			names := lenientjson.Keys([]byte(value))
			c.unsupported = c.unsupported || slices.ContainsFunc(required, func(name string) bool { return !slices.Contains(names, name) })
			converted[keyword] = c.convertMembers(value, func(name string) bool { return c.requireAll && !slices.Contains(required, name) })
			if c.requireAll {
				required = names
			}
			converted["required"], converted["additionalProperties"] = required, false
		}
	}
	if has("$ref") { // OpenAI rejects keywords beside a reference
		delete(converted, "description")
	}
	return Encode(converted)
}

// convertMembers converts each schema of an object, in order: a model writes the properties in that order.
func (c *strictConverter) convertMembers(object Raw, addsNull func(name string) bool) Raw {
	var schemas map[string]Raw
	_ = Unmarshal(object, &schemas) // the schema has been parsed before
	var members []string
	for _, name := range lenientjson.Keys([]byte(object)) {
		schema := string(c.convert(schemas[name]))
		if addsNull(name) {
			schema, c.addedNull = `{"anyOf":[`+schema+`,{"type":"null"}]}`, true
		}
		members = append(members, string(Encode(name))+":"+schema)
	}
	return Raw("{" + strings.Join(members, ",") + "}")
}
