package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/errand/errand"
	"github.com/errand/errand/internal/lenientjson"
	"github.com/errand/errand/store"
)

const (
	// pollInterval bounds the latency of changes that publish no update, such as a decision made on the command line.
	pollInterval      = 2 * time.Second
	keepAliveInterval = 15 * time.Second
	eventsPerRead     = 100
)

// A sessionWatcher sends each logged event of a session once and in order, and the deltas between them.
type sessionWatcher struct {
	*Server
	id      string
	lastSeq int  // the Seq of the last logged event that was sent
	follow  bool // stay open between runs
	send    func(*errand.Event) error
	flush   func() error
	// sendEncoded, if set, replaces send for a logged event above maxBufferedBytes.
	sendEncoded func(seq int, data io.Reader) error

	replyEndSeq     map[errand.CallPath]int // the Seq of the last event that ended a reply
	hasPartialReply map[errand.CallPath]bool
}

// run returns nil once the session is neither queued nor running, unless follow is set.
func (w *sessionWatcher) run(ctx context.Context) error {
	w.replyEndSeq, w.hasPartialReply = map[errand.CallPath]int{}, map[errand.CallPath]bool{}
	r := w.hub.subscribe(w.id)
	defer w.hub.unsubscribe(r)
	poll := time.NewTicker(pollInterval)
	defer poll.Stop()
	for shouldPoll, stopped := false, false; ; {
		updates, missed := w.hub.takeUpdates(r)
		if missed {
			if err := w.discardPartialReplies(); err != nil {
				return err
			}
		}
		for i := range updates {
			if err := w.forwardUpdate(ctx, &updates[i]); err != nil {
				return err
			}
			shouldPoll = shouldPoll || updates[i].Event.Type == "" || updates[i].Event.Type == errand.EventEnd
		}
		if shouldPoll || missed {
			if finished, err := w.pollSession(ctx); finished || err != nil {
				return err
			}
		}
		if err := w.flush(); err != nil {
			return err
		}
		if stopped {
			return newStoppingError()
		}
		select {
		case <-r.ready:
			shouldPoll = false
		case <-poll.C:
			shouldPoll = true
		case <-w.stopped:
			shouldPoll, stopped = true, true
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// discardPartialReplies sends EventRestart for each partial reply, since some of its deltas were dropped.
func (w *sessionWatcher) discardPartialReplies() error {
	for callPath := range w.hasPartialReply {
		if err := w.emitEvent(&errand.Event{Type: errand.EventRestart, Session: w.id, Place: callPath}); err != nil {
			return err
		}
	}
	return nil
}

func (w *sessionWatcher) pollSession(ctx context.Context) (finished bool, err error) {
	info, err := w.db.Info(ctx, w.id)
	if err != nil {
		return false, err
	}
	return !w.follow && !isActive(info), w.sendLoggedEvents(ctx, info.Seq)
}

func (w *sessionWatcher) forwardUpdate(ctx context.Context, u *Update) error {
	event := &u.Event
	switch {
	case event.Type == "":
		return nil
	case u.HeaderOnly:
		return w.sendLoggedEvents(ctx, event.Seq)
	case event.Seq > 0:
		if err := w.sendLoggedEvents(ctx, event.Seq-1); err != nil || event.Seq <= w.lastSeq {
			return err
		}
	default:
		err := w.sendLoggedEvents(ctx, u.After)
		if overtaken := max(w.replyEndSeq[event.Place], w.replyEndSeq[allConversations]) > u.After; err != nil || overtaken && event.Type != errand.EventNotice {
			return err
		}
		if u.IsDelta() {
			w.hasPartialReply[event.Place] = true
		}
	}
	return w.emitEvent(event)
}

// allConversations is a key of replyEndSeq that is not the path of any conversation.
const allConversations errand.CallPath = "*"

// sendLoggedEvents sends the logged events after lastSeq, up to seq.
func (w *sessionWatcher) sendLoggedEvents(ctx context.Context, seq int) error {
	for w.lastSeq < seq {
		events, err := w.db.EventsWithin(ctx, w.id, w.lastSeq, min(seq-w.lastSeq, eventsPerRead), maxBufferedBytes)
		switch tooLarge := errors.Is(err, store.ErrEventTooLarge); {
		case tooLarge && w.sendEncoded != nil:
			if err := w.sendSpooledEvent(ctx); err != nil {
				return err
			}
			continue
		case tooLarge:
			events, err = w.db.Events(ctx, w.id, w.lastSeq, 1)
		}
		if len(events) == 0 {
			return err
		}
		for i := range events {
			if err := w.emitEvent(&events[i]); err != nil {
				return err
			}
		}
	}
	return nil
}

func (w *sessionWatcher) sendSpooledEvent(ctx context.Context) error {
	return w.withSpooledEvent(ctx, store.Receipt{Session: w.id, Seq: w.lastSeq + 1}, func(header *errand.Event, data io.Reader) error {
		w.trackEvent(header)
		return w.sendEncoded(header.Seq, data)
	})
}

func (w *sessionWatcher) emitEvent(event *errand.Event) error {
	w.trackEvent(event)
	return w.send(event)
}

// trackEvent updates lastSeq and the state of partial replies.
func (w *sessionWatcher) trackEvent(event *errand.Event) {
	maps.DeleteFunc(w.hasPartialReply, func(callPath errand.CallPath, _ bool) bool { return endsPartialReply(event, callPath) })
	if event.Seq > 0 {
		w.lastSeq = event.Seq
		for _, callPath := range []errand.CallPath{event.Place, allConversations} {
			if endsPartialReply(event, callPath) {
				w.replyEndSeq[callPath] = event.Seq
			}
		}
	}
}

// An eventStream writes server-sent events.
type eventStream struct {
	w         http.ResponseWriter
	lastWrite time.Time
	broken    bool
}

func newEventStream(w http.ResponseWriter) *eventStream {
	w.Header().Set("Content-Type", "text/event-stream; charset=utf-8")
	w.Header().Set("X-Accel-Buffering", "no") // or nginx holds the events back
	w.WriteHeader(http.StatusOK)
	return &eventStream{w: w, lastWrite: time.Now()}
}

func (e *eventStream) send(id int, value any) error {
	data, err := lenientjson.Marshal(value)
	switch {
	case err != nil:
		return err
	case id > 0:
		return e.write(fmt.Sprintf("id: %d\ndata: %s\n\n", id, data))
	}
	return e.write(fmt.Sprintf("data: %s\n\n", data))
}

func (e *eventStream) sendEncoded(id int, data io.Reader) error {
	_, err := io.Copy(e.w, io.MultiReader(strings.NewReader(fmt.Sprintf("id: %d\ndata: ", id)), data))
	if e.broken = err != nil; e.broken {
		return err
	}
	return e.write("\n\n")
}

func (e *eventStream) write(text string) error {
	e.lastWrite = time.Now()
	_, err := io.WriteString(e.w, text)
	e.broken = err != nil
	return err
}

func (e *eventStream) flush() error {
	if time.Since(e.lastWrite) > keepAliveInterval {
		if err := e.write(": keep-alive\n\n"); err != nil {
			return err
		}
	}
	err := http.NewResponseController(e.w).Flush()
	e.broken = err != nil
	return err
}

func (s *Server) streamEvents(c *apiRequest) error {
	info, err := s.findSession(c)
	if err != nil {
		return err
	}
	query := c.URL.Query()
	after, err := strconv.Atoi(cmp.Or(c.Header.Get("Last-Event-ID"), query.Get("after"), "0"))
	if err != nil || after < 0 || after > info.Seq {
		return newInvalidRequestError("Last-Event-ID, or after, must be a number from 0 to %d", info.Seq)
	}
	follow, err := strconv.ParseBool(cmp.Or(query.Get("follow"), "false"))
	if err != nil {
		return newInvalidRequestError("follow must be true or false")
	}
	release, err := s.acquireStreamSlot(c.token.Name)
	if err != nil {
		return err
	}
	defer release()

	out := newEventStream(c.w)
	w := sessionWatcher{Server: s, id: info.ID, lastSeq: after, follow: follow, flush: out.flush, sendEncoded: out.sendEncoded}
	w.send = func(event *errand.Event) error { return out.send(event.Seq, event) }
	err = w.run(c.Context())
	if err != nil && !out.broken && c.Context().Err() == nil && !errors.Is(err, store.ErrNotFound) && !s.stopping.Load() {
		s.log.Error("stream failed", "session", info.ID, "error", err)
	}
	return nil
}
