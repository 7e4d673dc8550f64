package python

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/errand/errand"
	"github.com/errand/errand/internal/lenientjson"
	"github.com/errand/errand/internal/pyruntime"
	"github.com/errand/errand/internal/replyparser"
	"github.com/errand/errand/internal/smallmodel"
	"github.com/errand/errand/internal/textutil"
	"github.com/errand/errand/sandbox"
)

const (
	nativePrompt = "You act by calling the tool `python`, which executes code. Code in the text of a reply is only displayed, never executed. " +
		"A reply with no tool call is your answer to the user, so answer directly when no computation or lookup is needed. " +
		"To answer with a computed value instead, call `final_answer(value)` in the code, which ends the task."
	functionsPrompt = "These functions are predefined in Python, and can be called from threads. They return Python values, " +
		"and raise `ToolError` if they fail or are denied. A call that needs the user's approval blocks until it is decided."
	sandboxPrompt = "The code runs in a sandbox with no network access, and cannot install packages. It can use files only in the working " +
		"directory, which is the user's workspace, and in the temporary directory, which does not persist. Secrets such as .env are unreadable."
	unconfinedPrompt = "The code runs without a sandbox. The working directory is the user's workspace."
)

// newNativeFormat returns the format in which Python executes only by a native call of tool.
func (c *Code) newNativeFormat(tool errand.Tool, f *functions, python *pyruntime.Interpreter) *errand.Format {
	prompt := textutil.JoinParagraphs(nativePrompt, c.describeEnvironment(python))
	if len(f.listed) > 0 {
		lines := []string{functionsPrompt, ""}
		for _, function := range f.listed {
			lines = append(lines, formatSignature(function))
		}
		prompt = textutil.JoinParagraphs(prompt, strings.Join(lines, "\n"))
	}
	return &errand.Format{Prompt: prompt, Tools: []errand.Tool{tool}, NativeCount: 1, Parse: f.parseNativeReply, ResultPrefix: "Output:\n", HandlesVars: true}
}

// describeEnvironment tells a capable model what its code can do.
func (c *Code) describeEnvironment(python *pyruntime.Interpreter) string {
	confinement := sandboxPrompt + " It cannot start processes."
	if c.Unconfined {
		confinement = unconfinedPrompt
	} else if c.allowsSubprocesses() {
		confinement = sandboxPrompt + " It can start subprocesses, under the same restrictions."
	}
	return "- " + strings.Join([]string{
		"The interpreter is CPython " + python.Version + ". Variables, functions and imports persist between calls and between tasks.",
		"You see what the code prints, the value of its last expression, and the files that it changed. The user sees your answer.",
		confinement,
		fmt.Sprintf("Each call may run for %s, not counting time in predefined functions, and use %d MiB of memory.",
			cmp.Or(c.Timeout, defaultTimeout), cmp.Or(c.Memory, sandbox.DefaultMemory)>>20),
		"Modules in the working directory can be imported. " + describePackages(python.Distributions, c.listAnnounced(python)),
	}, "\n- ")
}

// parseNativeReply interprets a reply with no native call. A call that the server left in the text executes, and a fenced block is ambiguous.
func (f *functions) parseNativeReply(text string) errand.ParsedReply {
	reply := replyparser.ParseText(text, lookUpCodeTool)
	parsed := errand.ParsedReply{Text: reply.Text, Answer: reply.Answer, Error: reply.Error}
	for _, call := range reply.Calls {
		parsed.Calls = append(parsed.Calls, errand.Call{Name: call.Name, Args: call.Args})
	}
	if blocks := replyparser.FindCodeBlocks(text, f.lookUpParameters); parsed.Answer != "" && blocks.Code != "" {
		return errand.ParsedReply{Text: strings.TrimSpace(text[:blocks.Start]), Calls: newCodeCall(blocks.Code), Ambiguous: true}
	}
	return parsed
}

func newCodeCall(code string) []errand.Call {
	args, _ := lenientjson.Marshal(source{code}) // a string always marshals
	return []errand.Call{{Name: codeTool, Args: args}}
}

// newSmallModelPrompt describes the functions in the plain values of package smallmodel.
func newSmallModelPrompt(f *functions, packages []string) *smallmodel.CodePrompt {
	prompt := &smallmodel.CodePrompt{Packages: packages}
	for _, tool := range f.listed {
		if tool.Kind == errand.KindFile {
			prompt.HasFileTools = true
			continue
		}
		function := smallmodel.Function{Name: pythonName(tool.Name), Signature: formatSignature(tool), Description: tool.Description, IsAgent: tool.Kind == errand.KindAgent}
		for _, p := range tool.Parameters.Params() {
			if p.Required {
				function.Required = append(function.Required, pythonName(p.Name))
			}
		}
		prompt.Functions = append(prompt.Functions, function)
	}
	return prompt
}

// newFencedFormat returns the format of small-model mode, in which a fenced block is a call of tool.
func newFencedFormat(tool errand.Tool, f *functions) *errand.Format {
	return &errand.Format{
		Prompt: f.smallModel.String(), Tools: []errand.Tool{tool},
		Parse: f.parseFencedReply, FormatCall: formatCallAsBlock, ResultPrefix: "Output:\n", HandlesVars: true,
	}
}

func (f *functions) parseFencedReply(text string) errand.ParsedReply {
	code, reply := f.smallModel.Parse(text, f.lookUpParameters)
	parsed := errand.ParsedReply{Text: reply.Text, Answer: reply.Answer, Error: reply.Error, Overrun: reply.Overrun}
	if code != "" {
		parsed.Calls = newCodeCall(code)
	}
	// At a limit no code executes any more, but a literal answer needs none.
	if rest, ok := strings.CutPrefix(code, "final_answer"); ok {
		var literal struct{ Answer json.RawMessage }
		if args, _, err := lenientjson.Arguments(rest, []string{"answer"}); err == nil && json.Unmarshal(args, &literal) == nil {
			parsed.Answer = lenientjson.Unquote(literal.Answer)
		}
	}
	return parsed
}

func formatCallAsBlock(call errand.Call) string {
	var block source
	if json.Unmarshal(call.Args, &block) == nil && (call.Name == codeTool || call.Name == interpreterTool) {
		return replyparser.FenceCode(block.Code)
	}
	return replyparser.FenceCode(fmt.Sprintf("print(%s(%s))", pythonName(call.Name), call.Args))
}
