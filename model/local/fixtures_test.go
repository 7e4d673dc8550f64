package local

import (
	"bytes"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io/fs"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
)

func assertNoError(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func assertErrorContains(t *testing.T, err error, part string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), part) {
		t.Fatalf("got error %v, expected one with %q", err, part)
	}
}

func writeDirectory(t testing.TB, content map[string]string) string {
	dir := t.TempDir()
	for name, data := range content {
		assertNoError(t, os.WriteFile(filepath.Join(dir, name), []byte(data), 0o600))
	}
	return dir
}

// listFilesLargerThan lists the files under dir that are larger than size.
func listFilesLargerThan(t *testing.T, dir string, size int64) (paths []string) {
	assertNoError(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		info, err := entry.Info()
		if err == nil && !entry.IsDir() && info.Size() > size {
			paths = append(paths, path)
		}
		return err
	}))
	return paths
}

const tensorData = "the tensor's data, of 32 bytes.."

// tinyGGUF is a well-formed file with one tensor, an array, and the given keys and values.
func tinyGGUF(pairs ...string) string {
	var out bytes.Buffer
	put := func(values ...any) {
		for _, v := range values {
			if s, ok := v.(string); ok {
				_ = binary.Write(&out, binary.LittleEndian, uint64(len(s)))
				v = []byte(s)
			}
			_ = binary.Write(&out, binary.LittleEndian, v)
		}
	}
	pairs = append([]string{"general.architecture", "llama"}, pairs...)
	put([]byte("GGUF"), uint32(3), uint64(1), uint64(len(pairs)/2+1))
	for pair := range slices.Chunk(pairs, 2) {
		put(pair[0], uint32(ggufString), pair[1])
	}
	put("tokenizer.ggml.tokens", uint32(ggufArray), uint32(ggufString), uint64(2), "a", "b")
	put("token_embd.weight", uint32(1), uint64(8), uint32(0), uint64(0))
	put(make([]byte, -out.Len()&31), []byte(tensorData))
	return out.String()
}

// tinySafetensors is a model that Ollama can convert, though not run, with SmolLM2's kind of tokenizer.
func tinySafetensors() map[string]string {
	const size = 64 * 1024 * 4
	header := fmt.Sprintf(`{"model.embed_tokens.weight":{"dtype":"F32","shape":[64,1024],"data_offsets":[0,%d]}}`, size)
	return map[string]string{
		"README.md": "not needed",
		"config.json": `{"architectures":["LlamaForCausalLM"],"vocab_size":64,"hidden_size":1024,` +
			`"num_hidden_layers":1,"num_attention_heads":1,"max_position_embeddings":512}`,
		"tokenizer.json": `{"model":{"type":"BPE","vocab":{"a":0,"b":1}},"pre_tokenizer":{"type":"Sequence",` +
			`"pretokenizers":[{"type":"Digits","individual_digits":true},{"type":"ByteLevel","use_regex":true}]}}`,
		"chat_template.jinja": "<|im_start|>system You are named SmolLM",
		"model.safetensors":   string(binary.LittleEndian.AppendUint64(nil, uint64(len(header)))) + header + strings.Repeat("\x00", size),
	}
}

// mockHub serves the repository acme/tiny, and lists it a file a page.
type mockHub struct {
	*httptest.Server
	content map[string]string

	mu       sync.Mutex
	requests []string // for files: the name, and the range if there is one
}

// newMockHub gives intercept, unless it is nil, the first chance to answer the nth request for a file.
func newMockHub(t *testing.T, content map[string]string, intercept func(w http.ResponseWriter, r *http.Request, n int) bool) *mockHub {
	m := &mockHub{content: content}
	mux := http.NewServeMux()
	mux.HandleFunc("/api/models/acme/tiny/tree/main", m.list)
	mux.HandleFunc("/acme/tiny/resolve/main/{name...}", func(w http.ResponseWriter, r *http.Request) {
		m.mu.Lock()
		m.requests = append(m.requests, strings.TrimSpace(r.PathValue("name")+" "+r.Header.Get("Range")))
		n := len(m.requests)
		m.mu.Unlock()
		if intercept == nil || !intercept(w, r, n) {
			http.ServeContent(w, r, "", time.Time{}, strings.NewReader(content[r.PathValue("name")]))
		}
	})
	m.Server = httptest.NewServer(mux)
	t.Cleanup(m.Close)
	return m
}

func (m *mockHub) list(w http.ResponseWriter, r *http.Request) {
	names := slices.DeleteFunc(slices.Sorted(maps.Keys(m.content)), func(name string) bool {
		return strings.Contains(name, "/") && r.FormValue("recursive") != "true"
	})
	i := max(0, slices.Index(names, r.FormValue("cursor")))
	if i+1 < len(names) {
		w.Header().Set("Link", fmt.Sprintf(`<%s%s?recursive=%s&cursor=%s>; rel="next"`, m.URL, r.URL.Path, r.FormValue("recursive"), names[i+1]))
	}
	data := m.content[names[i]]
	item := map[string]any{
		"type": "file", "path": names[i], "size": len(data),
		"oid": fmt.Sprintf("%x", sha1.Sum(fmt.Appendf(nil, "blob %d\x00%s", len(data), data))),
	}
	if len(data) > 1000 {
		item["oid"] = "the hash of a pointer file"
		item["lfs"] = map[string]any{"oid": fmt.Sprintf("%x", sha256.Sum256([]byte(data)))}
	}
	_ = json.NewEncoder(w).Encode([]any{item})
}

func (m *mockHub) listRequests() []string {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Clone(m.requests)
}

func (m *mockHub) options(t *testing.T) Options {
	env := map[string]string{"HF_ENDPOINT": m.URL + "/", "HF_TOKEN": "hf_secret"}
	return Options{
		CacheDir: t.TempDir(),
		Getenv:   func(name string) string { return env[name] },
		Progress: func(string, int64, int64) {},
	}
}
