package store

import (
	"context"
	"crypto/sha256"
	"database/sql"
	"errors"
	"fmt"
	"time"

	"github.com/errand/errand"
	"github.com/errand/errand/store/internal/backend"
)

// Errors of queues.
var (
	ErrNotDue     = errors.New("the session has no work to do")
	ErrKeyUsed    = errors.New("the idempotency key has been used")
	ErrKeyDiffers = errors.New("the idempotency key was used for a different request")
)

// A Key makes sending a task idempotent. It lasts as long as the task's session.
type Key struct {
	Name string
	// Request is all that a repeat must have in common with the first.
	Request []byte
}

// A Receipt says where a task was logged.
type Receipt struct {
	Session string `json:"session"`
	Seq     int    `json:"seq"`
}

func hashHex(data []byte) string { return fmt.Sprintf("%x", sha256.Sum256(data)) }

func (k *Key) claim(ctx context.Context, tx backend.Writer, session int64, seq int) error {
	if k == nil {
		return nil
	}
	return execExpectingRows(ctx, tx, ErrKeyUsed, `INSERT INTO errand_keys VALUES ($1, $2, $3, $4) ON CONFLICT DO NOTHING`,
		hashHex([]byte(k.Name)), hashHex(k.Request), session, seq)
}

// Send is [errand.Session.Send], for a session that has no task under way: else it fails with [errand.ErrBusy].
// A key, if given, is stored with the task or not at all. If it has been used, Send fails with [ErrKeyUsed].
func (db *DB) Send(ctx context.Context, id string, key *Key, task string, with ...errand.Input) (Receipt, error) {
	session, log, err := db.load(ctx, id)
	if err != nil {
		return Receipt{}, err
	}
	log.key, log.precondition = key, &condition{`state NOT IN ('open', 'ready')`, errand.ErrBusy}
	err = session.Send(ctx, task, with...)
	return Receipt{id, log.state.seq}, err
}

// FindReceipt finds the task that was sent with a key. It returns nil if there is none, and fails with [ErrKeyDiffers] if the requests differ.
func (db *DB) FindReceipt(ctx context.Context, key *Key) (*Receipt, error) {
	var receipt Receipt
	var request string
	err := queryRow(ctx, db.sql, `SELECT s.id, k.seq, k.request FROM errand_keys k JOIN errand_sessions s ON s.n = k.session WHERE k.name = $1`,
		[]any{hashHex([]byte(key.Name))}, &receipt.Session, &receipt.Seq, &request)
	switch {
	case errors.Is(err, sql.ErrNoRows):
		return nil, nil
	case err != nil:
		return nil, db.sql.WrapError(err)
	case request != hashHex(key.Request):
		return nil, ErrKeyDiffers
	}
	return &receipt, nil
}

// SaveReceipt stores a receipt under a key, for [DB.FindReceipt]. A key that is saved for two sessions gets a Seq of zero.
func (db *DB) SaveReceipt(ctx context.Context, key *Key, at Receipt) error {
	_, err := db.sql.ExecContext(ctx, `INSERT INTO errand_keys AS k SELECT $1, $2, n, $4 FROM errand_sessions WHERE id = $3
		ON CONFLICT (name) DO UPDATE SET seq = CASE k.session WHEN excluded.session THEN k.seq ELSE 0 END`,
		hashHex([]byte(key.Name)), hashHex(key.Request), at.Session, at.Seq)
	return db.sql.WrapError(err)
}

// Cancel ends a session's task, if it has one that is not over. A run that is under way, in any process, stops within a second or so.
func (db *DB) Cancel(ctx context.Context, id string) error {
	session, log, err := db.load(ctx, id)
	if err != nil {
		return err
	}
	if err := session.Cancel(ctx); !errors.Is(err, errand.ErrBusy) {
		return err
	}
	err = execExpectingRows(ctx, db.sql, sql.ErrNoRows, `
		UPDATE errand_sessions SET cancel = 1, state = CASE state WHEN 'paused' THEN 'ready' ELSE state END
		WHERE n = $1 AND state IN ('open', 'ready', 'paused')`, log.rowID)
	if errors.Is(err, sql.ErrNoRows) {
		return nil
	}
	if running := db.leases.get(log.rowID); running != nil && err == nil {
		running.cancel(context.Canceled)
	}
	return db.sql.WrapError(err)
}

// LoadJob is [DB.Load] for a worker. Running the session fails with [ErrNotDue] unless it has work to do,
// so a duplicate job cannot resume a failed or cancelled task.
func (db *DB) LoadJob(ctx context.Context, id string) (*errand.Session, error) {
	session, _, err := db.loadJob(ctx, id)
	return session, err
}

func (db *DB) loadJob(ctx context.Context, id string) (*errand.Session, *sessionLog, error) {
	session, log, err := db.load(ctx, id)
	if err == nil {
		log.precondition = &condition{`state IN ('open', 'ready') AND cancel = 0`, ErrNotDue}
	}
	return session, log, err
}

// Fail ends a session's task as failed. It is for a worker that cannot run it, since it would else stay due for ever.
func (db *DB) Fail(ctx context.Context, id string, cause error) error {
	session, log, err := db.loadJob(ctx, id)
	if err != nil {
		return err
	}
	return session.Exclusive(ctx, func(ctx context.Context) error {
		return log.Append(ctx, &errand.Event{
			Type: errand.EventEnd, Session: id, Time: time.Now().UTC(), Status: errand.StatusFailed, Error: cause.Error(), Usage: &errand.Usage{},
		})
	})
}

// A JobID identifies a [Job].
type JobID struct {
	Session string
	// FencingToken increases with each lease of the session, so it distinguishes a job from a later one.
	FencingToken int64
}

// A Job is a session with work to do.
type Job struct {
	JobID
	// Owner is the session's owner, and OwnerBacklog the number of its jobs that are ahead of this one.
	Owner        string
	OwnerBacklog int
	// Running reports that a live process holds the session's lease.
	Running bool
}

// Jobs lists the sessions of the queues that are queued or running, oldest first, except the deferred ones that are not due.
func (db *DB) Jobs(ctx context.Context, queues ...string) (jobs []Job, err error) {
	var job Job
	var leaseOwner string
	var leaseOwners []string
	backlogs := map[string]int{}
	inQueues, args := buildQueueFilter(queues, time.Now().UnixMicro())
	err = queryRows(ctx, db.sql, `SELECT id, fence, owner, holder FROM errand_sessions WHERE `+inQueues+` AND state IN ('open', 'ready')
		AND (state = 'open' OR cancel = 1 OR updated <= $1) ORDER BY updated`,
		args, []any{&job.Session, &job.FencingToken, &job.Owner, &leaseOwner}, func() error {
			job.OwnerBacklog = backlogs[job.Owner]
			backlogs[job.Owner]++
			jobs, leaseOwners = append(jobs, job), append(leaseOwners, leaseOwner)
			return nil
		})
	alive := db.newLivenessCheck()
	for i := 0; i < len(jobs) && err == nil; i++ {
		jobs[i].Running, err = alive(ctx, leaseOwners[i])
	}
	return jobs, db.sql.WrapError(err)
}

// CountApprovals counts the calls that wait for a decision in the sessions of the queues.
func (db *DB) CountApprovals(ctx context.Context, queues ...string) (calls int, err error) {
	inQueues, args := buildQueueFilter(queues)
	err = queryRow(ctx, db.sql, `SELECT COUNT(*) FROM errand_approvals a CROSS JOIN errand_sessions s WHERE s.n = a.session AND `+inQueues, args, &calls)
	return calls, db.sql.WrapError(err)
}

// CountJobs counts the queued or running sessions of the queues, in total and for one owner.
func (db *DB) CountJobs(ctx context.Context, owner string, queues ...string) (total, owned int, err error) {
	inQueues, args := buildQueueFilter(queues, sanitizeText(owner))
	err = queryRow(ctx, db.sql, `SELECT COUNT(*), COUNT(CASE owner WHEN $1 THEN 1 END) FROM errand_sessions
		WHERE `+inQueues+` AND state IN ('open', 'ready')`, args, &total, &owned)
	return total, owned, db.sql.WrapError(err)
}
