package cli

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/errand/errand/internal/eval"
	"github.com/errand/errand/internal/textencoding"
)

func TestFileSizeLimits(t *testing.T) {
	for _, c := range []struct {
		content, limitText string
		maxBytes           int
		read               func(path string) error
	}{
		{"A=b", "256 KiB", 256 << 10, func(path string) error {
			_, _, err := readDotenv(filepath.Dir(path))
			return err
		}},
		{"text", "20 MiB", 20 << 20, func(path string) error {
			return new(taskInput).attachFiles(t.Context(), []string{path}, textencoding.Decoder{})
		}},
		{`{"task": "One?", "answer": 1}`, "64 MiB", 64 << 20, func(path string) error {
			_, err := eval.Load(path)
			return err
		}},
	} {
		path := filepath.Join(t.TempDir(), ".env")
		if err := os.WriteFile(path, []byte(c.content+"\n"+strings.Repeat(" ", c.maxBytes-len(c.content)-1)), 0o600); err != nil {
			t.Fatal(err)
		}
		if err := c.read(path); err != nil {
			t.Errorf("at %s: %v", c.limitText, err)
		}
		if err := os.Truncate(path, 4*int64(c.maxBytes)); err != nil {
			t.Fatal(err)
		}
		if err := c.read(path); err == nil || !strings.Contains(err.Error(), "over the limit of "+c.limitText) {
			t.Errorf("over %s: got %v", c.limitText, err)
		}
	}
}
