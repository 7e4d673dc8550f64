package model

import (
	"fmt"
	"slices"
	"strings"

	"github.com/errand/errand/internal/suggest"
	"github.com/errand/errand/model/anthropic"
	"github.com/errand/errand/model/gemini"
	"github.com/errand/errand/model/openai"
)

// A Provider is a service that the first part of a model's name can stand for.
type Provider struct {
	Name    string
	Aliases []string
	APIBase string // empty if the user has to give one
	// The variables that hold its key and its address. The first that is set counts.
	KeyVars, BaseVars []string
	NeedsKey          bool
	// DefaultModel is chosen by [Default] when the key is set. It may be empty.
	DefaultModel string

	// firstParty is set for a provider that serves only its own models, which use native tools reliably.
	firstParty bool
	protocol   protocol
	dialect    openai.Dialect
}

type protocol int

const (
	chatAPI protocol = iota
	responsesAPI
	anthropicAPI
	geminiAPI
	ollamaAPI
	localAPI
)

const defaultHubModel = "Qwen/Qwen3.8-27B"

// Providers lists the providers, in the order in which [Default] looks for their keys.
func Providers() []Provider {
	list := strings.Fields
	thinkingOff := map[string]any{"thinking": map[string]any{"type": "disabled"}}
	return []Provider{
		{Name: "openai", APIBase: openai.DefaultBase, NeedsKey: true, firstParty: true, DefaultModel: "gpt-6.2-sol",
			KeyVars: list("OPENAI_API_KEY"), BaseVars: list("OPENAI_BASE_URL OPENAI_API_BASE"), protocol: responsesAPI},
		{Name: "anthropic", APIBase: anthropic.DefaultBase, NeedsKey: true, firstParty: true, DefaultModel: "claude-sonnet-5-6",
			KeyVars: list("ANTHROPIC_API_KEY ANTHROPIC_AUTH_TOKEN"), BaseVars: list("ANTHROPIC_BASE_URL ANTHROPIC_API_BASE"), protocol: anthropicAPI},
		{Name: "deepseek", APIBase: "https://api.deepseek.com", NeedsKey: true, firstParty: true, DefaultModel: "deepseek-flash",
			KeyVars: list("DEEPSEEK_API_KEY"), BaseVars: list("DEEPSEEK_API_BASE DEEPSEEK_BASE_URL"),
			dialect: openai.Dialect{NeedsReasoning: true, NoAnswerSchema: true, ReasoningOff: thinkingOff}},
		{Name: "gemini", Aliases: list("google"), APIBase: gemini.DefaultBase, NeedsKey: true, firstParty: true, DefaultModel: "gemini-flash-latest",
			KeyVars: list("GOOGLE_API_KEY GEMINI_API_KEY"), BaseVars: list("GEMINI_API_BASE GOOGLE_GEMINI_BASE_URL"), protocol: geminiAPI},
		{Name: "openrouter", APIBase: "https://openrouter.ai/api/v1", NeedsKey: true, DefaultModel: "openrouter/auto",
			KeyVars: list("OPENROUTER_API_KEY"), BaseVars: list("OPENROUTER_API_BASE"), dialect: openai.Dialect{StatesCost: true}},
		{Name: "groq", APIBase: "https://api.groq.com/openai/v1", NeedsKey: true, DefaultModel: "openai/gpt-oss-120b",
			KeyVars: list("GROQ_API_KEY"), BaseVars: list("GROQ_API_BASE")},
		{Name: "mistral", APIBase: "https://api.mistral.ai/v1", NeedsKey: true, firstParty: true, DefaultModel: "mistral-large-latest",
			KeyVars: list("MISTRAL_API_KEY"), BaseVars: list("MISTRAL_API_BASE"),
			dialect: openai.Dialect{NoStreamOptions: true, StrictTurns: true}},
		{Name: "xai", APIBase: "https://api.x.ai/v1", NeedsKey: true, firstParty: true, DefaultModel: "grok-4.3",
			KeyVars: list("XAI_API_KEY"), BaseVars: list("XAI_API_BASE")},
		{Name: "together_ai", Aliases: list("together"), APIBase: "https://api.together.xyz/v1", NeedsKey: true, DefaultModel: "deepseek-ai/DeepSeek-V4.1-Flash",
			KeyVars: list("TOGETHER_API_KEY TOGETHERAI_API_KEY"), BaseVars: list("TOGETHER_AI_API_BASE")},
		{Name: "fireworks_ai", Aliases: list("fireworks"), APIBase: "https://api.fireworks.ai/inference/v1", NeedsKey: true, DefaultModel: "accounts/fireworks/routers/deepseek-flash-latest",
			KeyVars: list("FIREWORKS_API_KEY FIREWORKS_AI_API_KEY"), BaseVars: list("FIREWORKS_API_BASE")},
		{Name: "cerebras", APIBase: "https://api.cerebras.ai/v1", NeedsKey: true, DefaultModel: "gpt-oss-120b",
			KeyVars: list("CEREBRAS_API_KEY"), BaseVars: list("CEREBRAS_API_BASE")},
		{Name: "dashscope", APIBase: "https://dashscope-intl.aliyuncs.com/compatible-mode/v1", NeedsKey: true, DefaultModel: "qwen3.7-plus",
			KeyVars: list("DASHSCOPE_API_KEY ALIBABA_API_KEY"), BaseVars: list("DASHSCOPE_API_BASE"),
			dialect: openai.Dialect{ReasoningOff: map[string]any{"enable_thinking": false}}},
		{Name: "moonshot", APIBase: "https://api.moonshot.ai/v1", NeedsKey: true, firstParty: true, DefaultModel: "kimi-k3",
			KeyVars: list("MOONSHOT_API_KEY MOONSHOTAI_API_KEY"), BaseVars: list("MOONSHOT_API_BASE"),
			dialect: openai.Dialect{ReasoningOff: thinkingOff}},
		// Last of those with a default, because its token is often set only for downloads.
		{Name: "huggingface", Aliases: list("hf"), APIBase: "https://router.huggingface.co/v1", NeedsKey: true, DefaultModel: defaultHubModel,
			KeyVars: list("HF_API_KEY HF_TOKEN HUGGINGFACE_API_KEY"), BaseVars: list("HF_API_BASE HUGGINGFACE_API_BASE")},
		{Name: "azure", NeedsKey: true,
			KeyVars: list("AZURE_OPENAI_API_KEY AZURE_API_KEY"), BaseVars: list("AZURE_OPENAI_ENDPOINT AZURE_API_BASE"),
			dialect: openai.Dialect{MaxCompletionTokens: true, KeyHeader: "Api-Key"}},
		{Name: "hosted_vllm", Aliases: list("vllm"), APIBase: "http://localhost:8000/v1",
			KeyVars: list("HOSTED_VLLM_API_KEY"), BaseVars: list("HOSTED_VLLM_API_BASE")},
		{Name: "lm_studio", APIBase: "http://localhost:1234/v1",
			KeyVars: list("LM_STUDIO_API_KEY LM_API_TOKEN"), BaseVars: list("LM_STUDIO_API_BASE")},
		{Name: "litellm_proxy", APIBase: "http://localhost:4000",
			KeyVars: list("LITELLM_PROXY_API_KEY"), BaseVars: list("LITELLM_PROXY_API_BASE")},
		{Name: "ollama", Aliases: list("ollama_chat"), APIBase: "http://127.0.0.1:11434",
			KeyVars: list("OLLAMA_API_KEY"), BaseVars: list("OLLAMA_API_BASE OLLAMA_HOST"), protocol: ollamaAPI},
		// Its key and address are those of the hub that it downloads from.
		{Name: "local", APIBase: "https://huggingface.co", KeyVars: list("HF_TOKEN"), BaseVars: list("HF_ENDPOINT"), protocol: localAPI},
	}
}

// ProviderOf returns the provider that [Open] takes a model's name to mean, or the zero Provider.
func ProviderOf(name string) Provider {
	p, _, _ := splitName(name)
	return p
}

func findProvider(name string) (Provider, bool) {
	name = strings.ToLower(name)
	for _, p := range Providers() {
		if p.Name == name || slices.Contains(p.Aliases, name) {
			return p, true
		}
	}
	return Provider{}, false
}

// inferProvider knows the well-known ids that LiteLLM takes without a prefix.
func inferProvider(id string) string {
	for _, family := range [][2]string{
		{"gpt-oss", ""}, {"gpt-", "openai"}, {"chatgpt-", "openai"}, {"ft:gpt-", "openai"}, {"o1", "openai"}, {"o3", "openai"}, {"o4", "openai"},
		{"claude-", "anthropic"}, {"gemini-", "gemini"}, {"deepseek-", "deepseek"}, {"grok-", "xai"},
	} {
		// A tag, as in deepseek-r1:8b, means Ollama's copy, and a user who wants that must not be sent to the cloud.
		if rest, ok := strings.CutPrefix(id, family[0]); ok && (family[0] == "ft:gpt-" || !strings.ContainsAny(rest, ":/")) {
			return family[1]
		}
	}
	return ""
}

// splitName parts a name at its first slash: ids hold slashes too.
func splitName(name string) (Provider, string, error) {
	name = strings.TrimSpace(name)
	prefix, id, hasPrefix := strings.Cut(name, "/")
	if providerName := inferProvider(name); providerName != "" {
		prefix, id, hasPrefix = providerName, name, true
	}
	p, known := findProvider(prefix)
	switch {
	case known && id != "":
		return p, id, nil
	case known:
		return p, "", fmt.Errorf("%q names no model: write %s/NAME", name, p.Name)
	case name == "":
		return p, "", fmt.Errorf("the model's name is missing: write provider/name, such as %s", SuggestedModel)
	case !hasPrefix:
		return p, "", fmt.Errorf("the model %q has no provider: write provider/name, such as ollama/%s or openai/%[2]s", name, name)
	}
	var names, aliases []string
	for _, p := range Providers() {
		names, aliases = append(names, p.Name), append(aliases, p.Aliases...)
	}
	if near, ok := findProvider(suggest.Nearest(prefix, slices.Concat(names, aliases), min(2, len(prefix)/2))); ok {
		return p, "", fmt.Errorf("unknown provider %q: did you mean %s/%s?", prefix, near.Name, id)
	}
	return p, "", fmt.Errorf("unknown provider %q: for a Hugging Face id write huggingface/%s or local/%[2]s, "+
		"and for any compatible server openai/NAME with its API base; the providers are %s", prefix, name, strings.Join(names, ", "))
}
