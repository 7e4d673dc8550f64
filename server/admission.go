package server

import (
	"context"
	"net/http"
	"sync"
)

// A tokenCounter counts the holders of a limited resource, in total and by token name.
type tokenCounter struct {
	mu     sync.Mutex
	total  int
	byName map[string]int
}

// acquire counts one more for name, unless check, which gets the current counts, returns an error.
func (c *tokenCounter) acquire(name string, check func(total, owned int) error) (release func(), err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := check(c.total, c.byName[name]); err != nil {
		return nil, err
	}
	if c.byName == nil {
		c.byName = map[string]int{}
	}
	c.total++
	c.byName[name]++
	return func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.total--
		c.byName[name]--
	}, nil
}

func (c *tokenCounter) count() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.total
}

// isOverShare reports whether limit is reached and the caller holds at least an equal share of it.
// A token below its share is always admitted, so one token cannot lock the others out, and total stays below twice limit.
func (s *Server) isOverShare(total, owned, limit int) bool {
	return total >= limit && owned >= max(1, limit/max(1, s.submitterCount))
}

// countSubmitters counts the token names that can start tasks.
func countSubmitters(tokens []Token) int {
	names := map[string]bool{}
	for _, token := range tokens {
		if token.Role == Operator || token.Role == Client {
			names[token.Name] = true
		}
	}
	return len(names)
}

// acquireStreamSlot counts an event stream or a chat request against MaxStreams.
func (s *Server) acquireStreamSlot(name string) (release func(), err error) {
	return s.streams.acquire(name, func(total, owned int) error {
		if s.isOverShare(total, owned, s.config.MaxStreams) {
			return newAPIError(http.StatusTooManyRequests, "too_many_streams",
				"the limit of %d open streams is reached, and this token has %d of them", s.config.MaxStreams, owned)
		}
		return nil
	})
}

// withQueueSlot calls logTask unless owner is over MaxQueuedPerToken or its share of MaxQueued.
func (s *Server) withQueueSlot(ctx context.Context, owner string, logTask func() error) error {
	if s.stopping.Load() {
		return newStoppingError()
	}
	release, err := s.pendingAdmissions.acquire(owner, func(pendingTotal, pendingOwned int) error {
		total, owned, err := s.db.CountJobs(ctx, owner, s.queues...)
		switch total, owned = total+pendingTotal, owned+pendingOwned; {
		case err != nil:
			return err
		case s.config.MaxQueuedPerToken > 0 && owned >= s.config.MaxQueuedPerToken:
			return newAPIError(http.StatusTooManyRequests, "queue_full", "this token has %d tasks queued or running, which is its limit; try again later", owned)
		case s.isOverShare(total, owned, s.config.MaxQueued):
			return newAPIError(http.StatusTooManyRequests, "queue_full",
				"the limit of %d queued or running tasks is reached, and this token has %d of them; try again later", s.config.MaxQueued, owned)
		}
		return nil
	})
	if err != nil {
		return err
	}
	defer release()
	return logTask()
}
