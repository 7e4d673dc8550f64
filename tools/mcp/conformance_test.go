package mcp_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/errand/errand"
	"github.com/errand/errand/errandtest"
	"github.com/errand/errand/tools/mcp"
)

type conformanceCall struct {
	Name      string
	Arguments map[string]any
}

// listConformanceCalls returns the calls that the scenario prescribes, or else one of each tool with its required arguments.
func listConformanceCalls(tools []errand.Tool) (calls []conformanceCall) {
	var scenario struct{ ToolCalls []conformanceCall }
	if json.Unmarshal([]byte(os.Getenv("MCP_CONFORMANCE_CONTEXT")), &scenario) == nil && scenario.ToolCalls != nil {
		return scenario.ToolCalls
	}
	for _, tool := range tools {
		arguments := map[string]any{}
		for _, param := range tool.Parameters.Params() {
			if param.Required {
				arguments[param.Name] = "1"
			}
		}
		calls = append(calls, conformanceCall{tool.Name, arguments})
	}
	return calls
}

// TestConformance runs the official suite's client scenarios for authorization and elicitation, with runConformanceClient as the client.
func TestConformance(t *testing.T) {
	program := requireProgram(t, "conformance")
	executable, err := filepath.Abs(os.Args[0])
	if err != nil {
		t.Fatal(err)
	}
	for _, selection := range []string{
		"--suite=auth", "--suite=draft", "--suite=backcompat", "--scenario=elicitation-sep1034-client-defaults",
	} {
		t.Run(selection, func(t *testing.T) {
			t.Parallel()
			cmd := exec.CommandContext(t.Context(), program, "client", "--command", executable, "--timeout", "180000", selection)
			cmd.Dir = t.TempDir()
			cmd.Env = append(os.Environ(), "ERRAND_TEST_ROLE=conformance", "TMPDIR="+cmd.Dir)
			if output, err := cmd.CombinedOutput(); err != nil {
				t.Errorf("%v\n%s", err, output)
			}
		})
	}
}

// followRedirects stands for a browser whose user consents at once.
func followRedirects(authorizationURL string) error {
	response, err := http.Get(authorizationURL)
	if err != nil {
		return err
	}
	return response.Body.Close()
}

// runConformanceClient calls each tool in an agent's run. Like a user, it signs in when an error says so, and tries again.
func runConformanceClient(ctx context.Context, serverURL string) (err error) {
	var registration struct {
		ID     string `json:"client_id"`
		Secret string `json:"client_secret"`
	}
	_ = json.Unmarshal([]byte(os.Getenv("MCP_CONFORMANCE_CONTEXT")), &registration) // most scenarios have no context
	if os.Getenv("MCP_CONFORMANCE_SCENARIO") == "auth/basic-cimd" {
		registration.ID = "https://conformance-test.local/client-metadata.json" // an identifier; nothing fetches it
	}
	login := mcp.LoginConfig{URL: serverURL, OpenBrowser: followRedirects, ClientID: registration.ID, ClientSecret: registration.Secret}
	if login.TokenDir, err = os.MkdirTemp("", "tokens"); err != nil {
		return err
	}
	for loginCount := 0; ; loginCount++ {
		err := callEachTool(ctx, mcp.Config{URL: serverURL, TokenDir: login.TokenDir, Level: errand.Read})
		if rejection, ok := errors.AsType[*mcp.AuthError](err); !ok || !rejection.NeedsLogin || loginCount == 3 {
			return err
		}
		if err := mcp.Login(ctx, login); err != nil {
			return err
		}
	}
}

func callEachTool(ctx context.Context, config mcp.Config) error {
	client, err := mcp.Connect(ctx, config)
	if err != nil {
		return err
	}
	defer client.Close()
	var callErr error
	agent := &errand.Agent{
		Tools: client.Tools,
		Approver: func(_ context.Context, request errand.Approval) (errand.Decision, error) {
			if strings.Contains(request.Reason, `"-"`) {
				return errand.Decision{Approved: true, Text: "-"}, nil
			}
			return errand.Decision{Approved: true, Text: "yes"}, nil
		},
		Middleware: []errand.Middleware{func(_ *errand.Tool, next errand.Handler) errand.Handler {
			return func(ctx context.Context, args json.RawMessage) (any, error) {
				result, err := next(ctx, args)
				callErr = errors.Join(callErr, err)
				return result, err
			}
		}},
	}
	for _, call := range listConformanceCalls(client.Tools) {
		agent.Model = errandtest.Script(errandtest.Call(call.Name, call.Arguments), errandtest.Echo())
		if _, err := agent.Run(ctx, "Call the tool."); err != nil {
			return fmt.Errorf("%s: %w", call.Name, err)
		}
	}
	return callErr
}
