package server

import (
	"cmp"
	"context"
	"sync"

	"github.com/errand/errand/store"
)

// A Cluster connects the servers that share a database. Package server/cluster implements it for Postgres.
// The log is authoritative, so a Cluster may lose or duplicate jobs and updates: that only adds latency.
type Cluster interface {
	// Start calls work for the queue's jobs, up to workers at once, and onUpdate with the updates of other servers.
	Start(queue string, workers int, work func(session string), onUpdate func(Update)) error
	// Enqueue adds the jobs that are not already enqueued.
	Enqueue(ctx context.Context, jobs []store.Job) error
	// Broadcast sends an update to the other servers, without blocking.
	Broadcast(update Update)
	// Drain stops starting jobs in this server, and waits for the running ones.
	Drain()
	Close()
}

// localQueue is the in-process Cluster of a single server. A free worker goes to the owner with the fewest running jobs and,
// among equals, to the one that was served least recently. Each owner's jobs start in order.
type localQueue struct {
	work    func(session string)
	running sync.WaitGroup

	mu          sync.Mutex
	freeWorkers int
	owners      map[string]*ownerQueue
	enqueued    map[store.JobID]bool // pending or running
	startCount  int
	drained     bool
}

type ownerQueue struct {
	pending      []store.JobID
	runningCount int
	lastStart    int // localQueue.startCount when its last job started
}

func (a *localQueue) Start(_ string, workers int, work func(string), _ func(Update)) error {
	a.work, a.freeWorkers, a.owners, a.enqueued = work, workers, map[string]*ownerQueue{}, map[store.JobID]bool{}
	return nil
}

func (a *localQueue) Enqueue(_ context.Context, jobs []store.Job) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, job := range jobs {
		if a.enqueued[job.JobID] {
			continue
		}
		if a.owners[job.Owner] == nil {
			a.owners[job.Owner] = new(ownerQueue)
		}
		owner := a.owners[job.Owner]
		a.enqueued[job.JobID], owner.pending = true, append(owner.pending, job.JobID)
	}
	a.dispatch()
	return nil
}

// selectOwner returns the owner whose job starts next, or nil if no job is pending.
func (a *localQueue) selectOwner() (next *ownerQueue) {
	for _, owner := range a.owners {
		if len(owner.pending) > 0 && (next == nil || cmp.Or(owner.runningCount-next.runningCount, owner.lastStart-next.lastStart) < 0) {
			next = owner
		}
	}
	return next
}

func (a *localQueue) dispatch() {
	for a.freeWorkers > 0 && !a.drained {
		owner := a.selectOwner()
		if owner == nil {
			return
		}
		job := owner.pending[0]
		a.freeWorkers--
		a.startCount++
		owner.pending, owner.runningCount, owner.lastStart = owner.pending[1:], owner.runningCount+1, a.startCount
		a.running.Go(func() {
			a.work(job.Session)
			a.mu.Lock()
			defer a.mu.Unlock()
			delete(a.enqueued, job)
			owner.runningCount--
			a.freeWorkers++
			a.dispatch()
		})
	}
}

func (a *localQueue) Drain() {
	a.mu.Lock()
	a.drained = true
	a.mu.Unlock()
	a.running.Wait()
}

func (*localQueue) Broadcast(Update) {}
func (*localQueue) Close()           {}
