package agentfile

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/google/jsonschema-go/jsonschema"

	"github.com/errand/errand"
	"github.com/errand/errand/internal/schema"
)

// parseSchema also refuses a mistyped type, such as String or str, which no value would ever match.
func parseSchema(data []byte) (*errand.Schema, error) {
	if syntax, ok := errors.AsType[*json.SyntaxError](json.Unmarshal(data, new(any))); ok {
		return nil, fmt.Errorf("line %d is not JSON: %w", 1+bytes.Count(data[:max(0, syntax.Offset-1)], []byte("\n")), syntax)
	}
	parsed, err := errand.ParseSchema(data)
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok && wrong.Field != "" {
		return nil, fmt.Errorf("%q cannot be a JSON %s", wrong.Field[strings.LastIndex(wrong.Field, ".")+1:], wrong.Value)
	}
	if err != nil {
		return nil, err
	}
	root := new(jsonschema.Schema)
	if err := json.Unmarshal(data, root); err != nil {
		return nil, err
	}
	if err := checkIsSchema(root); err != nil {
		return nil, err
	}
	for _, node := range schema.Subschemas(root) {
		for _, kind := range append(node.Types, node.Type) {
			if err := validateChoice("a type", kind, "string", "integer", "number", "boolean", "array", "object", "null"); err != nil {
				return nil, err
			}
		}
	}
	return parsed, nil
}

// checkIsSchema refuses a sample answer, or a schema in a wrapper. Unknown keywords are ignored, so any answer would pass.
func checkIsSchema(root *jsonschema.Schema) error {
	rest := *root
	rest.Extra, rest.Schema, rest.Title, rest.Description = nil, "", "", ""
	if len(root.Extra) == 0 || !reflect.ValueOf(rest).IsZero() {
		return nil
	}
	return fmt.Errorf(`the schema checks nothing, since JSON Schema has no keyword %q; write it like {"type": "object", "properties": {…}}`,
		slices.Min(slices.Collect(maps.Keys(root.Extra))))
}
