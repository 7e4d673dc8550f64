package ollama

import (
	"strings"
	"testing"
)

func FuzzParseBaseURL(f *testing.F) {
	f.Add(`"user:secret@[::]:8080/v1/"`)
	f.Fuzz(func(t *testing.T, address string) {
		if baseURL := parseBaseURL(address); !strings.Contains(baseURL, "://") {
			t.Errorf("%q gives %q", address, baseURL)
		}
	})
}
