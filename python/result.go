package python

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/errand/errand"
	"github.com/errand/errand/internal/lenientjson"
	"github.com/errand/errand/internal/smallmodel"
	"github.com/errand/errand/internal/textutil"
	"github.com/errand/errand/internal/truncate"
	"github.com/errand/errand/internal/workspacefs"
)

const rollbackNotice = "The variables are as they were before this block."

// buildOutput returns what the model is told of a block that has ended.
func (b *block) buildOutput() errand.Output {
	output, n, end := errand.Output{Failed: true}, note{State: stateReplay}, b.end
	lines := slices.Concat(b.notices, []string{strings.TrimRight(b.printed, "\n")}, b.remarks)
	if len(b.printed) >= maxOutputBytes && b.stopReason == "" {
		lines = append(lines, fmt.Sprintf("(What was printed past %d MiB is lost.)", maxOutputBytes>>20))
	}
	if end != nil {
		for _, text := range end.Notes {
			lines = append(lines, "("+text+")")
		}
	}
	switch {
	case b.exitErr != nil:
		reason := fmt.Sprintf("Python ended: %s.", b.exitErr)
		if n.State = stateRollback; b.stopReason != "" {
			reason = fmt.Sprintf("The block was stopped because %s. Python would not stop, and was killed.", b.stopReason)
		}
		lines = append(lines, b.describeResults(), b.describeChanges(), reason+" "+rollbackNotice)
	case b.stopReason != "" && end.Error != nil:
		n.State = stateStopped
		lines = append(lines, b.describeResults(), b.describeChanges(), *end.Error, fmt.Sprintf("The block was stopped because %s. The variables are kept.", b.stopReason))
	case end.Error != nil:
		lines = append(lines, b.describeResults(), b.describeChanges(), *end.Error)
		if small := b.functions.smallModel; small != nil {
			lines = append(lines, small.SuggestFunctions(getSource(&b.record), end.ErrorType, *end.Error))
		}
	case len(end.Answer) > 0 && b.functions.hasFinalAnswer:
		output.Failed, output.Final, output.Value = false, true, end.Answer[0]
		if b.describeEarlyStops() != "" { // the model has not seen that its answer rests on an incomplete result
			output.ErrorCode = errand.CodeStoppedEarly
		}
	default:
		output.Failed = false
		lines = append(lines, b.describeSuccess()...)
	}
	output.Untracked = b.functions.smallModel != nil && (b.code.Unconfined || b.hadOpenFiles)
	images, notes := b.attachments.collect(end)
	output.Text, output.Images, output.Data = textutil.JoinLines(append(lines, notes...)...), images, n.encode()
	return output
}

// describeSuccess returns the lines that follow the output of a block that ran to its end.
func (b *block) describeSuccess() []string {
	isSilent := strings.TrimRight(b.printed, "\n") == "" && b.end.Value == ""
	lines := []string{b.end.Value, b.describeChanges(), b.describeEarlyStops()}
	if b.functions.smallModel != nil && isSilent {
		lines = append(lines, cmp.Or(b.end.Assigned, b.describeResults()))
	}
	switch {
	case !isSilent || textutil.JoinLines(lines...) != "":
		return lines
	case b.code.Unconfined || b.end.HasOpenFiles || b.hadOpenFiles || len(b.results) > 0: // such writes are not seen
		return []string{"(The code printed nothing.)"}
	}
	return []string{"(The code printed nothing and changed no file.)"}
}

func (b *block) describeEarlyStops() string {
	for _, call := range b.results {
		if call.Output.ErrorCode == errand.CodeStoppedEarly {
			return "(" + call.Call.Name + " stopped early at a limit, so its result may be incomplete.)"
		}
	}
	return ""
}

// describeResults shows what the latest calls returned: the cause of an error is often there, and they need not be made again.
func (b *block) describeResults() string {
	const maxCalls, maxValueBytes = 6, 300
	var lines []string
	if omitted := len(b.results) - maxCalls; omitted > 0 {
		lines = append(lines, fmt.Sprintf("(%d %s.)", omitted, smallmodel.OmittedCalls))
	}
	for _, call := range b.results[max(0, len(b.results)-maxCalls):] {
		lines = append(lines, describeCall(call, maxValueBytes))
	}
	return strings.Join(lines, "\n")
}

var changeVerbs = map[workspacefs.Action]string{
	workspacefs.ActionWrite: "wrote", workspacefs.ActionAppend: "wrote", workspacefs.ActionUpdate: "opened for update",
	workspacefs.ActionMkdir: "made the directory", workspacefs.ActionRemove: "deleted", workspacefs.ActionRmdir: "deleted",
	workspacefs.ActionRename: "moved", workspacefs.ActionReplace: "moved",
}

// describeChanges lists what the code did to files, itself or through the file tools.
func (b *block) describeChanges() string {
	const maxChanges = 20
	var descriptions []string
	for _, c := range b.changes {
		text := cmp.Or(changeVerbs[c.Action], "changed") + " " + c.Path
		if c.NewPath != "" {
			text += " to " + c.NewPath
		}
		if slices.Contains(descriptions, text) {
			continue
		}
		if descriptions = append(descriptions, text); len(descriptions) > maxChanges {
			descriptions[maxChanges] = fmt.Sprintf("and more: %d operations in all", len(b.changes))
			break
		}
	}
	if descriptions == nil {
		return ""
	}
	return "(The code " + strings.Join(descriptions, ", ") + ".)"
}

// describeCall formats a finished call as Python, with each value truncated to maxValueBytes.
func describeCall(call callRecord, maxValueBytes int) string {
	outcome := "returned"
	if call.Output.Failed {
		outcome = "failed:"
	}
	var args map[string]json.RawMessage
	_ = json.Unmarshal(call.Call.Args, &args) // the guest's are an object
	keywords := lenientjson.Keys(call.Call.Args)
	for i, name := range keywords {
		keywords[i] = pythonName(name) + "=" + truncate.Bytes(string(args[name]), maxValueBytes)
	}
	value := call.Output.Value
	if value == nil {
		value = lenientjson.Quote(truncate.Bytes(call.Output.Text, maxValueBytes))
	}
	return fmt.Sprintf("%s(%s) %s %s", pythonName(call.Call.Name), strings.Join(keywords, ", "), outcome, truncate.Bytes(string(value), maxValueBytes+2))
}
