package model

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/errand/errand/model/ollama"
	"github.com/errand/errand/model/provider"
)

// SuggestedModel is offered to a user who has Ollama, but no model and no key.
const SuggestedModel = "ollama/qwen3:4b-instruct"

// ErrNoModel is wrapped by the error of [Default] that lists the ways to get a model.
var ErrNoModel = errors.New("no model is named, no API key is set")

// Default chooses a model for a user who named none, and says why, in words such as "DEEPSEEK_API_KEY is set".
// It takes ERRAND_MODEL; else the first provider whose key is set; else a chat model that Ollama has.
// Else, if Ollama runs and Options.Pull is set, it gives [SuggestedModel], whose first use asks Pull.
func Default(ctx context.Context, options ...Options) (name, reason string, err error) {
	o, err := singleOptions(options)
	if err != nil {
		return "", "", err
	}
	if named := o.lookup("ERRAND_MODEL"); named.value != "" {
		return named.value, named.String() + " names it", nil
	}
	switch {
	case o.HFProvider != "" || strings.HasPrefix(o.APIKey, "hf_"):
		return "huggingface/" + defaultHubModel, "the settings are Hugging Face's", nil
	case o.APIKey != "" || o.APIBase != "": // a guess would send the key, or another's, to the wrong party
		return "", "", errors.New("an API key or address is given, but no model: name one, such as openai/NAME for a compatible server")
	}
	// The directory's .env never wins over the real environment.
	for _, fromDotEnv := range []bool{false, true} {
		for _, p := range Providers() {
			if key := o.lookup(p.KeyVars...); p.DefaultModel != "" && key.value != "" && key.dotEnv == fromDotEnv {
				return p.Name + "/" + p.DefaultModel, key.String() + " is set", nil
			}
		}
	}
	return o.findOllamaDefault(ctx)
}

func (o *Options) findOllamaDefault(ctx context.Context) (name, reason string, err error) {
	p, suggested, _ := splitName(SuggestedModel)
	a, err := o.resolveEndpoint(&p)
	if err != nil {
		return "", "", err
	}
	models, err := ollama.ChatModels(ctx, provider.Config{APIBase: a.base.value, APIKey: a.key.value, HTTPClient: o.HTTPClient})
	state := "has no chat model"
	switch {
	case ctx.Err() != nil:
		return "", "", ctx.Err()
	case err != nil:
		state = "does not answer"
	case slices.Contains(models, suggested):
		return SuggestedModel, "Ollama has it", nil
	case len(models) > 0:
		return "ollama/" + models[0], "it is the newest chat model that Ollama has", nil
	case o.Pull != nil:
		return SuggestedModel, "no API key is set, and Ollama has no chat model yet", nil
	}
	return "", "", fmt.Errorf(`%w, and Ollama %s. Do one of these:
  - set a key, such as DEEPSEEK_API_KEY, OPENAI_API_KEY, ANTHROPIC_API_KEY, GEMINI_API_KEY or HF_TOKEN
  - start Ollama (https://ollama.com) and run: ollama pull %s
  - name a model, as provider/name, with --model or ERRAND_MODEL`, ErrNoModel, state, suggested)
}

// Smolagent holds the flags with which the smolagent command names a model. Any may be empty.
type Smolagent struct {
	ModelType, ModelID, Provider, APIBase string
}

// Name gives the model's name for [Open], which still needs the API base and key among its options.
func (s Smolagent) Name() (string, error) {
	id := strings.TrimSpace(s.ModelID)
	kind := cmp.Or(s.ModelType, "InferenceClientModel")
	switch kind {
	case "InferenceClientModel", "HfApiModel":
		return "huggingface/" + formatHubModel(cmp.Or(id, defaultHubModel), s.Provider), nil
	case "OpenAIModel", "OpenAIServerModel":
		switch {
		case s.APIBase != "":
			return "openai/" + cmp.Or(id, defaultHubModel), nil
		case strings.HasPrefix(id, "accounts/"):
			return "fireworks_ai/" + id, nil
		}
		p, _ := findProvider("openai")
		return "openai/" + cmp.Or(id, p.DefaultModel), nil
	case "LiteLLMModel", "TransformersModel":
	default:
		return "", fmt.Errorf("unknown model type %q: use InferenceClientModel, OpenAIModel, LiteLLMModel or TransformersModel", kind)
	}
	if id == "" {
		return "", fmt.Errorf("the model type %s needs --model-id", kind)
	}
	if kind == "TransformersModel" {
		return "local/" + id, nil
	}
	p, rest, err := splitName(id)
	switch {
	case err == nil:
		return p.Name + "/" + rest, nil
	case s.APIBase != "": // an alias on a proxy
		return "openai/" + id, nil
	}
	return "", err
}
