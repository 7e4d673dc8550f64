package store

import (
	"context"
	"errors"
	"time"

	"github.com/errand/errand"
)

// ErrNotFailed is the error of [DB.Retry] for a session whose last task has not failed.
var ErrNotFailed = errors.New("the session's last task has not failed")

// Retry makes a failed task due again. It continues from its log, so calls that have a result are not repeated.
func (db *DB) Retry(ctx context.Context, id string) error {
	session, log, err := db.load(ctx, id)
	if err != nil {
		return err
	}
	log.precondition = &condition{`state = 'failed'`, ErrNotFailed}
	return session.Exclusive(ctx, func(ctx context.Context) error {
		return log.Append(ctx, &errand.Event{Type: errand.EventResume, Session: id, Time: time.Now().UTC()})
	})
}
