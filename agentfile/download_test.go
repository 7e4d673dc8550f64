package agentfile

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/errand/errand/errandtest"
)

func TestDownloadPermissions(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "a,b\n") }))
	defer server.Close()
	for settings, expectSaved := range map[string]bool{
		"tools: [visit_webpage]":                                  true,
		"tools: [download]":                                       true,
		"tools: [web_search]":                                     false,
		"tools: [visit_webpage]\ndeny: [download]":                false,
		"tools: [visit_webpage]\ndeny: [create_file]":             false,
		"tools: [visit_webpage]\nask: [visit_*]":                  false,
		"tools: [{name: visit_webpage, confirm: It is external}]": false,
		"tools: [{name: visit_webpage, level: write}]":            false,
	} {
		directory := t.TempDir()
		model := errandtest.Script(errandtest.Call("download", map[string]string{"url": server.URL, "path": "a.csv"}), errandtest.Echo())
		text := fmt.Sprintf("action_type: tool_calling\nworkspace: %q\nallow_host: [%q]\n%s", directory, server.URL, settings)
		built, err := buildFromYAML(t, t.TempDir(), text, Options{Model: model})
		if err != nil {
			t.Fatal(err)
		}
		result, runErr := built.Agent.Run(t.Context(), "Save it.")
		result.Session.Close()
		if _, err := os.Stat(filepath.Join(directory, "a.csv")); (err == nil) != expectSaved {
			t.Errorf("%s: got %v after %q, %v", settings, err, result.Answer, runErr)
		}
	}
}

func TestOwnToolNamedDownload(t *testing.T) {
	const text = "action_type: tool_calling\ntools: [visit_webpage, {name: download, description: Own, command: [go]}]"
	built, err := buildFromYAML(t, t.TempDir(), text, Options{Model: errandtest.Script()})
	if err != nil {
		t.Fatal(err)
	}
	if tools := built.Agent.Tools; strings.Join(toolNames(tools), " ") != "visit_webpage download" || tools[1].Description != "Own" {
		t.Errorf("got %v", tools)
	}
}
