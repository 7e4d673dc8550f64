package wire

import (
	"bytes"
	"hash/maphash"
	"strings"

	"encoding/json/jsontext"

	"github.com/errand/errand"
)

// A Channel is one of the two kinds of text in a reply.
type Channel int

// The channels.
const (
	Text Channel = iota
	Reasoning
)

var hashSeed = maphash.MakeSeed()

// A Builder gathers a reply, and passes its text on as it comes.
type Builder struct {
	Usage     errand.Usage
	Truncated bool
	Finished  bool // the reply is whole, though its usage may follow
	Closed    bool // nothing more will follow
	// Continuation, if not nil, holds the fields to add to the request, so that it resumes the reply.
	Continuation Object

	emit          func(errand.Delta) bool
	stopped       bool
	texts         [2]strings.Builder
	scratch       []byte
	calls         []errand.Call
	slots         []slot
	hasOpaqueData bool   // some slot has Data
	lastEventHash uint64 // of the last event without text

	// The last event, if it held nothing but a text fragment, and that text's span and channel.
	pattern  []byte
	textSpan Span
	channel  Channel
}

// Write adds a text fragment.
func (b *Builder) Write(ch Channel, fragment []byte) {
	if len(fragment) == 0 || b.stopped {
		return
	}
	all := &b.texts[ch]
	all.Grow(len(fragment)) // doubles, where Write alone would creep
	all.Write(fragment)
	// The delta is a slice of the whole, so it costs no allocation.
	delta := errand.Delta{Text: all.String()[all.Len()-len(fragment):]}
	if ch == Reasoning {
		delta = errand.Delta{Reasoning: delta.Text}
	}
	b.stopped = !b.emit(delta)
}

// Add adds the text fragment that is at the given span of event.
func (b *Builder) Add(ch Channel, event []byte, fragment Span) {
	b.scratch = fragment.Append(b.scratch[:0], event)
	b.Write(ch, b.scratch)
}

// AddTextOnly is Add for an event that means nothing besides its text.
// Most streams repeat such an event with only the text changed, and those repeats are not decoded at all.
func (b *Builder) AddTextOnly(ch Channel, event []byte, fragment Span) {
	b.Add(ch, event, fragment)
	if !fragment.Empty() {
		b.pattern, b.textSpan, b.channel = append(b.pattern[:0], event...), fragment, ch
	}
}

// tryRepeatedEvent handles an event that differs from the pattern only in its text fragment.
func (b *Builder) tryRepeatedEvent(event []byte) bool {
	if b.textSpan.Empty() {
		return false
	}
	rest, sameStart := bytes.CutPrefix(event, b.pattern[:b.textSpan.start])
	quoted, sameEnd := bytes.CutSuffix(rest, b.pattern[b.textSpan.end:])
	if sameStart && sameEnd {
		var err error
		if b.scratch, err = jsontext.AppendUnquote(b.scratch[:0], quoted); err == nil {
			b.Write(b.channel, b.scratch)
			return true
		}
	}
	b.textSpan = Span{}
	return false
}

func (b *Builder) textLength() int { return b.texts[Text].Len() + b.texts[Reasoning].Len() }

// isDuplicateEvent reports whether an event without text equals the previous one, as pings and empty deltas do.
func (b *Builder) isDuplicateEvent(event []byte) bool {
	previous := b.lastEventHash
	b.lastEventHash = maphash.Bytes(hashSeed, event)
	return b.lastEventHash == previous
}

// Written is all of a channel's text so far.
func (b *Builder) Written(ch Channel) string { return b.texts[ch].String() }

// A slot is one part of a reply, in the order in which the provider wants the parts back.
// Text and calls are only pointed to, because the loop may repair them.
type slot struct {
	Text int  `json:"text,omitzero"` // so many bytes of the message's text
	Call bool `json:"call,omitzero"` // the message's next call
	Data Raw  `json:"data,omitzero"` // the provider's: the whole part, or what goes with the text or call
}

// opaque is the form of Message.Opaque.
type opaque struct {
	Protocol string `json:"protocol"`
	Slots    []slot `json:"parts"`
}

func (b *Builder) addSlot(s slot) {
	b.slots = append(b.slots, s)
	b.hasOpaqueData = b.hasOpaqueData || s.Data != nil
}

// AddOpaque adds a part that only the provider understands, such as signed reasoning.
func (b *Builder) AddOpaque(part Raw) { b.addSlot(slot{Data: part}) }

// MarkText says that the next part is so many bytes of the text. data may be nil.
func (b *Builder) MarkText(length int, data Raw) {
	if length > 0 {
		b.addSlot(slot{Text: length, Data: data})
	}
}

// AddCall adds a tool call. data may be nil.
func (b *Builder) AddCall(id, name string, args []byte, data Raw) {
	if args = bytes.TrimSpace(args); len(args) == 0 || string(args) == "null" {
		args = []byte("{}")
	}
	b.calls = append(b.calls, errand.Call{ID: id, Name: name, Args: args})
	b.addSlot(slot{Call: true, Data: data})
}

func (b *Builder) buildReply(protocol string) *errand.Reply {
	reply := &errand.Reply{Message: errand.Message{Role: errand.RoleAssistant, Text: b.Written(Text), Reasoning: b.Written(Reasoning)}}
	if b.hasOpaqueData {
		reply.Message.Opaque = []byte(Encode(opaque{protocol, b.slots}))
	}
	// A stream that was dropped has only the beginnings of its calls and counts. Half a count is none: the loop estimates.
	if b.Finished && b.Usage.InputTokens > 0 {
		reply.Usage = b.Usage
	}
	if !b.stopped {
		reply.Message.Calls, reply.Truncated = b.calls, b.Truncated
	}
	return reply
}
