package cli

import (
	"cmp"
	"context"
	"os"
	"os/signal"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/errand/errand/cmd/errand/internal/term"
)

// A signalHandler converts signals to context cancellation, so that a run logs its end and stops its processes.
type signalHandler struct {
	cancelProcess context.CancelCauseFunc
	cancelTurn    atomic.Pointer[context.CancelCauseFunc]
}

func (s *signalHandler) start() context.Context {
	ctx, cancel := context.WithCancelCause(context.Background())
	s.cancelProcess = cancel
	received := make(chan os.Signal, 4)
	signal.Notify(received, os.Interrupt, syscall.SIGTERM)
	if !signal.Ignored(syscall.SIGHUP) { // as under nohup
		signal.Notify(received, syscall.SIGHUP)
	}
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE) // a closed pipe then fails the write, and does not kill the process
	go func() {
		shuttingDown := false
		for sig := range received {
			turn := s.cancelTurn.Load()
			switch {
			case sig == os.Interrupt && turn != nil && ctx.Err() == nil:
				(*turn)(term.ErrInterrupted)
			case sig == os.Interrupt && shuttingDown:
				os.Exit(exitInterrupted)
			default:
				cancel(term.ErrInterrupted)
				// Wrappers such as timeout deliver one Ctrl-C twice, which must not force an exit.
				discardDuplicateSignals(received)
				shuttingDown = true
			}
		}
	}()
	return ctx
}

// interrupt acts on a Ctrl-C that a prompt has read as a key.
func (s *signalHandler) interrupt() {
	(*cmp.Or(s.cancelTurn.Load(), &s.cancelProcess))(term.ErrInterrupted)
}

func discardDuplicateSignals(received <-chan os.Signal) {
	for timeout := time.After(300 * time.Millisecond); ; {
		select {
		case <-received:
		case <-timeout:
			return
		}
	}
}

// runInterruptible calls do with a context that Ctrl-C cancels without ending the chat.
func (s *signalHandler) runInterruptible(ctx context.Context, do func(context.Context) error) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	s.cancelTurn.Store(&cancel)
	defer s.cancelTurn.Store(nil)
	return do(ctx)
}
