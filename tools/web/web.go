// Package web has the tools web_search, wikipedia_search, visit_webpage and download.
package web

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"time"

	"github.com/errand/errand/internal/fetch"
	"github.com/errand/errand/internal/workspacefs"
)

// Config sets up the web tools. Its zero value is ready for use.
type Config struct {
	// AllowHosts are private hosts that visit_webpage and download may reach: names or addresses, with or without a port, or ranges.
	AllowHosts []string
	// Getenv gives SEARXNG_URL, SERPER_API_KEY, BRAVE_API_KEY and TAVILY_API_KEY. Nil means os.Getenv.
	// The proxy variables always come from the process's own environment.
	Getenv func(name string) string
	// SearchClient, if set, makes the requests to search services and Wikipedia. It is never used to visit a page.
	SearchClient *http.Client
	// Workspace is the *workspace.Workspace in which download saves files. Nil means each session's private directory.
	Workspace workspacefs.Workspace
}

// Tools creates the web tools. The tools of one value share connections and search rate limiters.
type Tools struct {
	workspace     *workspacefs.FS
	pageClient    *http.Client
	pageClientErr error
	serviceClient *http.Client
	engines       []*searchEngine
	wikipedia     *searchEngine
}

// withRequestTimeout bounds one request, or the conversion of one page.
func withRequestTimeout(ctx context.Context) (context.Context, context.CancelFunc) {
	const timeout = 30 * time.Second
	return context.WithTimeoutCause(ctx, timeout, fmt.Errorf("timed out after %s", timeout))
}

// New sets up the tools, and makes no request.
func New(config Config) *Tools {
	if config.Getenv == nil {
		config.Getenv = os.Getenv
	}
	t := &Tools{workspace: workspacefs.From(config.Workspace), serviceClient: config.SearchClient, engines: configuredEngines(config.Getenv), wikipedia: newWikipediaEngine()}
	if t.serviceClient == nil {
		t.serviceClient = fetch.Service()
	}
	t.pageClient, t.pageClientErr = fetch.Public(config.AllowHosts)
	return t
}

// Err reports an invalid Config. Visiting a page fails with the same error.
func (t *Tools) Err() error { return t.pageClientErr }
