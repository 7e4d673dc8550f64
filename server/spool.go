package server

import (
	"context"
	"io"
	"os"
	"sync"

	"github.com/errand/errand"
	"github.com/errand/errand/internal/lenientjson"
	"github.com/errand/errand/store"
)

// maxBufferedBytes bounds the events that one reader has loaded, and also those that wait for it in the hub.
const maxBufferedBytes = 256 << 10

// An eventSpool holds in temporary files the events above maxBufferedBytes that are being sent, so that a stalled reader
// does not keep one in memory. The readers of an event share its file.
type eventSpool struct {
	encodeMu sync.Mutex // only one large event is in memory at a time

	mu     sync.Mutex
	events map[store.Receipt]*spooledEvent
}

type spooledEvent struct {
	readerCount int // guarded by eventSpool.mu

	once   sync.Once
	header errand.Event
	file   *os.File
	size   int64
	err    error
}

// withSpooledEvent calls send with the header and the JSON of a logged event.
func (s *Server) withSpooledEvent(ctx context.Context, key store.Receipt, send func(header *errand.Event, data io.Reader) error) error {
	event := s.spool.acquire(key)
	defer s.spool.release(key)
	event.once.Do(func() { event.err = s.spoolEvent(context.WithoutCancel(ctx), key, event) })
	if event.err != nil {
		return event.err
	}
	return send(&event.header, io.NewSectionReader(event.file, 0, event.size))
}

func (s *Server) spoolEvent(ctx context.Context, key store.Receipt, spooled *spooledEvent) error {
	s.spool.encodeMu.Lock()
	defer s.spool.encodeMu.Unlock()
	events, err := s.db.Events(ctx, key.Session, key.Seq-1, 1)
	if err != nil {
		return err
	}
	if len(events) == 0 {
		return store.ErrNotFound
	}
	data, err := lenientjson.Marshal(&events[0])
	if err != nil {
		return err
	}
	if spooled.file, err = s.createTemporaryFile("event-"); err != nil {
		return err
	}
	spooled.header, spooled.size = extractHeader(&events[0]), int64(len(data))
	_, err = spooled.file.Write(data)
	return err
}

func (p *eventSpool) acquire(key store.Receipt) *spooledEvent {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.events == nil {
		p.events = map[store.Receipt]*spooledEvent{}
	}
	if p.events[key] == nil {
		p.events[key] = new(spooledEvent)
	}
	p.events[key].readerCount++
	return p.events[key]
}

func (p *eventSpool) release(key store.Receipt) {
	p.mu.Lock()
	defer p.mu.Unlock()
	event := p.events[key]
	if event.readerCount--; event.readerCount > 0 {
		return
	}
	delete(p.events, key)
	if event.file != nil {
		event.file.Close()
		os.Remove(event.file.Name())
	}
}

func extractHeader(event *errand.Event) errand.Event {
	return errand.Event{Type: event.Type, Session: event.Session, Seq: event.Seq, Place: event.Place}
}

// estimateEventBytes adds up the fields of an event that can be large.
func estimateEventBytes(event *errand.Event) int {
	size := len(event.Text) + len(event.Diff) + len(event.Answer) + len(event.Error) + len(event.Data)
	addImages := func(images []errand.Image) {
		for _, image := range images {
			size += len(image.Data)
		}
	}
	if message := event.Message; message != nil {
		size += len(message.Text) + len(message.Reasoning) + len(message.Opaque)
		addImages(message.Images)
		for _, call := range message.Calls {
			size += len(call.Args) + len(call.Opaque)
		}
	}
	if event.Decision != nil {
		size += len(event.Decision.Text) + len(event.Decision.Args)
	}
	if event.Call != nil {
		size += len(event.Call.Args)
	}
	if output := event.Output; output != nil {
		size += len(output.Text) + len(output.Value) + len(output.Data)
		addImages(output.Images)
	}
	return size
}
