package server_test

import (
	"encoding/json"
	"fmt"
	"net/url"
	"strings"
	"testing"

	"github.com/errand/errand"
	"github.com/errand/errand/errandtest"
	"github.com/errand/errand/server"
	"github.com/errand/errand/tools/workspace"
)

func newWritingConfig(files *workspace.Workspace) server.Config {
	model := errandtest.Script(
		errandtest.Call("create_file", `{"path":"a.txt","content":"first\n"}`), errandtest.Say("Done."),
		errandtest.Call("create_file", `{"path":"b.txt","content":"second\n"}`), errandtest.Say("Done."))
	return server.Config{Agent: &errand.Agent{Model: model, Tools: files.Tools()}, Workspace: files}
}

type turnListing struct {
	Turns []struct {
		Seq   int
		Files []struct{ Path, Modified string }
	}
}

func decodeResponse[T any](response apiResponse) (value T) {
	return must(value, json.Unmarshal([]byte(response.Body), &value))
}

func TestVersionsOutliveLaterUploads(t *testing.T) {
	n := startServer(t, newWritingConfig(new(workspace.Workspace)))
	session := n.startTask("Go.")
	n.waitForStatus(session, "done")
	versions := map[string]string{}
	for _, content := range []string{"upload 1", "upload 2"} {
		versions[content] = decodeResponse[struct{ Modified string }](n.request(201, "PUT "+session+"/files/a.txt", content)).Modified
	}
	versions["first\n"] = decodeResponse[turnListing](n.request(200, "GET "+session+"/turns", "")).Turns[0].Files[0].Modified
	for expected, version := range versions {
		if actual := n.request(200, "GET "+session+"/files/a.txt?version="+url.QueryEscape(version), "").Body; actual != expected {
			t.Errorf("version %s is %q, expected %q", version, actual, expected)
		}
	}
	n.request(410, "GET "+session+"/files/a.txt?version=2020-01-01T00:00:00Z", "")
	n.request(400, "GET "+session+"/files/a.txt?version=old", "")
	n.request(400, "POST "+session+"/messages", `{"attachments":["never-uploaded.txt"]}`)
}

func TestUndoTurnsInReverseOrder(t *testing.T) {
	n := startServer(t, newWritingConfig(new(workspace.Workspace)))
	session := n.startTask("Go.")
	n.waitForStatus(session, "done")
	n.request(202, "POST "+session+"/messages", encodeTask("Again."))
	n.waitForStatus(session, "done")
	n.request(409, "POST "+session+"/retry", "")
	turns := decodeResponse[turnListing](n.request(200, "GET "+session+"/turns", "")).Turns
	first, second := fmt.Sprint(session, "/turns/", turns[0].Seq), fmt.Sprint(session, "/turns/", turns[1].Seq)
	n.request(409, "POST "+first+"/undo", "")
	n.assertContains(n.request(200, "POST "+second+"/undo", "").Body, `"restored":["b.txt"]`)
	n.assertContains(n.request(200, "POST "+first+"/undo", "").Body, `"restored":["a.txt"]`)
	n.assertContains(n.request(200, "GET "+first+"/diff", "").Body, `+first`)
	n.request(409, "POST "+second+"/redo", "")
	n.request(200, "POST "+first+"/redo", "")
	n.request(200, "GET "+session+"/files/a.txt", "")
	n.request(404, "GET "+session+"/files/b.txt", "")
}

func TestTurnLimits(t *testing.T) {
	var calls []errandtest.Turn
	for i := range 13 {
		calls = append(calls, errandtest.Call("create_file", map[string]string{"path": fmt.Sprint(i, ".txt"), "content": strings.Repeat(strings.Repeat("x", 999)+"\n", 100)}))
	}
	config := newWritingConfig(new(workspace.Workspace))
	config.Agent.Model = errandtest.Script(errandtest.Together(calls...), errandtest.Say("Done."))
	n := startServer(t, config)
	session := n.startTask("Go.")
	n.waitForStatus(session, "done")
	listing := n.request(200, "GET "+session+"/turns", "")
	n.assertContains(listing.Body, `"file_count":13`)
	turn := decodeResponse[turnListing](listing).Turns[0]
	diff := decodeResponse[struct{ Diff string }](n.request(200, fmt.Sprint("GET ", session, "/turns/", turn.Seq, "/diff"), "")).Diff
	if notice := diff[min(len(diff), 1<<20):]; len(turn.Files) != 12 || !strings.HasPrefix(notice, "\n# The diff is truncated at 1 MiB") {
		t.Errorf("got %d files, and a diff of %d bytes that ends with %.100q", len(turn.Files), len(diff), notice)
	}
}
