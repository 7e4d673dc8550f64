package store_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/errand/errand"
	"github.com/errand/errand/internal/pgtest"
)

func TestPostgresRestart(t *testing.T) {
	t.Parallel()
	server := pgtest.Start(t)
	s := testDatabase{t, server.Database(t), t.TempDir()}
	db := s.open()
	session := must(db.New(t.Context()))
	stopped, done := make(chan struct{}), make(chan error)
	go func() {
		_, err := newToolAgent(func(context.Context) { server.Stop(); close(stopped) }).In(session).Run(t.Context(), "Send it.")
		done <- err
	}()
	<-stopped
	_, err := s.tryOpen()
	s.assertErrorContains(err, "cannot be reached", "127.0.0.1")
	server.Run(t)
	if err := <-done; err != nil { // on a loaded machine the restart can outlast the lease
		s.assertErrorIs(err, errand.ErrSuspended)
	} else if result := must(newEchoAgent().In(must(db.Load(t.Context(), session.ID))).Resume(t.Context())); result.Answer != "sent" {
		t.Fatal(result)
	}

	s.address = strings.Replace(s.address, "//test@", "//nobody:hunter2@", 1)
	_, err = s.tryOpen()
	s.assertErrorContains(err, "check the user")
	s.address = "postgres://a:hunter2%zz@127.0.0.1/x"
	if _, bad := s.tryOpen(); strings.Contains(err.Error()+bad.Error(), "hunter2") {
		t.Fatal(err, bad)
	}
}

// TestPostgresLostResponse cuts the connection after Postgres has taken a write, and before the store has heard so.
func TestPostgresLostResponse(t *testing.T) {
	t.Parallel()
	address := must(url.Parse(pgtest.Start(t).Database(t)))
	listener, target := must(net.Listen("tcp", "127.0.0.1:0")), address.Host
	defer listener.Close()
	var cut atomic.Bool
	go func() {
		for near, err := listener.Accept(); err == nil; near, err = listener.Accept() {
			far := must(net.Dial("tcp", target))
			go func() { _, _ = io.Copy(far, near); far.Close() }()
			go func() {
				defer near.Close()
				for buffer := make([]byte, 64<<10); ; {
					n, err := far.Read(buffer)
					if err != nil || bytes.Contains(buffer[:n], []byte("INSERT 0 1")) && cut.CompareAndSwap(true, false) {
						return
					}
					_, _ = near.Write(buffer[:n])
				}
			}()
		}
	}()
	address.Host = listener.Addr().String()
	s := testDatabase{t, address.String(), t.TempDir()}
	db := s.open()
	session := must(db.New(t.Context()))
	s.requireNoError(session.Exclusive(t.Context(), func(ctx context.Context) error {
		cut.Store(true)
		return errors.Join(session.Record(ctx, "first", 1), session.Record(ctx, "second", 2))
	}))
	if events := must(db.Events(t.Context(), session.ID, 0, 10)); cut.Load() || len(events) != 2 || events[1].Type != "second" {
		t.Fatal(cut.Load(), events)
	}
}
