package store

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"github.com/gofrs/flock"

	"github.com/errand/errand"
	"github.com/errand/errand/internal/lenientjson"
	"github.com/errand/errand/internal/writebehind"
	"github.com/errand/errand/store/internal/backend"
)

// On a local database, events marked by package writebehind are first appended to a spool file in the session's directory,
// and committed in batches. The spool's lock reserves their Seq numbers against the appends that need no lease.
// Whoever takes that lock or the lease, or loads the session, commits what a dead process left in the file.
const (
	spoolName          = "events.spool"
	spoolLockName      = "events.lock"
	spoolFlushInterval = 100 * time.Millisecond
	spoolLockPollDelay = time.Millisecond
	spoolLockTimeout   = 30 * time.Second
	// spoolReadTimeout is short, since a reader need not wait for the batch of a live process.
	spoolReadTimeout = 5 * spoolLockPollDelay
	// spoolReopenDelay follows each timed flush, so that a process which waits for the lock can take it.
	spoolReopenDelay = 3 * spoolLockPollDelay
)

// A spool is an open batch of events.
type spool struct {
	lock   *flock.Flock
	file   *os.File
	timer  *time.Timer
	events []spooledEvent
}

// A spooledEvent is one line of the file: its Seq, its checksum and its JSON, separated by spaces.
type spooledEvent struct {
	seq  int
	body []byte
}

func (l *sessionLog) isLocal() bool { return l.db.dialect.LeaseTTL == 0 }

// trySpool reports whether it has added event to the spool. Otherwise the caller commits it.
func (l *sessionLog) trySpool(ctx context.Context, event *errand.Event) bool {
	if !writebehind.IsAllowed(ctx) || !l.isLocal() || l.lease == nil || event.Usage != nil || l.buildIndexUpdate(ctx, event) != nil ||
		l.findOutbox(event) != nil || l.spool == nil && !l.openSpool(ctx) {
		return false
	}
	event.Seq = l.state.seq + 1
	body, err := lenientjson.Marshal(event)
	if err == nil {
		_, err = l.spool.file.Write(fmt.Appendf(make([]byte, 0, len(body)+40), "%d %d %s\n", event.Seq, computeChecksum(body), []byte(body)))
	}
	if err != nil {
		return false
	}
	l.spool.events = append(l.spool.events, spooledEvent{event.Seq, body})
	l.state.apply(event)
	return true
}

func (l *sessionLog) newSpoolLock() (*flock.Flock, error) {
	return flock.New(filepath.Join(l.Dir(), spoolLockName)), os.MkdirAll(l.Dir(), 0o700)
}

func (l *sessionLog) openSpool(ctx context.Context) bool {
	if time.Since(l.lastTimedFlush) < spoolReopenDelay {
		return false
	}
	lock, err := l.newSpoolLock()
	if err != nil {
		return false
	}
	if locked, _ := lock.TryLock(); !locked {
		return false
	}
	s := &spool{lock: lock}
	// An event of another process is left to the ordinary append, which reads it.
	if newer, err := l.read(ctx, l.state.seq, 1, math.MaxInt); err == nil && len(newer) == 0 {
		s.file, _ = os.OpenFile(filepath.Join(l.Dir(), spoolName), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	}
	if s.file == nil {
		_ = lock.Close()
		return false
	}
	l.spool, s.timer = s, time.AfterFunc(spoolFlushInterval, func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		if l.spool == s {
			_ = l.flushSpool(context.WithoutCancel(ctx)) // the next append retries, and reports the error
			l.lastTimedFlush = time.Now()
		}
	})
	return true
}

// flushSpool commits the open batch, if there is one.
func (l *sessionLog) flushSpool(ctx context.Context) error {
	if l.spool == nil {
		return nil
	}
	if err := l.insertSpooled(ctx, l.spool.events); err != nil {
		return err
	}
	l.closeSpool(true)
	return nil
}

func (l *sessionLog) closeSpool(isCommitted bool) {
	if s := l.spool; s != nil {
		s.timer.Stop()
		if s.file.Close(); isCommitted {
			_ = os.Remove(s.file.Name()) // committing it again has no effect
		}
		_, l.spool = s.lock.Close(), nil
	}
}

// insertSpooled inserts each event that directly follows a stored one, with the usage totals of that one.
func (l *sessionLog) insertSpooled(ctx context.Context, events []spooledEvent) error {
	ctx = writebehind.DeferSync(context.WithoutCancel(ctx))
	return l.db.sql.WrapError(l.db.sql.Transact(ctx, func(tx backend.Writer) error {
		for _, event := range events {
			if _, err := tx.ExecContext(ctx, `INSERT INTO errand_events
				SELECT session, seq + 1, input_tokens, output_tokens, cached_tokens, estimated, $3, $4, cost_usd
				FROM errand_events WHERE session = $1 AND seq = $2 ON CONFLICT DO NOTHING`, l.rowID, event.seq-1, computeChecksum(event.body), event.body); err != nil {
				return err
			}
		}
		return nil
	}))
}

// lockSpool waits until no batch is open, and commits the events that a dead process has left.
func (l *sessionLog) lockSpool(ctx context.Context, timeout time.Duration) (unlock func(), err error) {
	lock, err := l.newSpoolLock()
	if err == nil {
		waiting, cancel := context.WithTimeout(ctx, timeout)
		defer cancel()
		_, err = lock.TryLockContext(waiting, spoolLockPollDelay)
	}
	if err != nil {
		return nil, fmt.Errorf("lock the event spool of session %s: %w", l.id, err)
	}
	path := filepath.Join(l.Dir(), spoolName)
	content, err := os.ReadFile(path)
	if err == nil {
		if err = l.insertSpooled(ctx, parseSpool(content)); err == nil {
			err = os.Remove(path)
		}
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, errors.Join(fmt.Errorf("recover the event spool of session %s: %w", l.id, err), lock.Close())
	}
	return func() { _ = lock.Close() }, nil
}

// releaseSpool is called before the lease is released. If the batch cannot be committed, its file stays for the next lease.
func (l *sessionLog) releaseSpool(ctx context.Context) {
	l.mu.Lock()
	defer l.mu.Unlock()
	_ = l.flushSpool(ctx)
	l.closeSpool(false)
}

// recoverSpool is called with a new lease, and when a session is loaded.
func (l *sessionLog) recoverSpool(ctx context.Context, timeout time.Duration) error {
	if _, err := os.Stat(filepath.Join(l.Dir(), spoolName)); err != nil || !l.isLocal() {
		return nil
	}
	unlock, err := l.lockSpool(ctx, timeout)
	if err == nil {
		unlock()
	}
	return err
}

// parseSpool returns the events before the first line that is incomplete or damaged.
func parseSpool(content []byte) (events []spooledEvent) {
	for line := range bytes.Lines(content) {
		line, isComplete := bytes.CutSuffix(line, []byte("\n"))
		fields := bytes.SplitN(line, []byte(" "), 3)
		seq, err := strconv.Atoi(string(fields[0]))
		if !isComplete || err != nil || len(fields) < 3 || string(fields[1]) != strconv.FormatInt(computeChecksum(fields[2]), 10) {
			break
		}
		events = append(events, spooledEvent{seq, fields[2]})
	}
	return events
}
