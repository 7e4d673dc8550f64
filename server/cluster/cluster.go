// Package cluster spreads a server's runs over all the servers that share a Postgres database.
// River hands out the jobs, and Postgres's notifications carry replies to whichever server has their readers.
package cluster

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/riverqueue/river"
	"github.com/riverqueue/river/riverdriver/riverpgxv5"
	"github.com/riverqueue/river/rivermigrate"
	"github.com/riverqueue/river/rivertype"

	"github.com/errand/errand/internal/pgconfig"
	"github.com/errand/errand/server"
	"github.com/errand/errand/store"
)

const (
	// leaseTimeout is the time that a worker has, after River starts its job, to acquire the session's lease.
	leaseTimeout = 5 * time.Second
	// jobTimeout is when River discards the job of a dead worker. The session is enqueued again long before that.
	jobTimeout = 7 * 24 * time.Hour
	// schema keeps these tables, and the election of who maintains them, apart from an application's own use of River.
	schema = "errand_river"
)

// A Cluster is one server's part, for [server.Config]. The server closes it.
type Cluster struct {
	// Logger gets River's logs. Nil logs nothing. Set it before the server starts.
	Logger *slog.Logger

	pool   *pgxpool.Pool
	client *river.Client[pgx.Tx]
	queue  string
	relay  *relay

	mu     sync.Mutex
	recent map[store.JobID]time.Time // when each was last enqueued
	pruned time.Time
}

// Open connects to the database at url, and creates River's tables, in the schema errand_river, if need be.
func Open(ctx context.Context, url string) (*Cluster, error) {
	config, err := pgconfig.Parse(url)
	if err != nil {
		return nil, err
	}
	config.MaxConns = 4
	pool, err := pgxpool.NewWithConfig(ctx, config)
	if err != nil {
		return nil, err
	}
	if err := migrate(ctx, pool); err != nil {
		pool.Close()
		return nil, fmt.Errorf("setting up the job queue in Postgres: %w", err)
	}
	return &Cluster{pool: pool, recent: map[store.JobID]time.Time{}}, nil
}

// migrate holds a lock, since servers may start together. It cannot be one transaction: River adds to an enum and then uses it.
func migrate(ctx context.Context, pool *pgxpool.Pool) error {
	pooled, err := pool.Acquire(ctx)
	if err != nil {
		return err
	}
	conn := pooled.Hijack()
	defer conn.Close(ctx)
	var exists bool
	if _, err := conn.Exec(ctx, `SELECT pg_advisory_lock(hashtext($1))`, schema); err != nil {
		return err
	}
	if err := conn.QueryRow(ctx, `SELECT to_regnamespace($1) IS NOT NULL`, schema).Scan(&exists); err != nil {
		return err
	}
	if !exists { // IF NOT EXISTS would need the right to create it even where it is there
		if _, err := conn.Exec(ctx, `CREATE SCHEMA `+schema); err != nil {
			return err
		}
	}
	migrator, err := rivermigrate.New(riverpgxv5.New(pool), &rivermigrate.Config{Schema: schema, Logger: slog.New(slog.DiscardHandler)})
	if err == nil {
		_, err = migrator.Migrate(ctx, rivermigrate.DirectionUp, nil)
	}
	return err
}

// advanceArgs is the only job kind: advance a session until its task ends or pauses.
type advanceArgs struct {
	Session string `json:"session"`
	Turn    int64  `json:"turn"`
	// Replaces is a job whose worker never took the session.
	Replaces int64 `json:"replaces,omitempty"`

	priority int
}

func (advanceArgs) Kind() string { return "errand_advance" }

// Start implements [server.Cluster].
func (c *Cluster) Start(queue string, workers int, work func(session string), onUpdate func(server.Update)) (err error) {
	c.queue = fmt.Sprintf("errand_%.12x", sha256.Sum256([]byte(queue))) // River and LISTEN both take few characters
	logger := cmp.Or(c.Logger, slog.New(slog.DiscardHandler))
	registry := river.NewWorkers()
	river.AddWorker(registry, river.WorkFunc(func(_ context.Context, job *river.Job[advanceArgs]) error {
		work(job.Args.Session)
		return nil
	}))
	c.client, err = river.NewClient(riverpgxv5.New(c.pool), &river.Config{
		Schema: schema, Logger: logger, Workers: registry,
		Queues:        map[string]river.QueueConfig{c.queue: {MaxWorkers: min(workers, river.QueueNumWorkersMax)}},
		FetchCooldown: 20 * time.Millisecond, JobTimeout: jobTimeout, MaxAttempts: 1, CompletedJobRetentionPeriod: time.Hour,
	})
	if err != nil {
		return err
	}
	c.relay = startRelay(c.pool, c.queue, onUpdate)
	return c.client.Start(context.Background())
}

// Enqueue implements [server.Cluster].
func (c *Cluster) Enqueue(ctx context.Context, jobs []store.Job) error {
	for batch := c.filterRecent(jobs); len(batch) > 0; {
		params := make([]river.InsertManyParams, len(batch))
		for i, args := range batch {
			params[i] = river.InsertManyParams{Args: args, InsertOpts: &river.InsertOpts{
				Queue: c.queue, Priority: args.priority,
				UniqueOpts: river.UniqueOpts{ByArgs: true, ByState: []rivertype.JobState{
					rivertype.JobStateAvailable, rivertype.JobStatePending, rivertype.JobStateRunning, rivertype.JobStateScheduled,
				}},
			}}
		}
		results, err := c.client.InsertMany(ctx, params)
		if err != nil {
			return err
		}
		var stuck []advanceArgs
		for i, result := range results {
			if job := result.Job; job.State == rivertype.JobStateRunning && job.AttemptedAt != nil && time.Since(*job.AttemptedAt) > leaseTimeout {
				stuck = append(stuck, advanceArgs{batch[i].Session, batch[i].Turn, job.ID, batch[i].priority})
			}
		}
		batch = stuck
	}
	return nil
}

// choosePriority maps an owner's backlog to River's four priorities, so that a job overtakes those of owners with many more.
func choosePriority(ownerBacklog int) int {
	switch {
	case ownerBacklog < 2:
		return 1
	case ownerBacklog < 16:
		return 2
	case ownerBacklog < 128:
		return 3
	}
	return 4
}

// filterRecent drops the jobs enqueued within leaseTimeout, so that each sweep does not insert the whole backlog again.
func (c *Cluster) filterRecent(jobs []store.Job) (batch []advanceArgs) {
	c.mu.Lock()
	defer c.mu.Unlock()
	now := time.Now()
	if now.Sub(c.pruned) > leaseTimeout {
		c.pruned = now
		for job, enqueueTime := range c.recent {
			if now.Sub(enqueueTime) > leaseTimeout {
				delete(c.recent, job)
			}
		}
	}
	for _, job := range jobs {
		if now.Sub(c.recent[job.JobID]) > leaseTimeout {
			c.recent[job.JobID] = now
			batch = append(batch, advanceArgs{Session: job.Session, Turn: job.FencingToken, priority: choosePriority(job.OwnerBacklog)})
		}
	}
	return batch
}

// Broadcast implements [server.Cluster].
func (c *Cluster) Broadcast(update server.Update) { c.relay.add(update) }

// Drain implements [server.Cluster].
func (c *Cluster) Drain() { _ = c.client.Stop(context.Background()) }

// Close implements [server.Cluster].
func (c *Cluster) Close() {
	if c.relay != nil {
		c.relay.close()
	}
	c.pool.Close()
}
