package notify

import (
	"encoding/json"
	"testing"

	"github.com/errand/errand"
)

func FuzzRenderTemplate(f *testing.F) {
	f.Add("\"}\n{{tool}} <@all> \\\xff")
	f.Fuzz(func(t *testing.T, text string) {
		request := errand.Approval{Tool: text, Reason: text, Diff: text, Args: []byte(text)}
		body := renderTemplate(`{"text":"{{text}} {{ .Args }}"}`, buildTemplateValues(request, "", escapeMentions))
		var fields map[string]string
		if err := json.Unmarshal(body, &fields); err != nil || len(fields) != 1 {
			t.Errorf("%q gives %s: %v", text, body, err)
		}
	})
}
