// Package mcp gives an agent the tools of a Model Context Protocol server, and offers an agent as one.
package mcp

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/errand/errand"
	"github.com/errand/errand/internal/toolname"
)

const (
	startTimeout    = 100 * time.Second // npx may have to download the server
	maxMessageBytes = errand.MaxResultBytes
	maxToolCount    = 5000
)

// A Config identifies a server, by Command or by URL.
type Config struct {
	// Command is the argv of a server that uses the stdio transport. It is executed without a shell.
	Command []string
	Dir     string
	// Env holds NAME=value pairs. The server inherits only PATH, HOME and similar variables from this process.
	Env []string
	// Stderr, if not nil, receives the server's standard error.
	Stderr io.Writer

	// URL is a streamable HTTP endpoint or, if its path ends in /sse, an SSE endpoint. Errors redact it, since it may hold a secret.
	URL     string
	Headers map[string]string
	// TokenDir is the directory in which [Login] stored tokens. They are used unless Headers has Authorization.
	TokenDir string

	// Level applies to every tool. If it is empty, each call requires approval, regardless of the server's annotations.
	Level errand.Level
}

// A Client is a connection to a server. If the server exits, the call fails and the next call reconnects.
type Client struct {
	// Name is the name that the server reports.
	Name string
	// Tools are the tools that the server listed during Connect, with names that every provider accepts.
	Tools []errand.Tool

	config   Config
	requests requestSet
	lock     chan struct{} // guards the fields below; a channel, so that a wait can be cancelled
	conn     *connection
	closed   bool
}

// Connect connects to the server and lists its tools. ctx does not limit the lifetime of the Client.
func Connect(ctx context.Context, config Config) (*Client, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, startTimeout, fmt.Errorf("timed out after %s", startTimeout))
	defer cancel()
	c := &Client{Name: "mcp", config: config, lock: make(chan struct{}, 1)}
	conn, err := c.getConnection(ctx)
	if err != nil {
		return nil, err
	}
	initResult := conn.session.InitializeResult()
	if initResult.ServerInfo != nil {
		c.Name = cmp.Or(initResult.ServerInfo.Name, c.Name)
	}
	if initResult.Capabilities != nil && initResult.Capabilities.Tools == nil {
		return c, nil
	}
	names := toolname.Set{}
	for listed, err := range conn.session.Tools(ctx, nil) {
		if err == nil && len(c.Tools) == maxToolCount {
			err = fmt.Errorf("tool count exceeds the limit of %d; configure the server to offer fewer", maxToolCount)
		}
		if err != nil {
			_ = c.Close()
			if rejection, ok := errors.AsType[*AuthError](err); ok {
				return nil, fmt.Errorf("list the tools of %s: %w", conn.label, rejection)
			}
			return nil, conn.withStderr(fmt.Errorf("list the tools of %s: %s", conn.label, conn.redact(cmp.Or(context.Cause(ctx), err))))
		}
		c.Tools = append(c.Tools, c.newTool(listed, names.Claim(listed.Name)))
	}
	return c, nil
}

func (c *Client) newTool(listed *sdk.Tool, name string) errand.Tool {
	parameters, note := convertInputSchema(listed.InputSchema)
	tool := errand.Tool{
		Name:        name,
		Description: strings.TrimSpace(toolname.Describe(listed.Name, cmp.Or(listed.Description, listed.Title)) + " " + note),
		Parameters:  parameters,
		Level:       cmp.Or(c.config.Level, errand.Write),
		AsksUser:    true,
	}
	if c.config.Level == "" {
		tool.Confirm = "This tool is from an MCP server that was given no level."
	}
	wrapped := false
	tool.Returns, wrapped = convertOutputSchema(listed.OutputSchema)
	tool.Run = func(ctx context.Context, args json.RawMessage) (any, error) {
		call, err := newToolCall(ctx, c.Name)
		if err != nil {
			return nil, err
		}
		var output errand.Output
		result, err := c.runCall(ctx, call, sdk.CallToolParams{Name: listed.Name, Arguments: args})
		if err == nil {
			output, err = convertResult(result, wrapped)
		}
		return call.addDeclineNotice(output, err)
	}
	return tool
}

func (c *Client) callTool(ctx context.Context, params *sdk.CallToolParams) (*sdk.CallToolResult, error) {
	for retried := false; ; retried = true {
		conn, err := c.getConnection(ctx)
		if err != nil {
			return nil, err
		}
		result, err := conn.session.CallTool(ctx, params)
		rejection, isRejected := errors.AsType[*AuthError](err)
		switch {
		case err == nil:
			return result, nil
		case ctx.Err() != nil:
			return nil, conn.withStderr(ctx.Err())
		case errors.Is(err, sdk.ErrSessionMissing) && !retried:
			// The server has not executed the call, and the protocol requires a new session.
			c.dropConnection(conn)
		case isRejected:
			if conn.isSSE { // that transport closes after any failed request
				c.dropConnection(conn)
			}
			return nil, fmt.Errorf("%s did not execute the call: %w", conn.label, rejection)
		case isServerError(err):
			return nil, errors.New(conn.redact(err))
		default:
			c.dropConnection(conn)
			return nil, fmt.Errorf("%s has stopped (%s). The call may or may not have taken effect. "+
				"The next call connects again, without the server's earlier state", conn.label, conn.describeFailure(err))
		}
	}
}

// isServerError reports whether err is a JSON-RPC error from the server. The SDK uses -32004 and -32005 for transport errors.
func isServerError(err error) bool {
	answer, ok := errors.AsType[*jsonrpc.Error](err)
	return ok && answer.Code != -32004 && answer.Code != -32005
}

func (c *Client) getConnection(ctx context.Context) (_ *connection, err error) {
	select {
	case c.lock <- struct{}{}:
		defer func() { <-c.lock }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if c.closed {
		return nil, errors.New("the connection to the MCP server is closed")
	}
	if c.conn == nil {
		c.conn, err = dial(ctx, c.config, c.requests.routeElicitation)
	}
	return c.conn, err
}

func (c *Client) dropConnection(conn *connection) {
	c.lock <- struct{}{}
	if c.conn == conn {
		c.conn = nil
	}
	<-c.lock
	conn.close()
}

// Close closes the connection. It kills the process tree of a server that Connect started.
func (c *Client) Close() error {
	c.requests.cancelAll()
	c.lock <- struct{}{}
	conn := c.conn
	c.conn, c.closed = nil, true
	<-c.lock
	if conn != nil {
		conn.close()
	}
	return nil
}
