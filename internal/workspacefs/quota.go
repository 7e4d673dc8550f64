package workspacefs

import (
	"cmp"
	"io/fs"
	"path/filepath"

	"github.com/errand/errand"
)

// SnapshotDirectory, within a session's directory, holds its interpreters' snapshots. They share MaxSaved with the copies for undo.
const SnapshotDirectory = "snapshots"

const (
	// minSnapshotBytes stays available once approved copies have used up the limit, so that small variables are never lost.
	minSnapshotBytes = 64 << 20
	// largeCopyBytes is the size of a copy from which the snapshots are measured for it.
	largeCopyBytes = 1 << 20
)

// SnapshotLimit returns how many bytes the session's next snapshot may have.
func (fsys *FS) SnapshotLimit(session *errand.Session) int64 {
	journal, limit := loadJournal(session), cmp.Or(fsys.MaxSaved, defaultMaxSaved)
	journal.mu.Lock()
	defer journal.mu.Unlock()
	_ = journal.readNewEvents(session) // what precedes a damaged event is still true
	return max(limit-journal.savedBytes, min(limit, minSnapshotBytes))
}

// getUsageWith returns the bytes that count toward MaxSaved once a copy of copyBytes is added.
func (d *Directory) getUsageWith(copyBytes int64) int64 {
	usage := d.journal.savedBytes + copyBytes
	if copyBytes >= largeCopyBytes {
		_ = filepath.WalkDir(filepath.Join(d.session.Dir(), SnapshotDirectory), func(_ string, entry fs.DirEntry, err error) error {
			if err == nil && !entry.IsDir() {
				if info, err := entry.Info(); err == nil {
					usage += info.Size()
				}
			}
			return nil
		})
	}
	return usage
}
