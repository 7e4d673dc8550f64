package model

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/errand/errand"
	"github.com/errand/errand/internal/ratelimit"
)

// failureCooldown is how long a model that has failed is asked last, so that each step does not wait for its retries.
const failureCooldown = time.Minute

// Fallback asks the next model when one fails, and tells the user. Errors that the loop can recover from, and [errand.ErrSafetyStop], are passed on.
// The models are the caller's to close.
func Fallback(first errand.Model, others ...errand.Model) errand.Model {
	if len(others) == 0 {
		return first
	}
	return &fallback{models: append([]errand.Model{first}, others...), failedAt: make([]time.Time, len(others)+1)}
}

type fallback struct {
	models   []errand.Model
	mu       sync.Mutex
	failedAt []time.Time
}

// Name is the first model's.
func (f *fallback) Name() string { return modelName(f.models[0]) }

// Describe describes the first model that is available. It leaves the later ones alone, since describing a local model starts it.
func (f *fallback) Describe(ctx context.Context) (errand.ModelInfo, error) {
	var failures []error
	for _, i := range f.order() {
		info, err := describe(ctx, f.models[i])
		if err == nil {
			info.NoUnmarkedReasoning, info.NoImages = false, false // any of the models may write a reply
			return info, nil
		}
		if failures = append(failures, err); ctx.Err() != nil {
			break
		}
	}
	return errand.ModelInfo{Name: f.Name()}, errors.Join(failures...)
}

func (f *fallback) Generate(ctx context.Context, req *errand.Request, emit func(errand.Delta) bool) (*errand.Reply, error) {
	var failures []error
	for _, i := range f.order() {
		if n := len(failures); n > 0 {
			if !notify(emit, errand.Delta{Restart: true, Notice: fmt.Sprintf("going on with %s: %v", modelName(f.models[i]), failures[n-1])}) {
				return emptyReply(), nil
			}
		}
		reply, err := f.models[i].Generate(ctx, req, emit)
		if err == nil || ctx.Err() != nil || errors.Is(err, errand.ErrSafetyStop) ||
			errors.Is(err, errand.ErrContextFull) || errors.Is(err, errand.ErrNoNativeTools) || errors.Is(err, errand.ErrMalformedCall) {
			return reply, err
		}
		failures = append(failures, err)
		f.mu.Lock()
		f.failedAt[i] = time.Now()
		f.mu.Unlock()
	}
	return nil, errors.Join(failures...)
}

func (f *fallback) order() []int {
	f.mu.Lock()
	defer f.mu.Unlock()
	var ready, coolingDown []int
	for i, at := range f.failedAt {
		if time.Since(at) < failureCooldown {
			coolingDown = append(coolingDown, i)
		} else {
			ready = append(ready, i)
		}
	}
	return append(ready, coolingDown...)
}

// Throttle lets m be asked at most perMinute times in any minute, by all runs together; zero means no limit.
// A request over the limit waits, and tells the user. A request's retries, which have their own waits, are not counted.
func Throttle(m errand.Model, perMinute int) errand.Model {
	if perMinute <= 0 {
		return m
	}
	return &throttle{model: m, limit: perMinute}
}

type throttle struct {
	model          errand.Model
	limit          int
	requestCounter ratelimit.Counter
}

// Name returns the wrapped model's name.
func (t *throttle) Name() string { return modelName(t.model) }

// Describe does not count against the limit.
func (t *throttle) Describe(ctx context.Context) (errand.ModelInfo, error) {
	return describe(ctx, t.model)
}

func (t *throttle) Generate(ctx context.Context, req *errand.Request, emit func(errand.Delta) bool) (*errand.Reply, error) {
	for notified := false; ; notified = true {
		wait := t.requestCounter.Reserve(t.limit, time.Minute, true)
		if wait == 0 {
			return t.model.Generate(ctx, req, emit)
		}
		if !notified && !notify(emit, errand.Delta{Notice: fmt.Sprintf("at the limit of %d requests a minute; waiting %.1f s", t.limit, wait.Seconds())}) {
			return emptyReply(), nil
		}
		select {
		case <-time.After(wait):
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

func notify(emit func(errand.Delta) bool, delta errand.Delta) bool { return emit == nil || emit(delta) }

// emptyReply is returned when emit returns false before a request is sent.
func emptyReply() *errand.Reply {
	return &errand.Reply{Message: errand.Message{Role: errand.RoleAssistant}}
}

func describe(ctx context.Context, m errand.Model) (errand.ModelInfo, error) {
	switch m := m.(type) {
	case errand.Describer:
		return m.Describe(ctx)
	case interface{ Name() string }:
		return errand.ModelInfo{Name: m.Name()}, nil
	}
	return errand.ModelInfo{}, nil
}

func modelName(m errand.Model) string {
	if named, ok := m.(interface{ Name() string }); ok {
		return named.Name()
	}
	return "another model"
}
