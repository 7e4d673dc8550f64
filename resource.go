package errand

import (
	"errors"
	"io"
	"maps"
	"runtime"
	"sync"
)

// A resourceRegistry holds a session's processes and caches. It does not refer to the session, so that it can be closed
// when a session that was never closed is garbage collected.
type resourceRegistry struct {
	mu        sync.Mutex
	resources map[resourceID]io.Closer
}

type resourceID struct {
	conversation CallPath
	key          any
}

// LoadOrCreateResource returns the session's resource for a comparable key, and calls create if there is none.
// [Session.Close] closes it. Neither the key nor the resource may keep a reference to the session.
func (s *Session) LoadOrCreateResource(key any, create func() io.Closer) io.Closer {
	return s.loadOrCreateResource(resourceID{key: key}, create)
}

func (s *Session) loadOrCreateResource(id resourceID, create func() io.Closer) io.Closer {
	s.mu.Lock()
	if s.registry == nil {
		s.registry = &resourceRegistry{resources: map[resourceID]io.Closer{}}
		runtime.AddCleanup(s, func(registry *resourceRegistry) { _ = registry.close("") }, s.registry)
	}
	registry := s.registry
	s.mu.Unlock()
	registry.mu.Lock()
	defer registry.mu.Unlock()
	if registry.resources[id] == nil {
		registry.resources[id] = create()
	}
	return registry.resources[id]
}

// closeResources closes the resources of the conversations within a call, or all resources if within is empty.
func (s *Session) closeResources(within CallPath) error {
	s.mu.Lock()
	registry := s.registry
	s.mu.Unlock()
	if registry == nil {
		return nil
	}
	return registry.close(within)
}

func (r *resourceRegistry) close(within CallPath) (err error) {
	var removed []io.Closer
	r.mu.Lock()
	maps.DeleteFunc(r.resources, func(id resourceID, resource io.Closer) bool {
		if within != "" && !within.contains(id.conversation) {
			return false
		}
		removed = append(removed, resource)
		return true
	})
	r.mu.Unlock()
	for _, resource := range removed {
		err = errors.Join(err, resource.Close())
	}
	return err
}
