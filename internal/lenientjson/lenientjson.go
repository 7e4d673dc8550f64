// Package lenientjson reads JSON as models write it, including JSON5 and Python's literals, and returns strict JSON.
// It never completes a value that is truncated.
package lenientjson

import (
	"bytes"
	"encoding/json"
	"errors"
	"reflect"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Parse reads a text that is one value.
func Parse(text string) (json.RawMessage, error) {
	p := parser{text: text}
	if err := p.parseValue(0); err != nil {
		return nil, err
	}
	if p.skipSpace(); p.offset < len(text) {
		return nil, p.newSyntaxError("more follows the value")
	}
	return p.out, nil
}

// Prefix reads the value at the start of a text, and returns its length in bytes.
func Prefix(text string) (value json.RawMessage, length int, err error) {
	p := parser{text: text}
	if err := p.parseValue(0); err != nil {
		return nil, p.offset, err
	}
	return p.out, p.offset, nil
}

// Values finds the values in a reply: the reply itself, in a fence or not, or else the objects and lists within its prose.
func Values(text string) []json.RawMessage {
	bare := strings.TrimSpace(text)
	if strings.HasPrefix(bare, "```") {
		_, bare, _ = strings.Cut(bare, "\n")
		bare = strings.TrimSuffix(bare, "```")
	}
	if value, err := Parse(bare); err == nil {
		return []json.RawMessage{value}
	}
	var values []json.RawMessage
	for {
		start := strings.IndexAny(text, "{[")
		if start < 0 {
			return values
		}
		value, length, err := Prefix(text[start:])
		if err == nil {
			values = append(values, value)
		}
		// A fragment of an invalid value is not returned, so the search resumes at the offset of the error.
		text = text[start+max(length, 1):]
	}
}

// Arguments reads Python's arguments in parentheses, all literals, as an object. Names are those of the positional ones.
func Arguments(text string, names []string) (object json.RawMessage, length int, err error) {
	p := parser{text: text}
	if !p.consume("(") {
		return nil, 0, p.newSyntaxError("expected (")
	}
	p.out = append(p.out, '{')
	count, positional := 0, 0
	err = p.parseList(")", func() error {
		count++
		start := p.offset
		name := p.readIdentifier()
		if name == "" || !p.consume("=") {
			if p.offset = start; positional == len(names) {
				return p.newSyntaxError("too many arguments")
			}
			name = names[positional]
			positional++
		}
		p.out = append(appendString(p.out, name), ':')
		return p.parseValue(1)
	})
	if err != nil {
		return nil, 0, err
	}
	// A single dict argument holds the keyword arguments.
	if count == 1 && positional == 1 {
		if inner := p.out[len(appendString(nil, names[0]))+2:]; inner[0] == '{' && isSubset(Keys(inner), names) {
			return inner, p.offset, nil
		}
	}
	return append(p.out, '}'), p.offset, nil
}

func isSubset(some, all []string) bool {
	return !slices.ContainsFunc(some, func(name string) bool { return !slices.Contains(all, name) })
}

// Marshal is json.Marshal without the escaping of <, > and &, which a model would have to read.
func Marshal(value any) (json.RawMessage, error) {
	var buffer bytes.Buffer
	encoder := json.NewEncoder(&buffer)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		return nil, err
	}
	return buffer.Bytes()[:buffer.Len()-1], nil
}

// Decode decodes strict JSON, and keeps each number as it is written.
func Decode(data []byte) (value any, err error) {
	if !json.Valid(data) || !utf8.Valid(data) {
		return nil, errors.New("it is not valid JSON")
	}
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	err = decoder.Decode(&value)
	return value, err
}

// Equal reports whether two pieces of strict JSON hold the same value.
func Equal(a, b json.RawMessage) bool {
	if bytes.Equal(a, b) {
		return true
	}
	x, err := Decode(a)
	y, other := Decode(b)
	return err == nil && other == nil && reflect.DeepEqual(x, y)
}

// Keys lists the names in an object of strict JSON, in order.
func Keys(object json.RawMessage) []string {
	decoder := json.NewDecoder(bytes.NewReader(object))
	if token, _ := decoder.Token(); token != json.Delim('{') {
		return nil
	}
	var keys []string
	for decoder.More() {
		token, _ := decoder.Token()
		key, ok := token.(string)
		if !ok || decoder.Decode(new(json.RawMessage)) != nil {
			break
		}
		keys = append(keys, key)
	}
	return keys
}

// IsWordRune reports whether r can be part of a name.
func IsWordRune(r rune) bool { return r == '_' || unicode.IsLetter(r) || unicode.IsDigit(r) }

// IsObject reports whether a JSON value is an object.
func IsObject(value json.RawMessage) bool { return len(value) > 0 && value[0] == '{' }

// Quote returns text as a JSON string.
func Quote(text string) json.RawMessage {
	quoted, _ := Marshal(text) // a string always marshals
	return quoted
}

// Unquote returns the content of a JSON string, and any other value as it is written.
func Unquote(value json.RawMessage) string {
	var text string
	if len(value) > 0 && value[0] == '"' && json.Unmarshal(value, &text) == nil {
		return text
	}
	return string(value)
}
