package schema

import (
	"strings"
	"testing"

	"github.com/errand/errand/internal/lenientjson"
)

func assertConformance(t *testing.T, source string, valid, invalid []string) {
	t.Helper()
	s, err := Parse([]byte(source))
	if err != nil {
		t.Fatalf("%s: %v", source, err)
	}
	for i, value := range append(valid, invalid...) {
		if _, err := s.Conform([]byte(value)); (err == nil) != (i < len(valid)) {
			t.Errorf("%s, value %s: %v", source, value, err)
		}
	}
}

func TestFormats(t *testing.T) {
	for name, invalid := range map[string][]string{
		"date": {"2031-02-29", "2031-5-8", "2031-05-28T00:00:00Z"}, "time": {"24:00:00Z", "2pm"}, "date-time": {"2031-05-28", "2031-13-01T00:00:00Z"},
		"email": {"a", "A <a@example.com>"}, "uri": {"/a"}, "uuid": {"123"},
		"ipv4": {"256.0.0.1", "::1"}, "ipv6": {"192.0.2.1"},
	} {
		invalid = append(invalid, "next Tuesday", "")
		for i, text := range invalid {
			invalid[i] = string(lenientjson.Quote(text))
		}
		assertConformance(t, `{"format": "`+name+`"}`, []string{`"` + formats[name].example + `"`, "3"}, invalid)
	}
	assertConformance(t, `{"format": "date-time"}`, []string{`"2031-05-28T14:30:00"`}, nil)
	assertConformance(t, `{"format": "password"}`, []string{`"any"`}, nil)
}

func TestStringRulesWithinApplicators(t *testing.T) {
	assertConformance(t, `{"properties": {"a": {"oneOf": [{"$ref": "#/$defs/day"}, {"format": "email"}]}, "b": {"not": {"format": "date"}}}, "$defs": {"day": {"format": "date"}}}`,
		[]string{`{"a": "2031-05-28", "b": "soon"}`, `{"a": "a@example.com"}`}, []string{`{"a": "soon"}`, `{"b": "2031-05-28"}`})
}

func TestECMAScriptPatterns(t *testing.T) {
	assertConformance(t, `{"pattern": "^(?=.*\\d)(?!0)\\w{3}$"}`, []string{`"a1b"`}, []string{`"abc"`, `"01b"`, `"a1b\n"`})
	assertConformance(t, `{"items": {"pattern": "^[\\u4e00-\\u9fff\\_]+$"}}`, []string{`["武汉"]`}, []string{`["武汉", "Wuhan"]`})
	assertConformance(t, `{"patternProperties": {"^(?!x)": {"type": "integer"}, "(?<=x)y": {"type": "null"}}, "additionalProperties": false}`,
		[]string{`{"a": 1, "xy": null}`, `{}`}, []string{`{"a": true}`, `{"xy": 1}`, `{"x": 1}`})
}

func TestParseErrors(t *testing.T) {
	for source, expected := range map[string]string{
		`{"requried": ["a"]}`: `"required"`, `{"properties": {"a": {"max_length": 1}}}`: `"maxLength"`, `{"anyOf": [{"tpye": "string"}]}`: `"type"`,
		`{"items": {"max": 1}}`: `"maximum"`, `{"pattern": "(a"}`: `the pattern "(a"`,
	} {
		if _, err := Parse([]byte(source)); err == nil || !strings.Contains(err.Error(), expected) {
			t.Errorf("%s: got %v, expected %s", source, err, expected)
		}
	}
	assertConformance(t, `{"x-type": 1, "example": 1, "nullable": true, "id": "a", "enumNames": [], "properties": {"requried": {}}}`, []string{"{}"}, nil)
}

func TestParseExternal(t *testing.T) {
	s, err := ParseExternal([]byte(`{"format": "date", "tpye": "string", "pattern": "^(?!x)"}`))
	if err != nil {
		t.Fatal(err)
	}
	for value, valid := range map[string]bool{`"soon"`: true, `"x"`: false} {
		if _, err := s.Conform([]byte(value)); (err == nil) != valid {
			t.Errorf("%s: %v", value, err)
		}
	}
}
