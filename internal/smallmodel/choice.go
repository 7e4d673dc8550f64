package smallmodel

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"
)

// choiceWords ask for one of several alternatives. Words such as "cuál", which also ask for an amount, are left out.
var choiceWords = []string{"which", "who", "哪个", "哪一", "哪里", "哪座", "还是", "谁", "どちら", "どっち", "어느"}

// verifyChoice rejects a number or a truth value as the answer to a question such as "Which costs more, A or B?", for which a
// small model computes a difference, a maximum or a comparison. The alternatives are the words of the task that the block passed to tools.
func (e *Evidence) verifyChoice() *Finding {
	isScalar := json.Unmarshal([]byte(e.Answer), new(float64)) == nil || e.Answer == "true" || e.Answer == "false"
	if !isScalar || e.AnswerCode == "" || len(selectMentioned(e.Task, choiceWords)) == 0 || Mentions(e.Task, e.Answer) {
		return nil
	}
	var alternatives, lines []string
	for _, call := range e.AnswerCalls {
		var args map[string]any
		_ = json.Unmarshal(call.Args, &args) // other arguments name no alternative
		for _, name := range slices.Sorted(maps.Keys(args)) {
			if text, ok := args[name].(string); ok && Mentions(e.Task, text) && !slices.Contains(alternatives, text) {
				alternatives, lines = append(alternatives, text), append(lines, text+": "+call.Result)
			}
		}
	}
	if len(alternatives) < 2 || len(e.AnswerCalls) < 2 {
		return nil
	}
	return &Finding{Certain, "the task asks for one of " + strings.Join(alternatives, ", ") + ", and the answer names none",
		strings.Join(lines, "\n") + "\nAnswer from these results in plain text, with no code."}
}
