package tracing

import (
	"cmp"
	"encoding/json"
	"strings"

	"go.opentelemetry.io/otel/attribute"

	"github.com/errand/errand"
	"github.com/errand/errand/internal/lenientjson"
	"github.com/errand/errand/internal/truncate"
)

const (
	schemaURL = "https://opentelemetry.io/schemas/1.41.0"

	maxName    = 64
	maxContent = 32 << 10 // bytes of any one text
)

const (
	operationName    attribute.Key = "gen_ai.operation.name"
	conversationID   attribute.Key = "gen_ai.conversation.id"
	agentName        attribute.Key = "gen_ai.agent.name"
	providerName     attribute.Key = "gen_ai.provider.name"
	requestModel     attribute.Key = "gen_ai.request.model"
	timeToFirstChunk attribute.Key = "gen_ai.response.time_to_first_chunk"
	inputTokens      attribute.Key = "gen_ai.usage.input_tokens"
	outputTokens     attribute.Key = "gen_ai.usage.output_tokens"
	cachedTokens     attribute.Key = "gen_ai.usage.cache_read.input_tokens"
	inputMessages    attribute.Key = "gen_ai.input.messages"
	outputMessages   attribute.Key = "gen_ai.output.messages"
	toolName         attribute.Key = "gen_ai.tool.name"
	toolType         attribute.Key = "gen_ai.tool.type"
	toolCallID       attribute.Key = "gen_ai.tool.call.id"
	toolArguments    attribute.Key = "gen_ai.tool.call.arguments"
	toolResult       attribute.Key = "gen_ai.tool.call.result"
	errorType        attribute.Key = "error.type"

	runStatus   attribute.Key = "errand.status"
	callPathKey attribute.Key = "errand.place"
	callOrigin  attribute.Key = "errand.origin"
	toolKind    attribute.Key = "errand.tool.kind"
	errorCode   attribute.Key = "errand.error.code"
	replyKind   attribute.Key = "errand.reply.kind"
	estimated   attribute.Key = "errand.usage.estimated"
	noticeText  attribute.Key = "errand.notice.text"
)

func buildUsageAttributes(usage errand.Usage) []attribute.KeyValue {
	return []attribute.KeyValue{
		inputTokens.Int(usage.InputTokens), outputTokens.Int(usage.OutputTokens),
		cachedTokens.Int(usage.CachedTokens), estimated.Bool(usage.Estimated),
	}
}

// classifyCallError returns the error.type of a failed call.
func classifyCallError(code errand.ErrorCode) string {
	switch code {
	case errand.CodeUnknownTool, errand.CodeInvalidArguments, errand.CodeDenied, errand.CodeRateLimited, errand.CodeNotExecuted:
		return "not_run"
	case errand.CodeOutcomeUnknown:
		return "outcome_unknown"
	}
	return "tool_error"
}

// splitAuthor names a provider as the conventions do, where they know it.
func splitAuthor(author string) (provider, model string) {
	provider, model, _ = strings.Cut(author, "/")
	known := map[string]string{"gemini": "gcp.gemini", "azure": "azure.ai.openai", "xai": "x_ai", "mistral": "mistral_ai", "": "unknown"}
	return cmp.Or(known[provider], provider), strings.TrimPrefix(model, "responses/")
}

// encodeMessages encodes one message in the conventions' JSON, without images.
func encodeMessages(message *errand.Message, finishReason string) string {
	type part struct {
		Type      string          `json:"type"`
		Content   string          `json:"content,omitempty"`
		ID        string          `json:"id,omitempty"`
		Name      string          `json:"name,omitempty"`
		Arguments json.RawMessage `json:"arguments,omitempty"`
	}
	parts := []part{}
	if message.Reasoning != "" {
		parts = append(parts, part{Type: "reasoning", Content: truncate.Bytes(message.Reasoning, maxContent)})
	}
	if message.Text != "" {
		parts = append(parts, part{Type: "text", Content: truncate.Bytes(message.Text, maxContent)})
	}
	for _, call := range message.Calls {
		if len(call.Args) > maxContent {
			call.Args = nil
		}
		parts = append(parts, part{Type: "tool_call", ID: call.ID, Name: call.Name, Arguments: call.Args})
	}
	encoded, _ := lenientjson.Marshal([]struct { // logged arguments are valid JSON
		Role         errand.Role `json:"role"`
		Parts        []part      `json:"parts"`
		FinishReason string      `json:"finish_reason,omitempty"`
	}{{message.Role, parts, finishReason}})
	return string(encoded)
}
