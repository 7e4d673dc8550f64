package agentfile

import (
	"strings"
	"testing"
)

func TestListSensitiveVariables(t *testing.T) {
	for _, test := range []struct {
		yaml, dotenv, environment, expected string
		isBesideDotenv                      bool
	}{
		{yaml: "tools: []", dotenv: "DEEPSEEK_API_KEY DEBUG", expected: "DEEPSEEK_API_KEY"},
		{yaml: "tools: []", dotenv: "DEEPSEEK_API_KEY OLLAMA_HOST", environment: "OPENAI_API_KEY"},
		{yaml: "tools: []", dotenv: "OPENAI_BASE_URL", environment: "OPENAI_API_KEY", expected: "OPENAI_BASE_URL"},
		{yaml: "tools: []", dotenv: "ERRAND_MODEL", environment: "OPENAI_API_KEY", expected: "ERRAND_MODEL", isBesideDotenv: true},
		{yaml: "tools: []", dotenv: "OLLAMA_HOST", expected: "OLLAMA_HOST"},
		{yaml: "model: deepseek/x", dotenv: "DEEPSEEK_API_KEY ERRAND_MODEL OPENAI_BASE_URL SEARXNG_URL", expected: "SEARXNG_URL"},
		{yaml: "model: local/a/b\napi_base: http://a.test", dotenv: "HF_ENDPOINT", expected: "HF_ENDPOINT"},
		{yaml: "model: deepseek/x\nfallback_models: [openai/y]", dotenv: "OPENAI_BASE_URL", expected: "OPENAI_BASE_URL"},
		{yaml: "model_type: OpenAIModel\nagents: [{name: a, model: ollama/y, tools: [get_weather, a/b]}]",
			dotenv: "HF_ENDPOINT OLLAMA_HOST OPENAI_BASE_URL OPEN_METEO_URL", expected: "HF_ENDPOINT OLLAMA_HOST OPENAI_BASE_URL OPEN_METEO_URL"},
		{yaml: "model: a/b\nnotify: {url: '${HOOK}'}\nagents: [{name: a, api_key: '${KEY}', tools: [{name: t, command: [x], env: [SMTP_HOST]}]}]",
			dotenv: "HOOK KEY SMTP_HOST OTHER", expected: "HOOK KEY SMTP_HOST"},
		{yaml: "model: a/b\nnotify: {url: '${HOOK}'}\ntools: [tool.py, {name: t, command: [x], env: [SMTP_HOST]}]", dotenv: "HOOK SMTP_HOST SHOP_URL", isBesideDotenv: true},
		{yaml: "model: a/b\ntools: [tool.py]", dotenv: "SHOP_URL OTHER", expected: "SHOP_URL"},
		{yaml: "model: ${ERRAND_MODEL:-deepseek/x}", dotenv: "ERRAND_MODEL", expected: "ERRAND_MODEL", isBesideDotenv: true},
	} {
		dir := t.TempDir()
		writeFile(t, dir, "tool.py", `URL = os.environ["SHOP_URL"]`)
		spec := must(Load(writeFile(t, dir, "agent.yaml", test.yaml)))
		createValues := func(names string) vars {
			values := vars{}
			for name := range strings.FieldsSeq(names) {
				values[name] = "openai/x"
			}
			return values
		}
		if !test.isBesideDotenv {
			dir = t.TempDir()
		}
		options := Options{Getenv: newGetenv(createValues(test.environment)), Dotenv: createValues(test.dotenv)}
		if actual := strings.Join(spec.listSensitiveVariables(options, dir), " "); actual != test.expected {
			t.Errorf("%+v: got %q", test, actual)
		}
	}
}
