package local

import (
	"path/filepath"
	"strings"
	"testing"
)

func TestSelectFiles(t *testing.T) {
	for _, c := range []struct{ names, quantization, expected, expectedError string }{
		{names: "config.json consolidated.safetensors model-1.safetensors model-2.safetensors x.gguf", expected: "config.json model-1.safetensors model-2.safetensors"},
		{names: "config.json model.safetensors x-Q8_0.gguf", quantization: "q8_0", expected: "x-Q8_0.gguf"},
		{names: "template x-Q8_0.gguf x-q4_k_m.gguf mmproj-Q4_K_M.gguf", expected: "template x-q4_k_m.gguf"},
		{names: "x-bf16.gguf x-f16.gguf", quantization: "F16", expected: "x-f16.gguf"},
		{names: "a.gguf b.gguf", quantization: "b.gguf", expected: "b.gguf"},
		{names: "README.md only.GGUF", expected: "only.GGUF"},
		{names: "a.gguf b.gguf", expectedError: `"a.gguf" "b.gguf"`},
		{names: "x-Q8_0.gguf", quantization: "Q2_K", expectedError: "x-Q8_0.gguf"},
		{names: "x-q4_k_m-00001-of-00002.gguf x-q4_k_m-00002-of-00002.gguf x-f16.gguf", expected: "x-q4_k_m-00001-of-00002.gguf x-q4_k_m-00002-of-00002.gguf"},
		{names: "x-00002-of-00002.gguf", expectedError: "x-00001-of-00002.gguf is missing"},
		{names: "model.safetensors", expectedError: "config.json"},
		{names: "config.json pytorch_model.bin", expectedError: "no weights"},
	} {
		got, err := selectFiles(strings.Fields(c.names), c.quantization)
		if c.expectedError != "" {
			assertErrorContains(t, err, c.expectedError)
		} else if strings.Join(got, " ") != c.expected {
			t.Errorf("from %s got %q (%v), expected %s", c.names, got, err, c.expected)
		}
	}
}

func TestResolveInvalidRef(t *testing.T) {
	for _, ref := range []string{"", "gpt2", "./missing", "a/b/c", "../x", "models/missing.gguf", "a/b?c", "a/.."} {
		_, err := resolveSource(ref, Options{})
		assertErrorContains(t, err, "expected a Hugging Face id")
	}
}

func TestResolveTilde(t *testing.T) {
	home := writeDirectory(t, map[string]string{"模型.gguf": ""})
	t.Setenv("HOME", home)
	t.Setenv("USERPROFILE", home)
	src, err := resolveSource("~/模型.gguf", Options{})
	assertNoError(t, err)
	if src.id != filepath.Join(home, "模型.gguf") || src.name != "model" {
		t.Errorf("got %q named %q", src.id, src.name)
	}
}

func TestPreTokenizer(t *testing.T) {
	for pre, expected := range map[string]string{
		`null`:                 "",
		`{"type":"Metaspace"}`: "",
		`{"type":"ByteLevel"}`: "gpt-2",
		`{"pretokenizers":[{"type":"Digits","individual_digits":true},{"type":"ByteLevel"}]}`: "refact",
		`{"pretokenizers":[{"type":"Split"},{"type":"ByteLevel","use_regex":false}]}`:         "",
	} {
		dir := writeDirectory(t, map[string]string{"t": `{"pre_tokenizer":` + pre + `}`})
		if got, err := detectPreTokenizer(modelFiles{"tokenizer.json": filepath.Join(dir, "t")}); got != expected || err != nil {
			t.Errorf("%s: got %q (%v), expected %q", pre, got, err, expected)
		}
	}
}
