package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net/http"
	"os"
	"strings"

	"github.com/errand/errand/model/local"
)

type object = map[string]any

// An ollamaHost is the Ollama server that all contestants share.
type ollamaHost struct {
	ref           string
	url           string // of a server that has the model ref, or empty until start has launched one
	threads       int
	repeatPenalty float64
	server        *local.Server // nil unless start launched it
	// model is an alias that has the context window and the penalty built in, since the OpenAI-compatible API cannot set them.
	model string
}

// start loads the model, so that no task pays for that. It does nothing the second time.
func (h *ollamaHost) start(ctx context.Context) (err error) {
	if h.model != "" {
		return nil
	}
	log.Printf("Loading %s", h.ref)
	base := h.ref
	if h.url == "" {
		if h.server, err = local.Start(ctx, h.ref, local.Options{}); err != nil {
			return err
		}
		h.url, base = h.server.URL, h.server.Model
	}
	untagged, _, _ := strings.Cut(base, ":")
	h.model = fmt.Sprintf("%s:bench-%d", untagged, os.Getpid())
	template, err := h.getTemplate(ctx, base)
	if err != nil {
		return err
	}
	parameters := object{"num_ctx": contextWindow, "num_thread": h.threads, "repeat_penalty": h.repeatPenalty}
	alias := object{"model": h.model, "from": base, "template": template, "parameters": parameters, "stream": false}
	if _, err := fetchJSON(ctx, http.MethodPost, h.url+"/api/create", alias); err != nil {
		return err
	}
	warm := object{"model": h.model, "prompt": "Hello", "options": object{"num_predict": 1}, "keep_alive": -1, "stream": false}
	_, err = fetchJSON(ctx, http.MethodPost, h.url+"/api/generate", warm)
	return err
}

// getTemplate is the model's own, with each tool written as JSON. Ollama prints a bare tool as a Go struct,
// which would handicap the contestants that use native calls.
func (h *ollamaHost) getTemplate(ctx context.Context, base string) (string, error) {
	var model struct{ Template string }
	data, err := fetchJSON(ctx, http.MethodPost, h.url+"/api/show", object{"model": base})
	if err == nil {
		err = json.Unmarshal(data, &model)
	}
	return strings.ReplaceAll(model.Template, "{{ $tool }}", "{{ json $tool }}"), err
}

func (h *ollamaHost) close() {
	if h.server != nil {
		defer h.server.Close()
	}
	if h.model == "" {
		return
	}
	if _, err := fetchJSON(context.Background(), http.MethodDelete, h.url+"/api/delete", object{"model": h.model}); err != nil {
		log.Print(err)
	}
}

func sendJSON(ctx context.Context, method, url string, body any) (*http.Response, error) {
	data, err := json.Marshal(body)
	if err != nil {
		return nil, err
	}
	request, err := http.NewRequestWithContext(ctx, method, url, bytes.NewReader(data))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", "application/json")
	return http.DefaultClient.Do(request)
}

func fetchJSON(ctx context.Context, method, url string, body any) ([]byte, error) {
	response, err := sendJSON(ctx, method, url, body)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	data, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s: %s: %s", url, response.Status, data)
	}
	return data, err
}
