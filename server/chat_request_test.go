package server

import (
	"encoding/json"
	"strings"
	"testing"
)

func FuzzChatRequest(f *testing.F) {
	f.Add(`{"stop":"a","messages":[{"role":"system","content":null},{"role":"user","content":[{"type":"text","text":"### Task:\nab"}]}]}`)
	f.Add(`{"stop":[""],"messages":[{"role":"user","content":[{"type":"image_url","image_url":{"url":"data:;base64,R0lGODlh"}}]}]}`)
	f.Fuzz(func(t *testing.T, body string) {
		var request chatRequest
		if json.Unmarshal([]byte(body), &request) != nil || request.validate() != nil || request.isUtilityPrompt() {
			return
		}
		last := request.Messages[len(request.Messages)-1].Content.text
		if task := buildTranscriptTask(request.Messages); !strings.HasSuffix(task.Text, last) || !strings.HasPrefix(last, request.Stop.truncate(last)) {
			t.Errorf("%s gives the task %q", body, task.Text)
		}
	})
}
