package server_test

import (
	"flag"
	"net/http"
	"runtime"
	"sync/atomic"
	"testing"
	"time"

	"github.com/errand/errand"
	"github.com/errand/errand/server"
)

var full = flag.Bool("full", false, "run the load tests at their full size")

func chooseSize(small, large int) int {
	if *full {
		return large
	}
	return small
}

// measureMemory returns the live heap in MiB and the goroutine count. The load tests do not run in parallel.
func measureMemory() (heap float64, goroutines int) {
	http.DefaultClient.CloseIdleConnections()
	runtime.GC()
	runtime.GC() // pools take two
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc) / (1 << 20), runtime.NumGoroutine()
}

// assertMemoryReleased waits for the goroutine count to return to its baseline, and asserts that the heap has too.
func (c client) assertMemoryReleased(heapBefore float64, goroutinesBefore int) (heap float64, goroutines int) {
	c.Helper()
	c.waitUntil("the goroutines end", func() bool {
		heap, goroutines = measureMemory()
		return goroutines <= goroutinesBefore+5
	})
	if heap > heapBefore+6 { // the runtime keeps a record of each goroutine that there has been
		c.Errorf("the heap went from %.1f to %.1f MiB", heapBefore, heap)
	}
	return heap, goroutines
}

func TestLoadRunsAtOnce(t *testing.T) {
	runs := chooseSize(50, 1000)
	var startedCount, live, done atomic.Int64
	release, finished := make(chan struct{}), make(chan struct{})
	n := startServer(t, server.Config{Agent: newBlockingAgent(release, &startedCount), MaxRuns: runs})
	heapBefore, goroutinesBefore := measureMemory()
	startTime := time.Now()
	go func() {
		defer close(finished)
		runInParallel(runs, runs, func(int) {
			text := ""
			for event := range n.openEvents(n.startTask("Hello.") + "/events") {
				if event.Type == errand.EventText && text == "" {
					live.Add(1)
				}
				if event.Type == errand.EventText {
					text += event.Text
				}
				if event.Status == errand.StatusDone && event.AnswerText() == text {
					done.Add(1)
				}
			}
		})
	}()
	n.waitUntil("every run has a live stream", func() bool { return int(live.Load()) == runs || t.Failed() })
	allLive := time.Since(startTime)
	heapAtPeak, goroutinesAtPeak := measureMemory()
	startTime = time.Now()
	close(release)
	<-finished
	allDone := time.Since(startTime)
	if int(done.Load()) != runs || int(startedCount.Load()) != runs {
		t.Fatalf("of %d runs, %d began and %d were streamed to their end", runs, startedCount.Load(), done.Load())
	}
	heap, goroutines := n.assertMemoryReleased(heapBefore, goroutinesBefore)
	t.Logf("%d runs: all live after %s, all done %s after release; with the clients, heap %.1f, %.1f, %.1f MiB and %d, %d, %d goroutines",
		runs, allLive.Round(time.Millisecond), allDone.Round(time.Millisecond), heapBefore, heapAtPeak, heap, goroutinesBefore, goroutinesAtPeak, goroutines)
}

func TestLoadWaitingForApproval(t *testing.T) {
	runs := chooseSize(120, 10_000)
	var calls atomic.Int64
	n := startServer(t, server.Config{Agent: newApprovalAgent(&calls)})
	heapBefore, goroutinesBefore := measureMemory()
	runInParallel(runs, 50, func(int) { n.waitForStatus(n.startTask("Send it."), "paused") })
	heap, goroutines := n.assertMemoryReleased(heapBefore, goroutinesBefore)

	approver, seen, slowest := n.withToken("boss"), map[string]bool{}, time.Duration(0)
	var last errand.Approval
	startTime, pages := time.Now(), 0
	for cursor := ""; pages == 0 || cursor != ""; pages++ {
		asked := time.Now()
		page := approver.request(200, "GET /api/approvals?after="+cursor, "")
		slowest, cursor = max(slowest, time.Since(asked)), page.Next
		for _, last = range page.Approvals {
			seen[last.Session] = true
		}
	}
	mean := time.Since(startTime) / time.Duration(pages)
	approver.request(200, "POST /api/approvals/"+last.Session+"/1.1", `{"approved":true}`)
	if n.waitForStatus("/api/sessions/"+last.Session, "done"); len(seen) != runs || calls.Load() != 1 {
		t.Fatalf("the inbox has %d of %d requests, and the tool ran %d times", len(seen), runs, calls.Load())
	}
	t.Logf("%d waiting: heap %.1f to %.1f MiB, %d to %d goroutines; a page of the inbox takes %s, at worst %s",
		runs, heapBefore, heap, goroutinesBefore, goroutines, mean.Round(time.Microsecond), slowest.Round(time.Microsecond))
}
