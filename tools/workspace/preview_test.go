package workspace_test

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/errand/errand"
	"github.com/errand/errand/errandtest"
	"github.com/errand/errand/tools/workspace"
)

func TestApprovalDiff(t *testing.T) {
	for _, test := range []struct{ tool, args, expectedSuffix string }{
		{"edit_file", `{"path":"a.txt","old":"two","new":"二"}`, "@@ -1,2 +1,2 @@\n one\n-two\n+二\n"},
		{"create_file", `{"path":"a.txt","content":""}`, "@@ -1,2 +0,0 @@\n-one\n-two\n"},
		{"create_file", `{"path":"new/b.txt","content":"b\n"}`, "--- /dev/null\n+++ b/new/b.txt\n@@ -0,0 +1,1 @@\n+b\n"},
		{"create_file", `{"path":"b.txt","content":"` + strings.Repeat(`b\n`, 100_000) + `"}`, "more bytes are not shown.\n"},
		{"delete_file", `{"path":"a.txt"}`, "+++ /dev/null\n@@ -1,2 +0,0 @@\n-one\n-two\n"},
		{"edit_file", `{"path":"a.txt","old":"absent","new":""}`, ""},
		{"delete_file", `{"path":".env"}`, ""},
		{"create_file", `{"path":"crlf.txt","content":"one\n2\n"}`, "@@ -1,2 +1,2 @@\n one\r\n-two\r\n+2\r\n"},
	} {
		files := &workspace.Workspace{Dir: t.TempDir()}
		for name, content := range map[string]string{"a.txt": "one\ntwo\n", ".env": "one\ntwo\n", "crlf.txt": "one\r\ntwo\r\n"} {
			if err := os.WriteFile(filepath.Join(files.Dir, name), []byte(content), 0o600); err != nil {
				t.Fatal(err)
			}
		}
		agent := &errand.Agent{Tools: files.Tools(), Policy: errand.Rules{Ask: []string{"*"}}.Policy, Model: errandtest.Script(errandtest.Call(test.tool, test.args))}
		result, err := agent.Run(t.Context(), "Go.")
		if !errors.Is(err, errand.ErrPaused) {
			t.Fatal(err)
		}
		if diff := result.Pending[0].Diff; !strings.HasSuffix(diff, test.expectedSuffix) || (diff == "") != (test.expectedSuffix == "") {
			t.Errorf("%s %.80s: got the diff %.300q", test.tool, test.args, diff)
		}
	}
}
