package store

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/errand/errand"
)

// finishedCondition holds for a session that is not paused, queued or waiting for a decision. A live run holds the lease.
const finishedCondition = `(state NOT IN ('open', 'ready', 'paused') OR state = 'open' AND queue = '')
	AND NOT EXISTS (SELECT 1 FROM errand_approvals a WHERE a.session = errand_sessions.n)`

var errRetained = errors.New("the session is unfinished or was used recently")

// Delete removes a session and its directory without reading its log, so it also removes a damaged one.
// It works on a full disk after [DB.ReserveSpace].
func (db *DB) Delete(ctx context.Context, id string) error { return db.deleteIf(ctx, id, nil, nil) }

// deleteIf deletes a session if precondition holds and check, which runs under the lease, returns nil. Either may be nil.
func (db *DB) deleteIf(ctx context.Context, id string, precondition *condition, check func() error) error {
	log, err := db.findLog(ctx, id)
	if err != nil {
		return err
	}
	log.precondition = precondition
	return db.sql.RetryWithReserve(func() error {
		ctx, release, err := log.Lease(ctx)
		if err != nil {
			return err
		}
		defer release()
		if check != nil {
			if err := check(); err != nil {
				return err
			}
		}
		return log.Delete(ctx)
	})
}

// DeleteOlderThan deletes the sessions whose last event is older than age, except those that are paused, queued or running.
// With queues, it considers only their sessions. It continues after a failure, and returns the IDs that it deleted.
func (db *DB) DeleteOlderThan(ctx context.Context, age time.Duration, queues ...string) (deleted []string, err error) {
	if age <= 0 {
		return nil, fmt.Errorf("delete old sessions: age %s is not positive", age)
	}
	cutoff := time.Now().Add(-age)
	var id string
	var candidates []string
	inQueues, args := buildQueueFilter(queues, cutoff.UnixMicro())
	err = queryRows(ctx, db.sql, `SELECT id FROM errand_sessions WHERE updated < $1 AND `+inQueues+` AND `+finishedCondition+` ORDER BY updated`,
		args, []any{&id}, func() error {
			candidates = append(candidates, id)
			return nil
		})
	if err != nil {
		return nil, db.sql.WrapError(err)
	}
	var firstErr error
	for _, id := range candidates {
		if err := ctx.Err(); err != nil {
			return deleted, err
		}
		switch err := db.deleteIf(ctx, id, &condition{finishedCondition, errRetained}, func() error { return db.checkUnusedSince(ctx, id, cutoff) }); {
		case err == nil:
			deleted = append(deleted, id)
		case errors.Is(err, errRetained), errors.Is(err, errand.ErrBusy), errors.Is(err, ErrNotFound):
		case firstErr == nil:
			firstErr = fmt.Errorf("delete session %s: %w", id, err)
		}
	}
	return deleted, firstErr
}

// checkUnusedSince also reads the last event, since an upload or an undo does not change Info.Updated.
func (db *DB) checkUnusedSince(ctx context.Context, id string, cutoff time.Time) error {
	info, err := db.Info(ctx, id)
	if err != nil {
		return err
	}
	last, err := db.Events(ctx, id, max(info.Seq-1, 0), 1)
	if info.Updated.After(cutoff) || len(last) > 0 && last[0].Time.After(cutoff) {
		return errRetained
	}
	return err
}
