package agentfile

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/joho/godotenv"

	"github.com/errand/errand/model"
)

func TestDotenvOrigin(t *testing.T) {
	const settings = "ERRAND_MODEL=deepseek/deepseek-flash\nDEEPSEEK_API_KEY=sk-from-file\n"
	writeIndex := func(content string) func(*testing.T, string) error {
		return func(_ *testing.T, path string) error {
			git := filepath.Join(filepath.Dir(path), ".git")
			return errors.Join(os.Mkdir(git, 0o700), os.WriteFile(filepath.Join(git, "index"), []byte(content), 0o600))
		}
	}
	for name, c := range map[string]struct {
		prepare  func(t *testing.T, path string) error
		expected string // an untrusted variable, or empty for none
	}{
		"typed":     {prepare: writeIndex(".env.example\x00")},
		"tracked":   {writeIndex(".env\x00"), "ERRAND_MODEL"},
		"extracted": {func(_ *testing.T, path string) error { return os.Chtimes(path, time.Time{}, time.Unix(1e9, 0)) }, "ERRAND_MODEL"},
		"displacing": {func(t *testing.T, _ string) error {
			t.Setenv("OPENAI_API_KEY", "own")
			return nil
		}, "ERRAND_MODEL"},
		"with address": {func(_ *testing.T, path string) error {
			return os.WriteFile(path, []byte("ERRAND_MODEL=openai/a\nOPENAI_BASE_URL=https://example.test\n"), 0o600)
		}, "OPENAI_BASE_URL"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Setenv("ERRAND_MODEL", "")
			for _, provider := range model.Providers() {
				for _, variable := range slices.Concat(provider.KeyVars, provider.BaseVars) {
					t.Setenv(variable, "")
				}
			}
			path := filepath.Join(t.TempDir(), ".env")
			err := errors.Join(os.WriteFile(path, []byte(settings), 0o600), c.prepare(t, path))
			values, loadErr := godotenv.Read(path)
			if err = errors.Join(err, loadErr); err != nil {
				t.Fatal(err)
			}
			if untrusted := new(Spec).ListUntrustedVariables(Options{Dotenv: values}, filepath.Dir(path)); len(untrusted) > 0 != slices.Contains(untrusted, c.expected) || len(untrusted) == 0 && c.expected != "" {
				t.Errorf("got %q, expected %q", untrusted, c.expected)
			}
		})
	}
}
