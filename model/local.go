package model

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"sync/atomic"

	"github.com/errand/errand"
	"github.com/errand/errand/model/internal/wire"
	"github.com/errand/errand/model/local"
	"github.com/errand/errand/model/ollama"
	"github.com/errand/errand/model/provider"
)

// A localModel starts its private Ollama at first use.
type localModel struct {
	ref     string
	config  provider.Config
	options local.Options

	lifetime context.Context
	cancel   context.CancelFunc
	starting chan struct{} // a mutex whose wait a context can cancel; it guards server
	server   *local.Server
	running  atomic.Pointer[ollama.Model]
}

func (o *Options) openLocal(p *Provider, ref string) (backend, error) {
	// The API base and key are a model server's, so the hub gets neither.
	hub := Options{Getenv: o.Getenv, DotEnv: o.DotEnv}
	a, err := hub.resolveEndpoint(p)
	if err != nil {
		return nil, err
	}
	m := &localModel{ref: ref, config: o.buildConfig(ref), starting: make(chan struct{}, 1)}
	// Ollama's default of 0.8 is for chat. Models small enough to run here write far better code with greedy decoding.
	m.config.Temperature = cmp.Or(m.config.Temperature, new(0.0))
	m.config.Name = p.Name + "/" + ref
	if _, err := ollama.New(m.config, ollama.Options{}); err != nil { // a bad setting is better found before the download
		return nil, err
	}
	m.options = local.Options{Progress: o.Progress, InstallConverter: o.InstallConverter, Getenv: func(name string) string {
		switch name {
		case "HF_TOKEN":
			return a.key.value
		case "HF_ENDPOINT":
			return a.base.value
		}
		return hub.getenv(name)
	}}
	m.lifetime, m.cancel = context.WithCancel(context.Background())
	return m, nil
}

func (m *localModel) Name() string { return m.config.Name }

func (m *localModel) Generate(ctx context.Context, req *errand.Request, emit func(errand.Delta) bool) (*errand.Reply, error) {
	running, err := m.start(ctx)
	if err != nil {
		return nil, err
	}
	reply, err := running.Generate(ctx, req, emit)
	return reply, m.addStderr(ctx, err)
}

// addStderr adds the end of Ollama's log to the error of a server that has died or stalled.
func (m *localModel) addStderr(ctx context.Context, err error) error {
	if apiErr, ok := errors.AsType[*wire.APIError](err); ctx.Err() != nil || !ok || !apiErr.NoResponse() {
		return err
	}
	return m.server.WithStderr(err)
}

func (m *localModel) Prepare(ctx context.Context) error {
	running, err := m.start(ctx)
	if err != nil {
		return err
	}
	return m.addStderr(ctx, running.Prepare(ctx))
}

func (m *localModel) Describe(ctx context.Context) (errand.ModelInfo, error) {
	running, err := m.start(ctx)
	if err != nil {
		return errand.ModelInfo{Name: m.Name()}, err
	}
	info, err := running.Describe(ctx)
	return info, m.addStderr(ctx, err)
}

func (m *localModel) start(ctx context.Context) (*ollama.Model, error) {
	if running := m.running.Load(); running != nil {
		return running, nil
	}
	select {
	case m.starting <- struct{}{}:
		defer func() { <-m.starting }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if m.lifetime.Err() != nil {
		return nil, fmt.Errorf("%s has been closed", m.Name())
	}
	if running := m.running.Load(); running != nil {
		return running, nil
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(m.lifetime, cancel)()
	server, err := local.Start(ctx, m.ref, m.options)
	if err != nil {
		return nil, err
	}
	cfg := m.config
	cfg.APIBase, cfg.Model = server.URL, server.Model
	if base, err := url.Parse(server.URL); err == nil {
		cfg.APIKey = strings.TrimPrefix(base.Path, "/") // so that errors hide the secret
	}
	running, err := ollama.New(cfg, ollama.Options{})
	if err != nil {
		_ = server.Close()
		return nil, err
	}
	m.server = server
	m.running.Store(running)
	return running, nil
}

// Close also ends a download that is under way.
func (m *localModel) Close() error {
	m.cancel()
	m.starting <- struct{}{}
	defer func() { <-m.starting }()
	running := m.running.Swap(nil)
	if running == nil {
		return nil
	}
	_ = running.Close()
	return m.server.Close()
}
