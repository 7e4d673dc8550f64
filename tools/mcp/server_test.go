package mcp_test

import (
	"cmp"
	"context"
	"encoding/json"
	"io"
	"os"
	"os/exec"
	"strings"
	"sync/atomic"
	"testing"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/errand/errand"
	"github.com/errand/errand/errandtest"
	"github.com/errand/errand/internal/testenv"
	"github.com/errand/errand/tools/mcp"
)

func newShopAgent(deleted *atomic.Int32) *errand.Agent {
	remove := errand.Func("delete_order", "", func(context.Context, struct{ ID int }) (string, error) {
		deleted.Add(1)
		return "已删除", nil
	})
	remove.Level = errand.Dangerous
	script := errandtest.ByStep(errandtest.Call("delete_order", `{"ID":17}`), errandtest.Echo(), errandtest.Call("user_input", `{"question":"Where?"}`), errandtest.Echo())
	return &errand.Agent{Name: "shop", Model: errandtest.Always(script), Tools: []errand.Tool{remove, errand.UserInput()}}
}

func TestOfficialPythonClient(t *testing.T) {
	python := cmp.Or(os.Getenv("ERRAND_PYTHON"), "python3")
	if exec.Command(python, "-c", "import importlib.util as u; assert u.find_spec('mcp')").Run() != nil {
		testenv.Missing(t, "set ERRAND_PYTHON to a Python that has mcp")
	}
	const asked = `Run delete_order with {\"ID\":17}?`
	for _, test := range [][]string{
		{"auto", "accept", asked, `"tool": "shop"`, `"answer": "已删除"`},
		{"legacy", "decline", asked, "refused"},
		{"auto", "none", `"status": "paused"`},
	} {
		t.Run(test[0]+" "+test[1], func(t *testing.T) {
			t.Parallel()
			out, err := exec.CommandContext(t.Context(), python, "-X", "utf8", "testdata/client.py", os.Args[0], test[0], test[1]).CombinedOutput()
			for _, expected := range test[2:] {
				if err != nil || !strings.Contains(string(out), expected) {
					t.Fatalf("expected %s in %s (%v)", expected, out, err)
				}
			}
		})
	}
}

type agentResult struct {
	Status, Session, Answer string
	Pending                 []errand.Approval
	text                    string
}

// serveAgent connects a client, and returns a function that calls the agent.
func serveAgent(t *testing.T, agent *errand.Agent, options mcp.ServeOptions, client *sdk.ClientOptions) func(*sdk.CallToolParams) agentResult {
	serverIn, clientOut := io.Pipe()
	clientIn, serverOut := io.Pipe()
	go func() { _ = mcp.Serve(t.Context(), agent, serverIn, serverOut, options) }()
	session, err := sdk.NewClient(&sdk.Implementation{Name: "test"}, client).Connect(t.Context(), &sdk.IOTransport{Reader: clientIn, Writer: clientOut}, nil)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = session.Close() })
	return func(params *sdk.CallToolParams) (r agentResult) {
		params.Name = "shop"
		result, err := session.CallTool(t.Context(), params)
		if err != nil {
			t.Fatal(err)
		}
		data, _ := json.Marshal(result.StructuredContent)
		_ = json.Unmarshal(data, &r)
		r.text = result.Content[0].(*sdk.TextContent).Text
		return r
	}
}

func newCallParams(task, session string) *sdk.CallToolParams {
	return &sdk.CallToolParams{Arguments: map[string]string{"task": task, "session": session}}
}

func TestServeWithoutElicitation(t *testing.T) {
	var deleted atomic.Int32
	session := errand.NewSession()
	callAgent := serveAgent(t, newShopAgent(&deleted), mcp.ServeOptions{New: func(context.Context) (*errand.Session, error) { return session, nil }}, nil)
	paused := callAgent(newCallParams("Cancel 17.", ""))
	if paused.Status != "paused" || !strings.Contains(paused.text, "errand approve "+session.ID) {
		t.Fatalf("got %+v", paused)
	}
	if actual := callAgent(newCallParams("I approve.", session.ID)); !strings.Contains(actual.text, "took no new task") {
		t.Errorf("got %+v", actual)
	}
	for _, state := range []string{"", session.ID} {
		unsolicited := newCallParams("", session.ID)
		unsolicited.RequestState, unsolicited.InputResponses = state, sdk.InputResponseMap{string(paused.Pending[0].Place): &sdk.ElicitResult{Action: "accept"}}
		if actual := callAgent(unsolicited); deleted.Load() != 0 {
			t.Fatalf("an answer to no form counted: %+v", actual)
		}
	}
	if err := session.Approve(t.Context(), paused.Pending[0].Place, "test"); err != nil {
		t.Fatal(err)
	}
	for range 2 {
		if actual := callAgent(newCallParams("", session.ID)); actual.text != "已删除" || deleted.Load() != 1 {
			t.Errorf("got %+v after %d deletions", actual, deleted.Load())
		}
	}
}

func TestServeElicitation(t *testing.T) {
	var deleted atomic.Int32
	actions := make(chan string, 3)
	callAgent := serveAgent(t, newShopAgent(&deleted), mcp.ServeOptions{}, &sdk.ClientOptions{
		ElicitationHandler: func(_ context.Context, r *sdk.ElicitRequest) (*sdk.ElicitResult, error) {
			if r.Params.Message == "Where?" {
				return &sdk.ElicitResult{Action: "accept", Content: map[string]any{"answer": "武汉"}}, nil
			}
			return &sdk.ElicitResult{Action: <-actions}, nil
		},
	})
	actions <- "cancel"
	dismissed := callAgent(newCallParams("Cancel 17.", ""))
	if dismissed.Status != "paused" || deleted.Load() != 0 {
		t.Fatalf("got %+v", dismissed)
	}
	actions <- "accept"
	if actual := callAgent(newCallParams("", dismissed.Session)); actual.Status != "done" || deleted.Load() != 1 {
		t.Errorf("got %+v", actual)
	}
	if actual := callAgent(newCallParams("And now?", dismissed.Session)); actual.Answer != "武汉" {
		t.Errorf("got %+v", actual)
	}
	if actual := callAgent(newCallParams("Hello.", "nowhere")); !strings.Contains(actual.text, "no session") {
		t.Errorf("got %+v", actual)
	}
}

func TestApprovalFormShowsDiff(t *testing.T) {
	agent, messages := newShopAgent(new(atomic.Int32)), make(chan string, 1)
	agent.Tools[0].Preview = func(context.Context, json.RawMessage) string { return "-old\n+new\u202e\n" }
	serveAgent(t, agent, mcp.ServeOptions{}, &sdk.ClientOptions{
		ElicitationHandler: func(_ context.Context, r *sdk.ElicitRequest) (*sdk.ElicitResult, error) {
			messages <- r.Params.Message
			return &sdk.ElicitResult{Action: "accept"}, nil
		},
	})(newCallParams("Cancel 17.", ""))
	if message := <-messages; !strings.HasSuffix(message, "\n-old\n+new\\u202e") {
		t.Errorf("got %q", message)
	}
}
