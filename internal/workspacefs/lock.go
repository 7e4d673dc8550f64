package workspacefs

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"math/rand/v2"
	"os"
	"path"
	"path/filepath"
	"syscall"
	"time"

	"github.com/gofrs/flock"
)

const (
	lockTimeout      = time.Minute
	maxLockPollDelay = 8 * time.Millisecond
	lockFileCount    = 256
)

// A tryLocker takes an exclusive lock if it is free. The system releases it on Close, or when the process dies.
type tryLocker interface {
	TryLock() (bool, error)
	Close() error
}

// LockParent waits for an exclusive lock on the directory that holds rel, which excludes other sessions and processes
// from reading, changing and replacing a file there at the same time. A caller holds one such lock at a time.
func (d *Directory) LockParent(ctx context.Context, rel string) (unlock func(), err error) {
	dir := path.Dir(rel)
	locker, err := d.openDirectoryLock(dir)
	if isAbsent(err) { // it has no file to protect
		return func() {}, nil
	} else if err == nil {
		unlock, err = waitForLock(ctx, locker)
	}
	if err != nil && !errors.Is(err, errLockTimeout) && ctx.Err() == nil { // Windows, or a network file system
		if locker, err = openLockFile(d.absolutePath(dir)); err == nil {
			unlock, err = waitForLock(ctx, locker)
		}
	}
	if err != nil {
		return nil, &accessError{fmt.Sprintf("lock the directory of %s: %v", rel, err), syscall.EBUSY, err}
	}
	return unlock, nil
}

var errLockTimeout = fmt.Errorf("another process has held it for %s; try again", lockTimeout)

// openLockFile returns a lock in the user's cache directory that stands for the directory absolutePath.
func openLockFile(absolutePath string) (tryLocker, error) {
	cache, err := os.UserCacheDir()
	if err != nil {
		return nil, err
	}
	locks := filepath.Join(cache, "errand", "locks")
	index := crc32.ChecksumIEEE([]byte(FoldPath(absolutePath))) % lockFileCount
	return flock.New(filepath.Join(locks, fmt.Sprintf("workspace-%d", index))), os.MkdirAll(locks, 0o700)
}

func waitForLock(ctx context.Context, locker tryLocker) (unlock func(), err error) {
	ctx, cancel := context.WithTimeoutCause(ctx, lockTimeout, errLockTimeout)
	defer cancel()
	for {
		locked, err := locker.TryLock()
		if locked {
			return func() { _ = locker.Close() }, nil
		}
		if err == nil {
			select {
			case <-time.After(rand.N(maxLockPollDelay)):
				continue
			case <-ctx.Done():
				err = context.Cause(ctx)
			}
		}
		_ = locker.Close()
		return nil, err
	}
}
