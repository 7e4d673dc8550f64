package sqlite

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"
)

// ownerLocks detects live lease owners by one file lock each, which the system releases when its process exits.
type ownerLocks struct {
	dir   string
	index *flock.Flock
}

func (h *ownerLocks) RenewOwner(ctx context.Context, leaseOwner string) error {
	if h.index != nil {
		return nil
	}
	h.removeStaleLocks(ctx)
	lock := flock.New(filepath.Join(h.dir, leaseOwner))
	if err := lock.Lock(); err != nil {
		return err
	}
	h.index = lock
	return nil
}

func (h *ownerLocks) IsOwnerAlive(_ context.Context, leaseOwner string) (bool, error) {
	lock := flock.New(filepath.Join(h.dir, leaseOwner), flock.SetFlag(os.O_RDONLY))
	defer lock.Close()
	free, err := lock.TryRLock()
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	return !free, err
}

// removeStaleLocks removes the lock files of killed processes. It skips recent files, which may be about to be locked.
func (h *ownerLocks) removeStaleLocks(ctx context.Context) {
	entries, _ := os.ReadDir(h.dir)
	for _, entry := range entries {
		if info, err := entry.Info(); err != nil || time.Since(info.ModTime()) < time.Hour {
			continue
		}
		if alive, err := h.IsOwnerAlive(ctx, entry.Name()); err == nil && !alive {
			os.Remove(filepath.Join(h.dir, entry.Name()))
		}
	}
}

func (h *ownerLocks) close() error {
	if h.index == nil {
		return nil
	}
	defer os.Remove(h.index.Path())
	return h.index.Close()
}
