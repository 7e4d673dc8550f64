package mcp

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/errand/errand"
)

func FuzzConvertInputSchema(f *testing.F) {
	f.Add(`{"anyOf":[{"$ref":"#/$defs/a"},{"required":["b"]}],"$defs":{"a":{"allOf":[{"$ref":"#/$defs/a"}],"properties":{"a":{"const":1}}}}}`)
	f.Fuzz(func(t *testing.T, text string) {
		var listed any
		_ = json.Unmarshal([]byte(text), &listed) // invalid JSON is a missing schema
		if schema, _ := convertInputSchema(listed); !json.Valid(schema.JSON()) {
			t.Errorf("%q gives %q", text, schema.JSON())
		}
	})
}

func FuzzFormField(f *testing.F) {
	f.Add(`{"type":"array","title":"API key (old)","items":{"enum":["a","b"],"enumNames":["A"]}}`, "A，b")
	f.Fuzz(func(t *testing.T, schema, answer string) {
		field, err := parseField(errand.Param{Name: answer, Required: true}, []byte(schema))
		if err != nil || field.asksForCredential(answer) {
			return
		}
		if value, err := field.parseAnswer(answer); err == nil && value == nil && answer == skipAnswer {
			t.Errorf("the required field %q was omitted", field.formatPrompt())
		}
	})
}

func FuzzCopyCompleteEvents(f *testing.F) {
	f.Add("data: a\r\n\r\n: comment\n\ndata: truncated")
	f.Fuzz(func(t *testing.T, stream string) {
		var output strings.Builder
		copyCompleteEvents(&output, strings.NewReader(stream))
		if copied := output.String(); copied != "" && !strings.HasSuffix("\n"+copied, "\n\n") {
			t.Errorf("%q gives the incomplete event %q", stream, copied)
		}
	})
}
