package wire

import (
	"crypto/sha256"
	"encoding/base32"
	"slices"
	"strings"

	"github.com/errand/errand"
	"github.com/errand/errand/internal/textutil"
)

// A Turn is a reply and all that follows it before the next, in a form that any server takes:
// ids and names are valid, another model's reasoning is gone, and the user's messages are one.
type Turn struct {
	// Parts are the reply's, in order. A conversation's first turn has none.
	Parts     []Part
	Text      string // of the reply
	Reasoning string // only if the reply is this model's own
	Results   []errand.Message

	UserText   string
	UserImages []errand.Image
}

// A Part is some text, a call, or else only Data.
type Part struct {
	Text string
	Call *errand.Call
	Data Raw // what the Decoder gave the Builder
}

// ToolImagesNote introduces the images of tool results, where a protocol has them sent as the user's.
const ToolImagesNote = "The images from the tool results above:"

// HasUser reports whether the user said anything.
func (t *Turn) HasUser() bool { return t.UserText != "" || len(t.UserImages) > 0 }

// MoveImagesToUser is for protocols whose tool results hold only text.
func (t *Turn) MoveImagesToUser() {
	var images []errand.Image
	for _, result := range t.Results {
		images = append(images, result.Images...)
	}
	if len(images) > 0 {
		t.UserText, t.UserImages = textutil.JoinParagraphs(ToolImagesNote, t.UserText), append(images, t.UserImages...)
	}
}

func (v *requestCache) buildTurn(messages []errand.Message) *Turn {
	t := &Turn{}
	own := messages[0].Author == v.client.name
	if startsTurn(&messages[0]) {
		v.addReply(t, &messages[0], own)
	}
	var userTexts []string
	for _, m := range messages {
		v.fitImages(&m)
		switch m.Role {
		case errand.RoleAssistant:
		case errand.RoleTool:
			m.CallID, m.Tool = v.encodeCallID(m.CallID, own), v.client.encodeToolName(m.Tool)
			t.Results = append(t.Results, m)
		default:
			userTexts = append(userTexts, m.Text)
			t.UserImages = append(t.UserImages, m.Images...)
		}
	}
	t.UserText = textutil.JoinParagraphs(userTexts...)
	return t
}

// addReply fits the reply's text and calls, as they are now, into the slots that the provider gave them.
func (v *requestCache) addReply(t *Turn, m *errand.Message, own bool) {
	var kept opaque
	if own && !v.staleOpaque[string(m.Opaque)] {
		t.Reasoning = m.Reasoning
		if len(m.Opaque) > 0 && (Unmarshal(m.Opaque, &kept) != nil || kept.Protocol != v.client.protocol.Name) {
			kept.Slots = nil
		}
	}
	t.Text = m.Text
	text, calls := m.Text, slices.Clone(m.Calls)
	for i := range calls {
		calls[i].ID, calls[i].Name = v.encodeCallID(calls[i].ID, own), v.client.encodeToolName(calls[i].Name)
		if len(calls[i].Args) == 0 {
			calls[i].Args = []byte("{}")
		}
	}
	addText := func(length int, data Raw) {
		if strings.TrimSpace(text[:length]) != "" {
			t.Parts = append(t.Parts, Part{Text: text[:length], Data: data})
		}
		text = text[length:]
	}
	marked := 0
	for _, s := range kept.Slots {
		marked += max(s.Text, 0)
	}
	for _, s := range kept.Slots {
		switch {
		case s.Text > 0 && marked == len(m.Text):
			addText(min(s.Text, len(text)), s.Data)
		case s.Text > 0: // the text was changed, so its first slot gets it all
			addText(len(text), s.Data)
		case !s.Call:
			t.Parts = append(t.Parts, Part{Data: s.Data})
		case len(calls) > 0:
			if marked == 0 {
				addText(len(text), nil)
			}
			t.Parts, calls = append(t.Parts, Part{Call: &calls[0], Data: s.Data}), calls[1:]
		}
	}
	addText(len(text), nil)
	for i := range calls {
		t.Parts = append(t.Parts, Part{Call: &calls[i]})
	}
}

func isIdentifierRune(r rune) bool {
	return 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9' || r == '_' || r == '-'
}

func isIdentifier(s string, maxLength int) bool {
	return s != "" && len(s) <= maxLength && !strings.ContainsFunc(s, func(r rune) bool { return !isIdentifierRune(r) })
}

// hashIdentifier is nine letters or digits that stand for s, the same in every request and process.
func hashIdentifier(s string) string {
	sum := sha256.Sum256([]byte(s))
	return base32.StdEncoding.EncodeToString(sum[:10])[:9]
}

func (v *requestCache) encodeCallID(id string, own bool) string {
	valid := isIdentifier(id, 40) || own && id != "" && v.client.protocol.OwnIDs
	if v.quirks.Has(ShortIDs) {
		valid = len(id) == 9 && isIdentifier(id, 9) && !strings.ContainsAny(id, "_-")
	}
	if valid {
		return id
	}
	return hashIdentifier(id)
}

func (c *Client) encodeToolName(name string) string {
	if c.protocol.AnyToolNames || name == "" {
		return name
	}
	return sanitizeToolName(name)
}

// sanitizeToolName fits a tool's name to [A-Za-z0-9_-]{1,64}.
func sanitizeToolName(name string) string {
	if isIdentifier(name, 64) {
		return name
	}
	plain := strings.Map(func(r rune) rune {
		if isIdentifierRune(r) {
			return r
		}
		return '_'
	}, name)
	return plain[:min(len(plain), 54)] + "_" + hashIdentifier(name)
}

func restoreNames(calls []errand.Call, tools []errand.ToolSpec) {
	for i := range calls {
		for _, tool := range tools {
			if tool.Name == calls[i].Name || sanitizeToolName(tool.Name) == calls[i].Name {
				calls[i].Name = tool.Name
				break
			}
		}
	}
}
