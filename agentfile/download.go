package agentfile

import (
	"context"
	"encoding/json"
	"slices"

	"github.com/errand/errand"
	"github.com/errand/errand/internal/toolname"
	"github.com/errand/errand/internal/workspacefs"
)

// The names under which a Spec selects these built-in tools.
const (
	visitToolName    = "visit_webpage"
	downloadToolName = "download"
)

// addDownload inserts download after the built-in visit_webpage, with its approval and rate limit.
// It adds nothing if the name is taken, so a user's own tool keeps it.
func (scope *buildScope) addDownload(tools []errand.Tool, download errand.Tool) []errand.Tool {
	index := slices.IndexFunc(tools, func(tool errand.Tool) bool { return tool.Kind == errand.KindWeb && tool.Name == visitToolName })
	if index < 0 || slices.ContainsFunc(tools, func(tool errand.Tool) bool { return toolname.Key(tool.Name) == download.Name }) {
		return tools
	}
	visit := tools[index]
	download.Confirm, download.RateLimit = visit.Confirm, visit.RateLimit
	if download.Confirm == "" && (visit.Level == errand.Write || visit.Level == errand.Dangerous) {
		download.Confirm = "visit_webpage needs approval, and so does download."
	}
	scope.originalNames[download.Name] = download.Name
	return slices.Insert(tools, index+1, download)
}

// coverDownload returns the policy of rules, in which ask and deny for visit_webpage or create_file
// also apply to the built-in download, since it does the work of both.
func coverDownload(rules errand.Rules) errand.Policy {
	extended := errand.Rules{Allow: rules.Allow, Ask: slices.Clone(rules.Ask), Deny: slices.Clone(rules.Deny)}
	for _, patterns := range []*[]string{&extended.Ask, &extended.Deny} {
		if len(filterByPatterns(*patterns, []string{visitToolName, workspacefs.CreateTool})) > 0 {
			*patterns = append(*patterns, downloadToolName)
		}
	}
	return func(ctx context.Context, tool *errand.Tool, args json.RawMessage) (errand.Verdict, string) {
		if tool.Kind == errand.KindWeb {
			return extended.Policy(ctx, tool, args)
		}
		return rules.Policy(ctx, tool, args)
	}
}
