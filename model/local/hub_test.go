package local

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"
)

var (
	weights = strings.Repeat("0123456789", 1000)
	oneFile = map[string]string{"tiny.gguf": weights}
)

func (m *mockHub) client(t *testing.T) *hub {
	h := newHub("acme/tiny", m.options(t))
	h.backoff = time.Millisecond
	return h
}

func assertWeights(t *testing.T, h *hub, dir string) {
	t.Helper()
	found, err := h.fetch(t.Context(), "", dir)
	assertNoError(t, err)
	data, err := os.ReadFile(found["tiny.gguf"])
	assertNoError(t, err)
	if string(data) != weights {
		t.Fatalf("the download differs, and has %d bytes", len(data))
	}
}

// sendPart promises the whole file and sends only data.
func sendPart(w http.ResponseWriter, data string) {
	w.Header().Set("Content-Length", strconv.Itoa(len(weights)))
	_, _ = io.WriteString(w, data)
	w.(http.Flusher).Flush()
}

func TestFetchProgress(t *testing.T) {
	content := tinySafetensors()
	m := newMockHub(t, content, nil)
	h := m.client(t)
	var last, size int64
	h.progress = func(stage string, done, total int64) {
		if stage != StageDownload || done < last {
			t.Errorf("%s went from %d to %d", stage, last, done)
		}
		last, size = done, total
	}
	found, err := h.fetch(t.Context(), "", t.TempDir())
	assertNoError(t, err)

	delete(content, "README.md")
	var expected int64
	for name, data := range content {
		expected += int64(len(data))
		if got, err := found.readText(name); got != data {
			t.Errorf("%s differs (%v)", name, err)
		}
	}
	if last != expected || size != expected || len(m.listRequests()) != len(content) {
		t.Errorf("ended at %d of %d, expected %d, after %q", last, size, expected, m.listRequests())
	}
}

func TestDownloadRetry(t *testing.T) {
	const fresh, rest = "tiny.gguf", "tiny.gguf bytes=4000-"
	for name, c := range map[string]struct {
		answers  []string // what is sent before the hub behaves
		expected []string
	}{
		"cut":                {[]string{weights[:4000]}, []string{fresh, rest}},
		"range ignored":      {[]string{weights[:4000], weights}, []string{fresh, rest}},
		"first part damaged": {[]string{strings.Repeat("x", 4000)}, []string{fresh, rest, fresh}},
	} {
		t.Run(name, func(t *testing.T) {
			m := newMockHub(t, oneFile, func(w http.ResponseWriter, _ *http.Request, n int) bool {
				if n <= len(c.answers) {
					sendPart(w, c.answers[n-1])
				}
				return n <= len(c.answers)
			})
			assertWeights(t, m.client(t), t.TempDir())
			if !slices.Equal(m.listRequests(), c.expected) {
				t.Errorf("got requests %q, expected %q", m.listRequests(), c.expected)
			}
		})
	}
}

func TestDownloadRetryResetOnProgress(t *testing.T) {
	m := newMockHub(t, oneFile, func(w http.ResponseWriter, _ *http.Request, n int) bool {
		w.WriteHeader(http.StatusPartialContent)
		_, _ = io.WriteString(w, weights[(n-1)*1000:n*1000])
		return true
	})
	assertWeights(t, m.client(t), t.TempDir())
}

func TestDownloadResume(t *testing.T) {
	m := newMockHub(t, oneFile, func(w http.ResponseWriter, _ *http.Request, n int) bool {
		if n == 1 {
			sendPart(w, weights[:4000])
		}
		return n == 1
	})
	ctx, cancel := context.WithCancel(t.Context())
	h, dir := m.client(t), t.TempDir()
	h.progress = func(_ string, done, _ int64) {
		if done > 0 {
			cancel()
		}
	}
	if _, err := h.fetch(ctx, "", dir); !errors.Is(err, context.Canceled) {
		t.Fatalf("got %v, expected a cancellation", err)
	}
	assertWeights(t, m.client(t), dir)
	assertWeights(t, m.client(t), dir)
	if expected := []string{"tiny.gguf", "tiny.gguf bytes=4000-"}; !slices.Equal(m.listRequests(), expected) {
		t.Errorf("got requests %q, expected %q", m.listRequests(), expected)
	}
}

func TestHubIdleTimeout(t *testing.T) {
	m := newMockHub(t, oneFile, func(w http.ResponseWriter, r *http.Request, _ int) bool {
		sendPart(w, "")
		<-r.Context().Done()
		return true
	})
	h := m.client(t)
	h.idleTimeout = 20 * time.Millisecond
	_, err := h.fetch(t.Context(), "", t.TempDir())
	assertErrorContains(t, err, "no data for 20ms")
}

func TestChecksumMismatch(t *testing.T) {
	for _, content := range []string{weights, "small"} {
		m := newMockHub(t, map[string]string{"tiny.gguf": content}, func(w http.ResponseWriter, _ *http.Request, _ int) bool {
			_, _ = io.WriteString(w, "x"+content)
			return true
		})
		dir := t.TempDir()
		_, err := m.client(t).fetch(t.Context(), "", dir)
		assertErrorContains(t, err, "checksum")
		if kept := listFilesLargerThan(t, dir, 0); kept != nil {
			t.Errorf("kept %q", kept)
		}
	}
}

func TestTokenOnRedirect(t *testing.T) {
	var reached atomic.Bool
	cdn := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		reached.Store(true)
		if got := r.Header.Get("Authorization"); got != "" {
			t.Errorf("another server got %q", got)
		}
		_, _ = io.WriteString(w, weights)
	}))
	defer cdn.Close()
	m := newMockHub(t, oneFile, func(w http.ResponseWriter, r *http.Request, n int) bool {
		if got := r.Header.Get("Authorization"); got != "Bearer hf_secret" {
			t.Errorf("the hub got %q", got)
		}
		http.Redirect(w, r, []string{"tiny.gguf?moved", cdn.URL}[n-1], http.StatusFound)
		return true
	})
	assertWeights(t, m.client(t), t.TempDir())
	if !reached.Load() {
		t.Error("the redirect was not followed")
	}
}

func TestHubErrors(t *testing.T) {
	for _, c := range []struct {
		status         int
		code, expected string
		tries          int
	}{
		{http.StatusUnauthorized, "RepoNotFound", "check the name", 1},
		{http.StatusForbidden, "GatedRepo", "accept its terms", 1},
		{http.StatusTooManyRequests, "", "429", maxAttempts},
		{http.StatusBadGateway, "", "try again to resume", maxAttempts},
	} {
		m := newMockHub(t, oneFile, func(w http.ResponseWriter, _ *http.Request, _ int) bool {
			w.Header().Set("X-Error-Code", c.code)
			w.WriteHeader(c.status)
			return true
		})
		_, err := m.client(t).fetch(t.Context(), "", t.TempDir())
		assertErrorContains(t, err, c.expected)
		if len(m.listRequests()) != c.tries {
			t.Errorf("%d: %d tries, expected %d", c.status, len(m.listRequests()), c.tries)
		}
	}
}

func TestRateLimitDelay(t *testing.T) {
	for status, expected := range map[int]time.Duration{http.StatusTooManyRequests: 42 * time.Second, http.StatusBadGateway: 0} {
		err := parseHubError(&http.Response{
			StatusCode: status,
			Header:     http.Header{"Ratelimit": {`"api";r=0;t=42`}}, // sent with every answer
			Request:    httptest.NewRequest(http.MethodGet, "/", nil),
		})
		if got, ok := errors.AsType[*transientError](err); !ok || got.wait != expected {
			t.Errorf("%d: got %#v, expected a wait of %s", status, err, expected)
		}
	}
}
