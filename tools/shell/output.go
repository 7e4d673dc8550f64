package shell

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

const (
	// A command that prints more than maxOutputBytes is killed.
	maxOutputBytes = 256 << 20
	// Python gets retainedOutputBytes of the output, and the model modelOutputBytes: half from the start and half from the end.
	retainedOutputBytes = 2 << 20
	modelOutputBytes    = 16_000
)

var errOutputLimit = errors.New("output limit exceeded")

// An outputBuffer is a writer that retains the start and the end of a stream.
type outputBuffer struct {
	data      []byte // the first half of retainedOutputBytes, followed by at least the last half
	byteCount int
	overflow  chan struct{} // closed by the write that exceeds maxOutputBytes
}

func newOutputBuffer() *outputBuffer { return &outputBuffer{overflow: make(chan struct{})} }

func (b *outputBuffer) Write(data []byte) (int, error) {
	b.data, b.byteCount = append(b.data, data...), b.byteCount+len(data)
	if len(b.data) > 2*retainedOutputBytes {
		b.data = slices.Delete(b.data, retainedOutputBytes/2, len(b.data)-retainedOutputBytes/2)
	}
	if b.byteCount > maxOutputBytes {
		close(b.overflow)
		return 0, errOutputLimit
	}
	return len(data), nil
}

// format returns the output, with a marker in place of its middle if it is longer than limit bytes.
func (b *outputBuffer) format(limit int) string {
	text := string(b.data)
	if b.byteCount > limit {
		text = fmt.Sprintf("%s\n[... %d bytes omitted ...]\n%s", text[:limit/2], b.byteCount-limit, text[len(text)-limit/2:])
	}
	return strings.ToValidUTF8(text, "\uFFFD")
}
