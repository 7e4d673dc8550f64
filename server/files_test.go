package server_test

import (
	"encoding/base64"
	"mime"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/errand/errand"
	"github.com/errand/errand/errandtest"
	"github.com/errand/errand/server"
	"github.com/errand/errand/tools/workspace"
)

const png = "\x89PNG\r\n\x1a\n"

func TestUploadAndDownload(t *testing.T) {
	t.Parallel()
	files := &workspace.Workspace{}
	private := &errand.Agent{Tools: files.Tools(), Model: newScriptedModel(errandtest.ByStep(
		errandtest.Call("read_file", `{"path":"数据/销售.csv"}`),
		func(request *errand.Request) (errand.Message, error) {
			return errandtest.Call("create_file", map[string]string{"path": "copy.txt", "content": request.Messages[2].Text})(request)
		},
		errandtest.Say("Copied."), errandtest.Echo()))}
	n := startServer(t, server.Config{Agent: newEchoAgent(), Private: private, Workspace: files})
	session := "/api/sessions/" + n.request(201, "POST /api/sessions", "").Session
	n.request(201, "PUT "+session+"/files/数据/销售.csv", "城市,金额\n北京,7\n")
	n.request(202, "POST "+session+"/messages", encodeTask("Copy it."))
	n.assertContains(n.waitForStatus(session, "done").Answer, "Copied.")
	n.assertContains(n.request(200, "GET "+session+"/events", "").Body, `Copy it.\n\nUploaded to the workspace:\n- 数据/销售.csv`)
	n.assertContains(n.request(200, "GET "+session+"/files/copy.txt", "").Body, "北京,7")
	if files := n.request(200, "GET "+session+"/files", ""); len(files.Files) != 2 {
		t.Fatal(files.Body)
	}
	n.request(202, "POST "+session+"/messages", encodeTask("Thanks."))
	if answer := n.waitForStatus(session, "done").Answer; strings.Contains(answer, "Uploaded") {
		t.Error("the upload was mentioned again: ", answer)
	}

	other := n.startTask("No upload here.")
	n.assertContains(n.waitForStatus(other, "done").Answer, "No upload here.")
	n.request(404, "GET "+other+"/files/copy.txt", "")
	n.request(202, "POST "+other+"/messages", `{"images":[{"data":"`+base64.StdEncoding.EncodeToString([]byte(png))+`"}]}`)
	n.assertContains(n.request(200, "GET "+other+"/events", "").Body, `"media_type":"image/png"`, "create_file")
}

func TestDownloadContentDisposition(t *testing.T) {
	t.Parallel()
	n := startServer(t, server.Config{Agent: newEchoAgent(), Workspace: &workspace.Workspace{}})
	files := "/api/sessions/" + n.request(201, "POST /api/sessions", "").Session + "/files/"
	for name, content := range map[string]string{"图.png": png, "page.html": "<html>", "a \"b\";.svg": "<svg/>", "not.png": "<html>", "empty": ""} {
		n.request(201, "PUT "+files+url.PathEscape(name), content)
		got := n.request(200, "GET "+files+url.PathEscape(name), "")
		disposition, params, _ := mime.ParseMediaType(got.Header.Get("Content-Disposition"))
		expected := "attachment application/octet-stream"
		if content == png {
			expected = "inline image/png"
		}
		if disposition+" "+got.Header.Get("Content-Type") != expected || params["filename"] != name || got.Body != content {
			t.Errorf("%s: %v", name, got)
		}
	}
}

func TestFilePathValidation(t *testing.T) {
	t.Parallel()
	ws := &workspace.Workspace{}
	n := startServer(t, server.Config{Agent: newEchoAgent(), Workspace: ws, MaxUploadBytes: 10})
	id := n.request(201, "POST /api/sessions", "").Session
	files := "/api/sessions/" + id + "/files/"
	for _, name := range []string{"", "..%2Fx", "%2Fx", "a%2F..%2F..%2Fx", "a%5Cb", "a%00", "a%0Ab", "%ff", ".env", strings.Repeat("n", 256)} {
		n.request(400, "PUT "+files+name, "x")
		n.request(404, "GET "+files+name, "")
	}
	outside := t.TempDir()
	if os.WriteFile(filepath.Join(outside, "other"), nil, 0o600) == nil &&
		os.Symlink(outside, filepath.Join(must(ws.Path(must(n.db.Load(t.Context(), id)))), "link")) == nil {
		n.request(404, "GET "+files+"link/other", "")
		n.request(400, "PUT "+files+"link/other", "x")
	}

	n.request(201, "PUT "+files+"kept", "0123456789")
	n.request(413, "PUT "+files+"kept", "0123456789a")
	n.request(409, "PUT "+files+"kept/within", "x")
	n.assertContains(n.request(200, "GET "+files+"kept", "").Body, "0123456789")
	for range 9 {
		n.request(201, "PUT "+files+"kept", "0123456789")
	}
	n.request(413, "PUT "+files+"more", "x")
	if listed := n.request(200, "GET "+strings.TrimSuffix(files, "/"), ""); len(listed.Files) != 1 {
		t.Fatal(listed.Body)
	}

	shared := startServer(t, server.Config{Agent: newEchoAgent(), Workspace: &workspace.Workspace{Dir: outside}})
	shared.request(404, "GET /api/sessions/"+shared.request(201, "POST /api/sessions", "").Session+"/files/other", "")
}
