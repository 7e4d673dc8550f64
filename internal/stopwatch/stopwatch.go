// Package stopwatch implements a timeout that can be paused.
package stopwatch

import (
	"sync"
	"time"
)

// A Watch calls a function once it has run for a given time.
type Watch struct {
	mu         sync.Mutex
	timer      *time.Timer
	remaining  time.Duration
	resumedAt  time.Time
	pauseCount int
	finished   bool
}

// Start returns a running Watch that calls onExpiry, on a new goroutine, after limit.
func Start(limit time.Duration, onExpiry func()) *Watch {
	return &Watch{timer: time.AfterFunc(limit, onExpiry), remaining: limit, resumedAt: time.Now()}
}

// Pause stops the clock until every Pause has a matching Resume.
func (w *Watch) Pause() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.pauseCount++; w.pauseCount == 1 {
		w.finished = w.finished || !w.timer.Stop()
		w.remaining -= time.Since(w.resumedAt)
	}
}

// Resume undoes one Pause.
func (w *Watch) Resume() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.pauseCount--; w.pauseCount == 0 && !w.finished {
		w.resumedAt = time.Now()
		w.timer.Reset(w.remaining)
	}
}

// Stop cancels the Watch permanently.
func (w *Watch) Stop() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.finished = true
	w.timer.Stop()
}
