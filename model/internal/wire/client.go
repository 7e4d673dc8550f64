// Package wire does what every model protocol needs: it encodes a conversation once, posts it,
// reads the stream, tries again, and adapts to what a server refuses.
package wire

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/errand/errand"
	"github.com/errand/errand/model/provider"
)

// A Protocol describes one API.
type Protocol struct {
	Name       string // marks what is kept in Message.Opaque
	Provider   string // begins the default of Config.Name
	Base, Path string
	Headers    map[string]string
	KeyHeader  string // empty for a bearer token
	List       string // the body's field that holds the conversation

	OwnIDs       bool // the model's own call ids go back as they are, however odd
	AnyToolNames bool
	// MaxLargeImages, if not zero, is the number of images in a request above which all must fit reducedImageLimits.
	MaxLargeImages int
	Quirks         Quirks // known from the start
	Rules          []Rule

	// Head gives the body's other fields, and the items that open the list.
	Head    func(system string, tools []errand.ToolSpec, q Quirks) (Object, []any)
	Turn    func(t *Turn, q Quirks) []any
	Decoder func(b *Builder) Decoder
	// AnswerFormat returns the body's fields that enforce a schema on the reply. It is nil for a server that has none.
	AnswerFormat func(schema Raw) Object
	// RequiresAllProperties is set if that schema cannot have optional properties.
	RequiresAllProperties bool
}

// A Decoder reads one reply into a Builder.
type Decoder interface {
	// Event takes one event of a stream, or a whole reply. It must not keep data.
	Event(data []byte) error
	// End adds what had to wait for the end of the stream.
	End()
}

// A Client is an errand.Model that speaks one Protocol.
type Client struct {
	protocol Protocol
	config   provider.Config
	name     string
	base     *url.URL
	chat     *url.URL
	header   http.Header
	http     *http.Client

	quirks        atomic.Uint32
	everConnected atomic.Bool // the server has been reached before
	readers       sync.Pool
}

// New checks the configuration. It sends nothing.
func New(cfg provider.Config, p Protocol) (*Client, error) {
	cfg.APIKey = strings.TrimSpace(cfg.APIKey)
	cfg.Timeout = cmp.Or(cfg.Timeout, 10*time.Minute)
	cfg.Tries = cmp.Or(cfg.Tries, 5)
	c := &Client{protocol: p, config: cfg, name: cmp.Or(cfg.Name, p.Provider+"/"+cfg.Model)}
	if err := c.configure(); err != nil {
		return nil, fmt.Errorf("%s: %w", c.name, err)
	}
	c.quirks.Store(uint32(p.Quirks))
	c.http = newHTTPClient(cfg.HTTPClient)
	return c, nil
}

func (c *Client) configure() (err error) {
	cfg, p := &c.config, &c.protocol
	if cfg.Model == "" {
		return errors.New("the model's name is missing")
	}
	if cfg.Timeout < 0 || cfg.Tries < 0 || cfg.MaxOutputTokens < 0 || cfg.ContextWindow < 0 {
		return errors.New("the timeout, tries, output limit and context window cannot be negative")
	}
	if _, set := cfg.ExtraBody[p.List]; set {
		return fmt.Errorf("an extra body field cannot replace %q, which holds the conversation", p.List)
	}
	if _, _, err = c.encodeHead(&errand.Request{}, nil, p.Quirks); err != nil {
		return fmt.Errorf("encode settings as JSON: %w", err)
	}
	c.base, err = url.Parse(cmp.Or(strings.TrimSpace(cfg.APIBase), p.Base))
	if err != nil || c.base.Host == "" || (c.base.Scheme != "http" && c.base.Scheme != "https") {
		// The address is not repeated: it may be a key that was pasted in the wrong place.
		return errors.New("the API address must be a URL that starts with http:// or https://")
	}
	c.chat = c.resolveURL(p.Path)
	c.header, err = buildHeaders(cfg, p)
	return err
}

// Name is "provider/name", the Author of the model's replies.
func (c *Client) Name() string { return c.name }

// Close drops the idle connections, unless the HTTP client is the caller's.
func (c *Client) Close() error {
	if c.config.HTTPClient == nil {
		c.http.CloseIdleConnections()
	}
	return nil
}

// Generate implements errand.Model. With an error, it may return a reply that holds only the usage.
func (c *Client) Generate(ctx context.Context, req *errand.Request, emit func(errand.Delta) bool) (*errand.Reply, error) {
	if emit == nil {
		emit = func(errand.Delta) bool { return true }
	}
	cache := c.loadRequestCache(req)
	quirks := Quirks(c.quirks.Load())
	if quirks.Has(NoTools) && len(req.Tools) > 0 {
		return nil, c.toProviderError(&APIError{Message: errand.ErrNoNativeTools.Error(), kind: kindNoTools})
	}
	if cache.prepareImages(req.Messages, quirks) && !emit(errand.Delta{Notice: c.name + " " + noImagesNotice}) {
		return c.buildReply(&Builder{}, req), nil
	}
	var learned Quirks // kept only if the request then works: a rule may have matched by mistake
	for attempt := 1; ; {
		body, err := cache.encode(req, quirks)
		if err != nil {
			return nil, fmt.Errorf("%s: encode request as JSON: %w", c.name, err)
		}
		b := &Builder{emit: emit}
		apiErr := c.attemptGenerate(ctx, body, b)
		if apiErr == nil {
			c.quirks.Or(uint32(learned))
			return c.buildReply(b, req), nil
		}
		if ctx.Err() != nil {
			return nil, c.wrapContextError(ctx)
		}
		var proceed bool
		if rule := c.findRule(apiErr, cache, req, quirks); rule != nil {
			if quirks |= rule.Quirk; !rule.Once {
				learned |= rule.Quirk &^ StaleReasoning
			}
			proceed = c.applyRule(rule, cache, req, emit)
		} else if wait, again := c.retryDelay(apiErr, attempt); again {
			proceed = c.waitBeforeRetry(ctx, apiErr, wait, attempt, emit)
			attempt++
		} else {
			return c.buildFailure(apiErr, req, b)
		}
		if ctx.Err() != nil {
			return nil, c.wrapContextError(ctx)
		}
		if !proceed {
			return c.buildReply(&Builder{}, req), nil
		}
	}
}

// maxContinuations bounds the requests that resume one reply.
const maxContinuations = 16

// attemptGenerate makes one attempt: a request, and those that continue it.
func (c *Client) attemptGenerate(ctx context.Context, body [][]byte, b *Builder) *APIError {
	decoder := c.protocol.Decoder(b)
	var earlierUsage errand.Usage
	for continuationCount := 0; ; continuationCount++ {
		apiErr := c.readReply(ctx, body, decoder, b)
		if continuationCount > 0 {
			b.Usage = earlierUsage.Add(b.Usage)
		}
		if apiErr != nil {
			return apiErr
		}
		if b.Continuation == nil || b.stopped || continuationCount == maxContinuations {
			decoder.End()
			return nil
		}
		// The last part of body closes the list and the object.
		body = append(slices.Clip(body[:len(body)-1]), []byte("],"+string(Encode(b.Continuation)[1:])))
		earlierUsage, b.Usage, b.Continuation, b.Finished = b.Usage, errand.Usage{}, nil, false
	}
}

// readReply sends one request, and decodes its response into b.
func (c *Client) readReply(ctx context.Context, body [][]byte, decoder Decoder, b *Builder) *APIError {
	apiErr := c.doRequest(ctx, c.chat, body, func(data []byte) error {
		textLength := b.textLength()
		if !b.tryRepeatedEvent(data) {
			if err := decoder.Event(data); err != nil {
				return err
			}
		}
		switch {
		case b.stopped:
			return errDrop
		case b.Closed:
			return errDrain
		case b.textLength() == textLength && b.isDuplicateEvent(data):
			return ErrKeepAlive
		}
		return nil
	})
	switch {
	case b.stopped:
	case apiErr != nil && (!b.Finished || !apiErr.transportFailed): // a break after the reply's end loses only the usage
		return apiErr
	case !b.Finished:
		return &APIError{Message: "the response stream ended before the reply was complete", kind: kindTransient}
	}
	return nil
}

func (c *Client) buildReply(b *Builder, req *errand.Request) *errand.Reply {
	reply := b.buildReply(c.protocol.Name)
	reply.Message.Author = c.name
	reply.ContextWindow = c.config.ContextWindow
	if !c.protocol.AnyToolNames {
		restoreNames(reply.Message.Calls, req.Tools)
	}
	return reply
}

func (c *Client) buildFailure(f *APIError, req *errand.Request, b *Builder) (*errand.Reply, error) {
	if f.kind == kindNoTools && len(req.Tools) == 0 {
		f.kind = kindRejected
	}
	if f.kind == kindNoTools {
		c.quirks.Or(uint32(NoTools))
	}
	if b.Usage.Total() > 0 {
		return &errand.Reply{Usage: b.Usage}, c.toProviderError(f)
	}
	return nil, c.toProviderError(f)
}

func (c *Client) wrapContextError(ctx context.Context) error {
	return fmt.Errorf("%s: %w", c.name, ctx.Err())
}

// Call posts body to another path of the API, or gets it if body is nil, and passes on each JSON value
// of the answer. It tries again as Generate does. notify may be nil.
func (c *Client) Call(ctx context.Context, path string, body Object, notify func(errand.Delta) bool, value func([]byte) error) error {
	var parts [][]byte
	if body != nil {
		encoded, err := Marshal(body)
		if err != nil {
			return err
		}
		parts = [][]byte{encoded}
	}
	for attempt := 1; ; attempt++ {
		apiErr := c.doRequest(ctx, c.resolveURL(path), parts, value)
		if apiErr == nil {
			return nil
		}
		if ctx.Err() != nil {
			return c.wrapContextError(ctx)
		}
		if wait, again := c.retryDelay(apiErr, attempt); !again || !c.waitBeforeRetry(ctx, apiErr, wait, attempt, notify) {
			return c.toProviderError(apiErr)
		}
	}
}
