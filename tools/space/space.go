// Package space makes tools of Hugging Face Spaces, and of any other Gradio app.
package space

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net/http/cookiejar"
	"net/url"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/errand/errand"
	"github.com/errand/errand/internal/fetch"
	"github.com/errand/errand/internal/workspacefs"
)

// Options set up a Space's tools. The zero value is ready for use.
type Options struct {
	// Workspace holds the files that may be uploaded, and gets those that come back. Nil means each session's private directory.
	Workspace workspacefs.Workspace
	// AllowHosts are private hosts, besides the app's own, from which its files may be downloaded.
	AllowHosts []string
	// Getenv gives HF_TOKEN and HF_ENDPOINT. Nil means os.Getenv.
	Getenv func(name string) string
	// Notice, if set, receives messages for the user, such as that a Space is waking.
	Notice func(text string)
}

const (
	describeTimeout = time.Minute
	callTimeout     = 10 * time.Minute
)

// IsRef reports whether a tool's name has the form that [Open] takes.
func IsRef(name string) bool {
	_, err := parseRef(name)
	return err == nil
}

// Open returns a tool for the main endpoint of an app, which is named as owner/name or by its URL.
// After a # the ref may list endpoints, with commas between them, and then there is a tool for each.
// It wakes a Space that sleeps.
func Open(ctx context.Context, ref string, options Options) ([]errand.Tool, error) {
	r, err := parseRef(ref)
	if err != nil {
		return nil, err
	}
	if options.Getenv == nil {
		options.Getenv = os.Getenv
	}
	if options.Notice == nil {
		options.Notice = func(string) {}
	}
	a := &app{ref: r, Options: options}
	tools, err := a.open(ctx)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", r, err)
	}
	return tools, nil
}

// A ref has either the id of a Space or the address of an app.
type ref struct {
	id        string
	baseURL   *url.URL
	endpoints []string
}

func parseRef(text string) (ref, error) {
	where, endpoints, _ := strings.Cut(strings.TrimSpace(text), "#")
	r := ref{endpoints: strings.FieldsFunc(endpoints, func(r rune) bool { return r == ',' })}
	if u, err := url.Parse(where); err == nil && (u.Scheme == "http" || u.Scheme == "https") && u.Host != "" {
		page, isSpace := strings.CutPrefix(u.Path, "/spaces/")
		if !isSpace || u.Host != "huggingface.co" && u.Host != "hf.co" {
			u.RawQuery = ""
			r.baseURL = u
			return r, nil
		}
		parts := strings.Split(page, "/")
		where = strings.Join(parts[:min(len(parts), 2)], "/")
	}
	if !regexp.MustCompile(`^\w[\w.-]*/\w[\w.-]*$`).MatchString(where) {
		return r, fmt.Errorf("%q is neither a Space's owner/name nor the URL of a Gradio app", text)
	}
	r.id = where
	return r, nil
}

func (r ref) String() string {
	if r.id != "" {
		return "Space " + r.id
	}
	return "Gradio app at " + r.baseURL.Host + strings.TrimRight(r.baseURL.Path, "/")
}

func (a *app) open(ctx context.Context) ([]errand.Tool, error) {
	if a.ref.id != "" {
		var err error
		if a.ref.baseURL, err = a.wake(ctx); err != nil {
			return nil, err
		}
	}
	if err := a.connect(); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, describeTimeout)
	defer cancel()
	endpoints, err := a.describe(ctx)
	if err != nil {
		return nil, err
	}
	names := strings.Join(slices.Sorted(maps.Keys(endpoints)), ", ")
	if len(a.ref.endpoints) == 0 {
		main := slices.MinFunc(slices.Collect(maps.Values(endpoints)), compareEndpointRank)
		if len(endpoints) > 1 {
			a.Notice(fmt.Sprintf("%s: using its endpoint %s. For another, add #NAME; it has: %s.", a.ref, main.name, names))
		}
		tool, err := main.buildTool(a.toolName())
		return []errand.Tool{tool}, err
	}
	var tools []errand.Tool
	for _, name := range a.ref.endpoints {
		e := endpoints[strings.Trim(name, "/ ")]
		if e == nil {
			return nil, fmt.Errorf("no endpoint %q; the endpoints are: %s", name, names)
		}
		tool, err := e.buildTool(a.toolName() + "_" + toIdentifier(e.name))
		if err != nil {
			return nil, err
		}
		tools = append(tools, tool)
	}
	return tools, nil
}

// compareEndpointRank orders endpoints as the app does, but puts last those that only update its UI, such as a button that clears a box.
func compareEndpointRank(a, b *endpoint) int {
	rank := func(e *endpoint) int {
		switch {
		case e.name == "predict":
			return 0
		case len(e.Parameters) == 0 || len(e.Returns) == 0:
			return 3
		case strings.HasPrefix(e.name, "lambda") || strings.HasPrefix(e.name, "_") || strings.HasPrefix(e.name, "load_example"):
			return 2
		}
		return 1
	}
	return cmp.Or(rank(a)-rank(b), *a.ID-*b.ID)
}

func (a *app) toolName() string {
	name := toIdentifier(path.Base(cmp.Or(a.ref.id, a.ref.baseURL.Path)))
	if subdomain, ok := strings.CutSuffix(a.ref.baseURL.Hostname(), spaceDomain); ok && name == "" {
		name = toIdentifier(subdomain)
	}
	return cmp.Or(name, toIdentifier(a.config.Title), "gradio")
}

func toIdentifier(text string) string {
	name := strings.Map(func(r rune) rune {
		if 'a' <= r && r <= 'z' || '0' <= r && r <= '9' {
			return r
		}
		return '_'
	}, strings.ToLower(text))
	if strings.Trim(name, "_") == "" {
		return ""
	}
	return name
}

// connect makes the client for the app and for the addresses that it returns.
func (a *app) connect() (err error) {
	if a.client, err = fetch.Public(append([]string{fetch.Origin(a.ref.baseURL)}, a.AllowHosts...)); err != nil {
		return err
	}
	a.client.Transport = tokenTransport{a.client.Transport, a.token(), a.ref.baseURL.Host}
	a.client.Jar, err = cookiejar.New(nil) // a cookie keeps the requests of a call on one replica
	return err
}
