package local

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/errand/errand/internal/testenv"
)

// The parts come from llama.cpp's own tool, and the merged model must write what the original does.
func TestSplitModel(t *testing.T) {
	requireOllama(t)
	testenv.RequireProgram(t, "llama-server")
	serverPath, _ := exec.LookPath("llama-server")
	serverPath, err := filepath.EvalSymlinks(serverPath)
	assertNoError(t, err)
	splitProgram := filepath.Join(filepath.Dir(serverPath), "llama-gguf-split") // of the same package
	weights, directory := os.Getenv("ERRAND_TEST_GGUF"), t.TempDir()
	if weights == "" {
		testenv.Missing(t, "ERRAND_TEST_GGUF names no model")
	}
	if output, err := exec.Command(splitProgram, "--split-max-tensors", "100", weights, filepath.Join(directory, "tiny")).CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	generateText := func(s *Server) string {
		defer s.Close()
		return postRequest(t, s, "/api/generate", map[string]any{"prompt": "One, two,", "raw": true, "options": map[string]any{"num_predict": 4, "temperature": 0}}).Response
	}
	options, secondPart := Options{CacheDir: t.TempDir()}, filepath.Join(directory, "tiny-00002-of-00003.gguf")
	actual, expected := generateText(startServer(t, secondPart, options)), generateText(startServer(t, smallModel, Options{}))
	if actual != expected || expected == "" {
		t.Errorf("got %q, expected %q", actual, expected)
	}
	if kept := listFilesLargerThan(t, options.CacheDir, 1<<20); len(kept) != 1 {
		t.Errorf("kept %q, expected only the merged weights", kept)
	}
	assertNoError(t, os.Remove(secondPart))
	_, err = Start(t.Context(), directory, options)
	assertErrorContains(t, err, filepath.Base(secondPart))
}

func TestFetchPartsFromSubdirectory(t *testing.T) {
	content := map[string]string{"README.md": "text", "Q8_0/x-Q8_0-00001-of-00002.gguf": "one", "Q8_0/x-Q8_0-00002-of-00002.gguf": "two"}
	found, err := newMockHub(t, content, nil).client(t).fetch(t.Context(), "Q8_0", t.TempDir())
	if err != nil || len(found.ggufPaths()) != 2 {
		t.Errorf("got %v and %v", found, err)
	}
}
