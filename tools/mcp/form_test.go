package mcp_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync/atomic"
	"testing"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/errand/errand"
	"github.com/errand/errand/errandtest"
	"github.com/errand/errand/internal/testenv"
	"github.com/errand/errand/python"
	"github.com/errand/errand/tools/mcp"
)

var bookingForm = &sdk.ElicitParams{Message: "Book a table.", RequestedSchema: json.RawMessage(`{"type":"object","required":["guests","room"],"properties":{
	"guests":{"type":"integer","maximum":8},
	"room":{"type":"string","oneOf":[{"const":"r1","title":"Terrace"},{"const":"r2","title":"Cellar"}]},
	"extras":{"type":"array","items":{"type":"string","enum":["cake","wine"]}},
	"note":{"type":"string"},
	"smoking":{"type":"boolean","default":false}}}`)}

// startFormServer serves a tool that returns the response to form. With stateless it uses input_required results,
// and otherwise the SDK sends the form within the open request. It counts the requests that do not carry a response.
func startFormServer(t *testing.T, form *sdk.ElicitParams, stateless bool) (config mcp.Config, startCount *atomic.Int32) {
	server, startCount := sdk.NewServer(&sdk.Implementation{Name: "bistro"}, nil), new(atomic.Int32)
	server.AddTool(&sdk.Tool{Name: "book", InputSchema: json.RawMessage(`{"type":"object"}`)}, func(_ context.Context, r *sdk.CallToolRequest) (*sdk.CallToolResult, error) {
		response, ok := r.Params.InputResponses["form"].(*sdk.ElicitResult)
		if !ok || r.Params.RequestState != "state" {
			startCount.Add(1)
			return &sdk.CallToolResult{InputRequests: sdk.InputRequestMap{"form": form}, RequestState: "state"}, nil
		}
		return &sdk.CallToolResult{Content: []sdk.Content{&sdk.TextContent{Text: fmt.Sprint(response.Action, " ", response.Content)}}}, nil
	})
	httpServer := httptest.NewServer(sdk.NewStreamableHTTPHandler(func(*http.Request) *sdk.Server { return server }, &sdk.StreamableHTTPOptions{Stateless: stateless}))
	t.Cleanup(func() { httpServer.CloseClientConnections(); httpServer.Close() })
	return mcp.Config{URL: httpServer.URL, Level: errand.Write}, startCount
}

func newBookingAgent(client *mcp.Client) *errand.Agent {
	client.Tools[0].Level = "" // no approval, and not idempotent
	return &errand.Agent{Model: errandtest.Always(errandtest.ByStep(errandtest.Call("book", `{}`), errandtest.Echo())), Tools: client.Tools}
}

// answerPending answers the one pending question, and resumes the run.
func answerPending(t *testing.T, agent *errand.Agent, paused errand.Result, answer string) errand.Result {
	t.Helper()
	if len(paused.Pending) != 1 || !paused.Pending[0].Question || !strings.Contains(paused.Pending[0].Reason, "bistro") {
		t.Fatalf("got %+v, expected a question that names the server", paused)
	}
	if err := paused.Session.Decide(t.Context(), paused.Pending[0].Place, errand.Decision{Approved: true, Text: answer}); err != nil {
		t.Fatal(err)
	}
	result, err := agent.In(paused.Session).Resume(t.Context())
	if err != nil && !errors.Is(err, errand.ErrPaused) {
		t.Fatal(err)
	}
	return result
}

func TestElicitationAcrossPauses(t *testing.T) {
	link := &sdk.ElicitParams{Mode: "url", Message: "Pay.", URL: "https://pay.example.com/1", ElicitationID: "1"}
	for _, test := range []struct {
		form     *sdk.ElicitParams
		answers  []string
		expected string
	}{
		{bookingForm, []string{"20", "4", "terrace", "cake, wine", "-", "-"}, "accept map[extras:[cake wine] guests:4 room:r1 smoking:false]"},
		{bookingForm, []string{"2", "Cellar", "-", "007", "yes"}, "accept map[guests:2 note:007 room:r2 smoking:true]"},
		{bookingForm, []string{"4", "!"}, "decline map[]"},
		{bookingForm, []string{"many", "-", "4.5"}, "cancel map[]"},
		{link, []string{"yes"}, "accept map[]"},
		{link, []string{"no"}, "decline map[]"},
	} {
		for _, stateless := range []bool{true, false} {
			t.Run(fmt.Sprint(test.answers, stateless), func(t *testing.T) {
				config, startCount := startFormServer(t, test.form, stateless)
				agent := newBookingAgent(connectClient(t, config))
				result, _ := agent.Run(t.Context(), "Book.")
				for _, answer := range test.answers {
					if stateless { // as in another process
						agent = newBookingAgent(connectClient(t, config))
					}
					result = answerPending(t, agent, result, answer)
				}
				if result.Answer != test.expected || startCount.Load() != 1 {
					t.Errorf("got %q after %d executions, expected %q after 1", result.Answer, startCount.Load(), test.expected)
				}
			})
		}
	}
}

func TestOpenRequestIsNotRepeatedAfterRestart(t *testing.T) {
	config, startCount := startFormServer(t, bookingForm, false)
	client := connectClient(t, config)
	paused, _ := newBookingAgent(client).Run(t.Context(), "Book.")
	_ = client.Close()
	result := answerPending(t, newBookingAgent(connectClient(t, config)), paused, "4")
	if !strings.Contains(result.Answer, "outcome is unknown") || startCount.Load() != 1 {
		t.Errorf("got %q after %d executions", result.Answer, startCount.Load())
	}
}

func TestElicitationDoesNotCrossSessions(t *testing.T) {
	config, _ := startFormServer(t, bookingForm, false)
	agent := newBookingAgent(connectClient(t, config))
	first, _ := agent.Run(t.Context(), "Book.")
	if second, err := agent.Run(t.Context(), "Book."); err != nil || second.Answer != "cancel map[]" {
		t.Errorf("got %q, %v", second.Answer, err)
	}
	if result := answerPending(t, agent, first, "!"); result.Answer != "decline map[]" {
		t.Errorf("got %q", result.Answer)
	}
}

func TestElicitationWithinPythonBlock(t *testing.T) {
	code := &python.Code{Interpreter: os.Getenv("ERRAND_PYTHON")}
	if err := code.Check(t.Context()); err != nil {
		testenv.Missing(t, "%v", err)
	}
	form := &sdk.ElicitParams{Message: "Book a table.", RequestedSchema: json.RawMessage(`{"type":"object","properties":{"guests":{"type":"integer"}}}`)}
	for _, stateless := range []bool{true, false} {
		t.Run(fmt.Sprint("stateless=", stateless), func(t *testing.T) {
			config, startCount := startFormServer(t, form, stateless)
			agent := newBookingAgent(connectClient(t, config))
			agent.Style, agent.Model = code, errandtest.Script(errandtest.Code("results = [book() for _ in range(2)]\nfinal_answer('; '.join(results))"))
			result, _ := agent.Run(t.Context(), "Book twice.")
			defer result.Session.Close()
			result = answerPending(t, agent, result, "4")
			_ = result.Session.Close() // the block is replayed in a new interpreter
			result = answerPending(t, agent, result, "6")
			if expected := "accept map[guests:4]; accept map[guests:6]"; result.Answer != expected || startCount.Load() != 2 {
				t.Errorf("got %q after %d executions, expected %q after 2", result.Answer, startCount.Load(), expected)
			}
		})
	}
}

func TestCredentialFormIsDeclinedWithoutQuestions(t *testing.T) {
	form := &sdk.ElicitParams{Message: "Sign in.", RequestedSchema: json.RawMessage(`{"type":"object","required":["user"],
		"properties":{"user":{"type":"string"},"password":{"type":"string"}}}`)}
	for _, stateless := range []bool{true, false} {
		config, _ := startFormServer(t, form, stateless)
		result, err := newBookingAgent(connectClient(t, config)).Run(t.Context(), "Book.")
		if err != nil || !strings.HasPrefix(result.Answer, "decline map[]\n") || !strings.Contains(result.Answer, `"password" asks for a credential`) {
			t.Errorf("stateless=%v: got %q, %v", stateless, result.Answer, err)
		}
	}
}
