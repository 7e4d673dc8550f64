package workspacefs

import (
	"context"
	"errors"
	"testing"
	"time"
)

// The lock file is what Windows and network file systems use.
func TestLockFileExcludes(t *testing.T) {
	for _, name := range []string{"XDG_CACHE_HOME", "HOME", "LocalAppData"} {
		t.Setenv(name, t.TempDir())
	}
	lock := func(ctx context.Context, dir string) (func(), error) {
		locker, err := openLockFile(dir)
		if err != nil {
			t.Fatal(err)
		}
		return waitForLock(ctx, locker)
	}
	unlock, err := lock(t.Context(), "/Reports")
	if err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithTimeout(t.Context(), 30*time.Millisecond)
	defer cancel()
	if _, err := lock(ctx, "/reports"); !errors.Is(err, context.DeadlineExceeded) {
		t.Fatalf("locking a locked directory: %v", err)
	}
	unlock()
	if unlock, err = lock(t.Context(), "/reports"); err != nil {
		t.Fatal(err)
	}
	unlock()
}
