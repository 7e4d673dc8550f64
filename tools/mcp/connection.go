package mcp

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"path/filepath"
	"strings"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/errand/errand/internal/child"
	"github.com/errand/errand/internal/redact"
)

// A connection is one server process, or one HTTP session.
type connection struct {
	session       *sdk.ClientSession
	label         string
	isSSE         bool
	cancel        context.CancelFunc
	process       *child.Process   // nil over HTTP
	httpTransport *headerTransport // nil for a process
}

func dial(ctx context.Context, config Config, onElicitation func(context.Context, *sdk.ElicitRequest) (*sdk.ElicitResult, error)) (*connection, error) {
	conn := new(connection)
	transport, err := conn.openTransport(config)
	if err != nil {
		return nil, fmt.Errorf("MCP server: %w", err)
	}
	// A transport's stream is bound to the context passed to Connect, so that context must outlive ctx.
	connCtx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	conn.cancel = cancel
	defer context.AfterFunc(ctx, conn.abort)()
	client := sdk.NewClient(&sdk.Implementation{Name: "errand", Version: "1"}, &sdk.ClientOptions{
		// A server cannot request roots or sampling.
		Capabilities: &sdk.ClientCapabilities{Elicitation: &sdk.ElicitationCapabilities{
			Form: &sdk.FormElicitationCapabilities{}, URL: &sdk.URLElicitationCapabilities{},
		}},
		ElicitationHandler: onElicitation,
		MultiRoundTrip:     &sdk.MultiRoundTripOptions{Disabled: true}, // Client.runCall logs each round, so that it can pause
	})
	if conn.session, err = client.Connect(connCtx, transport, nil); err == nil {
		return conn, nil
	}
	defer conn.abort()
	if ctx.Err() != nil {
		return nil, fmt.Errorf("cannot connect to %s: %w", conn.label, conn.withStderr(context.Cause(ctx)))
	}
	// If server/discover is rejected, the SDK falls back to initialize and returns only the error of that.
	if conn.httpTransport != nil && conn.httpTransport.lastRejection.Load() != nil {
		return nil, fmt.Errorf("cannot connect to %s: %w", conn.label, conn.httpTransport.lastRejection.Load())
	}
	return nil, fmt.Errorf("cannot connect to %s: %s", conn.label, conn.describeFailure(err))
}

func (c *connection) openTransport(config Config) (_ sdk.Transport, err error) {
	if (config.URL == "") == (len(config.Command) == 0) {
		return nil, errors.New("set exactly one of Command and URL")
	}
	if config.URL == "" {
		c.label = "the MCP server " + filepath.Base(config.Command[0]) // its arguments may hold a token
		program := child.Program{Command: config.Command, Dir: config.Dir, Env: config.Env}
		c.process, err = program.Open(`"jsonrpc"`, maxMessageBytes, config.Stderr)
		return &sdk.IOTransport{Reader: c.process, Writer: c.process, MaxLineLength: -1}, err
	}
	endpoint, err := redact.Parse(config.URL)
	if err != nil {
		return nil, err
	}
	c.label, c.httpTransport = "the MCP server at "+endpoint.Host, &headerTransport{endpoint: endpoint, headers: config.Headers}
	if config.TokenDir != "" {
		c.httpTransport.tokens = newTokenFile(config.TokenDir, endpoint)
	}
	client := &http.Client{Transport: c.httpTransport}
	if c.isSSE = strings.HasSuffix(strings.TrimSuffix(endpoint.Path, "/"), "/sse"); c.isSSE {
		return &sdk.SSEClientTransport{Endpoint: endpoint.String(), HTTPClient: client, MaxEventSize: maxMessageBytes}, nil
	}
	client.Transport = standaloneStreamTransport{c.httpTransport}
	return &sdk.StreamableClientTransport{Endpoint: endpoint.String(), HTTPClient: client, MaxEventSize: maxMessageBytes, MaxRetries: 2}, nil
}

// describeFailure returns the cause of a failed connection. It terminates the server process, if there is one.
func (c *connection) describeFailure(err error) string {
	if c.process != nil {
		if isServerError(err) {
			return err.Error()
		}
		return c.process.End().Error()
	}
	return c.redact(err)
}

// withStderr adds the end of the server's standard error to err, if the server is a child process.
func (c *connection) withStderr(err error) error {
	if c.process == nil {
		return err
	}
	return c.process.WithStderr(err)
}

func (c *connection) redact(err error) string {
	if c.httpTransport == nil {
		return err.Error()
	}
	return c.httpTransport.redact(err.Error())
}

func (c *connection) abort() {
	c.cancel()
	if c.process != nil {
		c.process.Kill()
	}
}

func (c *connection) close() {
	if c.process != nil {
		_ = c.process.Close() // first, because the session would wait for pending calls
	}
	_ = c.session.Close() // fails if the server is unreachable
	c.cancel()
}
