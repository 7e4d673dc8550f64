package store

import (
	"context"
	"database/sql"
	"errors"
	"time"

	"github.com/errand/errand"
	"github.com/errand/errand/store/internal/backend"
)

func (l *sessionLog) Admit(ctx context.Context, key string, rate *errand.Rate, count bool) (wait time.Duration, err error) {
	if rate.Calls <= 0 {
		return rate.Per, nil
	}
	key = sanitizeText(key)
	window := rate.Per.Microseconds()
	err = l.db.sql.Transact(ctx, func(tx backend.Writer) error {
		// This locks the key's row. Agents may give one tool different windows, so calls are kept for the longest.
		var now, longest, at int64
		err := queryRow(ctx, tx, `INSERT INTO errand_rates AS r VALUES ($1, $2)
			ON CONFLICT (tool) DO UPDATE SET longest = CASE WHEN r.longest > $2 THEN r.longest ELSE $2 END
			RETURNING longest, `+l.db.dialect.Now, []any{key, window}, &longest, &now)
		if err != nil {
			return err
		}
		err = queryRow(ctx, tx, `SELECT at FROM errand_calls WHERE tool = $1 AND at > $2 ORDER BY at DESC LIMIT 1 OFFSET $3`,
			[]any{key, now - window, rate.Calls - 1}, &at)
		if !errors.Is(err, sql.ErrNoRows) {
			wait = time.Duration(at+window-now) * time.Microsecond
			return err
		}
		if wait = 0; !count {
			return nil
		}
		if _, err := tx.ExecContext(ctx, `DELETE FROM errand_calls WHERE tool = $1 AND at <= $2`, key, now-longest); err != nil {
			return err
		}
		_, err = tx.ExecContext(ctx, `INSERT INTO errand_calls VALUES ($1, $2)`, key, now)
		return err
	})
	return wait, l.db.sql.WrapError(err)
}
