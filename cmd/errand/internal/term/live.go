package term

import (
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/charmbracelet/x/ansi"

	"github.com/errand/errand"
)

const (
	frameInterval       = 80 * time.Millisecond
	maxPartialRows      = 200
	maxPartialLineBytes = 4 << 10
)

// liveRegion is the part of the terminal that is redrawn at each frame: the partial replies and a spinner.
type liveRegion struct {
	partialReplies map[errand.CallPath]*partialReply
	running        map[errand.CallPath]string
	typeahead      string
	status         string
	startTime      time.Time
	timer          *time.Timer      // nil unless the spinner is active
	drawnRowCount  int              // rows
	deferredOutput *strings.Builder // output buffered while suspended
	needsSeparator bool             // rows were printed since the last separator
}

// A partialReply holds the last rows of a reply that is still streaming.
type partialReply struct {
	replyRenderer
	completeRows []string
	partialLine  string
	reasoning    bool
}

func (d *partialReply) appendDelta(delta string) {
	lines := strings.Split(d.partialLine+delta, "\n")
	for _, line := range lines[:len(lines)-1] {
		d.completeRows = append(d.completeRows, d.applyStyle(d.renderLine(line))...)
	}
	d.completeRows = d.completeRows[max(0, len(d.completeRows)-maxPartialRows):]
	d.partialLine = lines[len(lines)-1]
	d.partialLine = d.partialLine[max(0, len(d.partialLine)-maxPartialLineBytes):]
}

func (d *partialReply) render() []string {
	ahead := d.replyRenderer // rendering an incomplete line must not change the state
	if d.code != nil {
		ahead.code = new(*d.code)
	}
	return slices.Concat(d.completeRows, d.applyStyle(ahead.renderLine(d.partialLine)))
}

func (d *partialReply) applyStyle(rows []string) []string {
	if d.reasoning {
		for i, row := range rows {
			rows[i] = d.screen.ApplyStyle(Dim, ansi.Strip(row))
		}
	}
	return rows
}

// SetStatus starts the spinner, with status beside it.
func (p *Progress) SetStatus(status string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.setStatus(status)
}

// ClearStatus erases the spinner until the next event, so that other output can be printed.
func (p *Progress) ClearStatus() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.clearStatus()
}

// SetSuspended buffers all output while on is true, so that a prompt can use the screen.
func (p *Progress) SetSuspended(on bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if on {
		p.clearStatus()
		p.deferredOutput = new(strings.Builder)
		return
	}
	text := p.deferredOutput.String()
	p.deferredOutput = nil
	p.draw(text, nil)
}

// PrintSeparator prints an empty line if any progress was printed since the last separator.
func (p *Progress) PrintSeparator() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.needsSeparator {
		p.print("")
		p.needsSeparator = false
	}
}

func (p *Progress) setStatus(status string) {
	p.status = status
	if p.timer == nil && p.deferredOutput == nil && p.screen.supportsCursor && p.verbosity > 0 {
		p.startTime, p.timer = time.Now(), time.AfterFunc(frameInterval, p.tick)
	}
}

func (p *Progress) clearStatus() {
	if p.timer != nil {
		p.timer.Stop()
		p.timer = nil
	}
	p.print()
}

func (p *Progress) tick() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.timer != nil {
		p.draw("", p.renderFrame())
		p.timer.Reset(frameInterval)
	}
}

// print writes rows permanently, above the live region.
func (p *Progress) print(rows ...string) {
	var text strings.Builder
	if p.midLine {
		text.WriteByte('\n')
		p.midLine = false
	}
	for _, row := range rows {
		text.WriteString(row + "\n")
		p.needsSeparator = true
	}
	var frame []string
	if p.timer != nil && p.drawnRowCount > 0 {
		frame = p.renderFrame()
	}
	p.draw(text.String(), frame)
}

// draw makes one write, which keeps the terminal from flickering.
func (p *Progress) draw(text string, frame []string) {
	if p.deferredOutput != nil {
		p.deferredOutput.WriteString(text)
		return
	}
	if p.drawnRowCount > 0 {
		text = eraseRows(p.drawnRowCount-1) + text
	}
	p.drawnRowCount = len(frame)
	if text += strings.Join(frame, "\n"); text != "" {
		_, _ = io.WriteString(p.screen, text) // a write error must not stop the run
	}
}

// renderFrame limits the rows to the window's height, since rows that have scrolled out cannot be erased.
func (p *Progress) renderFrame() (rows []string) {
	width, height := p.screen.size()
	for _, callPath := range slices.Sorted(maps.Keys(p.partialReplies)) {
		view := p.partialReplies[callPath].render()
		rows = append(rows, view[max(0, len(view)-(height-3)/len(p.partialReplies)):]...)
	}
	status := p.status
	if len(p.running) > 0 {
		status = "Running " + strings.Join(slices.Compact(slices.Sorted(maps.Values(p.running))), ", ")
	}
	waited := time.Since(p.startTime)
	if waited >= 2*time.Second {
		status += fmt.Sprintf(" · %s", waited.Truncate(time.Second))
	}
	spinner := []rune("⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏")
	rows = append(rows, p.screen.ApplyStyle(Cyan, string(spinner[int(waited/frameInterval)%len(spinner)]))+" "+p.screen.ApplyStyle(Dim, SanitizeLine(status)))
	if p.typeahead != "" {
		rows = append(rows, p.renderTypeahead(width))
	}
	for i, row := range rows {
		rows[i] = ansi.Truncate(row, width, "…")
	}
	return rows
}
