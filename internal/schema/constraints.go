package schema

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/mail"
	"net/netip"
	"net/url"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/google/jsonschema-go/jsonschema"
)

var uuidPattern = regexp.MustCompile(`^[[:xdigit:]]{8}(-[[:xdigit:]]{4}){3}-[[:xdigit:]]{12}$`)

func matchesLayout(layout string) func(string) bool {
	return func(text string) bool {
		_, err := time.Parse(layout, text)
		return err == nil
	}
}

// formats are the values of the keyword format that are checked. The validator ignores that keyword.
var formats = map[string]struct {
	example string
	isValid func(text string) bool
}{
	"date":      {"2006-01-31", matchesLayout(time.DateOnly)},
	"time":      {"15:04:05Z", matchesLayout("15:04:05Z07:00")},
	"date-time": {"2006-01-31T15:04:05Z", matchesLayout(time.RFC3339)},
	"uuid":      {"123e4567-e89b-12d3-a456-426614174000", uuidPattern.MatchString},
	"email": {"name@example.com", func(text string) bool {
		address, err := mail.ParseAddress(text)
		return err == nil && address.Address == text
	}},
	"uri": {"https://example.com/path", func(text string) bool {
		parsed, err := url.Parse(text)
		return err == nil && parsed.IsAbs()
	}},
	"ipv4": {"192.0.2.1", func(text string) bool {
		address, _ := netip.ParseAddr(text)
		return address.Is4()
	}},
	"ipv6": {"2001:db8::1", func(text string) bool {
		address, _ := netip.ParseAddr(text)
		return address.Is6()
	}},
}

// applyConstraintTags sets the keywords that a field's tags name. On a slice, those of numbers and strings apply to its items.
func applyConstraintTags(s *jsonschema.Schema, field reflect.StructField) error {
	item := s
	for item.Items != nil {
		item = item.Items
	}
	isNumber, isString, isArray := item.Type == "number" || item.Type == "integer", item.Type == "string", s.Type == "array"
	for _, tag := range []struct {
		name    string
		applies bool
		target  any
	}{
		{"minimum", isNumber, &item.Minimum}, {"maximum", isNumber, &item.Maximum},
		{"exclusiveMinimum", isNumber, &item.ExclusiveMinimum}, {"exclusiveMaximum", isNumber, &item.ExclusiveMaximum},
		{"minLength", isString, &item.MinLength}, {"maxLength", isString, &item.MaxLength},
		{"pattern", isString, &item.Pattern}, {"format", isString, &item.Format},
		{"minItems", isArray, &s.MinItems}, {"maxItems", isArray, &s.MaxItems},
	} {
		value, ok := field.Tag.Lookup(tag.name)
		if !ok {
			continue
		}
		if !tag.applies {
			return fmt.Errorf("field %s: the tag %s does not apply to the type %s", field.Name, tag.name, field.Type)
		}
		if text, isText := tag.target.(*string); isText {
			*text = value
		} else if err := json.Unmarshal([]byte(value), tag.target); err != nil {
			return fmt.Errorf("field %s: the tag %s needs a number, not %q", field.Name, tag.name, value)
		}
	}
	if _, known := formats[item.Format]; !known && field.Tag.Get("format") != "" {
		return fmt.Errorf("field %s: unknown format %q: use one of %s", field.Name, item.Format, strings.Join(slices.Sorted(maps.Keys(formats)), ", "))
	}
	return nil
}
