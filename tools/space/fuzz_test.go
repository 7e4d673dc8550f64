package space

import (
	"encoding/json"
	"strings"
	"testing"
)

func FuzzParseRef(f *testing.F) {
	f.Add("owner/name#a,b")
	f.Add("https://huggingface.co/spaces/owner/name#/predict")
	f.Fuzz(func(t *testing.T, text string) {
		if _, err := parseRef(text); err == nil && !strings.Contains(text, "/") {
			t.Errorf("%q names no Space", text)
		}
	})
}

func FuzzSimplifySchema(f *testing.F) {
	f.Add(`{"$ref":"#/$defs/a","$defs":{"a":{"anyOf":[{"$ref":"#/$defs/a"},{"properties":{"path":{},"orig_name":{}}}]}}}`)
	f.Fuzz(func(t *testing.T, text string) {
		var schema any
		_ = json.Unmarshal([]byte(text), &schema) // invalid JSON is a missing schema
		if simplified := simplifySchema(schema); simplified.hasFiles() && !strings.Contains(text, "{") {
			t.Errorf("%q has a file", text)
		}
	})
}
