package contract

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/errand/errand"
	"github.com/errand/errand/errandtest"
)

var update = flag.Bool("update", false, "rewrite the golden files")

func assertGolden(t *testing.T, name, actual string) {
	t.Helper()
	path := filepath.Join("testdata", name)
	if *update {
		requireNoError(t, os.WriteFile(path, []byte(actual), 0o666))
	}
	if expected := readFile(t, path); actual != expected {
		t.Errorf("%s differs; if users gain by the change, run the test with -update.\nactual:\n%s\nexpected:\n%s", path, actual, expected)
	}
}

func requireNoError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func readFile(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	requireNoError(t, err)
	return string(data)
}

func TestEventJSON(t *testing.T) {
	type order struct {
		ID int `json:"id"`
	}
	cancelOrder := errand.Func("cancel_order", "Cancel an order.", func(_ context.Context, in order) (order, error) { return in, nil })
	cancelOrder.Confirm = "订单将被取消。"
	lookUp := errand.Func("look_up", "Look an order up.", func(context.Context, order) (string, error) { return "", errors.New("not found") })
	support := &errand.Agent{Name: "support", Tools: []errand.Tool{lookUp}, Model: errandtest.Script(errandtest.Call("look_up", `{"id": "7"}`), errandtest.Say("None."))}
	agent := &errand.Agent{Name: "shop", Tools: []errand.Tool{cancelOrder, support.AsTool()}, Model: errandtest.Script(
		errandtest.Call("support", `{"task": "Find 7."}`), errandtest.Call("cancel_order", `{"id": 7}`), errandtest.Say("Cancelled."))}
	result, err := agent.Run(t.Context(), "Cancel order 7.", errand.Vars{"customer": 3})
	if !errors.Is(err, errand.ErrPaused) {
		t.Fatalf("got %v, expected ErrPaused", err)
	}
	requireNoError(t, result.Session.Approve(t.Context(), result.Pending[0].Place, "manager"))
	_, err = agent.In(result.Session).Resume(t.Context())
	requireNoError(t, err)
	var lines strings.Builder
	for _, event := range result.Session.Events(0) {
		event.Session, event.Time, event.Duration = "id", time.Unix(0, 0).UTC(), min(event.Duration, 1)
		requireNoError(t, json.NewEncoder(&lines).Encode(event))
	}
	// Token counts depend on the wording of prompts.
	assertGolden(t, "events.jsonl", regexp.MustCompile(`_tokens":\d+`).ReplaceAllString(lines.String(), `_tokens":0`))
}

// The server's own tests check that it serves what openapi.yaml describes.
func TestReleasedRoutesExist(t *testing.T) {
	var api struct{ Paths map[string]map[string]any }
	requireNoError(t, yaml.Unmarshal([]byte(readFile(t, "../../server/openapi.yaml")), &api))
	for line := range strings.Lines(readFile(t, "testdata/routes.txt")) {
		if method, path, _ := strings.Cut(strings.TrimSpace(line), " "); api.Paths[path][strings.ToLower(method)] == nil {
			t.Errorf("the API no longer has %s %s", method, path)
		}
	}
}

// The store's own tests open, resume and undo the fixtures.
func TestReleasedFixtureIsUnchanged(t *testing.T) {
	var digests strings.Builder
	fixture := os.DirFS("../../store/testdata/released/first")
	requireNoError(t, fs.WalkDir(fixture, ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		data, err := fs.ReadFile(fixture, path)
		fmt.Fprintf(&digests, "%x %s\n", sha256.Sum256(data), path)
		return err
	}))
	assertGolden(t, "fixture.sha256", digests.String())
}
