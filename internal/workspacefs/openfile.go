package workspacefs

import (
	"io/fs"
	"os"
	"time"

	"github.com/errand/errand/internal/inuse"
)

// An openFile is a file that a process of the session was given for writing, and may still have open.
//
// The host sees no writes. To tell whether another program wrote too, it compares how often the file was closed after
// writing with how often the session opened it. It does so for each period from a saved copy to the next settlement.
type openFile struct {
	info         fs.FileInfo
	closeCounter *inuse.CloseCounter // nil where the system has none
	holderCount  int                 // of the Access values that hold it

	initialCloseCount int
	ownOpenCount      int  // in this period, including those carried over
	carriedOpenCount  int  // still open at the end of the last period
	reopened          bool // the session opened it in this period
	shared            bool // another program had it open when the period began
}

// A writerProbe reports whether some process certainly has a file open for writing.
type writerProbe func() bool

// probeRetryDelay covers a close that is in progress, and a forked child that has not called exec yet.
const probeRetryDelay = 10 * time.Millisecond

// confirm calls probe, and once more if the result is true.
func (probe writerProbe) confirm() bool {
	if !probe() {
		return false
	}
	time.Sleep(probeRetryDelay)
	return probe()
}

func (d *Directory) newWriterProbe(rel string) writerProbe {
	return func() bool {
		file, _, err := d.openUnchecked(rel, os.O_RDONLY)
		if err != nil {
			return false
		}
		defer file.Close()
		return inuse.HasWriter(file)
	}
}

// startPeriod is called before the session opens the file, or goes on writing to it.
func (f *openFile) startPeriod(hasWriter bool) {
	if !hasWriter {
		f.carriedOpenCount = 0
	}
	f.shared = hasWriter && (f.shared || f.carriedOpenCount == 0)
	f.initialCloseCount, f.ownOpenCount, f.reopened = f.closeCounter.Count(), f.carriedOpenCount, false
}

func (f *openFile) countOpen() { f.ownOpenCount, f.reopened = f.ownOpenCount+1, true }

// countStillOpen returns how many of the session's opens are not matched by a close. Closes by others make it negative.
func (f *openFile) countStillOpen() int {
	return f.ownOpenCount - (f.closeCounter.Count() - f.initialCloseCount)
}

// hasOtherWriter reports whether a change in this period may be another program's.
func (f *openFile) hasOtherWriter(probe writerProbe) bool {
	switch {
	case f.shared:
		return true
	case f.closeCounter == nil:
		return !f.reopened
	}
	stillOpen := f.countStillOpen()
	return stillOpen < 0 || stillOpen == 0 && probe.confirm()
}

func (f *openFile) endPeriod() { f.carriedOpenCount = max(1, f.countStillOpen()) }
