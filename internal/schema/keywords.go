package schema

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/google/jsonschema-go/jsonschema"

	"github.com/errand/errand/internal/suggest"
)

// checkedKeywords are the keywords whose misspelling would silently weaken a schema or hide its description.
const checkedKeywords = `type enum const format pattern required properties patternProperties additionalProperties propertyNames
	unevaluatedProperties minProperties maxProperties dependentRequired dependentSchemas items prefixItems additionalItems
	unevaluatedItems minItems maxItems uniqueItems contains minContains maxContains minLength maxLength minimum maximum
	exclusiveMinimum exclusiveMaximum multipleOf allOf anyOf oneOf $ref description default`

// Subschemas returns root and every schema within it, in a fixed order.
func Subschemas(root *jsonschema.Schema) []*jsonschema.Schema {
	nodes := []*jsonschema.Schema{root}
	for i := 0; i < len(nodes); i++ {
		n := nodes[i]
		children := slices.Concat(n.PrefixItems, n.ItemsArray, n.AllOf, n.AnyOf, n.OneOf, []*jsonschema.Schema{
			n.Items, n.AdditionalItems, n.Contains, n.UnevaluatedItems, n.AdditionalProperties, n.PropertyNames, n.UnevaluatedProperties,
			n.Not, n.If, n.Then, n.Else, n.ContentSchema,
		})
		for _, named := range []map[string]*jsonschema.Schema{n.Properties, n.PatternProperties, n.Defs, n.Definitions, n.DependentSchemas, n.DependencySchemas} {
			for _, name := range slices.Sorted(maps.Keys(named)) {
				children = append(children, named[name])
			}
		}
		nodes = append(nodes, slices.DeleteFunc(children, func(child *jsonschema.Schema) bool { return child == nil })...)
	}
	return nodes
}

// checkKeywords returns an error for an unknown keyword that resembles a known one. Others are annotations, such as x-order.
func checkKeywords(nodes []*jsonschema.Schema) error {
	for _, node := range nodes {
		for _, keyword := range slices.Sorted(maps.Keys(node.Extra)) {
			if strings.HasPrefix(keyword, "x-") || strings.HasPrefix(keyword, "_") {
				continue
			}
			nearest := suggest.Nearest(strings.ReplaceAll(strings.TrimSpace(keyword), "_", ""), strings.Fields(checkedKeywords), min(2, 1+len(keyword)/7))
			if alias, found := map[string]string{"min": "minimum", "max": "maximum", "regex": "pattern"}[keyword]; found {
				nearest = alias
			}
			if nearest != "" {
				return fmt.Errorf("JSON Schema has no keyword %q; did you mean %q? Begin a keyword of your own with x-", keyword, nearest)
			}
		}
	}
	return nil
}
