package wire

import (
	"encoding/base64"
	"maps"

	"encoding/json/jsontext"
	"encoding/json/v2"

	"github.com/errand/errand"
)

// Object is a JSON object.
type Object = map[string]any

// Raw is encoded JSON.
type Raw = jsontext.Value

// Marshal gives the same bytes for the same value, which prompt caches need, and replaces invalid UTF-8.
func Marshal(v any) ([]byte, error) {
	return json.Marshal(v, json.Deterministic(true), jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true))
}

// Unmarshal takes what servers really send: invalid UTF-8 and repeated names.
func Unmarshal(data []byte, v any) error {
	return json.Unmarshal(data, v, jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true))
}

// Encode marshals a value that was built from strings and decoded JSON, and so cannot fail.
func Encode(v any) Raw {
	encoded, _ := Marshal(v)
	return encoded
}

// A Span is the byte range of a value in the event that was unmarshalled. Decoding one copies nothing.
// It is zero for a value that is absent, null or "".
type Span struct{ start, end int }

// UnmarshalJSONFrom notes where the next value is.
func (s *Span) UnmarshalJSONFrom(d *jsontext.Decoder) error {
	value, err := d.ReadValue()
	*s = Span{}
	if err == nil && string(value) != "null" && string(value) != `""` {
		s.end = int(d.InputOffset())
		s.start = s.end - len(value)
	}
	return err
}

// Empty reports whether there is no value.
func (s Span) Empty() bool { return s.end == 0 }

// Raw gives the value, which shares the event's memory.
func (s Span) Raw(event []byte) Raw { return event[s.start:s.end] }

// Append adds the value's text to dst: a string's content, or any other value's JSON.
func (s Span) Append(dst, event []byte) []byte {
	value := s.Raw(event)
	if value.Kind() != '"' {
		return append(dst, value...)
	}
	dst, _ = jsontext.AppendUnquote(dst, value) // it fails only to say that it replaced invalid UTF-8
	return dst
}

// mergeObjects merges extra into body without changing any object but body itself.
func mergeObjects(body, extra Object) {
	for name, value := range extra {
		bodyObject, isObject := body[name].(Object)
		extraObject, bothObjects := value.(Object)
		switch {
		case value == nil:
			delete(body, name)
		case isObject && bothObjects:
			bodyObject = maps.Clone(bodyObject)
			mergeObjects(bodyObject, extraObject)
			body[name] = bodyObject
		default:
			body[name] = value
		}
	}
}

// DataURL writes an image as a URL.
func DataURL(image errand.Image) string {
	return "data:" + image.MediaType + ";base64," + base64.StdEncoding.EncodeToString(image.Data)
}

// NoSignature is what Gemini takes in place of a thought signature on a call that it did not write.
const NoSignature = "skip_thought_signature_validator"

// FunctionTools writes tools in the form of Chat Completions, which Ollama shares.
func FunctionTools(tools []errand.ToolSpec) any {
	type function struct {
		Type     string           `json:"type"`
		Function *errand.ToolSpec `json:"function"`
	}
	list := make([]function, len(tools))
	for i := range tools {
		list[i] = function{"function", &tools[i]}
	}
	return list
}
