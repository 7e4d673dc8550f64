// Package postgres keeps sessions in PostgreSQL, which any number of machines can share.
package postgres

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/errand/errand/internal/pgconfig"
	"github.com/errand/errand/store"
	"github.com/errand/errand/store/internal/backend"
)

// leaseTTL is how long a process's leases stay valid without renewal.
const leaseTTL = 10 * time.Second

const now = "CAST(EXTRACT(EPOCH FROM clock_timestamp()) * 1000000 AS BIGINT)"

type database struct {
	*sql.DB
	// heartbeat has a connection of its own, so that a busy pool cannot cost the process its leases.
	heartbeat  *sql.DB
	name       string
	leaseOwner string
}

// Open connects to the database at url, and creates its tables if need be. Their names begin with "errand_".
// The url's pool_max_conns, by default 10, bounds the connections, beside one that renews leases.
// The sessions' own files go in filesDir, which every process that shares the database must share too.
func Open(ctx context.Context, url, filesDir string) (*store.DB, error) {
	if filesDir == "" {
		return nil, errors.New("a Postgres store needs a directory for the sessions' files")
	}
	config, err := pgconfig.Parse(url)
	if err != nil {
		return nil, err
	}
	if filesDir, err = filepath.Abs(filesDir); err != nil {
		return nil, err
	}
	if err := os.MkdirAll(filesDir, 0o700); err != nil {
		return nil, err
	}
	pool := func(size int) *sql.DB {
		db := stdlib.OpenDB(*config.ConnConfig, stdlib.OptionAfterConnect(config.AfterConnect))
		db.SetMaxOpenConns(size)
		db.SetMaxIdleConns(size)
		return db
	}
	d := &database{DB: pool(int(config.MaxConns)), heartbeat: pool(1), name: describeServer(config.ConnConfig)}
	return store.Open(ctx, d, backend.Dialect{
		Serial: "BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY", Bytes: "BYTEA", Now: now, LeaseTTL: leaseTTL,
		// A stronger lock than sharing needs, since two sharers that both went on to update the row would deadlock.
		RowLock:       " FOR NO KEY UPDATE",
		MigrationLock: "SELECT pg_advisory_xact_lock(hashtext('errand_format'));",
	}, filesDir)
}

func describeServer(config *pgx.ConnConfig) string {
	return fmt.Sprintf("Postgres at %s:%d", config.Host, config.Port)
}

func (d *database) Transact(ctx context.Context, fn func(backend.Writer) error) error {
	tx, err := d.BeginTx(ctx, &sql.TxOptions{})
	if err != nil {
		return err
	}
	defer tx.Rollback() //nolint:errcheck // it does nothing after a commit, and a failure ends the connection
	if err := fn(tx); err != nil {
		return err
	}
	return tx.Commit()
}

func (d *database) RenewOwner(ctx context.Context, leaseOwner string) error {
	if d.leaseOwner == "" {
		if _, err := d.heartbeat.ExecContext(ctx, `DELETE FROM errand_holders WHERE expires < `+now); err != nil {
			return err
		}
		d.leaseOwner = leaseOwner
	}
	_, err := d.heartbeat.ExecContext(ctx, `INSERT INTO errand_holders VALUES ($1, `+now+` + $2)
		ON CONFLICT (holder) DO UPDATE SET expires = excluded.expires`, leaseOwner, leaseTTL.Microseconds())
	return err
}

func (d *database) IsOwnerAlive(ctx context.Context, leaseOwner string) (alive bool, err error) {
	err = d.QueryRowContext(ctx, `SELECT EXISTS (SELECT FROM errand_holders WHERE holder = $1 AND expires > `+now+`)`, leaseOwner).Scan(&alive)
	return alive, err
}

// The disk of a Postgres server is out of reach, so there is no reserve.
func (*database) ReserveSpace() error                            { return nil }
func (*database) RetryWithReserve(deleteRows func() error) error { return deleteRows() }

func (d *database) Close() error {
	if d.leaseOwner != "" {
		ctx, cancel := context.WithTimeout(context.Background(), 2*time.Second)
		defer cancel()
		_, _ = d.heartbeat.ExecContext(ctx, `DELETE FROM errand_holders WHERE holder = $1`, d.leaseOwner) // else it expires
	}
	return errors.Join(d.DB.Close(), d.heartbeat.Close())
}

// A wrappedError is returned unchanged by WrapError.
type wrappedError struct{ error }

func (e wrappedError) Unwrap() error { return e.error }

func (d *database) WrapError(err error) error {
	if err == nil || errors.As(err, new(wrappedError)) || errors.Is(err, context.Canceled) {
		return err
	}
	code := ""
	if failure, ok := errors.AsType[*pgconn.PgError](err); ok {
		code = failure.Code
	}
	var format string
	switch {
	case code == "53100":
		format = "the disk of %s is full: free some space and try again; what was logged is safe (%w)"
	case code == "XX001", code == "XX002", errors.Is(err, backend.ErrDamaged):
		format = "the database of %s is damaged: restore it from a backup (%w)"
	case strings.HasPrefix(code, "28"), code == "3D000":
		format = "%s refused the connection: check the user, password and database in its URL (%w)"
	case code == "42501":
		format = "%s: grant the user CREATE on the schema, and all rights on the errand_ tables (%w)"
	case isTransient(code, err):
		return wrappedError{fmt.Errorf("%w: check that %s is running (%w)", backend.ErrUnreachable, d.name, err)}
	case code != "":
		format = "%s: %w"
	default:
		return err
	}
	return wrappedError{fmt.Errorf(format, d.name, err)}
}

// isTransient reports a lost connection, a server that is stopping, starting or out of connections, or a transaction that it timed out.
func isTransient(code string, err error) bool {
	if code != "" {
		return strings.HasPrefix(code, "08") || strings.HasPrefix(code, "57P") || code == "53300" || code == "25P03"
	}
	return errors.As(err, new(*pgconn.ConnectError)) || errors.As(err, new(*net.OpError)) || pgconn.SafeToRetry(err) ||
		errors.Is(err, driver.ErrBadConn) || errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF)
}
