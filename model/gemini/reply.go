package gemini

import (
	"cmp"
	"strings"

	"github.com/errand/errand"
	"github.com/errand/errand/model/internal/wire"
)

// A chunk is one event of a streamed reply, or a whole reply.
type chunk struct {
	Candidates []struct {
		Content struct {
			Parts []replyPart `json:"parts"`
		} `json:"content"`
		FinishReason      string `json:"finishReason"`
		FinishMessage     string `json:"finishMessage"`
		ContinuationToken string `json:"continuationToken"`
	} `json:"candidates"`
	Feedback struct {
		BlockReason string `json:"blockReason"`
		Message     string `json:"blockReasonMessage"`
	} `json:"promptFeedback"`
	Usage struct {
		Prompt   int `json:"promptTokenCount"`
		Cached   int `json:"cachedContentTokenCount"`
		Output   int `json:"candidatesTokenCount"`
		Thoughts int `json:"thoughtsTokenCount"`
	} `json:"usageMetadata"`
	Error wire.Span `json:"error"`
}

type replyPart struct {
	Text      wire.Span `json:"text"`
	Thought   bool      `json:"thought"`
	Call      *function `json:"functionCall"`
	Signature wire.Span `json:"thoughtSignature"`
}

type decoder struct {
	continuationToken string // the latest of the current response
	b                 *wire.Builder
	marked            int      // how much of the text has been assigned to a part
	signature         wire.Raw // of the text after that
}

func (d *decoder) Event(data []byte) error {
	var c chunk
	if err := wire.Unmarshal(data, &c); err != nil {
		return err
	}
	if u := c.Usage; u.Prompt > 0 {
		d.b.Usage = errand.Usage{InputTokens: u.Prompt, OutputTokens: u.Output + u.Thoughts, CachedTokens: u.Cached}
	}
	switch {
	case !c.Error.Empty():
		return wire.ParseStreamError(data)
	case c.Feedback.BlockReason != "":
		return wire.NewBlockedError(formatReason("the prompt was blocked", c.Feedback.BlockReason, c.Feedback.Message))
	case len(c.Candidates) == 0:
		return nil
	}
	candidate := &c.Candidates[0]
	for i := range candidate.Content.Parts {
		d.addPart(&candidate.Content.Parts[i], data)
	}
	d.continuationToken = cmp.Or(candidate.ContinuationToken, d.continuationToken)
	switch reason := candidate.FinishReason; reason {
	case "", "FINISH_REASON_UNSPECIFIED":
	case "STOP", "MAX_TOKENS":
		d.b.Finished, d.b.Truncated = true, reason == "MAX_TOKENS"
	case "CONTINUATION": // truncated, unless a continuation completes it
		d.b.Finished, d.b.Truncated = true, true
		if d.continuationToken != "" {
			d.b.Continuation, d.continuationToken = wire.Object{"continuationToken": d.continuationToken}, ""
		}
	case "MALFORMED_FUNCTION_CALL", "UNEXPECTED_TOOL_CALL", "TOO_MANY_TOOL_CALLS":
		return wire.NewMalformedCallError(formatReason("the tool call was not valid", reason, candidate.FinishMessage))
	case "OTHER", "MALFORMED_RESPONSE":
		return wire.NewTransientError(formatReason("the server aborted the reply", reason, candidate.FinishMessage))
	default:
		return wire.NewBlockedError(formatReason("the reply was blocked", reason, candidate.FinishMessage))
	}
	return nil
}

func formatReason(summary, reason, message string) string {
	return strings.TrimSpace(summary + " (" + reason + ") " + message)
}

func (d *decoder) addPart(p *replyPart, data []byte) {
	var signature wire.Raw
	if !p.Signature.Empty() {
		signature = p.Signature.Raw(data).Clone()
	}
	switch {
	case p.Call != nil:
		d.End()
		d.b.AddCall(p.Call.ID, p.Call.Name, p.Call.Args, signature)
	case p.Thought:
		d.b.Add(wire.Reasoning, data, p.Text)
	default:
		d.b.Add(wire.Text, data, p.Text)
		if signature != nil {
			d.signature = signature
		}
	}
}

// End merges the text fragments since the last part into one part.
func (d *decoder) End() {
	written := len(d.b.Written(wire.Text))
	d.b.MarkText(written-d.marked, d.signature)
	d.marked, d.signature = written, nil
}
