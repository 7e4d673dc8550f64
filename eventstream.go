package errand

import (
	"context"
	"sync"
)

// An eventStream delivers an execution's events to Agent.OnEvent and the Stream loop, always on the caller's goroutine.
type eventStream struct {
	onEvent func(context.Context, Event)
	yield   func(Event, error) bool // nil without a Stream loop, or after it has ended

	ctx    context.Context
	cancel context.CancelCauseFunc

	// The channels are nil if there is no consumer.
	relayed   chan Event    // from other goroutines to the caller's
	delivered chan struct{} // acknowledges each, so that an approval prompt never overtakes earlier events
	closed    chan struct{}

	orderMu sync.Mutex // makes parallel calls stream their events in log order
}

// open starts delivery. A Stream loop that ends early calls cancel.
func (s *eventStream) open(ctx context.Context, cancel context.CancelCauseFunc) (closeStream func()) {
	s.ctx, s.cancel = ctx, cancel
	if s.onEvent == nil && s.yield == nil {
		return func() {}
	}
	s.relayed, s.delivered, s.closed = make(chan Event), make(chan struct{}), make(chan struct{})
	return func() { close(s.closed) }
}

func (s *eventStream) hasConsumer() bool { return s.relayed != nil }

// deliver passes an event to the consumers. Only the caller's goroutine may call it.
func (s *eventStream) deliver(event Event) {
	if s.onEvent != nil {
		s.onEvent(s.ctx, event)
	}
	if s.yield != nil && !s.yield(event, nil) {
		s.yield = nil
		s.cancel(nil)
	}
}

func (s *eventStream) deliverEnd(ctx context.Context, end Event, err error) {
	if s.onEvent != nil {
		s.onEvent(ctx, end)
	}
	if s.yield != nil {
		s.yield(end, err)
	}
}

// relay passes an event from another goroutine, while the caller's is in runConcurrently or waitForHandler.
func (s *eventStream) relay(event Event) {
	if !s.hasConsumer() {
		return
	}
	select {
	case s.relayed <- event:
		select {
		case <-s.delivered:
		case <-s.closed:
		}
	case <-s.closed:
	}
}

func (s *eventStream) deliverRelayed(event Event) {
	s.deliver(event)
	s.delivered <- struct{}{}
}

// runConcurrently runs work on another goroutine, and meanwhile delivers relayed events on the caller's.
func (s *eventStream) runConcurrently(work func()) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		work()
	}()
	for {
		select {
		case event := <-s.relayed:
			s.deliverRelayed(event)
		case <-done:
			return
		}
	}
}
