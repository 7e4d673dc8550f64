// Package pgconfig reads a Postgres URL, for the store and the queue alike.
package pgconfig

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
)

// ErrInvalid does not quote the URL, since the password of a malformed one cannot be told from the rest.
var ErrInvalid = errors.New("the database URL is not valid: write it like postgres://user:password@host:5432/name, " +
	"with any special characters in the password percent-encoded, and check the files and options that it names")

// Parse reads a URL, or keywords and values as libpq takes them.
func Parse(url string) (*pgxpool.Config, error) {
	config, err := pgxpool.ParseConfig(url)
	if err != nil || url == "" {
		return nil, ErrInvalid
	}
	if !strings.Contains(url, "pool_max_conns") {
		config.MaxConns = 10
	}
	if config.ConnConfig.ConnectTimeout == 0 {
		config.ConnConfig.ConnectTimeout = 10 * time.Second
	}
	// A process that freezes within a transaction must not keep its locks for longer than its leases.
	config.AfterConnect = func(ctx context.Context, conn *pgx.Conn) error {
		_, err := conn.Exec(ctx, `SET idle_in_transaction_session_timeout = '5s'; SET default_transaction_isolation = 'read committed'`)
		return err
	}
	return config, nil
}
