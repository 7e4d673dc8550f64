package python

import (
	"bytes"
	"crypto/rand"
	"os"
	"strings"
	"sync"
	"time"
)

// maxOutputBytes is what one block may print. More stops the block.
const maxOutputBytes = 4 << 20

// An outputCollector collects what a guest prints. The guest ends each command's share with a mark.
type outputCollector struct {
	pipe       *os.File
	mark       string
	marked     chan struct{}
	overflowed chan struct{}

	mu   sync.Mutex
	text []byte
}

func newOutputCollector(pipe *os.File) *outputCollector {
	return &outputCollector{pipe: pipe, mark: "\x00" + rand.Text(), marked: make(chan struct{}, 1), overflowed: make(chan struct{}, 1)}
}

func (o *outputCollector) collect() {
	defer close(o.marked)
	for buffer := make([]byte, 8<<10); ; {
		n, err := o.pipe.Read(buffer)
		o.add(buffer[:n])
		if err != nil {
			return
		}
	}
}

func (o *outputCollector) add(chunk []byte) {
	o.mu.Lock()
	defer o.mu.Unlock()
	from := max(0, len(o.text)-len(o.mark))
	o.text = append(o.text, chunk...)
	if i := bytes.Index(o.text[from:], []byte(o.mark)); i >= 0 {
		o.text = append(o.text[:from+i], o.text[from+i+len(o.mark):]...)
		notify(o.marked)
	}
	// The last bytes stay, since they may be the start of the mark.
	if tail := len(o.text) - len(o.mark); tail > maxOutputBytes {
		o.text = append(o.text[:maxOutputBytes], o.text[tail:]...)
		notify(o.overflowed)
	}
}

// take returns what was printed since the last time, once the mark or the end of the output has come.
func (o *outputCollector) take(expectMark bool) string {
	timeout := interruptTimeout
	if expectMark {
		timeout = 10 * interruptTimeout // the mark is in the pipe, unless the guest is faulty
	}
	waitWithTimeout(o.marked, timeout)
	o.mu.Lock()
	defer o.mu.Unlock()
	text := o.text[:min(len(o.text), maxOutputBytes)]
	o.text = nil
	select {
	case <-o.overflowed:
	default:
	}
	return strings.ToValidUTF8(string(text), "\uFFFD")
}

func notify(channel chan struct{}) {
	select {
	case channel <- struct{}{}:
	default:
	}
}

func waitWithTimeout(channel <-chan struct{}, timeout time.Duration) bool {
	select {
	case <-channel:
		return true
	case <-time.After(timeout):
		return false
	}
}

func isClosed(channel <-chan struct{}) bool {
	select {
	case <-channel:
		return true
	default:
		return false
	}
}
