package openai

import (
	"strings"

	"github.com/errand/errand"
	"github.com/errand/errand/model/internal/wire"
)

type response struct {
	Status     string     `json:"status"`
	Output     []wire.Raw `json:"output"`
	Error      wire.Span  `json:"error"`
	Incomplete struct {
		Reason string `json:"reason"`
	} `json:"incomplete_details"`
	Usage struct {
		Input   int `json:"input_tokens"`
		Output  int `json:"output_tokens"`
		Details struct {
			Cached  int `json:"cached_tokens"`
			Written int `json:"cache_write_tokens"`
		} `json:"input_tokens_details"`
	} `json:"usage"`
}

type outputItem struct {
	Type string `json:"type"`
	itemMetadata
	CallID    string       `json:"call_id"`
	Name      string       `json:"name"`
	Arguments wire.Span    `json:"arguments"`
	Encrypted wire.Span    `json:"encrypted_content"`
	Content   []outputPart `json:"content"`
	Summary   []outputPart `json:"summary"`
}

type outputPart struct {
	Text    string `json:"text"`
	Refusal string `json:"refusal"`
}

type responsesDecoder struct {
	b     *wire.Builder
	limit int // of output tokens, or zero
	items []wire.Raw
}

func (d *responsesDecoder) Event(data []byte) error {
	if string(data) == "[DONE]" {
		d.b.Closed = true
		return nil
	}
	var event struct {
		Type     string    `json:"type"`
		Delta    wire.Span `json:"delta"`
		Item     wire.Span `json:"item"`
		Response wire.Span `json:"response"`
		Error    wire.Span `json:"error"`
		Output   wire.Span `json:"output"`
	}
	if err := wire.Unmarshal(data, &event); err != nil {
		return err
	}
	switch event.Type {
	case "response.output_text.delta":
		d.b.AddTextOnly(wire.Text, data, event.Delta)
	case "response.reasoning_text.delta", "response.reasoning_summary_text.delta":
		d.b.AddTextOnly(wire.Reasoning, data, event.Delta)
	case "response.reasoning_summary_part.added":
		if d.b.Written(wire.Reasoning) != "" {
			d.b.Write(wire.Reasoning, []byte("\n\n"))
		}
	case "response.output_item.done":
		d.items = append(d.items, event.Item.Raw(data).Clone())
	case "response.completed", "response.incomplete", "response.failed":
		return d.finish(event.Response.Raw(data))
	case "keepalive":
		return wire.ErrKeepAlive
	case "error":
		return wire.ParseStreamError(data)
	case "":
		if !event.Output.Empty() || !event.Error.Empty() { // a reply that was not streamed
			return d.finish(data)
		}
	}
	return nil
}

func (d *responsesDecoder) finish(data []byte) error {
	var r response
	if err := wire.Unmarshal(data, &r); err != nil {
		return err
	}
	d.b.Usage = errand.Usage{InputTokens: r.Usage.Input, OutputTokens: r.Usage.Output, CachedTokens: r.Usage.Details.Cached, CacheWriteTokens: r.Usage.Details.Written}
	switch {
	case !r.Error.Empty():
		return wire.ParseStreamError(r.Error.Raw(data))
	case r.Incomplete.Reason == "content_filter":
		return wire.NewBlockedError("the provider's content filter stopped the reply")
	case r.Status == "failed", r.Status == "cancelled":
		return wire.NewTransientError("the server aborted the reply: " + r.Status)
	}
	if len(r.Output) > 0 {
		d.items = r.Output
	}
	textSent, reasoningSent := d.b.Written(wire.Text) != "", d.b.Written(wire.Reasoning) != ""
	for _, raw := range d.items {
		var item outputItem
		if err := wire.Unmarshal(raw, &item); err != nil {
			return err
		}
		text, refusal := joinParts(item.Content, "")
		switch item.Type {
		case "reasoning":
			if summary, _ := joinParts(item.Summary, "\n\n"); !reasoningSent {
				d.b.Write(wire.Reasoning, []byte(summary+text))
			}
			if !item.Encrypted.Empty() || text != "" { // an id alone points to nothing, since nothing is stored
				d.b.AddOpaque(raw)
			}
		case "message":
			if refusal != "" {
				return wire.NewBlockedError("the model declined: " + refusal)
			}
			if !textSent {
				d.b.Write(wire.Text, []byte(text))
			}
			d.b.MarkText(len(text), wire.Encode(item.itemMetadata))
		case "function_call":
			d.b.AddCall(item.CallID, item.Name, item.Arguments.Append(nil, raw), wire.Encode(item.itemMetadata))
		}
	}
	// Ollama and llama.cpp call a reply complete even when the limit has cut it.
	filled := d.limit > 0 && r.Usage.Output >= d.limit
	d.b.Finished, d.b.Closed, d.b.Truncated = true, true, r.Status == "incomplete" || filled
	return nil
}

func joinParts(parts []outputPart, separator string) (text, refusal string) {
	texts := make([]string, len(parts))
	for i, part := range parts {
		texts[i] = part.Text
		if part.Refusal != "" {
			refusal = part.Refusal
		}
	}
	return strings.Join(texts, separator), refusal
}

// End has nothing to add: the last event repeats the whole reply.
func (d *responsesDecoder) End() {}
