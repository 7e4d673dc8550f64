package redact

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"
)

// Marker replaces a credential.
const Marker = "[REDACTED CREDENTIAL]"

// MinCredentialLength excludes placeholders such as EMPTY, which also occur in ordinary text.
const MinCredentialLength = 12

// Credentials replaces known credentials with [Marker]. A nil pointer replaces nothing.
type Credentials struct{ spellings []string }

// NewCredentials returns nil if none of values has at least [MinCredentialLength] bytes.
func NewCredentials(values []string) *Credentials {
	var spellings []string
	for _, value := range values {
		if len(value) < MinCredentialLength {
			continue
		}
		escapedHTML, _ := json.Marshal(value) // a string always marshals
		spellings = append(spellings, value, string(escapedHTML[1:len(escapedHTML)-1]), strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(value))
	}
	if spellings == nil {
		return nil
	}
	// Longest first, so that a credential which contains another is replaced whole.
	slices.SortFunc(spellings, func(a, b string) int { return cmp.Or(len(b)-len(a), strings.Compare(a, b)) })
	return &Credentials{slices.Compact(spellings)}
}

// Text replaces each credential in text, as it is or escaped as in JSON.
func (c *Credentials) Text(text string) string {
	if c != nil {
		for _, spelling := range c.spellings {
			text = strings.ReplaceAll(text, spelling, Marker)
		}
	}
	return text
}

// JSON is like Text. If the replacement is outside a string, as for a number, the whole value becomes one.
func (c *Credentials) JSON(value json.RawMessage) json.RawMessage {
	if c == nil || value == nil {
		return value
	}
	redacted := c.Text(string(value))
	switch {
	case redacted == string(value):
		return value
	case json.Valid([]byte(redacted)):
		return json.RawMessage(redacted)
	}
	quoted, _ := json.Marshal(redacted) // a string always marshals
	return quoted
}
