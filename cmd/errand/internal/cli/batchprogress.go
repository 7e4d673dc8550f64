package cli

import (
	"fmt"
	"strings"
	"sync"

	"github.com/errand/errand"
	"github.com/errand/errand/cmd/errand/internal/term"
)

// A batchProgress shows how many tasks of errand batch or errand eval have ended, and their usage. It is safe for concurrent use.
type batchProgress struct {
	progress  *term.Progress
	taskCount int

	mu         sync.Mutex
	endedCount int
	usage      errand.Usage
}

func (a *app) startBatchProgress(taskCount int) *batchProgress {
	p := &batchProgress{progress: a.progress, taskCount: taskCount}
	p.progress.SetStatus(p.format())
	return p
}

func (p *batchProgress) addTask(usage errand.Usage) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.endedCount, p.usage = p.endedCount+1, p.usage.Add(usage)
	p.progress.SetStatus(p.format())
}

func (p *batchProgress) format() string {
	return fmt.Sprintf("%s %d of %d · %s", formatProgressBar(int64(p.endedCount), int64(p.taskCount)), p.endedCount, p.taskCount, formatUsage(p.usage))
}

func formatProgressBar(done, total int64) string {
	const cellCount = 20
	filledCount := int(min(done, total) * cellCount / total)
	return strings.Repeat("█", filledCount) + strings.Repeat("░", cellCount-filledCount)
}
