package openai

import (
	"bytes"
	"cmp"
	"slices"

	"github.com/errand/errand"
	"github.com/errand/errand/model/internal/wire"
)

// A chatChunk is one event of a streamed reply, or a whole reply.
type chatChunk struct {
	Choices []struct {
		Index        int        `json:"index"`
		Delta        *chatDelta `json:"delta"`
		Message      *chatDelta `json:"message"`
		FinishReason string     `json:"finish_reason"`
		Error        wire.Span  `json:"error"`
	} `json:"choices"`
	Usage *chatUsage `json:"usage"`
	Groq  struct {
		Usage *chatUsage `json:"usage"`
	} `json:"x_groq"`
	Error   wire.Span `json:"error"`
	Message wire.Span `json:"message"` // of an error that has no wrapper
}

type chatDelta struct {
	Content          wire.Span      `json:"content"`
	ReasoningContent wire.Span      `json:"reasoning_content"`
	Reasoning        wire.Span      `json:"reasoning"`
	Refusal          wire.Span      `json:"refusal"`
	ExtraContent     wire.Span      `json:"extra_content"`
	Details          []wire.Object  `json:"reasoning_details"`
	ToolCalls        []callFragment `json:"tool_calls"`
}

type callFragment struct {
	Index    *int   `json:"index"`
	ID       string `json:"id"`
	Function struct {
		Name      string    `json:"name"`
		Arguments wire.Span `json:"arguments"` // JSON in a string, or an object
	} `json:"function"`
	ExtraContent wire.Span `json:"extra_content"`
}

type chatUsage struct {
	Prompt        int `json:"prompt_tokens"`
	Completion    int `json:"completion_tokens"`
	Total         int `json:"total_tokens"`
	CacheHits     int `json:"prompt_cache_hit_tokens"`
	PromptDetails struct {
		Cached  int `json:"cached_tokens"`
		Written int `json:"cache_write_tokens"`
	} `json:"prompt_tokens_details"`
	CompletionDetails struct {
		Reasoning int `json:"reasoning_tokens"`
	} `json:"completion_tokens_details"`

	Cost        any  `json:"cost"` // a number at OpenRouter, and an object at some other servers
	UsesOwnKey  bool `json:"is_byok"`
	CostDetails struct {
		Upstream float64 `json:"upstream_inference_cost"`
	} `json:"cost_details"`
}

// toCost reads OpenRouter's charge. With the user's own key, that is only a fee, and the upstream provider bills the rest.
func (u *chatUsage) toCost() errand.Cost {
	usd, known := u.Cost.(float64)
	if known && u.UsesOwnKey {
		usd += u.CostDetails.Upstream
	}
	return errand.Cost{USD: usd, Known: known}
}

func (u *chatUsage) toUsage() errand.Usage {
	output := u.Completion
	if u.Total == u.Prompt+u.Completion+u.CompletionDetails.Reasoning { // xAI counts reasoning apart
		output += u.CompletionDetails.Reasoning
	}
	return errand.Usage{InputTokens: u.Prompt, OutputTokens: output, CachedTokens: max(u.CacheHits, u.PromptDetails.Cached), CacheWriteTokens: u.PromptDetails.Written}
}

type chatDecoder struct {
	statesCost bool
	b          *wire.Builder
	started    bool
	calls      []*partialCall
	byIndex    map[int]*partialCall
	opaque     chatOpaque
	details    []*reasoningDetail
	refusal    []byte
}

type partialCall struct {
	id, name string
	args     wire.Arguments
	extra    wire.Raw
}

// A reasoningDetail is one of OpenRouter's reasoning_details, whose text comes in fragments.
type reasoningDetail struct {
	fields  wire.Object
	textKey string
	text    []byte
}

func (d *chatDecoder) Event(data []byte) error {
	if string(data) == "[DONE]" {
		d.b.Finished, d.b.Closed = d.started, true // some servers never give a finish reason
		return d.checkRefusal()
	}
	var chunk chatChunk
	if err := wire.Unmarshal(data, &chunk); err != nil {
		return err
	}
	if u := cmp.Or(chunk.Usage, chunk.Groq.Usage); u != nil && u.Prompt+u.Completion > 0 {
		if d.b.Usage = u.toUsage(); d.statesCost {
			d.b.Usage.Cost = u.toCost()
		}
	}
	if !chunk.Error.Empty() || chunk.Choices == nil && !chunk.Message.Empty() {
		return wire.ParseStreamError(data)
	}
	if len(chunk.Choices) == 0 || chunk.Choices[0].Index != 0 {
		return nil
	}
	choice := &chunk.Choices[0]
	if !choice.Error.Empty() {
		return wire.ParseStreamError(choice.Error.Raw(data))
	}
	d.started = true
	if delta := cmp.Or(choice.Delta, choice.Message); delta != nil {
		if err := d.addDelta(data, delta, choice.Delta == nil); err != nil {
			return err
		}
	}
	switch choice.FinishReason {
	case "":
		if choice.Delta != nil || choice.Message == nil {
			return nil
		}
	case "length", "model_length", "max_tokens", "model_context_window_exceeded":
		d.b.Truncated = true
	case "content_filter", "sensitive":
		return wire.NewBlockedError("the provider's content filter stopped the reply")
	case "error", "abort", "network_error", "insufficient_system_resource":
		return wire.NewTransientError("the server aborted the reply: " + choice.FinishReason)
	}
	d.b.Finished = true
	return d.checkRefusal()
}

func (d *chatDecoder) checkRefusal() error {
	if len(d.refusal) > 0 {
		return wire.NewBlockedError("the model declined: " + string(d.refusal))
	}
	return nil
}

func (d *chatDecoder) addDelta(data []byte, delta *chatDelta, complete bool) error {
	reasoning := delta.ReasoningContent
	if !reasoning.Empty() {
		d.opaque.Field = "reasoning_content"
	} else if reasoning = delta.Reasoning; !reasoning.Empty() {
		d.opaque.Field = "reasoning"
	}
	if !delta.ExtraContent.Empty() {
		d.opaque.Extra = delta.ExtraContent.Raw(data).Clone()
	}
	d.refusal = delta.Refusal.Append(d.refusal, data)
	for _, fields := range delta.Details {
		d.addDetail(fields, complete)
	}
	for i := range delta.ToolCalls {
		d.addFragment(data, &delta.ToolCalls[i], complete)
	}
	onlyText := len(delta.ToolCalls)+len(delta.Details) == 0 && delta.Refusal.Empty()
	switch {
	case delta.Content.Raw(data).Kind() == '[':
		d.b.Add(wire.Reasoning, data, reasoning)
		return d.addParts(wire.Text, delta.Content.Raw(data))
	case onlyText && reasoning.Empty():
		d.b.AddTextOnly(wire.Text, data, delta.Content)
	case onlyText && delta.Content.Empty():
		d.b.AddTextOnly(wire.Reasoning, data, reasoning)
	default:
		d.b.Add(wire.Reasoning, data, reasoning)
		d.b.Add(wire.Text, data, delta.Content)
	}
	return nil
}

// addParts reads content in Mistral's form: a list of text and thinking, which is a list of text.
func (d *chatDecoder) addParts(ch wire.Channel, list []byte) error {
	var parts []struct {
		Text     wire.Span `json:"text"`
		Thinking wire.Span `json:"thinking"`
	}
	if err := wire.Unmarshal(list, &parts); err != nil {
		return err
	}
	for _, part := range parts {
		d.b.Add(ch, list, part.Text)
		if thinking := part.Thinking.Raw(list); thinking.Kind() != '[' || ch == wire.Reasoning {
			d.b.Add(wire.Reasoning, list, part.Thinking)
		} else if err := d.addParts(wire.Reasoning, thinking); err != nil {
			return err
		}
	}
	return nil
}

func (d *chatDecoder) addFragment(data []byte, f *callFragment, complete bool) {
	var call *partialCall
	if f.Index != nil {
		call = d.byIndex[*f.Index]
	} else if len(d.calls) > 0 {
		call = d.calls[len(d.calls)-1]
	}
	args := f.Function.Arguments.Append(nil, data)
	if call == nil || complete || call.isEndedBy(f, args) {
		call = &partialCall{}
		d.calls = append(d.calls, call)
		if d.byIndex == nil {
			d.byIndex = map[int]*partialCall{}
		}
		if f.Index != nil {
			d.byIndex[*f.Index] = call
		}
	}
	call.id, call.name = cmp.Or(call.id, f.ID), cmp.Or(call.name, f.Function.Name)
	call.args.Add(args)
	if !f.ExtraContent.Empty() {
		call.extra = f.ExtraContent.Raw(data).Clone()
	}
}

// isEndedBy reports whether a fragment starts another call, for servers that give no index or always the same.
// Others repeat the name, or change the id, on each fragment of one call.
func (c *partialCall) isEndedBy(f *callFragment, args []byte) bool {
	switch {
	case f.Function.Name == "" || c.name == "":
		return false
	case f.Function.Name != c.name:
		return true
	case f.ID != "" && c.id != "":
		return f.ID != c.id
	case !bytes.HasPrefix(args, []byte("{")):
		return false
	}
	previous := c.args.Bytes()
	isRepeat := f.Index != nil && bytes.Equal(args, previous)
	return !isRepeat && bytes.HasSuffix(previous, []byte("}")) && wire.Raw(previous).IsValid()
}

func (d *chatDecoder) addDetail(fields wire.Object, complete bool) {
	kind, _ := fields["type"].(string)
	index, _ := fields["index"].(float64)
	next := &reasoningDetail{fields: wire.Object{}, textKey: map[string]string{"reasoning.text": "text", "reasoning.summary": "summary"}[kind]}
	if n := len(d.details); n > 0 && !complete && next.textKey != "" && d.details[n-1].textKey == next.textKey {
		last := d.details[n-1]
		lastIndex, _ := last.fields["index"].(float64)
		if signature, _ := last.fields["signature"].(string); lastIndex == index && signature == "" {
			next, d.details = last, d.details[:n-1]
		}
	}
	d.details = append(d.details, next)
	for name, value := range fields {
		if text, ok := value.(string); ok && name == next.textKey {
			next.text = append(next.text, text...)
		} else if value != nil {
			next.fields[name] = value
		}
	}
}

func (d *chatDecoder) End() {
	if len(d.details) > 0 {
		var list []wire.Object
		for _, detail := range d.details {
			if detail.textKey != "" {
				detail.fields[detail.textKey] = string(detail.text)
			}
			list = append(list, detail.fields)
		}
		d.opaque.Details = wire.Encode(list)
	}
	if d.opaque.Field != "" || d.opaque.Details != nil || d.opaque.Extra != nil {
		d.b.AddOpaque(wire.Encode(d.opaque))
	}
	for _, call := range slices.DeleteFunc(d.calls, func(c *partialCall) bool { return c.name == "" && len(c.args.Bytes()) == 0 }) {
		d.b.AddCall(call.id, call.name, call.args.Bytes(), call.extra)
	}
}
