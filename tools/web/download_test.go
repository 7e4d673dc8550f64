package web

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/errand/errand"
	"github.com/errand/errand/errandtest"
	"github.com/errand/errand/tools/workspace"
)

const binaryContent = "\x00\xff\r\n"

type downloadFixture struct {
	*testing.T
	workspace    *workspace.Workspace
	siteURL      string
	requestCount atomic.Int32
}

// newDownloadFixture has a workspace with the file old.txt, and an allowed site.
func newDownloadFixture(t *testing.T) *downloadFixture {
	f := &downloadFixture{T: t, workspace: &workspace.Workspace{Dir: t.TempDir()}}
	if err := os.WriteFile(filepath.Join(f.workspace.Dir, "old.txt"), []byte("old"), 0o600); err != nil {
		t.Fatal(err)
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		f.requestCount.Add(1)
		switch r.URL.Path {
		case "/redirect":
			http.Redirect(w, r, r.URL.Query().Get("to"), http.StatusFound)
		case "/missing":
			http.NotFound(w, r)
		case "/login":
			fmt.Fprint(w, "<html>Sign in")
		case "/truncated":
			w.Header().Set("Content-Length", "100")
		case "/large":
			w.Header().Set("Content-Length", fmt.Sprint(maxDownloadBytes+1))
		}
		fmt.Fprint(w, binaryContent)
	}))
	t.Cleanup(server.Close)
	f.siteURL = server.URL
	return f
}

func (f *downloadFixture) download(rawURL, path string) (errand.Result, error) {
	tool := New(Config{AllowHosts: []string{f.siteURL}, Workspace: f.workspace}).Download()
	model := errandtest.Script(errandtest.Call("download", downloadInput{rawURL, path}), errandtest.Echo())
	result, err := (&errand.Agent{Model: model, Tools: []errand.Tool{tool}}).Run(f.Context(), "Save it.")
	f.Cleanup(func() { result.Session.Close() })
	return result, err
}

func (f *downloadFixture) assertContent(path, expected string) {
	f.Helper()
	if content, err := os.ReadFile(filepath.Join(f.workspace.Dir, path)); string(content) != expected {
		f.Errorf("%s has %q, %v; expected %q", path, content, err, expected)
	}
}

func TestDownloadAndUndo(t *testing.T) {
	for path, before := range map[string]string{"数据/new.bin": "", "old.txt": "old"} {
		f := newDownloadFixture(t)
		result, err := f.download(f.siteURL, path)
		if err != nil {
			t.Fatal(err)
		}
		f.assertContent(path, binaryContent)
		if _, err := workspace.Undo(t.Context(), result.Session, 0); err != nil {
			t.Error(err)
		}
		f.assertContent(path, before)
	}
}

func TestFailedDownloadKeepsFile(t *testing.T) {
	f, other := newDownloadFixture(t), newDownloadFixture(t)
	for rawURL, expected := range map[string]string{
		other.siteURL: "not a public address", f.siteURL + "/redirect?to=" + other.siteURL: "not a public address",
		f.siteURL + "/missing": "404", f.siteURL + "/truncated": "unexpected EOF", f.siteURL + "/large": "256 MiB",
	} {
		if result, err := f.download(rawURL, "old.txt"); !strings.Contains(result.Answer, expected) {
			t.Errorf("%s: got %q, %v", rawURL, result.Answer, err)
		}
		f.assertContent("old.txt", "old")
	}
	if other.requestCount.Load() != 0 {
		t.Error("a host that is not allowed was reached")
	}
}

func TestDownloadChecksPathBeforeRequest(t *testing.T) {
	f := newDownloadFixture(t)
	for path, expected := range map[string]string{".env": "secret", "../x": "outside", "data/": "no file name"} {
		if result, err := f.download(f.siteURL, path); !strings.Contains(result.Answer, expected) {
			t.Errorf("%s: got %q, %v", path, result.Answer, err)
		}
	}
	f.workspace.Guarded = []string{filepath.Join(f.workspace.Dir, "old.txt")}
	if _, err := f.download(f.siteURL, "old.txt"); !errors.Is(err, errand.ErrPaused) {
		t.Errorf("a guarded path gave %v", err)
	}
	if count := f.requestCount.Load(); count != 0 {
		t.Errorf("sent %d requests", count)
	}
}

func TestDownloadNamesUnexpectedHTML(t *testing.T) {
	f := newDownloadFixture(t)
	for path, expectNote := range map[string]bool{"a.csv": true, "a.html": false} {
		if result, err := f.download(f.siteURL+"/login", path); strings.Contains(result.Answer, "HTML page") != expectNote {
			t.Errorf("%s: got %q, %v", path, result.Answer, err)
		}
	}
}
