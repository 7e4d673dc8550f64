package errand

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/errand/errand/internal/replyparser"
	"github.com/errand/errand/internal/schema"
)

// A Style is a way for a model to write its actions: [ToolCalling], [ReAct], or code, from package python.
type Style interface {
	// Format is called when a run begins, and again if the tools change. Its error ends the run before the model is called.
	// The model may call all the tools, and is told of the first listedCount.
	Format(ctx context.Context, tools []Tool, listedCount int) (*Format, error)
}

// A Format is a style applied to an agent's tools.
type Format struct {
	// Prompt precedes the agent's instructions.
	Prompt string
	// Tools are those that a reply can call.
	Tools []Tool
	// NativeCount is how many of Tools are sent to the provider as native tools.
	NativeCount int
	// Parse interprets the text of a reply with no native calls. Unless FormatCall is nil, it also sees partial replies.
	Parse func(text string) ParsedReply
	// FormatCall writes a call as the model would have, for a history that began in another style.
	// If it is nil, calls and results are native messages.
	FormatCall func(call Call) string
	// ResultPrefix precedes a result that is sent as a user message.
	ResultPrefix string
	// HandlesVars reports that the style passes a task's [Vars] to the model itself.
	HandlesVars bool
}

// A ParsedReply is the meaning of a reply's text.
type ParsedReply struct {
	// Text is the part of the reply that the history keeps.
	Text  string
	Calls []Call
	// Answer applies if there are no calls, or if they can no longer execute.
	Answer string
	// Error tells the model why the reply is unusable.
	Error string
	// Overrun reports that the model continued past its action, to invent the result.
	Overrun bool
	// Ambiguous reports that Calls may be only code for display. They execute only if a model that is not known to be capable
	// confirms them. Otherwise the complete reply is the answer.
	Ambiguous bool
}

func toParsedReply(reply replyparser.Reply) ParsedReply {
	parsed := ParsedReply{Text: reply.Text, Answer: reply.Answer, Error: reply.Error, Overrun: reply.Overrun}
	for _, call := range reply.Calls {
		parsed.Calls = append(parsed.Calls, Call{Name: call.Name, Args: call.Args})
	}
	return parsed
}

// lookUpParameters is a [replyparser.Tools].
func (f *Format) lookUpParameters(name string) (parameters *schema.Schema, known bool) {
	if tool := findTool(f.Tools, name); tool != nil {
		return tool.Parameters.leaf(), true
	}
	return nil, false
}

// listTools names the tools for a model that called an unknown one.
func (f *Format) listTools() string {
	if len(f.Tools) == 0 {
		return "There are no tools: answer in text."
	}
	return "The tools are: " + strings.Join(listNames(f.Tools[:min(len(f.Tools), maxListedTools)]), ", ") + "."
}

// ToolCalling is the style of a provider's native tool calls. It also executes a call that the server left in the text.
// If the server rejects native tools, the run continues in [ReAct].
type ToolCalling struct{}

// Format implements [Style].
func (ToolCalling) Format(_ context.Context, tools []Tool, listedCount int) (*Format, error) {
	f := &Format{Tools: tools, NativeCount: listedCount, ResultPrefix: "Result:\n"}
	f.Parse = func(text string) ParsedReply {
		if len(tools) == 0 {
			return ParsedReply{Text: text, Answer: strings.TrimSpace(text)}
		}
		return toParsedReply(replyparser.ParseText(text, f.lookUpParameters))
	}
	return f, nil
}

// ReAct is the style in which a model writes Thought, Action and Action Input as text. It needs no native tools.
type ReAct struct{}

// Format implements [Style].
func (ReAct) Format(_ context.Context, tools []Tool, listedCount int) (*Format, error) {
	f := newReActFormat(tools)
	if listedCount > 0 {
		// The example has a real name, and a model may copy it, so it must have no side effects.
		example := &Tool{Name: "the tool's name"}
		if i := slices.IndexFunc(tools[:listedCount], func(t Tool) bool { return !t.Level.hasSideEffects() && t.Confirm == "" }); i >= 0 {
			example = &tools[i]
		}
		f.Prompt = fmt.Sprintf(reactPrompt, listSignatures(tools[:listedCount]), replyparser.ReActTemplate(example.Name, example.Parameters.leaf()))
	}
	return f, nil
}

func newReActFormat(tools []Tool) *Format {
	f := &Format{Tools: tools, ResultPrefix: "Observation: "}
	f.Parse = func(text string) ParsedReply { return toParsedReply(replyparser.ParseReAct(text, f.lookUpParameters)) }
	f.FormatCall = func(call Call) string { return "Action: " + call.Name + "\nAction Input: " + string(call.Args) }
	return f
}
