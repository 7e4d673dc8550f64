package server

import (
	"slices"
	"strings"
	"sync"
	"time"
	"unicode/utf8"

	"github.com/errand/errand"
)

const (
	// maxBufferedUpdates bounds a subscriber's buffer. After an overflow it restarts from the log and the partial replies.
	maxBufferedUpdates = 256
	// maxLiveEventBytes bounds the events that subscribers get whole. They read a larger one from the log.
	maxLiveEventBytes = 64 << 10
	// partialReplyTTL is how long a partial reply is kept after its last delta, in case its server has died.
	partialReplyTTL = 5 * time.Minute
)

// An Update is a change to a session, which a [Cluster] broadcasts to the other servers.
type Update struct {
	// Event has only its Session set if the update just signals that the session's status may have changed.
	Event errand.Event `json:"event"`
	// After is the Seq of the logged event before it, if it is not logged itself.
	After int `json:"after,omitempty"`
	// HeaderOnly reports that a logged event has only Type, Session, Seq and Place, and must be read from the log.
	HeaderOnly bool `json:"outline,omitempty"`
}

// IsDelta reports whether the update is a delta of a partial reply.
func (u *Update) IsDelta() bool {
	return u.Event.Type == errand.EventText || u.Event.Type == errand.EventReasoning
}

// endsPartialReply reports whether an event ends the partial reply of the conversation at callPath.
func endsPartialReply(e *errand.Event, callPath errand.CallPath) bool {
	switch e.Type {
	case errand.EventRestart, errand.EventReply, errand.EventPlan, errand.EventSummary:
		return e.Place == callPath
	case errand.EventResume, errand.EventEnd:
		return e.Place == callPath || e.Place == ""
	}
	return false
}

// A hub fans updates out to the subscribers of each session, without blocking.
type hub struct {
	mu     sync.Mutex
	topics map[string]*topic
}

type topic struct {
	subscribers    []*subscriber
	partialReplies []*partialReply // for subscribers that join during a reply
	lastPublished  time.Time
}

// A partialReply concatenates the deltas of one event type and call path.
type partialReply struct {
	first Update
	text  strings.Builder // its String does not copy, so subscribers share the text
}

type subscriber struct {
	session       string
	ready         chan struct{}
	updates       []Update
	bufferedBytes int
	overflowed    bool
}

func (h *hub) loadOrCreateTopic(session string) *topic {
	if h.topics == nil {
		h.topics = map[string]*topic{}
	}
	if h.topics[session] == nil {
		h.topics[session] = new(topic)
	}
	return h.topics[session]
}

func (h *hub) deleteTopicIfUnused(session string) {
	if t := h.topics[session]; len(t.subscribers) == 0 && len(t.partialReplies) == 0 {
		delete(h.topics, session)
	}
}

func (h *hub) publish(u Update) {
	h.mu.Lock()
	defer h.mu.Unlock()
	t := h.loadOrCreateTopic(u.Event.Session)
	defer h.deleteTopicIfUnused(u.Event.Session)
	t.lastPublished = time.Now()
	t.partialReplies = slices.DeleteFunc(t.partialReplies, func(d *partialReply) bool { return endsPartialReply(&u.Event, d.first.Event.Place) })
	if u.IsDelta() {
		i := slices.IndexFunc(t.partialReplies, func(d *partialReply) bool {
			return d.first.Event.Place == u.Event.Place && d.first.Event.Type == u.Event.Type
		})
		if i < 0 {
			i, t.partialReplies = len(t.partialReplies), append(t.partialReplies, &partialReply{first: u})
		}
		t.partialReplies[i].text.WriteString(u.Event.Text)
	}
	size := estimateEventBytes(&u.Event)
	if u.Event.Seq > 0 && size > maxLiveEventBytes {
		u, size = Update{Event: extractHeader(&u.Event), HeaderOnly: true}, 0
	}
	for _, r := range t.subscribers {
		r.bufferedBytes += size
		if r.overflowed = r.overflowed || len(r.updates) == maxBufferedUpdates || r.bufferedBytes > maxBufferedBytes; r.overflowed {
			r.updates = nil
		} else {
			r.updates = append(r.updates, u)
		}
		select {
		case r.ready <- struct{}{}:
		default:
		}
	}
}

func (h *hub) subscribe(session string) *subscriber {
	h.mu.Lock()
	defer h.mu.Unlock()
	r, t := &subscriber{session: session, ready: make(chan struct{}, 1), overflowed: true}, h.loadOrCreateTopic(session)
	t.subscribers = append(t.subscribers, r)
	return r
}

func (h *hub) unsubscribe(r *subscriber) {
	h.mu.Lock()
	defer h.mu.Unlock()
	t := h.topics[r.session]
	t.subscribers = slices.DeleteFunc(t.subscribers, func(other *subscriber) bool { return other == r })
	h.deleteTopicIfUnused(r.session)
}

// takeUpdates empties a subscriber's buffer. After an overflow it returns each partial reply from its start.
func (h *hub) takeUpdates(r *subscriber) (updates []Update, missed bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	updates, missed = r.updates, r.overflowed
	r.updates, r.bufferedBytes, r.overflowed = nil, 0, false
	if missed {
		for _, d := range h.topics[r.session].partialReplies {
			for rest := d.text.String(); rest != ""; {
				end := min(len(rest), maxLiveEventBytes)
				for end < len(rest) && !utf8.RuneStart(rest[end]) {
					end++
				}
				merged := d.first
				merged.Event.Text, rest = rest[:end], rest[end:]
				updates = append(updates, merged)
			}
		}
	}
	return updates, missed
}

func (h *hub) expirePartialReplies() {
	h.mu.Lock()
	defer h.mu.Unlock()
	for session, t := range h.topics {
		if time.Since(t.lastPublished) > partialReplyTTL {
			t.partialReplies = nil
			h.deleteTopicIfUnused(session)
		}
	}
}
