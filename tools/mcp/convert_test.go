package mcp

import (
	"encoding/json"
	"strings"
	"testing"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
)

func decodeJSON(t *testing.T, text string) (value any) {
	t.Helper()
	if err := json.Unmarshal([]byte(text), &value); err != nil {
		t.Fatal(err)
	}
	return value
}

func TestTopLevelCombinators(t *testing.T) {
	for _, test := range []struct{ schema, signature, arguments string }{
		{
			`{"type":"object","anyOf":[{"properties":{"id":{"type":"integer"}},"required":["id"],"additionalProperties":false},
				{"properties":{"name":{"type":"string"}},"required":["name"]}]}`,
			`find(id: int = None, name: str = None)  # Give one of these sets of arguments: (id) or (name).`, `{"name":"a"}`,
		},
		{
			`{"oneOf":[{"$ref":"#/$defs/a"},{"properties":{"op":{"const":"put"},"key":{"type":"integer"},"value":{"$ref":"#/$defs/v"}},"required":["op","key"]}],
				"$defs":{"v":{"type":"number"},"a":{"properties":{"op":{"const":"get"},"key":{"type":"string"}},"required":["op","key"]}}}`,
			`find(op: "get" | "put", key: str | int, value: float = None)`, `{"op":"put","key":1,"value":2}`,
		},
		{
			`{"properties":{"a":{"type":"string"}},"allOf":[{"required":["a"]},{"properties":{"b":{"type":"boolean"}}}]}`,
			`find(a: str, b: bool = None)`, `{"a":"x"}`,
		},
		{`{"$ref":"#/$defs/a","$defs":{"a":{"anyOf":[{"$ref":"#/$defs/a"},{"$ref":"#/$defs/a"}]}}}`, `find()`, `{}`},
	} {
		tool := new(Client).newTool(&sdk.Tool{Name: "find", InputSchema: decodeJSON(t, test.schema)}, "find")
		if tool.Signature() != test.signature {
			t.Errorf("got %s, expected %s", tool.Signature(), test.signature)
		}
		top := decodeJSON(t, string(tool.Parameters.JSON())).(object)
		if _, err := tool.Parameters.Conform(json.RawMessage(test.arguments)); err != nil || top["anyOf"] != nil || top["oneOf"] != nil || top["allOf"] != nil {
			t.Errorf("%s: %v", tool.Parameters.JSON(), err)
		}
	}
}

func TestResultKeepsText(t *testing.T) {
	for _, test := range []struct {
		text, structured string
		wrapped          bool
		expectedValue    string // empty if Python gets the text
	}{
		{"42 in stock", `null`, false, ""},
		{"42 in stock", `{}`, false, ""},
		{"42 in stock", `{"result":null}`, true, ""},
		{"42 in stock", `{"elapsed_ms":3}`, false, `{"elapsed_ms":3,"text":"42 in stock"}`},
		{"42 in stock", `{"text":"other"}`, false, `{"_text":"42 in stock","text":"other"}`},
		{"42 in stock", `{"content":"42 in stock"}`, false, `{"content":"42 in stock"}`},
		{`{"b": 1, "a": 2}`, `{"a":2,"b":1}`, false, `{"b":1,"a":2}`},
		{"1|2", `{"result":[1,2]}`, true, `[1,2]`},
		{`{"a":1}|{"a":2}`, `[{"a":1},{"a":2}]`, false, `[{"a":1},{"a":2}]`},
	} {
		result := &sdk.CallToolResult{StructuredContent: decodeJSON(t, test.structured)}
		for block := range strings.SplitSeq(test.text, "|") {
			result.Content = append(result.Content, &sdk.TextContent{Text: block})
		}
		output, err := convertResult(result, test.wrapped)
		if err != nil || string(output.Value) != test.expectedValue || output.Value == nil && output.Text != test.text {
			t.Errorf("%s with %s: got %q, %s, %v", test.text, test.structured, output.Text, output.Value, err)
		}
	}
}
