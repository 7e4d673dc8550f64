package wire

import (
	"io"
	"sync"
	"sync/atomic"
	"time"
)

const (
	maxEventBytes  = 32 << 20
	maxStreamBytes = 512 << 20
	drainTimeout   = 250 * time.Millisecond
)

// A bodyWatchdog reads a response's body, and cancels one that exceeds the idle timeout or the size limits.
// A read only notes the time: the one timer looks at that note when it fires.
type bodyWatchdog struct {
	body              io.Reader
	err               error // of the last read
	sinceEvent, total int
	idle              time.Duration // spent in Read since the last event; keep-alive bytes do not reset it

	start   time.Time
	waiting atomic.Int64 // since when, counted from start; negative while the caller is the busy one
	expired atomic.Bool
	cancel  func()

	mu      sync.Mutex
	timeout time.Duration
	timer   *time.Timer // nil once stopped
}

func newBodyWatchdog(limit time.Duration, cancel func()) *bodyWatchdog {
	w := &bodyWatchdog{start: time.Now(), timeout: limit, cancel: cancel}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.timer = time.AfterFunc(limit, w.check)
	return w
}

func (w *bodyWatchdog) check() {
	w.mu.Lock()
	defer w.mu.Unlock()
	left := w.timeout
	if since := w.waiting.Load(); since >= 0 {
		left -= time.Since(w.start) - time.Duration(since)
	}
	if left <= 0 {
		w.expired.Store(true)
		w.cancel()
	} else if w.timer != nil {
		w.timer.Reset(left)
	}
}

func (w *bodyWatchdog) stop() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.timer.Stop()
	w.timer = nil
}

func (w *bodyWatchdog) Read(p []byte) (n int, err error) {
	if w.sinceEvent > maxEventBytes || w.total > maxStreamBytes {
		return 0, &APIError{Message: "the reply is over the limit of 32 MiB an event or 512 MiB in all", remediation: "set an output limit"}
	}
	if w.err != nil {
		return 0, w.err
	}
	idleSince := time.Since(w.start) - w.idle
	w.waiting.Store(int64(idleSince))
	n, w.err = w.body.Read(p)
	w.waiting.Store(-1)
	w.idle = time.Since(w.start) - idleSince
	w.sinceEvent += n
	w.total += n
	return n, w.err
}

// drain reads to the end of the body, without which the connection cannot be used again.
func (w *bodyWatchdog) drain() {
	if w.err == nil {
		defer time.AfterFunc(drainTimeout, w.cancel).Stop()
		_, _ = io.Copy(io.Discard, w) // a failure costs only the connection
	}
}
