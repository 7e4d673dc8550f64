package errand

import (
	"context"
	"encoding/json"
	"path"
	"slices"
	"strings"

	"github.com/errand/errand/internal/truncate"
)

// A Policy decides on a call whose arguments are validated. The reason is shown to the approver, or to the model.
// It also sees the calls of sub-agents, whose own policies can only make its verdicts stricter.
type Policy func(ctx context.Context, tool *Tool, args json.RawMessage) (verdict Verdict, reason string)

// A Verdict is the result of a [Policy].
type Verdict int

// Verdicts, from the most lenient to the strictest. Abstain defers to the tool's Level and Confirm.
const (
	Abstain Verdict = iota
	Allow
	Ask
	Deny
)

// Rules is a policy by tool name, where * matches any characters. Deny overrides Ask, and Ask overrides Allow.
type Rules struct {
	Allow, Ask, Deny []string
}

// Policy is for [Agent.Policy], as a method value.
func (r Rules) Policy(_ context.Context, tool *Tool, _ json.RawMessage) (Verdict, string) {
	matches := func(pattern string) bool {
		matched, _ := path.Match(pattern, tool.Name)
		return matched
	}
	switch {
	case slices.ContainsFunc(r.Deny, matches):
		return Deny, ""
	case slices.ContainsFunc(r.Ask, matches):
		return Ask, ""
	case slices.ContainsFunc(r.Allow, matches):
		return Allow, ""
	}
	return Abstain, ""
}

// ApplyPolicy returns the verdict that a nested call of tool would get, without making or logging the call.
// It is never Abstain.
func (s *Scope) ApplyPolicy(ctx context.Context, tool *Tool, args json.RawMessage) (verdict Verdict, reason string) {
	if err := recoverPanic(func() error { verdict, reason = s.run.executor.applyPolicies(ctx, tool, args); return nil }); err != nil {
		return Deny, err.Error()
	}
	return verdict, reason
}

// applyPolicies combines the policies from the top-level agent down to this executor's.
func (e *toolExecutor) applyPolicies(ctx context.Context, tool *Tool, args json.RawMessage) (verdict Verdict, reason string) {
	if e.agent.Policy != nil {
		verdict, reason = e.agent.Policy(ctx, tool, args)
	}
	switch {
	case e.parent != nil:
		if parentVerdict, parentReason := e.parent.applyPolicies(ctx, tool, args); parentVerdict >= verdict {
			return parentVerdict, parentReason
		}
	case verdict == Abstain:
		return applyDefaultPolicy(ctx, tool, args)
	}
	if verdict == Ask && reason == "" {
		if _, reason = applyDefaultPolicy(ctx, tool, args); reason == "" {
			reason = "This agent is set up to ask before this action." + summarizeTool(tool)
		}
	}
	return verdict, reason
}

func applyDefaultPolicy(ctx context.Context, tool *Tool, args json.RawMessage) (Verdict, string) {
	reason := tool.Confirm
	switch {
	case reason != "":
	case tool.ConfirmIf != nil:
		reason = tool.ConfirmIf(ctx, args)
	case tool.Level == Dangerous:
		reason = "This action may be impossible to undo." + summarizeTool(tool)
	case tool.Level == Write:
		reason = "This action changes data or affects other people." + summarizeTool(tool)
	}
	if reason == "" {
		return Allow, ""
	}
	return Ask, reason
}

// summarizeTool returns a sentence with the first line of the tool's description, or "".
func summarizeTool(tool *Tool) string {
	line, _, _ := strings.Cut(strings.TrimSpace(tool.Description), "\n")
	if line == "" {
		return ""
	}
	return " What it does: " + truncate.Chars(line, 200)
}

// availableTools returns the agent's tools, less those of [KindWeb] if it withholds them from this session.
// A withheld tool is neither offered nor executed.
func (a *Agent) availableTools(session *Session) []Tool {
	if !a.NoWebWhenPrivate || !session.Private() {
		return a.Tools
	}
	return slices.DeleteFunc(slices.Clone(a.Tools), func(tool Tool) bool { return tool.Kind == KindWeb })
}
