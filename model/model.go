// Package model opens a model by its name, such as "deepseek/deepseek-flash".
// A program that needs only one protocol can import its package instead.
package model

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/errand/errand"
	"github.com/errand/errand/model/anthropic"
	"github.com/errand/errand/model/gemini"
	"github.com/errand/errand/model/internal/catalog"
	"github.com/errand/errand/model/ollama"
	"github.com/errand/errand/model/openai"
	"github.com/errand/errand/model/provider"
)

// Options adjust [Open] and [Default]. A setting that is left zero is not sent, unless the protocol demands it.
type Options struct {
	// APIBase and APIKey override the provider's variables. Only the user may name them.
	APIBase, APIKey string
	// HFProvider is the inference provider that serves a Hugging Face model, such as "together".
	HFProvider string

	Temperature     *float64
	MaxOutputTokens int    // of one reply
	ReasoningEffort string // such as none, low, medium or high
	ContextWindow   int    // in tokens
	// Price replaces the catalog's.
	Price *errand.Price
	// Headers are added to each request.
	Headers map[string]string
	// ExtraBody is merged into each request's JSON, object by object. A nil value removes a field.
	ExtraBody map[string]any

	Timeout    time.Duration // without data from the server; by default 10 minutes, or 15 for Ollama
	Tries      int           // of a request that fails with a transient error; by default 5
	HTTPClient *http.Client

	// Getenv reads the real environment. The default is os.Getenv.
	Getenv func(name string) string
	// DotEnv holds the values of a .env file, which count where the real environment has none.
	// An address from it is only ever sent a key from it.
	DotEnv map[string]string

	// Pull is asked whether to download an Ollama model that the server lacks. If it is nil, the answer is no.
	Pull func(ctx context.Context, model string) bool
	// InstallConverter is asked whether to install llama.cpp's converter for a local model. If it is nil, the answer is no.
	InstallConverter func(ctx context.Context) bool
	// Progress follows the download or import of a model. total is zero where it is unknown.
	Progress func(stage string, done, total int64)
}

// An Error is a request's failure, with its cause and remediation.
type Error = provider.Error

// A Model is an errand.Model that was opened by name.
type Model struct {
	backend backend
	info    errand.ModelInfo // what is known without a request
	entry   catalog.Entry
	price   *errand.Price // Options.Price
}

type backend interface {
	errand.Model
	Name() string
	Close() error
}

// Generate implements errand.Model.
func (m *Model) Generate(ctx context.Context, req *errand.Request, emit func(errand.Delta) bool) (*errand.Reply, error) {
	startTime := time.Now()
	reply, err := m.backend.Generate(ctx, req, emit)
	if reply != nil {
		reply.ContextWindow = cmp.Or(reply.ContextWindow, m.entry.ContextWindow)
		reply.Price = cmp.Or(m.price, m.entry.PriceAt(startTime, reply.Usage.InputTokens))
		if m.price != nil {
			reply.Usage.Cost = errand.Cost{} // Options.Price also replaces a cost that the server states
		}
	}
	return reply, err
}

// Price returns the current price of a short request, or nil if it is unknown. It sends no request.
func (m *Model) Price() *errand.Price { return cmp.Or(m.price, m.entry.PriceAt(time.Now(), 0)) }

// Name is the full "provider/name", which opens the same model again.
func (m *Model) Name() string { return m.backend.Name() }

// Describe implements errand.Describer. It sends no request to a hosted provider.
// For Ollama and local models it does what Prepare does, and caches the result.
func (m *Model) Describe(ctx context.Context) (info errand.ModelInfo, err error) {
	info = m.info
	if describer, ok := m.backend.(errand.Describer); ok {
		info, err = describer.Describe(ctx)
	}
	info.Price = m.Price()
	return info, err
}

// Prepare does now what the first Generate would have to: it downloads and starts a local model,
// or has Ollama find or pull one. Other models need nothing.
func (m *Model) Prepare(ctx context.Context) error {
	if b, ok := m.backend.(interface{ Prepare(context.Context) error }); ok {
		return b.Prepare(ctx)
	}
	return nil
}

// Close drops idle connections, and stops a local model's server.
func (m *Model) Close() error { return m.backend.Close() }

// Open gives the model of a name, "provider/name", with keys and addresses from the environment.
// It takes at most one Options. It does not touch the network, so each error is one of the settings.
func Open(name string, options ...Options) (*Model, error) {
	o, err := singleOptions(options)
	if err != nil {
		return nil, err
	}
	p, id, err := splitName(name)
	if err != nil {
		return nil, err
	}
	if price := o.Price; price != nil && !(min(price.Input, price.Output, price.CacheRead, price.CacheWrite) >= 0) {
		return nil, fmt.Errorf("%s: a price must be zero or more, got %+v", name, *price)
	}
	b, err := o.open(&p, id)
	if err != nil {
		return nil, err
	}
	base := o.lookupAPIBase(&p).value
	entry := catalog.Lookup(catalogName(b.Name()))
	capable := entry.Tools || p.firstParty && (base == "" || sameOrigin(base, p.APIBase))
	return &Model{backend: b, info: errand.ModelInfo{Name: b.Name(), Capable: capable, NoImages: entry.NoImages}, entry: entry, price: o.Price}, nil
}

// catalogName removes the choice of the Responses API from a provider/name.
func catalogName(name string) string { return strings.Replace(name, "/responses/", "/", 1) }

func singleOptions(options []Options) (*Options, error) {
	var o Options
	if len(options) > 1 {
		return nil, fmt.Errorf("got %d Options; give one at most", len(options))
	}
	if len(options) == 1 {
		o = options[0]
	}
	return &o, nil
}

func (o *Options) open(p *Provider, id string) (backend, error) {
	if p.protocol == localAPI {
		return o.openLocal(p, id)
	}
	prefix := p.Name
	if rest, ok := strings.CutPrefix(id, "responses/"); ok && (p.protocol == chatAPI || p.protocol == responsesAPI) {
		p.protocol, prefix, id = responsesAPI, prefix+"/responses", rest
	} else if base := o.lookupAPIBase(p).value; p.Name == "openai" && base != "" {
		p.useCompatibleServer(base)
	}
	a, err := o.resolveEndpoint(p)
	if err != nil {
		return nil, err
	}
	cfg := o.buildConfig(id)
	cfg.APIBase, cfg.APIKey, cfg.KeyHint = cmp.Or(a.base.value, p.APIBase), a.key.value, a.keyHint
	o.applyProviderSettings(&cfg, p, a)
	cfg.Name = prefix + "/" + cfg.Model
	cfg.SchemaWithTools = slices.Contains([]string{"openai", "azure", "anthropic", "gemini"}, p.Name) && catalog.Lookup(catalogName(cfg.Name)).AnswerSchema &&
		!strings.Contains(cfg.Model, "gpt-oss") // its weights are open, so any kind of server may run it
	switch p.protocol {
	case responsesAPI:
		return openai.NewResponses(cfg, p.dialect)
	case anthropicAPI:
		return anthropic.New(cfg)
	case geminiAPI:
		return gemini.New(cfg)
	case ollamaAPI:
		return ollama.New(cfg, ollama.Options{Pull: o.Pull, Progress: o.Progress})
	default:
		return openai.NewChat(cfg, p.dialect)
	}
}

func (o *Options) buildConfig(id string) provider.Config {
	return provider.Config{
		Model:       id,
		Temperature: o.Temperature, MaxOutputTokens: o.MaxOutputTokens, ReasoningEffort: o.ReasoningEffort,
		ContextWindow: o.ContextWindow, Headers: maps.Clone(o.Headers), ExtraBody: maps.Clone(o.ExtraBody),
		Timeout: o.Timeout, Tries: o.Tries, HTTPClient: o.HTTPClient,
	}
}

// useCompatibleServer turns openai into whatever Chat Completions server is at the address.
// One that is in the table keeps its own dialect, and its own key comes first.
func (p *Provider) useCompatibleServer(base string) {
	p.protocol, p.dialect.MaxCompletionTokens = chatAPI, sameOrigin(base, p.APIBase)
	for _, other := range Providers() {
		if other.NeedsKey && other.Name != p.Name && sameOrigin(base, other.APIBase) {
			p.dialect, p.KeyVars = other.dialect, append(other.KeyVars, p.KeyVars...)
		}
	}
}

// applyProviderSettings does what a few providers need beyond their row of the table.
func (o *Options) applyProviderSettings(cfg *provider.Config, p *Provider, a endpoint) {
	header := func(name, value string) {
		for given := range cfg.Headers {
			if strings.EqualFold(given, name) {
				return
			}
		}
		if cfg.Headers == nil {
			cfg.Headers = map[string]string{}
		}
		if value != "" {
			cfg.Headers[name] = value
		}
	}
	switch p.Name {
	case "openai":
		if sameOrigin(cfg.APIBase, p.APIBase) {
			header("OpenAI-Organization", o.lookup("OPENAI_ORG_ID").value)
			header("OpenAI-Project", o.lookup("OPENAI_PROJECT_ID").value)
		}
	case "anthropic":
		if a.key.variable == "ANTHROPIC_AUTH_TOKEN" {
			header("Authorization", "Bearer "+cfg.APIKey)
			cfg.APIKey = ""
		}
	case "huggingface":
		cfg.Model = formatHubModel(cfg.Model, o.HFProvider)
	case "fireworks_ai":
		if !strings.HasPrefix(cfg.Model, "accounts/") {
			cfg.Model = "accounts/fireworks/models/" + cfg.Model
		}
	case "azure":
		if base, err := url.Parse(cfg.APIBase); err == nil && strings.Trim(base.Path, "/") == "" {
			cfg.APIBase = base.JoinPath("openai", "v1").String()
		}
	}
}

// formatHubModel writes the inference provider after the id, as the router wants it. LiteLLM writes it before.
func formatHubModel(id, inference string) string {
	if first, rest, _ := strings.Cut(id, "/"); strings.Contains(rest, "/") {
		id, inference = rest, cmp.Or(inference, first)
	}
	if inference == "" || inference == "auto" {
		return id
	}
	id, _, _ = strings.Cut(id, ":")
	return id + ":" + inference
}
