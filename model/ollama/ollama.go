// Package ollama speaks Ollama's native API, which, unlike its OpenAI-compatible one, can set the context window.
package ollama

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"github.com/errand/errand"
	"github.com/errand/errand/model/internal/wire"
	"github.com/errand/errand/model/provider"
)

// ErrNotPulled is the cause of the error for a model that the server does not have.
var ErrNotPulled = errors.New("the model has not been pulled")

// Options say what to do about a model that the server does not have. With the zero value it is an error.
type Options struct {
	// Pull is asked whether to download the model.
	Pull func(ctx context.Context, model string) bool
	// Progress follows the download. total is zero where it is unknown.
	Progress func(stage string, done, total int64)
}

// A Model is an errand.Model. It never lets the server drop messages to make room: it reports errand.ErrContextFull.
type Model struct {
	client  *wire.Client
	config  provider.Config
	options Options

	preparing     chan struct{}    // a mutex whose wait a context can cancel
	contextWindow atomic.Int64     // zero until prepared
	info          errand.ModelInfo // written before contextWindow
	// disablesPenalty is written before contextWindow.
	disablesPenalty bool
	// skipPull is set when Describe did not get the model pulled, so that the Generate after it does not ask again.
	skipPull atomic.Bool
}

// New makes a model. cfg.APIBase may be written in any way that OLLAMA_HOST may.
// The default timeout is 15 minutes, since a server without a GPU is silent while it reads a long prompt.
func New(cfg provider.Config, opts Options) (*Model, error) {
	cfg.APIBase, cfg.Timeout = parseBaseURL(cfg.APIBase), cmp.Or(cfg.Timeout, 15*time.Minute)
	m := &Model{config: cfg, options: opts, preparing: make(chan struct{}, 1)}
	var err error
	m.client, err = wire.New(cfg, wire.Protocol{
		Name: "ollama", Provider: "ollama", Path: "/api/chat", List: "messages", OwnIDs: true, AnyToolNames: true,
		Rules: buildRules(cfg), Head: m.encodeHead, Turn: encodeTurn,
		AnswerFormat: func(schema wire.Raw) wire.Object { return wire.Object{"format": schema} },
		Decoder:      func(b *wire.Builder) wire.Decoder { return decoder{b} },
	})
	if err != nil {
		return nil, err
	}
	return m, nil
}

// Name is "provider/name".
func (m *Model) Name() string { return m.client.Name() }

// Close drops the model's idle connections.
func (m *Model) Close() error { return m.client.Close() }

// Generate implements errand.Model.
func (m *Model) Generate(ctx context.Context, req *errand.Request, emit func(errand.Delta) bool) (*errand.Reply, error) {
	if err := m.prepare(ctx, emit); err != nil {
		return nil, err
	}
	reply, err := m.client.Generate(ctx, req, emit)
	if reply != nil {
		reply.ContextWindow = int(m.contextWindow.Load())
	}
	return reply, m.wrapError(err)
}

// Prepare checks that the server has the model, or pulls it, and chooses the context window. The first Generate does so too.
func (m *Model) Prepare(ctx context.Context) error { return m.prepare(ctx, nil) }

// Describe implements errand.Describer. It calls Prepare, so only the first call sends a request.
func (m *Model) Describe(ctx context.Context) (errand.ModelInfo, error) {
	if err := m.Prepare(ctx); err != nil {
		m.skipPull.Store(errors.Is(err, ErrNotPulled))
		return errand.ModelInfo{Name: m.Name()}, err
	}
	return m.info, nil
}

func (m *Model) prepare(ctx context.Context, emit func(errand.Delta) bool) error {
	if m.contextWindow.Load() > 0 {
		return nil
	}
	select {
	case m.preparing <- struct{}{}:
		defer func() { <-m.preparing }()
	case <-ctx.Done():
		return ctx.Err()
	}
	if m.contextWindow.Load() > 0 {
		return nil
	}
	facts, err := m.show(ctx, emit)
	if errors.Is(err, ErrNotPulled) && m.options.Pull != nil && !m.skipPull.Swap(false) && m.options.Pull(ctx, m.config.Model) {
		if err = m.pull(ctx, emit); err == nil {
			facts, err = m.show(ctx, emit)
		}
	}
	if err == nil {
		m.info, m.disablesPenalty = facts.modelInfo(m.Name()), facts.hasDefaultPenalty()
		m.contextWindow.Store(int64(m.chooseContextWindow(facts)))
	}
	return err
}

// wrapError gives Ollama-specific remediations.
func (m *Model) wrapError(err error) error {
	e, ok := errors.AsType[*provider.Error](err)
	if !ok {
		return err
	}
	if dial, ok := errors.AsType[*net.OpError](err); ok && dial.Op == "dial" && !e.Transient {
		e.Remediation = "start Ollama with `ollama serve`, or set OLLAMA_HOST to where it runs"
	}
	if e.Status == http.StatusNotFound && strings.HasPrefix(e.Message, "model") {
		e.Err, e.Remediation = ErrNotPulled, fmt.Sprintf("download it with `ollama pull %s`", m.config.Model)
	}
	if strings.Contains(e.Message, "requires more system memory") {
		e.Remediation = "use a smaller model or a smaller context window"
	}
	return err
}

// parseBaseURL reads an address by the rules of OLLAMA_HOST.
func parseBaseURL(address string) string {
	address = strings.Trim(address, " \t\r\n\"'")
	scheme, rest, hasScheme := strings.Cut(address, "://")
	if !hasScheme {
		scheme, rest = "http", address
	}
	authority, path, _ := strings.Cut(rest, "/")
	at := strings.LastIndex(authority, "@") + 1
	host, port, err := net.SplitHostPort(authority[at:])
	if err != nil {
		host, port = strings.Trim(authority[at:], "[]"), ""
	}
	if !hasScheme && port == "" {
		if port = "11434"; host == "ollama.com" {
			scheme, port = "https", ""
		}
	}
	switch host { // an address to listen on is none to dial
	case "", "0.0.0.0":
		host = "127.0.0.1"
	case "::":
		host = "::1"
	}
	// People copy the address of the compatible API, too.
	path = strings.TrimRight("/"+path, "/")
	for _, suffix := range []string{"/v1", "/api/chat"} {
		path = strings.TrimSuffix(path, suffix)
	}
	return scheme + "://" + authority[:at] + strings.TrimSuffix(net.JoinHostPort(host, port), ":") + path
}
