package mcp

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/errand/errand"
	"github.com/errand/errand/internal/lenientjson"
	"github.com/errand/errand/internal/readable"
)

// convertResult maps text and images to what the model reads, and structured content to what Python receives.
// Text that the structured content lacks is added to it under the key "text".
func convertResult(result *sdk.CallToolResult, wrapped bool) (errand.Output, error) {
	out := errand.Output{Failed: result.IsError}
	var texts []string
	appendBinary := func(mediaType string, data []byte) {
		if slices.Contains([]string{"image/png", "image/jpeg", "image/gif", "image/webp"}, mediaType) {
			out.Images = append(out.Images, errand.Image{MediaType: mediaType, Data: data})
		} else if strings.HasPrefix(mediaType, "text/") {
			texts = append(texts, string(data))
		} else {
			texts = append(texts, fmt.Sprintf("[%d bytes of %s, which cannot be shown]", len(data), cmp.Or(mediaType, "data")))
		}
	}
	for _, content := range result.Content {
		switch c := content.(type) {
		case *sdk.TextContent:
			texts = append(texts, c.Text)
		case *sdk.ImageContent:
			appendBinary(c.MIMEType, c.Data)
		case *sdk.AudioContent:
			appendBinary(c.MIMEType, c.Data)
		case *sdk.ResourceLink:
			texts = append(texts, strings.TrimSpace(fmt.Sprintf("[%s](%s) %s", c.Name, c.URI, c.Description)))
		case *sdk.EmbeddedResource:
			if c.Resource != nil && c.Resource.Blob != nil {
				appendBinary(c.Resource.MIMEType, c.Resource.Blob)
			} else if c.Resource != nil {
				texts = append(texts, c.Resource.Text)
			}
		}
	}
	text := strings.Join(texts, "\n")
	if out.Text = text; text == "" && len(out.Images) > 0 {
		out.Text = "[image]" // or the model would read the structured copy of its bytes
	}
	value := result.StructuredContent
	fields, isObject := value.(object)
	if inner, ok := fields["result"]; ok && wrapped {
		value = inner
		fields, isObject = value.(object)
	}
	if result.StructuredContent == nil || text != "" && (out.Failed || value == nil) {
		return out, nil
	}
	var err error
	if out.Value, err = lenientjson.Marshal(value); err != nil || text == "" {
		return out, err
	}
	switch {
	case lenientjson.Equal(out.Value, []byte(text)):
		out.Text, out.Value = "", readable.JSON([]byte(text)) // the same, in the server's order and without its indentation
	case wrapped || !slices.ContainsFunc(texts, func(block string) bool { return !containsText(value, block) }):
	case isObject && len(fields) == 0:
		out.Value = nil
	default: // the structured content may be only metadata
		if fields = maps.Clone(fields); !isObject {
			fields = object{"result": value}
		}
		key := "text"
		for _, exists := fields[key]; exists; _, exists = fields[key] {
			key = "_" + key
		}
		fields[key] = text
		out.Value, err = lenientjson.Marshal(fields)
	}
	return out, err
}

// containsText reports whether text is value or one of its direct members, either as a string or as JSON.
func containsText(value any, text string) bool {
	var decoded any = text
	_ = json.Unmarshal([]byte(text), &decoded) // plain text leaves decoded as it is
	candidates := []any{value}
	switch container := value.(type) {
	case object:
		candidates = slices.AppendSeq(candidates, maps.Values(container))
	case []any:
		candidates = append(candidates, container...)
	}
	return slices.ContainsFunc(candidates, func(candidate any) bool { return candidate == any(text) || reflect.DeepEqual(candidate, decoded) })
}
