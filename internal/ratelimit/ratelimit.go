// Package ratelimit implements a sliding-window rate limit. A token bucket would allow twice the limit in the first window.
package ratelimit

import (
	"sync"
	"time"
)

// A Counter keeps the times of recent uses. Its zero value is ready, and safe for concurrent use.
type Counter struct {
	mu    sync.Mutex
	times []time.Time
}

// Reserve returns the delay until window holds fewer than limit uses. If the delay is zero and consume is set, it records a use.
func (c *Counter) Reserve(limit int, window time.Duration, consume bool) time.Duration {
	c.mu.Lock()
	defer c.mu.Unlock()
	now := time.Now()
	for len(c.times) > 0 && now.Sub(c.times[0]) >= window {
		c.times = c.times[1:]
	}
	if len(c.times) >= limit {
		return window - now.Sub(c.times[0])
	}
	if consume {
		c.times = append(c.times, now)
	}
	return 0
}
