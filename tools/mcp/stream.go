package mcp

import (
	"bufio"
	"context"
	"io"
	"net/http"
	"strings"
	"time"
)

const (
	// streamOpenTimeout bounds how long connecting waits for the standalone stream. Some servers send no headers until an event.
	streamOpenTimeout    = 2 * time.Second
	streamReconnectDelay = time.Second
	maxReconnectDelay    = time.Minute
)

// A standaloneStreamTransport isolates the optional GET stream of streamable HTTP, on which servers before protocol revision
// 2026-07-28 may send questions. The SDK fails the whole session if that stream fails, as it does when a proxy closes it for
// being idle. So the SDK gets a stream that never ends, which this type feeds.
type standaloneStreamTransport struct{ next http.RoundTripper }

func (t standaloneStreamTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	if request.Method != http.MethodGet || request.Header.Get("Last-Event-ID") != "" || request.Response != nil {
		return t.next.RoundTrip(request) // a message, the resumption of a response, or a redirect
	}
	ctx, cancel := context.WithCancel(request.Context())
	reader, writer := io.Pipe()
	context.AfterFunc(ctx, func() { _ = writer.CloseWithError(ctx.Err()) })
	opening, markOpened := context.WithTimeout(ctx, streamOpenTimeout)
	defer markOpened()
	go t.relayEvents(request.Clone(ctx), writer, markOpened)
	<-opening.Done()
	header := http.Header{"Content-Type": {"text/event-stream"}}
	return &http.Response{StatusCode: http.StatusOK, Header: header, Body: cancellingReader{reader, cancel}, Request: request}, nil
}

// relayEvents copies complete events to output, and reconnects until the request's context ends or the server offers no stream.
func (t standaloneStreamTransport) relayEvents(request *http.Request, output io.Writer, markOpened func()) {
	client := &http.Client{Transport: t.next}
	for delay := streamReconnectDelay; ; delay = min(2*delay, maxReconnectDelay) {
		start := time.Now()
		response, err := client.Do(request)
		if markOpened(); err == nil {
			isStream := response.StatusCode == http.StatusOK && isEventStream(response)
			if isStream {
				copyCompleteEvents(output, response.Body)
			}
			if _ = response.Body.Close(); !isStream && response.StatusCode < http.StatusInternalServerError {
				return
			}
		}
		if time.Since(start) > delay {
			delay = streamReconnectDelay
		}
		select {
		case <-request.Context().Done():
			return
		case <-time.After(delay):
		}
	}
}

func isEventStream(response *http.Response) bool {
	return strings.HasPrefix(response.Header.Get("Content-Type"), "text/event-stream")
}

// copyCompleteEvents drops an event that the end of input truncates. It stops at one over maxMessageBytes.
func copyCompleteEvents(output io.Writer, input io.Reader) {
	lines := bufio.NewScanner(input)
	lines.Buffer(nil, maxMessageBytes)
	for event := []byte(nil); lines.Scan() && len(event)+len(lines.Bytes()) < maxMessageBytes; {
		if event = append(append(event, lines.Bytes()...), '\n'); len(lines.Bytes()) == 0 {
			if _, err := output.Write(event); err != nil {
				return
			}
			event = nil
		}
	}
}

type cancellingReader struct {
	*io.PipeReader
	cancel context.CancelFunc
}

func (r cancellingReader) Close() error {
	r.cancel()
	return r.PipeReader.Close()
}
