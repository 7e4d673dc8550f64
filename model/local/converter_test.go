package local

import (
	"context"
	"errors"
	"os"
	"slices"
	"testing"
	"testing/fstest"
)

func TestConverterConsent(t *testing.T) {
	requireOllama(t)
	t.Setenv(consentVariable, "")
	content := tinySafetensors()
	content["config.json"] = `{"architectures":["SmolLM3ForCausalLM"]}`
	promptCount := 0
	for _, confirm := range []func(context.Context) bool{nil, func(context.Context) bool { promptCount++; return false }} {
		options := Options{CacheDir: t.TempDir(), InstallConverter: confirm}
		if _, err := Start(t.Context(), writeDirectory(t, content), options); !errors.Is(err, errConverterNotInstalled) {
			t.Errorf("got %v", err)
		}
		if _, err := os.Stat(newConverter(options).directory); err == nil {
			t.Error("the converter's directory exists")
		}
	}
	if promptCount != 1 {
		t.Errorf("asked %d times", promptCount)
	}
}

func TestReadRequirements(t *testing.T) {
	requirements, err := readRequirements(fstest.MapFS{
		"a.txt": {Data: []byte("-r ./b.txt\r\n--extra-index-url https://index.test\n\n## comment\ntorch==2; python_version < \"3.15\"\n")},
		"b.txt": {Data: []byte("numpy~=2.5")},
	}, "a.txt")
	if err != nil || !slices.Equal(requirements, []string{"numpy~=2.5", `torch==2; python_version < "3.15"`}) {
		t.Errorf("got %q and %v", requirements, err)
	}
}
