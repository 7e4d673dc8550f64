package store

import (
	"encoding/json"
	"strings"

	"github.com/errand/errand"
)

// The first release stored no origin, kind, error code or private flag. The texts below are those that it wrote.
var (
	releasedKinds = map[string]errand.ToolKind{
		"python": errand.KindCode, "python_interpreter": errand.KindCode, "find_tools": errand.KindToolSearch,
		"web_search": errand.KindWeb, "visit_webpage": errand.KindWeb,
		"list_files": errand.KindFile, "read_file": errand.KindFile, "search_files": errand.KindFile,
		"create_file": errand.KindFile, "edit_file": errand.KindFile, "rename_file": errand.KindFile, "delete_file": errand.KindFile,
	}
	releasedErrorPrefixes = []struct {
		prefix string
		code   errand.ErrorCode
	}{
		{"Not run: the approver refused", errand.CodeDenied}, {"Not run: the rate limit", errand.CodeRateLimited},
		{"Not run: ", errand.CodeNotExecuted}, {"Interrupted: ", errand.CodeOutcomeUnknown},
		{"The outcome of this call is unknown", errand.CodeOutcomeUnknown}, {"There is no tool named", errand.CodeUnknownTool},
		{"Wrong arguments: ", errand.CodeInvalidArguments}, {"The arguments are not one whole", errand.CodeInvalidArguments},
		{" is not permitted.", errand.CodeDenied}, {" timed out after ", errand.CodeTimeout}, {" stopped early (", errand.CodeStoppedEarly},
	}
)

// upgradeEvent derives the fields that an event of the first release lacks. It does not change a later event.
func upgradeEvent(event *errand.Event) {
	switch {
	case event.Call != nil && event.Origin == "":
		// The path of a call in a reply ends like 3.1, and that of a call by code in a plain number.
		event.Origin, event.Kind = errand.OriginCode, releasedKinds[event.Call.Name]
		if strings.Contains(string(event.Place[len(event.Place.Parent()):]), ".") {
			event.Origin = errand.OriginModel
		}
		if event.Output != nil {
			event.ErrorCode = deriveErrorCode(event.Call.Name, event.Output)
		}
	case event.Type == errand.EventReply && event.Error != "" && event.ErrorCode == "":
		event.ErrorCode = errand.CodeInvalidReply
		if strings.HasPrefix(event.Error, "Your last reply hit the length limit") {
			event.ErrorCode = errand.CodeTruncatedReply
		}
	case event.Type == "upload", event.Type == errand.EventTask && event.Message != nil && len(event.Message.Images) > 0:
		event.Private = true
	case event.Type == "settings" && !event.Private:
		var settings struct{ Private bool }
		event.Private = json.Unmarshal(event.Data, &settings) == nil && settings.Private
	}
}

func deriveErrorCode(tool string, output *errand.Output) errand.ErrorCode {
	text := strings.TrimPrefix(output.Text, tool)
	for _, known := range releasedErrorPrefixes {
		if strings.HasPrefix(text, known.prefix) && output.Data == nil && (output.Failed || known.code == errand.CodeStoppedEarly) {
			return known.code
		}
	}
	if output.Failed {
		return errand.CodeToolFailed
	}
	return ""
}
