package agentfile

import (
	"encoding"
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/errand/errand/internal/lenientjson"
)

// The YAML library's decoder suggests no similar key, sorts a schema's properties, and reads 010 as octal, so this file decodes
// the nodes.

func errorAt(node *yaml.Node, format string, args ...any) error {
	return fmt.Errorf("line %d: %w", node.Line, fmt.Errorf(format, args...))
}

func resolveAlias(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}

func isNull(node *yaml.Node) bool { return node.Kind == yaml.ScalarNode && node.ShortTag() == "!!null" }

// A validator checks its own fields, without recursion. It returns the invalid key, if there is one.
type validator interface {
	validate() (key string, err error)
}

// decode sets v, the value of a key. The form, from the field's tag, names a further way to write it.
func decode(node *yaml.Node, v reflect.Value, key, form string) error {
	node = resolveAlias(node)
	if tag := node.Tag; strings.HasPrefix(tag, "!") && !strings.HasPrefix(tag, "!!") {
		return errorAt(node, "YAML reads %s as a tag; put the text in quotes", tag)
	}
	if isNull(node) {
		if v.Type() == reflect.TypeFor[[]Tool]() {
			v.Set(reflect.ValueOf([]Tool{})) // a list whose items are all commented out is empty, not unset
		}
		return nil
	}
	if done, err := decodeForm(node, v, key, form); done || err != nil {
		return err
	}
	switch v.Kind() {
	case reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		return decode(node, v.Elem(), key, form)
	case reflect.Struct:
		return decodeStruct(node, v, key)
	case reflect.Map:
		v.Set(reflect.MakeMap(v.Type()))
		return forEachPair(node, key, func(name, value *yaml.Node) error {
			item := reflect.New(v.Type().Elem()).Elem()
			err := decode(value, item, name.Value, "")
			v.SetMapIndex(reflect.ValueOf(name.Value), item)
			return err
		})
	case reflect.Slice:
		return decodeList(node, v, key, form)
	}
	return decodeScalar(node, v, key)
}

func decodeForm(node *yaml.Node, v reflect.Value, key, form string) (done bool, err error) {
	scalar, mapping := node.Kind == yaml.ScalarNode, node.Kind == yaml.MappingNode
	var value any
	switch isTool := v.Type() == reflect.TypeFor[Tool](); {
	case v.Type() == reflect.TypeFor[json.RawMessage]():
		if !mapping {
			return true, errorAt(node, "%s takes keys with values", key)
		}
		value, err = appendJSON(nil, node)
	case form == "schema" && mapping:
		var data json.RawMessage
		data, err = appendJSON(nil, node)
		value = string(data)
	case form == "command" && scalar:
		if value, err = splitCommand(node.Value); err != nil {
			err = errorAt(node, "%w", err)
		}
	case form == "env" && mapping:
		var env []string
		err = forEachPair(node, key, func(name, value *yaml.Node) error {
			var text string
			err := decode(value, reflect.ValueOf(&text).Elem(), name.Value, "")
			env = append(env, name.Value+"="+text)
			return err
		})
		value = env
	case form == "reason" && scalar && node.Style == 0 && isBool(node.Value):
		value = ""
		if yes, _ := parseBool(node.Value); yes {
			value = "The agent file asks before this tool runs."
		}
	case isTool && form == "servers" && !mapping:
		return true, decode(node, v.FieldByName("MCP"), key, "command")
	case isTool && scalar:
		value = Tool{Name: node.Value}
	default:
		return false, nil
	}
	if err == nil {
		v.Set(reflect.ValueOf(value))
	}
	return true, err
}

func decodeList(node *yaml.Node, v reflect.Value, key, form string) error {
	items := node.Content
	if node.Kind != yaml.SequenceNode {
		items = []*yaml.Node{node}
	}
	isWholeCommand := func(item *yaml.Node) bool {
		return item.Kind != yaml.ScalarNode || isURL(item.Value) || strings.Contains(item.Value, " ") || strings.HasPrefix(item.Value, "${")
	}
	if form != "servers" {
		form = ""
	} else if len(items) > 1 && !slices.ContainsFunc(items, isWholeCommand) {
		return errorAt(node, "mcp could be one command or several servers; put each server's command in brackets of its own, like mcp: [[npx, some-server]]")
	}
	v.Set(reflect.MakeSlice(v.Type(), len(items), len(items)))
	for i, item := range items {
		if isNull(resolveAlias(item)) {
			return errorAt(item, "%s has an empty item; put ~ or null in quotes if it is meant as text", key)
		}
		if err := decode(item, v.Index(i), "an item of "+key, form); err != nil {
			return err
		}
	}
	return nil
}

// fieldsByKey maps the keys of a struct to its fields.
func fieldsByKey(t reflect.Type) map[string]reflect.StructField {
	keys := map[string]reflect.StructField{}
	for field := range t.Fields() {
		if key, _, _ := strings.Cut(field.Tag.Get("json"), ","); field.Tag.Get("form") != "-" {
			keys[key] = field
		}
	}
	return keys
}

func decodeStruct(node *yaml.Node, v reflect.Value, subject string) error {
	fields, keyNodes := fieldsByKey(v.Type()), map[string]*yaml.Node{}
	err := forEachPair(node, subject, func(key, value *yaml.Node) error {
		field, ok := fields[key.Value]
		if !ok {
			return errorAt(key, "unknown key %q in %s; %s", key.Value, subject, suggestChoice(key.Value, slices.Sorted(maps.Keys(fields))))
		}
		keyNodes[key.Value] = key
		return decode(value, v.FieldByIndex(field.Index), key.Value, field.Tag.Get("form"))
	})
	if err != nil {
		return err
	}
	key, err := v.Addr().Interface().(validator).validate()
	if err == nil {
		return nil
	}
	if keyNodes[key] != nil {
		node = keyNodes[key]
	}
	return errorAt(node, "%w", err)
}

// forEachPair visits the keys of a mapping in their order, and then those that it merges in with <<.
func forEachPair(node *yaml.Node, subject string, visit func(key, value *yaml.Node) error) error {
	seen := map[string]bool{}
	for queue := []*yaml.Node{node}; len(queue) > 0; queue = queue[1:] {
		mapping := resolveAlias(queue[0])
		if mapping.Kind != yaml.MappingNode {
			return errorAt(mapping, "%s takes keys with values, each written like key: value", subject)
		}
		lines := map[string]int{}
		for pair := range slices.Chunk(mapping.Content, 2) {
			key, value := resolveAlias(pair[0]), resolveAlias(pair[1])
			switch {
			case key.Kind != yaml.ScalarNode:
				return errorAt(key, "text that starts with { or [ needs quotes")
			case key.Style == 0 && strings.TrimSpace(key.Value) != key.Value:
				return errorAt(key, "this line has a no-break or full-width space around its key; use plain spaces")
			case lines[key.Value] != 0:
				return errorAt(key, "the key %q is already on line %d", key.Value, lines[key.Value])
			case isCutByComment(key, value):
				return errorAt(key, "YAML reads the # in %s as the start of a comment, and drops the rest; put the text in quotes, or move the comment to its own line", key.Value)
			case key.ShortTag() == "!!merge" && value.Kind == yaml.SequenceNode:
				queue = append(queue, value.Content...)
			case key.ShortTag() == "!!merge":
				queue = append(queue, value)
			case !seen[key.Value]:
				if err := visit(key, value); err != nil {
					return err
				}
			}
			seen[key.Value], lines[key.Value] = true, key.Line
		}
	}
	return nil
}

// isCutByComment reports whether unquoted free text is followed by a # that reads as part of it, as in "order #17".
func isCutByComment(key, value *yaml.Node) bool {
	return value.Kind == yaml.ScalarNode && value.Style == 0 && !isBool(value.Value) &&
		slices.Contains([]string{"instructions", "description", "confirm", "command", "mcp"}, key.Value) &&
		regexp.MustCompile(`^#(?:[^\s#]|\s*\d)`).MatchString(value.LineComment+key.LineComment)
}

func decodeScalar(node *yaml.Node, v reflect.Value, key string) error {
	if node.Kind != yaml.ScalarNode {
		return errorAt(node, "%s takes one value; if that is text with a colon or a bracket, put it in quotes", key)
	}
	text, expected := node.Value, ""
	if v.Kind() != reflect.String && strings.Contains(text, "${") {
		return errorAt(node, "%s cannot be read from the environment; ${NAME} works only in text", key)
	}
	// In "C:\new", YAML has read a line break.
	if node.Style == yaml.DoubleQuotedStyle && regexp.MustCompile(`^[A-Z]:[\x00-\x1f]\w`).MatchString(text) {
		return errorAt(node, "%s has a Windows path in double quotes; use single quotes, or none", key)
	}
	if target, ok := v.Addr().Interface().(encoding.TextUnmarshaler); ok {
		if err := target.UnmarshalText([]byte(text)); err != nil {
			return errorAt(node, "%s: %w", key, err)
		}
		return nil
	}
	number, err := strconv.ParseFloat(strings.ReplaceAll(text, "_", ""), 64)
	inRange := err == nil && number >= 0 && number <= math.MaxInt32
	switch v.Kind() {
	case reflect.Int:
		if v.SetInt(int64(number)); !inRange || number != math.Trunc(number) {
			expected = "a whole number, from 0 to 2147483647"
		}
	case reflect.Float64:
		if v.SetFloat(number); !inRange {
			expected = "a number such as 0.7"
		}
	case reflect.Bool:
		yes, ok := parseBool(text)
		if v.SetBool(yes); !ok {
			expected = "true or false"
		}
	default:
		v.SetString(text)
	}
	if expected != "" {
		return errorAt(node, "%s takes %s, not %q", key, expected, text)
	}
	return nil
}

func parseBool(text string) (value, ok bool) {
	i := slices.Index([]string{"true", "yes", "on", "false", "no", "off"}, strings.ToLower(text))
	return 0 <= i && i < 3, i >= 0
}

func isBool(text string) bool {
	_, ok := parseBool(text)
	return ok
}

// appendJSON keeps the order of keys, which is the order of a tool's parameters in Python.
func appendJSON(out json.RawMessage, node *yaml.Node) (_ json.RawMessage, err error) {
	comma := func() {
		if last := out[len(out)-1]; last != '{' && last != '[' {
			out = append(out, ',')
		}
	}
	switch node = resolveAlias(node); node.Kind {
	case yaml.MappingNode:
		out = append(out, '{')
		err = forEachPair(node, "<<", func(key, value *yaml.Node) (err error) {
			comma()
			name, _ := lenientjson.Marshal(key.Value)
			out, err = appendJSON(append(append(out, name...), ':'), value)
			return err
		})
		return append(out, '}'), err
	case yaml.SequenceNode:
		out = append(out, '[')
		for _, item := range node.Content {
			comma()
			if out, err = appendJSON(out, item); err != nil {
				return nil, err
			}
		}
		return append(out, ']'), nil
	}
	var value any = node.Value
	switch node.ShortTag() {
	case "!!null", "!!bool":
		err = node.Decode(&value)
	case "!!int", "!!float":
		if json.Valid([]byte(node.Value)) {
			value = json.Number(node.Value)
		} else if digits := strings.TrimLeft(node.Value, "+-"); len(digits) < 2 || digits[0] != '0' { // 007 stays as it is written
			err = node.Decode(&value)
		}
	}
	data, marshalErr := lenientjson.Marshal(value)
	if err != nil || marshalErr != nil {
		return nil, errorAt(node, "JSON has no value like %s; put it in quotes", node.Value)
	}
	return append(out, data...), nil
}
