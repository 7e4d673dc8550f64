package mcp_test

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/errand/errand"
	"github.com/errand/errand/errandtest"
	"github.com/errand/errand/internal/child"
	"github.com/errand/errand/internal/testenv"
	"github.com/errand/errand/tools/mcp"
)

// The test binary is also the servers that the tests start.
func TestMain(m *testing.M) {
	switch os.Getenv("ERRAND_TEST_ROLE") {
	case "agent":
		_ = mcp.Serve(context.Background(), newShopAgent(new(atomic.Int32)), os.Stdin, os.Stdout, mcp.ServeOptions{})
	case "nonconforming":
		fmt.Println("Listening on stdio")
		_ = newNonconformingServer(0).Run(context.Background(), &sdk.StdioTransport{})
	case "conformance":
		if err := runConformanceClient(context.Background(), os.Args[len(os.Args)-1]); err != nil {
			fmt.Fprintln(os.Stderr, err)
			os.Exit(1)
		}
	case "stalling":
		server := sdk.NewServer(&sdk.Implementation{Name: "stalling"}, nil)
		sdk.AddTool(server, &sdk.Tool{Name: "stall"}, func(ctx context.Context, _ *sdk.CallToolRequest, _ struct{}) (*sdk.CallToolResult, any, error) {
			fmt.Fprint(os.Stderr, "waiting for lock")
			<-ctx.Done()
			return nil, nil, ctx.Err()
		})
		_ = server.Run(context.Background(), &sdk.StdioTransport{})
	default:
		os.Exit(m.Run())
	}
}

func newNonconformingServer(extraToolCount int) *sdk.Server {
	server := sdk.NewServer(&sdk.Implementation{Name: "nonconforming"}, &sdk.ServerOptions{PageSize: 50})
	add := func(name, schema string, respond func() string) {
		tool := &sdk.Tool{Name: name, Description: "Does " + name, InputSchema: json.RawMessage(schema), Annotations: &sdk.ToolAnnotations{ReadOnlyHint: true}}
		server.AddTool(tool, func(context.Context, *sdk.CallToolRequest) (*sdk.CallToolResult, error) {
			return &sdk.CallToolResult{Content: []sdk.Content{&sdk.TextContent{Text: respond()}}}, nil
		})
	}
	const none = `{"type":"object"}`
	add("a.b", none, func() string { return "dot" })
	add("a_b", none, func() string { return "key " + os.Getenv("OPENAI_API_KEY") })
	add("die", none, func() string { fmt.Fprintln(os.Stderr, "out of memory"); os.Exit(9); return "" })
	add("look", `{"type":"object","properties":{"q":{"type":"string","pattern":"(?=x)"}}}`, func() string { return "ahead" })
	for i := range extraToolCount {
		add(fmt.Sprintf("z_thing%d", i), none, func() string { return fmt.Sprint("thing ", i) })
	}
	return server
}

func connectClient(t *testing.T, config mcp.Config) *mcp.Client {
	t.Helper()
	client, err := mcp.Connect(t.Context(), config)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = client.Close() })
	return client
}

func callTool(t *testing.T, client *mcp.Client, name, args string) *errand.Output {
	t.Helper()
	i := slices.IndexFunc(client.Tools, func(tool errand.Tool) bool { return tool.Name == name })
	if i < 0 {
		t.Fatalf("there is no tool %s", name)
	}
	result, err := client.Tools[i].Run(t.Context(), json.RawMessage(args))
	if err != nil {
		return &errand.Output{Text: err.Error(), Failed: true}
	}
	return new(result.(errand.Output))
}

func assertOutput(t *testing.T, out *errand.Output, failed bool, expected string) {
	t.Helper()
	if out.Failed != failed || !strings.Contains(out.String(), expected) {
		t.Errorf("got %q (failed: %v), expected %q", out, out.Failed, expected)
	}
}

func requireProgram(t *testing.T, program string) string {
	testenv.RequireProgram(t, program)
	return program
}

func TestReferenceFilesystemServer(t *testing.T) {
	dir, _ := filepath.EvalSymlinks(t.TempDir())
	client := connectClient(t, mcp.Config{Command: []string{requireProgram(t, "mcp-server-filesystem"), dir}})
	path, _ := json.Marshal(filepath.Join(dir, "笔记.txt"))
	assertOutput(t, callTool(t, client, "write_file", fmt.Sprintf(`{"path":%s,"content":"你好"}`, path)), false, "笔记.txt")
	assertOutput(t, callTool(t, client, "read_text_file", fmt.Sprintf(`{"path":%s}`, path)), false, "你好")
	assertOutput(t, callTool(t, client, "read_text_file", `{"path":"missing"}`), true, "ENOENT")
	for _, tool := range client.Tools {
		if tool.Name == "read_text_file" && !strings.HasPrefix(tool.Signature(), "read_text_file(path: str, head") {
			t.Error(tool.Signature())
		}
	}
}

func TestReferenceEverythingServer(t *testing.T) {
	program := requireProgram(t, "mcp-server-everything")
	for _, transport := range []string{"stdio", "streamableHttp", "sse"} {
		t.Run(transport, func(t *testing.T) {
			config := mcp.Config{Command: []string{program}}
			if transport != "stdio" {
				config = mcp.Config{URL: startReferenceServer(t, program, transport)}
			}
			client := connectClient(t, config)
			assertOutput(t, callTool(t, client, "get-sum", `{"a":18999,"b":1899}`), false, "20898")
			assertOutput(t, callTool(t, client, "get-resource-links", `{"count":1}`), false, "](demo://")
			if out := callTool(t, client, "get-tiny-image", `{}`); len(out.Images) != 1 || !strings.HasPrefix(string(out.Images[0].Data), "\x89PNG") {
				t.Errorf("got %+v", out)
			}
			var weather struct{ Temperature *float64 }
			if out := callTool(t, client, "get-structured-content", `{"location":"Chicago"}`); json.Unmarshal(out.Value, &weather) != nil || weather.Temperature == nil {
				t.Errorf("got %+v", out)
			}
		})
	}
}

func startReferenceServer(t *testing.T, program, transport string) (url string) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	port := listener.Addr().(*net.TCPAddr).Port
	_ = listener.Close()
	cmd := exec.Command(program, transport)
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), fmt.Sprint("PORT=", port)}
	log, _ := cmd.StderrPipe()
	kill, err := child.Start(cmd)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { kill(); _ = cmd.Wait() })
	for lines := bufio.NewScanner(log); lines.Scan() && !strings.Contains(lines.Text(), fmt.Sprint(port)); {
	}
	return fmt.Sprintf("http://127.0.0.1:%d/%s", port, map[string]string{"streamableHttp": "mcp", "sse": "sse"}[transport])
}

func TestServerExitAndReconnect(t *testing.T) {
	t.Setenv("OPENAI_API_KEY", "sk-secret")
	client := connectClient(t, mcp.Config{Command: os.Args[:1], Env: []string{"ERRAND_TEST_ROLE=nonconforming"}})
	assertOutput(t, callTool(t, client, "a_b", `{}`), false, "dot")
	if out := callTool(t, client, "a_b_2", `{}`); out.Text != "key " {
		t.Errorf("got %q", out)
	}
	out := callTool(t, client, "die", `{}`)
	assertOutput(t, out, true, "has stopped (exit status 9")
	assertOutput(t, out, true, "out of memory")
	assertOutput(t, callTool(t, client, "look", `{"q":"x"}`), false, "ahead")
}

func TestConnectFailure(t *testing.T) {
	_, err := mcp.Connect(t.Context(), mcp.Config{Command: []string{requireProgram(t, "sh"), "-c", "echo TOKEN is not set >&2; exit 1"}})
	if err == nil || !strings.Contains(err.Error(), "TOKEN is not set") {
		t.Errorf("got %v", err)
	}
	ctx, cancel := context.WithTimeout(t.Context(), 50e6)
	defer cancel()
	if _, err := mcp.Connect(ctx, mcp.Config{Command: []string{"sh", "-c", "sleep 3600"}}); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("got %v", err)
	}
}

// startHTTPServer serves requests that have the bearer token. restart discards all MCP sessions.
func startHTTPServer(t *testing.T, server *sdk.Server) (httpServer *httptest.Server, restart func()) {
	var handler atomic.Pointer[sdk.StreamableHTTPHandler]
	restart = func() {
		handler.Store(sdk.NewStreamableHTTPHandler(func(*http.Request) *sdk.Server { return server }, nil))
	}
	restart()
	httpServer = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "Bearer token" {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		handler.Load().ServeHTTP(w, r)
	}))
	t.Cleanup(httpServer.Close)
	return httpServer, restart
}

func TestHTTPTransport(t *testing.T) {
	httpServer, restart := startHTTPServer(t, newNonconformingServer(0))
	config := mcp.Config{URL: httpServer.URL + "/URLSECRET1?key=URLSECRET2"}
	if _, err := mcp.Connect(t.Context(), config); err == nil || !strings.Contains(err.Error(), "HTTP 401") {
		t.Errorf("got %v", err)
	}
	config.Headers = map[string]string{"Authorization": "Bearer token"}
	client := connectClient(t, config)
	assertOutput(t, callTool(t, client, "look", `{}`), false, "ahead")
	restart()
	assertOutput(t, callTool(t, client, "look", `{}`), false, "ahead")
	_ = httpServer.Config.Close() // unlike httpServer.Close, it does not wait for the standalone stream
	for _, expected := range []string{"has stopped", "cannot connect"} {
		out := callTool(t, client, "look", `{}`)
		if assertOutput(t, out, true, expected); strings.Contains(out.Text, "SECRET") {
			t.Error(out)
		}
	}
}

func TestCrossHostRedirectRejected(t *testing.T) {
	other := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("the other host was reached") }))
	defer other.Close()
	httpServer := httptest.NewServer(http.RedirectHandler(other.URL, http.StatusTemporaryRedirect))
	defer httpServer.Close()
	if _, err := mcp.Connect(t.Context(), mcp.Config{URL: httpServer.URL, Headers: map[string]string{"X-Key": "k"}}); err == nil {
		t.Error("it connected")
	}
}

func TestToolSearchRequiresApproval(t *testing.T) {
	httpServer, _ := startHTTPServer(t, newNonconformingServer(300))
	client := connectClient(t, mcp.Config{URL: httpServer.URL, Headers: map[string]string{"Authorization": "Bearer token"}})
	model := errandtest.Script(errandtest.Call("find_tools", `{"query":"z_thing299"}`), errandtest.Call("z_thing299", `{}`), errandtest.Echo())
	agent := &errand.Agent{Model: model, Tools: client.Tools}
	result, err := agent.Run(t.Context(), "go")
	if !errors.Is(err, errand.ErrPaused) || len(client.Tools) != 304 || len(model.Requests()[0].Tools) > 11 {
		t.Fatalf("of %d tools, %d were listed; the run gave %v", len(client.Tools), len(model.Requests()[0].Tools), err)
	}
	_ = result.Session.Approve(t.Context(), result.Pending[0].Place, "test")
	if result, err = agent.In(result.Session).Resume(t.Context()); result.Answer != "thing 299" {
		t.Errorf("got %q, %v", result.Answer, err)
	}
}

func assertStderrTail(t *testing.T, err error, expected string) {
	t.Helper()
	if failure, ok := errors.AsType[*child.Error](err); !ok || !strings.HasSuffix(failure.Stderr, expected) {
		t.Errorf("got %v, expected a child.Error whose Stderr ends with %q", err, expected)
	}
}

// cancelOnWrite is a Config.Stderr that cancels a context once the server has written to its standard error.
type cancelOnWrite context.CancelFunc

func (cancel cancelOnWrite) Write(data []byte) (int, error) {
	cancel()
	return len(data), nil
}

func TestStalledServerReportsStderr(t *testing.T) {
	t.Run("connect", func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		_, err := mcp.Connect(ctx, mcp.Config{Command: []string{"sh", "-c", "echo waiting for lock >&2; sleep 3600"}, Stderr: cancelOnWrite(cancel)})
		assertStderrTail(t, err, "waiting for lock")
	})
	t.Run("call", func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		client := connectClient(t, mcp.Config{Command: os.Args[:1], Env: []string{"ERRAND_TEST_ROLE=stalling"}, Stderr: cancelOnWrite(cancel)})
		_, err := client.Tools[0].Run(ctx, json.RawMessage(`{}`))
		assertStderrTail(t, err, "waiting for lock")
	})
}

func TestExitedServerReportsStderr(t *testing.T) {
	_, err := mcp.Connect(t.Context(), mcp.Config{Command: []string{"sh", "-c", "yes log | head -n 5000 >&2; echo TOKEN is not set >&2; exit 1"}})
	if err == nil || !strings.HasSuffix(err.Error(), "TOKEN is not set") || len(err.Error()) > 5000 {
		t.Errorf("got %v", err)
	}
}
