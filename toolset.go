package errand

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/errand/errand/internal/toolsearch"
	"github.com/errand/errand/internal/truncate"
)

// Two built-in tools keep requests small. Each is offered only once it is useful.
const (
	readResultName = "read_result"
	findToolsName  = "find_tools"

	maxListedTools     = 40 // an agent with more lists initialListedTools, and the model searches for the rest
	initialListedTools = 10
	maxSearchResults   = 8
)

// A toolsetState is what the history requires of the toolset.
type toolsetState struct {
	scannedCount       int // entries of the conversation
	hasTruncatedResult bool
	foundNames         []string // tools that find_tools has returned
}

// buildToolset returns all callable tools, with those that the model is told of first.
func (b *requestBuilder) buildToolset() (tools []Tool, listedCount int) {
	listed := b.tools
	if b.smallModel == nil && slices.ContainsFunc(listed, func(t Tool) bool { return t.maxSteps > 0 }) {
		listed = slices.Clone(listed)
		for i := range listed {
			if tool := &listed[i]; tool.maxSteps > 0 {
				tool.Description += " " + fmt.Sprintf(stepBudgetPrompt, tool.maxSteps)
			}
		}
	}
	var added, unlisted []Tool
	if len(listed) > maxListedTools {
		listed, unlisted = listed[:initialListedTools], listed[initialListedTools:]
		added = append(added, newFindToolsTool(b.findUnusedName(findToolsName), unlisted))
	}
	if b.toolset.hasTruncatedResult {
		added = append(added, b.newReadResultTool())
	}
	for _, name := range b.toolset.foundNames {
		if tool := findTool(unlisted, name); tool != nil {
			added = append(added, *tool)
		}
	}
	if len(added) == 0 {
		return listed, len(listed)
	}
	tools = slices.Concat(listed, added)
	listedCount = len(tools)
	for _, tool := range unlisted {
		if !slices.Contains(b.toolset.foundNames, tool.Name) {
			tools = append(tools, tool)
		}
	}
	return tools, listedCount
}

// findUnusedName appends underscores to the name of a built-in tool until it differs from those of the agent's tools.
func (b *requestBuilder) findUnusedName(name string) string {
	for findTool(b.tools, name) != nil {
		name += "_"
	}
	return name
}

// scanResults reads the new results, and reports whether they change the toolset.
func (b *requestBuilder) scanResults() (changed bool) {
	t, limit := &b.toolset, b.maxResultChars()
	if limit != b.resultLimit {
		t.scannedCount = 0
	}
	for ; t.scannedCount < len(b.state.entries); t.scannedCount++ {
		for _, call := range b.state.entries[t.scannedCount].calls {
			output := call.output
			if output == nil {
				return changed
			}
			if !t.hasTruncatedResult && len(output.Text)+len(output.Value) > limit && truncate.CountIfOver(output.String(), limit) > limit {
				t.hasTruncatedResult, changed = true, true
			}
			// Only native tools must be declared. In the other styles the search result is enough.
			var names []string
			if call.kind == KindToolSearch && b.usesToolCalling() && json.Unmarshal(output.Data, &names) == nil {
				for _, name := range names {
					if !slices.Contains(t.foundNames, name) {
						t.foundNames, changed = append(t.foundNames, name), true
					}
				}
			}
		}
	}
	return changed
}

func (b *requestBuilder) newReadResultTool() Tool {
	type input struct {
		Call   string `json:"call"`
		Offset int    `json:"offset"`
	}
	tool := Func(b.findUnusedName(readResultName), "Read on in a result that was cut.", func(_ context.Context, in input) (string, error) {
		var output *Output
		if call := b.scope.Session().lookUpCall(CallPath(in.Call)); call != nil && call.path.Parent() == b.scope.Path() {
			output = b.scope.Session().copyCall(call).output
		}
		if output == nil {
			return "", fmt.Errorf("there is no result of a call %q", in.Call)
		}
		text, offset, size := output.String(), max(in.Offset, 0), b.resultLimit*3/4
		rest := text[len(truncate.Head(text, offset)):]
		part := truncate.Head(rest, size)
		if len(part) < len(rest) {
			part += fmt.Sprintf("\n[There is more from offset=%d.]", offset+size)
		}
		return part, nil
	})
	tool.Level = Read
	return tool
}

func newFindToolsTool(name string, unlisted []Tool) Tool {
	type input struct {
		Query string `json:"query" jsonschema:"a few keywords"`
	}
	description := fmt.Sprintf("Look up %d more tools by keyword. Those that it finds can then be called.", len(unlisted))
	tool := Func(name, description, func(_ context.Context, in input) (Output, error) {
		matches := toolsearch.Rank(unlisted, func(t Tool) (string, string) { return t.Name, t.Description }, in.Query)
		if len(matches) == 0 {
			return Output{Text: "None matches. Try other words, or one of these names: " + truncate.Chars(strings.Join(listNames(unlisted), ", "), 4000)}, nil
		}
		matches = matches[:min(len(matches), maxSearchResults)]
		data, err := json.Marshal(listNames(matches))
		return Output{Text: listSignatures(matches), Data: data}, err
	})
	tool.Level, tool.Kind = Read, KindToolSearch
	return tool
}
