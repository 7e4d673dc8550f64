package errand

import (
	"context"
	"encoding/json"
	"errors"
)

// A Model writes the next reply of a conversation. It is safe for concurrent use.
type Model interface {
	// Generate passes the reply to emit delta by delta, on the caller's goroutine, and then returns it whole.
	// If emit returns false, Generate drops the stream and returns what it has so far, without an error.
	// It does not change the request, except for its Cache.
	Generate(ctx context.Context, req *Request, emit func(Delta) bool) (*Reply, error)
}

// ModelFunc adapts a function to Model, for example to wrap another Model.
type ModelFunc func(ctx context.Context, req *Request, emit func(Delta) bool) (*Reply, error)

// Generate calls f.
func (f ModelFunc) Generate(ctx context.Context, req *Request, emit func(Delta) bool) (*Reply, error) {
	return f(ctx, req, emit)
}

// A Describer is a [Model] that knows facts about itself. A Model that wraps another should forward Describe.
type Describer interface {
	// Describe is called when a run begins. It may query the model's server, and should cache the result.
	Describe(ctx context.Context) (ModelInfo, error)
}

// ModelInfo holds what is known of a model. The zero value of a field means that it is not known.
type ModelInfo struct {
	// Name is the provider/name of the model.
	Name string
	// ParameterCount is the size of the model, by its metadata.
	ParameterCount int64
	// Capable reports that the model is known to use native tool calls reliably.
	Capable bool
	// NoNativeTools reports that the server rejects native tools for this model.
	NoNativeTools bool
	// NoUnmarkedReasoning reports that the chat template never opens a reasoning tag for the model.
	NoUnmarkedReasoning bool
	// NoImages reports that the model takes only text.
	NoImages bool
	// Price is the price of a short request. [Agent.MaxCost] requires it.
	Price *Price
}

// A Model wraps these errors so that the agent loop recovers.
var (
	// ErrContextFull has the history compacted.
	ErrContextFull = errors.New("the conversation does not fit the model's context window")
	// ErrNoNativeTools has the run go on in ReAct text.
	ErrNoNativeTools = errors.New("the model does not take native tools")
	// ErrMalformedCall has the model told that the server could not read its call.
	ErrMalformedCall = errors.New("the server could not read the model's tool call")
)

// ErrSafetyStop is wrapped by a Model whose provider's safety system stopped the task.
// The whole run fails with it, from a sub-agent too, and no other request is sent.
var ErrSafetyStop = errors.New("the provider's safety system stopped the task")

// A Request is all that a model sees. Every call in Messages is followed by its result, and has an object as its arguments.
type Request struct {
	System   string
	Messages []Message
	Tools    []ToolSpec
	// AnswerSchema, if set, is the JSON Schema of a reply that has no calls. A provider may enforce it. The loop validates it too.
	AnswerSchema json.RawMessage `json:",omitempty"`
	// Cache, if not nil, lasts from one request of a conversation to the next.
	// Providers keep encoded messages there, and check that they still match.
	Cache *any `json:"-"`
}

// A ToolSpec describes a native tool to a model.
type ToolSpec struct {
	Name        string          `json:"name"`
	Description string          `json:"description,omitempty"`
	Parameters  json.RawMessage `json:"parameters"` // the JSON Schema of an object
}

// Role says who a message is from.
type Role string

// The roles of messages.
const (
	RoleUser      Role = "user"
	RoleAssistant Role = "assistant"
	RoleTool      Role = "tool"
)

// A Message is one turn of a conversation.
type Message struct {
	Role   Role    `json:"role"`
	Text   string  `json:"text,omitempty"`
	Images []Image `json:"images,omitempty"` // from the user or a tool

	Calls     []Call `json:"calls,omitempty"`
	Reasoning string `json:"reasoning,omitempty"`
	// Author is the "provider/name" of the model that wrote the message.
	// Reasoning and Opaque, here and in Calls, go back to that model alone.
	Author string `json:"author,omitempty"`
	// Opaque holds what the provider requires back unchanged, such as signed reasoning.
	// It never stands in for Text or Calls, which the loop may have repaired.
	Opaque json.RawMessage `json:"opaque,omitempty"`

	// CallID and Tool name the call that a tool's message answers.
	CallID string `json:"call_id,omitempty"`
	Tool   string `json:"tool,omitempty"`
	Failed bool   `json:"failed,omitempty"`
}

// A Call is a model's request to run a tool.
type Call struct {
	// ID is the provider's. The loop replaces one that is empty or taken.
	ID   string `json:"id,omitempty"`
	Name string `json:"name"`
	// Args is a JSON object. In a Reply it is whatever the model wrote, valid or not.
	Args   json.RawMessage `json:"args,omitempty"`
	Opaque json.RawMessage `json:"opaque,omitempty"`
}

// An Image is an image for a model. Pass one to [Agent.Run] to attach it to the task.
type Image struct {
	MediaType string `json:"media_type"` // such as image/png
	Data      []byte `json:"data"`
}

// A Delta is an increment of a streamed reply.
type Delta struct {
	Text      string
	Reasoning string
	// Notice is for the user, not part of the reply: a wait before another try, or a change of model.
	Notice string
	// Restart discards the deltas so far, because the reply begins again.
	Restart bool
}

// A Reply is a model's whole message.
type Reply struct {
	Message Message
	Usage   Usage // zero if the server gave none
	// Truncated says that the output limit, or the end of the context window, cut the reply short.
	Truncated bool
	// ContextWindow is the model's window in tokens, or zero if it is not known.
	ContextWindow int
	// Price gives Usage.Cost, unless the server stated that. It is nil if it is not known.
	Price *Price
}

// Usage counts tokens and their cost.
type Usage struct {
	InputTokens  int `json:"input_tokens"`  // cached ones included
	OutputTokens int `json:"output_tokens"` // reasoning included
	CachedTokens int `json:"cached_tokens,omitempty"`
	// CacheWriteTokens are the input tokens that were written to the provider's prompt cache.
	CacheWriteTokens int `json:"cache_write_tokens,omitempty"`
	// Cost is unknown if the price of any of the tokens is.
	Cost Cost `json:"cost_usd,omitzero"`
	// Estimated says that some of the counts are Errand's, because a stream was cut or the server gave none.
	Estimated bool `json:"estimated,omitempty"`
}

// Total is input plus output.
func (u Usage) Total() int { return u.InputTokens + u.OutputTokens }

// Add returns the sum of u and v.
func (u Usage) Add(v Usage) Usage {
	return Usage{
		InputTokens:      u.InputTokens + v.InputTokens,
		OutputTokens:     u.OutputTokens + v.OutputTokens,
		CachedTokens:     u.CachedTokens + v.CachedTokens,
		CacheWriteTokens: u.CacheWriteTokens + v.CacheWriteTokens,
		Cost:             addCosts(u, v),
		Estimated:        u.Estimated || v.Estimated,
	}
}
