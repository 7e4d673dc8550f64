package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"

	"github.com/errand/errand"
	"github.com/errand/errand/internal/pgconfig"
	"github.com/errand/errand/store"
	"github.com/errand/errand/store/postgres"
	"github.com/errand/errand/store/sqlite"
)

// findHomeDirectory returns the directory of Errand's state.
func findHomeDirectory() (string, error) {
	if home := os.Getenv("ERRAND_HOME"); home != "" {
		return filepath.Abs(home)
	}
	user, err := os.UserHomeDir()
	data := filepath.Join(user, ".local", "share")
	switch xdg := os.Getenv("XDG_DATA_HOME"); {
	case filepath.IsAbs(xdg):
		data, err = xdg, nil
	case runtime.GOOS == "darwin":
		data = filepath.Join(user, "Library", "Application Support")
	case runtime.GOOS == "windows":
		data = cmp.Or(os.Getenv("LocalAppData"), data)
	}
	if err != nil {
		return "", usagef("there is no directory for Errand's state (%w); set ERRAND_HOME", err)
	}
	return filepath.Join(data, "errand"), nil
}

const databaseName = "errand.db"

// openStore opens the database once. Main closes it.
func (a *app) openStore(ctx context.Context) (*store.DB, error) {
	if a.db != nil {
		return a.db, nil
	}
	home, err := findHomeDirectory()
	if err != nil {
		return nil, err
	}
	if url := os.Getenv("ERRAND_DATABASE_URL"); url != "" {
		if a.db, err = postgres.Open(ctx, url, filepath.Join(home, "postgres-files")); errors.Is(err, pgconfig.ErrInvalid) {
			err = usagef("ERRAND_DATABASE_URL: %w", err)
		} else if err != nil {
			err = fmt.Errorf("ERRAND_DATABASE_URL: %w", err)
		}
	} else if a.db, err = sqlite.Open(filepath.Join(home, databaseName)); errors.As(err, new(*fs.PathError)) {
		err = usagef("sessions cannot be kept (%w); set ERRAND_HOME to a directory that you can write to", err)
	}
	return a.db, err
}

func (a *app) loadSession(ctx context.Context, id string) (*errand.Session, error) {
	db, err := a.openStore(ctx)
	if err != nil {
		return nil, err
	}
	session, err := db.Load(ctx, id)
	if errors.Is(err, store.ErrNotFound) {
		return nil, newUnknownSessionError(id)
	}
	a.sessionID = id
	return session, err
}

func newUnknownSessionError(id string) error {
	return usagef("there is no session %q; errand sessions lists them", id)
}

// loadLastSession returns the most recently updated session that began in the directory dir, other than a row of a batch.
func (a *app) loadLastSession(ctx context.Context, dir string) (*errand.Session, error) {
	db, err := a.openStore(ctx)
	if err != nil {
		return nil, err
	}
	var id string
	var readErr error
	err = forEachItem(ctx, db.Sessions, func(info store.Info) bool {
		if info.Queue != "" { // it belongs to a server
			return true
		}
		var first []errand.Event
		if first, readErr = db.Events(ctx, info.ID, 0, 1); errors.Is(readErr, store.ErrNotFound) {
			readErr = nil // deleted since it was listed
		}
		if len(first) > 0 && isContinuableIn(first[0], dir) {
			id = info.ID
		}
		return id == "" && readErr == nil
	})
	if err = cmp.Or(err, readErr); err != nil {
		return nil, fmt.Errorf("cannot find the last session: %w", err)
	}
	if id == "" {
		return nil, usagef("there is no session to continue in %s; errand sessions lists those of all directories, for errand resume ID", dir)
	}
	return a.loadSession(ctx, id)
}

// forEachItem calls visit with each item of a paginated listing, until visit returns false.
func forEachItem[T any](ctx context.Context, list func(context.Context, store.Page) ([]T, string, error), visit func(T) bool) error {
	for page := (store.Page{Limit: 200}); ; {
		items, next, err := list(ctx, page)
		for _, item := range items {
			if !visit(item) {
				return nil
			}
		}
		if page.After = next; next == "" || err != nil {
			return err
		}
	}
}
