package agentfile

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"reflect"
	"slices"
	"time"

	"github.com/errand/errand"
	"github.com/errand/errand/model"
)

// modelSettings are those of a Spec, not yet expanded.
type modelSettings struct {
	name string
	// access applies to one provider, and is cleared when the provider changes.
	access struct {
		provider, base, key string
		headers             map[string]string
		extraBody           json.RawMessage
	}
	temperature                                       *float64
	effort                                            string
	maxOutputTokens, contextWindow, requestsPerMinute int
	timeout                                           Duration
	fallbacks                                         []string
	price                                             *Price
	unpricedName                                      string // an opened model that has no price
}

// withOverrides returns m with the settings that spec overrides.
func (m modelSettings) withOverrides(spec *Spec) modelSettings {
	a := &m.access
	if spec.APIBase != "" && spec.APIBase != a.base {
		a.key, a.headers = "", nil
	}
	a.provider, a.base, a.key = cmp.Or(spec.Provider, a.provider), cmp.Or(spec.APIBase, a.base), cmp.Or(spec.APIKey, a.key)
	if spec.Headers != nil {
		a.headers = spec.Headers
	}
	if spec.ExtraBody != nil {
		a.extraBody = spec.ExtraBody
	}
	m.price = cmp.Or(spec.Price, m.price)
	if spec.FallbackModels != nil {
		m.fallbacks = spec.FallbackModels
	}
	m.temperature, m.effort = cmp.Or(spec.Temperature, m.temperature), cmp.Or(spec.ReasoningEffort, m.effort)
	m.maxOutputTokens, m.contextWindow = cmp.Or(spec.MaxOutputTokens, m.maxOutputTokens), cmp.Or(spec.ContextWindow, m.contextWindow)
	m.requestsPerMinute, m.timeout = cmp.Or(spec.RequestsPerMinute, m.requestsPerMinute), cmp.Or(spec.ModelTimeout, m.timeout)
	return m
}

// forModel returns m for the model name, without the settings that are specific to another provider or model.
func (m modelSettings) forModel(name string) modelSettings {
	if model.ProviderOf(name).Name != model.ProviderOf(m.name).Name {
		m.access = modelSettings{}.access
	}
	if name != m.name {
		m.name, m.contextWindow, m.price = name, 0, nil
	}
	return m
}

// setModel leaves a sub-agent that changes nothing with no Model, so that it uses its parent's.
func (b *builder) setModel(ctx context.Context, scope *buildScope, agent *errand.Agent) (err error) {
	inherited := scope.model
	name, err := b.modelName(scope.spec)
	if err != nil {
		return err
	}
	scope.model = inherited.forModel(cmp.Or(name, inherited.name)).withOverrides(scope.spec)
	agent.ContextWindow = scope.model.contextWindow
	switch {
	case scope.parent != nil && (b.options.Model != nil || reflect.DeepEqual(scope.model, inherited)):
		return scope.checkPrices()
	case b.options.Model != nil:
		agent.Model, b.ModelName = b.options.Model, name
	default:
		if agent.Model, err = b.openModels(ctx, scope); err != nil {
			return err
		}
	}
	if b.options.WrapModel != nil {
		agent.Model = forwardDescriber(b.options.WrapModel(agent.Model), agent.Model)
	}
	return nil
}

// forwardDescriber returns wrapper with the Describe method of inner, unless wrapper has its own or inner has none.
func forwardDescriber(wrapper, inner errand.Model) errand.Model {
	describer, ok := inner.(errand.Describer)
	if _, forwards := wrapper.(errand.Describer); forwards || !ok {
		return wrapper
	}
	return struct {
		errand.Model
		errand.Describer
	}{wrapper, describer}
}

func (b *builder) modelName(spec *Spec) (name string, err error) {
	e := b.newExpander()
	smolagent := model.Smolagent{ModelType: e.expandText("model_type", spec.ModelType), ModelID: e.expandText("model_id", spec.ModelID), Provider: e.expandText("provider", spec.Provider)}
	switch name = e.expandText("model", spec.Model); {
	case name != "" && smolagent.ModelType+smolagent.ModelID != "":
		err = errors.New("name the model with model, or with model_type and model_id, but not both ways")
	case name == "" && smolagent != (model.Smolagent{}):
		smolagent.APIBase = e.expandText("api_base", spec.APIBase)
		name, err = smolagent.Name()
	}
	return name, cmp.Or(e.err, err)
}

func (b *builder) openModels(ctx context.Context, scope *buildScope) (errand.Model, error) {
	if scope.model.name == "" {
		options, err := b.modelOptions(scope.model)
		if err != nil {
			return nil, err
		}
		name, reason, err := model.Default(ctx, options)
		if err != nil {
			return nil, err
		}
		b.addNotice("Using %s: %s.", name, reason)
		scope.model.name, scope.spec.Model = name, Literal(name)
	}
	e := b.newExpander()
	var models []errand.Model
	scope.model.unpricedName = ""
	for i, name := range append([]string{scope.model.name}, e.expandEach("fallback_models", scope.model.fallbacks, e.expandText)...) {
		options, err := b.modelOptions(scope.model.forModel(name))
		if err = cmp.Or(e.err, err); err != nil {
			return nil, err
		}
		opened, err := model.Open(name, options)
		if err != nil && i > 0 {
			return nil, fmt.Errorf("fallback_models: %w", err)
		} else if err != nil {
			return nil, err
		}
		if scope.parent == nil && i == 0 {
			b.ModelName = opened.Name()
		}
		if opened.Price() == nil {
			scope.model.unpricedName = opened.Name()
		}
		b.closers, models = append(b.closers, opened), append(models, model.Throttle(opened, scope.model.requestsPerMinute))
	}
	return model.Fallback(models[0], models[1:]...), scope.checkPrices()
}

func (b *builder) modelOptions(m modelSettings) (model.Options, error) {
	e, urlExpander, payloadExpander := b.newExpander(), b.newExpander(), b.newExpander()
	options := model.Options{
		APIBase:          urlExpander.expandText("api_base", m.access.base),
		APIKey:           payloadExpander.expandText("api_key", m.access.key),
		Headers:          payloadExpander.expandHeaders(m.access.headers),
		ExtraBody:        payloadExpander.expandObject("extra_body", m.access.extraBody),
		HFProvider:       e.expandText("provider", m.access.provider),
		ReasoningEffort:  e.expandText("reasoning_effort", m.effort),
		Temperature:      m.temperature,
		MaxOutputTokens:  m.maxOutputTokens,
		ContextWindow:    m.contextWindow,
		Price:            m.price.toErrandPrice(),
		Timeout:          time.Duration(m.timeout),
		Getenv:           b.options.Getenv,
		DotEnv:           b.options.Dotenv,
		Pull:             b.options.Pull,
		InstallConverter: b.options.InstallConverter,
		Progress:         b.options.Progress,
	}
	provider, chosenByDotenv := model.ProviderOf(m.name), urlExpander.lastDotenvVariable
	if chosenByDotenv != "" {
		// Open trusts an explicit APIBase, and would send it the key from the process environment.
		options.Getenv = func(name string) string {
			if slices.Contains(provider.KeyVars, name) {
				return ""
			} else if name == "HF_TOKEN_PATH" {
				return os.DevNull
			}
			return b.options.Getenv(name)
		}
	}
	inDotenv := slices.IndexFunc(provider.BaseVars, func(name string) bool { return b.options.Dotenv[name] != "" })
	if options.APIBase == "" && inDotenv >= 0 && !slices.ContainsFunc(provider.BaseVars, func(name string) bool { return b.options.Getenv(name) != "" }) {
		chosenByDotenv = provider.BaseVars[inDotenv]
	}
	return options, cmp.Or(e.err, checkDotenvDestination(urlExpander.lastDotenvVariable, urlExpander), checkDotenvDestination(chosenByDotenv, payloadExpander))
}
