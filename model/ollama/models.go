package ollama

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/errand/errand"
	"github.com/errand/errand/model/internal/wire"
	"github.com/errand/errand/model/provider"
)

// defaultContextWindow bounds the default window, because Ollama sets aside memory for all of it:
// at this size, about 2 GiB for a model of 4 to 8 billion parameters.
const defaultContextWindow = 16384

// showResponse is the response of /api/show.
type showResponse struct {
	Parameters   string      `json:"parameters"`
	Info         wire.Object `json:"model_info"`
	Template     string      `json:"template"`
	Capabilities []string    `json:"capabilities"`
	RemoteHost   string      `json:"remote_host"`
}

func (m *Model) show(ctx context.Context, emit func(errand.Delta) bool) (showResponse, error) {
	var f showResponse
	err := m.wrapError(m.client.Call(ctx, "/api/show", wire.Object{"model": m.config.Model}, emit,
		func(data []byte) error { return wire.Unmarshal(data, &f) }))
	// A gateway may serve nothing but chat.
	if e, ok := errors.AsType[*provider.Error](err); ok && e.Status/100 == 4 && e.Err == nil && !e.Transient {
		err = nil
	}
	return f, err
}

// modelInfo leaves the capabilities unknown for an old server or a gateway, which lists none.
func (f showResponse) modelInfo(name string) errand.ModelInfo {
	parameterCount, _ := f.Info["general.parameter_count"].(float64)
	lacks := func(capability string) bool {
		return len(f.Capabilities) > 0 && !slices.Contains(f.Capabilities, capability)
	}
	return errand.ModelInfo{
		Name:                name,
		ParameterCount:      int64(parameterCount),
		NoImages:            lacks("vision"),
		NoNativeTools:       lacks("tools"),
		NoUnmarkedReasoning: lacks("thinking") && !strings.Contains(f.Template, "<think>"),
	}
}

// findParameter returns the value of a PARAMETER of the Modelfile, or "".
func (f showResponse) findParameter(name string) string {
	for line := range strings.Lines(f.Parameters) {
		if words := strings.Fields(line); len(words) == 2 && words[0] == name {
			return words[1]
		}
	}
	return ""
}

// hasDefaultPenalty reports whether the model is known to leave repeat_penalty to the server.
func (f showResponse) hasDefaultPenalty() bool {
	return f.Info != nil && f.RemoteHost == "" && f.findParameter("repeat_penalty") == ""
}

// chooseContextWindow takes the user's window, or the Modelfile's, or defaultContextWindow; never more than the model has.
func (m *Model) chooseContextWindow(f showResponse) int {
	architecture, _ := f.Info["general.architecture"].(string)
	trainedLength, _ := f.Info[architecture+".context_length"].(float64)
	options, _ := m.config.ExtraBody["options"].(wire.Object)
	extra, _ := strconv.Atoi(string(wire.Encode(options["num_ctx"])))
	modelfile, _ := strconv.Atoi(f.findParameter("num_ctx"))
	hosted := 0
	if f.RemoteHost != "" || m.config.APIBase == "https://ollama.com" {
		hosted = int(trainedLength)
	}
	window := cmp.Or(max(extra, 0), m.config.ContextWindow, max(modelfile, 0), max(hosted, 0), defaultContextWindow)
	if trainedLength >= 1 && trainedLength < float64(window) {
		return int(trainedLength)
	}
	return window
}

func (m *Model) pull(ctx context.Context, emit func(errand.Delta) bool) error {
	type layer struct{ done, total int64 }
	layers := map[string]layer{}
	var sum layer
	var succeeded bool
	err := m.client.Call(ctx, "/api/pull", wire.Object{"model": m.config.Model}, emit, func(data []byte) error {
		var line struct {
			Status    string    `json:"status"`
			Digest    string    `json:"digest"`
			Completed int64     `json:"completed"`
			Total     int64     `json:"total"`
			Error     wire.Span `json:"error"`
		}
		if err := wire.Unmarshal(data, &line); err != nil {
			return err
		}
		if !line.Error.Empty() {
			return wire.ParseStreamError(data)
		}
		succeeded = line.Status == "success"
		if line.Total > 0 && m.options.Progress != nil {
			before := layers[line.Digest]
			layers[line.Digest] = layer{line.Completed, line.Total}
			sum = layer{sum.done + line.Completed - before.done, sum.total + line.Total - before.total}
			m.options.Progress("downloading", sum.done, sum.total)
		}
		return nil
	})
	if err == nil && !succeeded {
		err = fmt.Errorf("%s: the download was interrupted; `ollama pull %s` resumes it", m.Name(), m.config.Model)
	}
	return err
}

// ChatModels lists the chat models that a server has on its own disk, newest first. cfg.Model is ignored.
func ChatModels(ctx context.Context, cfg provider.Config) ([]string, error) {
	cfg.Model, cfg.Tries, cfg.Timeout = "*", cmp.Or(cfg.Tries, 1), cmp.Or(cfg.Timeout, 5*time.Second)
	m, err := New(cfg, Options{})
	if err != nil {
		return nil, err
	}
	defer func() { _ = m.Close() }()
	var tags struct {
		Models []struct {
			Name string `json:"name"`
			showResponse
		} `json:"models"`
	}
	if err := m.client.Call(ctx, "/api/tags", nil, nil, func(data []byte) error { return wire.Unmarshal(data, &tags) }); err != nil {
		return nil, m.wrapError(err)
	}
	var names []string
	for _, model := range tags.Models {
		f := model.showResponse
		if f.Capabilities == nil {
			m.config.Model = model.Name
			if f, err = m.show(ctx, nil); err != nil {
				continue // one broken model does not hide the others
			}
		}
		// Old servers list no capabilities.
		chats := slices.Contains(f.Capabilities, "completion") || f.Capabilities == nil && !strings.Contains(model.Name, "embed")
		if chats && model.RemoteHost == "" {
			names = append(names, model.Name)
		}
	}
	return names, ctx.Err()
}
