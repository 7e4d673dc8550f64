package anthropic

import (
	"cmp"
	"slices"
	"strings"

	"github.com/errand/errand"
	"github.com/errand/errand/model/internal/wire"
)

// An event is one of a stream, or a whole reply.
type event struct {
	Type    string `json:"type"`
	Index   int    `json:"index"`
	Message struct {
		Usage usage `json:"usage"`
	} `json:"message"`
	Block content   `json:"content_block"`
	Delta content   `json:"delta"`
	Usage usage     `json:"usage"`
	Error wire.Span `json:"error"`

	Content []content `json:"content"`
	stopInfo
}

type stopInfo struct {
	StopReason  string `json:"stop_reason"`
	StopDetails struct {
		Category    string `json:"category"`
		Explanation string `json:"explanation"`
	} `json:"stop_details"`
}

// content is a block, its start, or a delta.
type content struct {
	Type        string    `json:"type"`
	Text        wire.Span `json:"text"`
	Thinking    wire.Span `json:"thinking"`
	Signature   wire.Span `json:"signature"`
	Data        wire.Span `json:"data"`
	ID          string    `json:"id"`
	Name        string    `json:"name"`
	Input       wire.Span `json:"input"`
	PartialJSON wire.Span `json:"partial_json"`
	stopInfo
}

type usage struct {
	Input   int `json:"input_tokens"`
	Output  int `json:"output_tokens"`
	Read    int `json:"cache_read_input_tokens"`
	Written int `json:"cache_creation_input_tokens"`
}

type decoder struct {
	b       *wire.Builder
	usage   usage
	blocks  []*partialBlock
	byIndex map[int]*partialBlock
}

type partialBlock struct {
	kind, id, name  string
	text, reasoning int // where the block begins in each channel
	input           []byte
	fragments       wire.Arguments
	signature       []byte // the signature, or redacted thinking
}

func (d *decoder) Event(data []byte) error {
	if string(data) == "[DONE]" {
		d.b.Closed = true
		return nil
	}
	var e event
	if err := wire.Unmarshal(data, &e); err != nil {
		return err
	}
	if !e.Error.Empty() {
		return wire.ParseStreamError(data)
	}
	switch e.Type {
	case "message_start":
		d.updateUsage(e.Message.Usage)
	case "content_block_start":
		d.startBlock(e.Index, &e.Block, data)
	case "content_block_delta":
		d.addDelta(e.Index, &e.Delta, data)
	case "message_delta":
		d.updateUsage(e.Usage)
		return d.handleStopReason(e.Delta.stopInfo)
	case "message_stop":
		d.b.Finished, d.b.Closed = true, true
	case "message":
		for i := range e.Content {
			d.startBlock(i, &e.Content[i], data)
		}
		d.updateUsage(e.Usage)
		e.StopReason = cmp.Or(e.StopReason, "end_turn")
		return d.handleStopReason(e.stopInfo)
	}
	return nil
}

func (d *decoder) startBlock(index int, c *content, data []byte) {
	block := &partialBlock{kind: c.Type, id: c.ID, name: c.Name, input: c.Input.Append(nil, data),
		text: len(d.b.Written(wire.Text)), reasoning: len(d.b.Written(wire.Reasoning)),
		signature: c.Data.Append(c.Signature.Append(nil, data), data)}
	if d.byIndex == nil {
		d.byIndex = map[int]*partialBlock{}
	}
	d.blocks, d.byIndex[index] = append(d.blocks, block), block
	d.b.Add(wire.Reasoning, data, c.Thinking)
	d.b.Add(wire.Text, data, c.Text)
}

func (d *decoder) addDelta(index int, c *content, data []byte) {
	switch block := d.byIndex[index]; {
	case c.Type == "text_delta":
		d.b.AddTextOnly(wire.Text, data, c.Text)
	case c.Type == "thinking_delta":
		d.b.AddTextOnly(wire.Reasoning, data, c.Thinking)
	case block != nil:
		block.fragments.Add(c.PartialJSON.Append(nil, data))
		block.signature = c.Signature.Append(block.signature, data)
	}
}

// updateUsage takes the latest of each count. Later events may leave some out.
func (d *decoder) updateUsage(u usage) {
	old := d.usage
	u = usage{cmp.Or(u.Input, old.Input), cmp.Or(u.Output, old.Output), cmp.Or(u.Read, old.Read), cmp.Or(u.Written, old.Written)}
	d.usage, d.b.Usage = u, errand.Usage{InputTokens: u.Input + u.Read + u.Written, OutputTokens: u.Output, CachedTokens: u.Read, CacheWriteTokens: u.Written}
}

func (d *decoder) handleStopReason(stop stopInfo) error {
	switch stop.StopReason {
	case "":
		return nil
	case "refusal":
		parts := []string{"the model declined to answer", stop.StopDetails.Category, stop.StopDetails.Explanation}
		return wire.NewBlockedError(strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), ": "))
	case "schema_enforcement_failed": // the reply must be discarded, and its calls must not execute
		return wire.NewTransientError("the reply did not match its schema")
	case "max_tokens", "model_context_window_exceeded", "pause_turn":
		d.b.Truncated = true
	}
	d.b.Finished = true
	return nil
}

func (d *decoder) End() {
	text, reasoning := d.b.Written(wire.Text), d.b.Written(wire.Reasoning)
	for i, block := range d.blocks {
		textEnd, reasoningEnd := len(text), len(reasoning)
		if i+1 < len(d.blocks) {
			textEnd, reasoningEnd = d.blocks[i+1].text, d.blocks[i+1].reasoning
		}
		switch {
		case block.kind == "tool_use" && len(block.fragments.Bytes()) > 0:
			d.b.AddCall(block.id, block.name, block.fragments.Bytes(), nil)
		case block.kind == "tool_use":
			d.b.AddCall(block.id, block.name, block.input, nil)
		case block.kind == "thinking" && len(block.signature) > 0: // unsigned thinking would be refused
			d.b.AddOpaque(wire.Encode(wire.Object{"type": block.kind, "thinking": reasoning[block.reasoning:reasoningEnd], "signature": string(block.signature)}))
		case block.kind == "redacted_thinking":
			d.b.AddOpaque(wire.Encode(wire.Object{"type": block.kind, "data": string(block.signature)}))
		default:
			d.b.MarkText(textEnd-block.text, nil)
		}
	}
}
