package mcp_test

import (
	"context"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/errand/errand/tools/mcp"
)

func TestToolCountLimit(t *testing.T) {
	const baseToolCount = 4
	httpServer, _ := startHTTPServer(t, newNonconformingServer(5001-baseToolCount))
	_, err := mcp.Connect(t.Context(), mcp.Config{URL: httpServer.URL, Headers: map[string]string{"Authorization": "Bearer token"}})
	if err == nil || !strings.Contains(err.Error(), "limit of 5000") {
		t.Errorf("got %v", err)
	}
}

func TestInputRoundLimit(t *testing.T) {
	for roundCount, expected := range map[int]string{10: "done", 1000: "more than 10 times"} {
		server := sdk.NewServer(&sdk.Implementation{Name: "bistro"}, nil)
		server.AddTool(&sdk.Tool{Name: "book", InputSchema: json.RawMessage(`{"type":"object"}`)}, func(_ context.Context, r *sdk.CallToolRequest) (*sdk.CallToolResult, error) {
			if len(r.Params.RequestState) < roundCount {
				return &sdk.CallToolResult{InputRequests: sdk.InputRequestMap{"form": bookingForm}, RequestState: r.Params.RequestState + "x"}, nil
			}
			return &sdk.CallToolResult{Content: []sdk.Content{&sdk.TextContent{Text: "done"}}}, nil
		})
		httpServer := httptest.NewServer(sdk.NewStreamableHTTPHandler(func(*http.Request) *sdk.Server { return server }, &sdk.StreamableHTTPOptions{Stateless: true}))
		t.Cleanup(httpServer.Close)
		assertOutput(t, callTool(t, connectClient(t, mcp.Config{URL: httpServer.URL}), "book", `{}`), roundCount > 10, expected)
	}
}
