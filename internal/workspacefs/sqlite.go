package workspacefs

import (
	"context"
	"io"
	"io/fs"
	"os"
	"strings"

	"github.com/errand/errand/internal/sqlitewal"
)

// The journal treats a SQLite database and its write-ahead log as one file, whose content is what a checkpoint would
// leave in the database. So a commit is a change, a checkpoint is none, and the log and its index have no entries.
const (
	walSuffix      = "-wal"
	walIndexSuffix = "-shm"
)

const rollbackJournalSuffix = "-journal"

// MayOpenDatabase reports whether op opens a file as SQLite opens a database for writing.
func (op Operation) MayOpenDatabase() bool {
	return op.Action == ActionUpdate && op.Flag&os.O_RDWR != 0
}

// IsDatabaseOrEmpty reports whether file is a SQLite database, or is empty, as one is before its first commit.
func IsDatabaseOrEmpty(file *os.File) bool {
	info, err := file.Stat()
	return err == nil && (info.Size() == 0 || sqlitewal.IsDatabase(file))
}

// isCoveredByOpenDatabase reports whether op needs no approval of its own, because the process has opened a database for writing
// since Begin, and op opens it again or is on its journal, log or log index. SQLite could not continue after a pause there.
func (a *Access) isCoveredByOpenDatabase(ctx context.Context, op Operation) (isCovered bool) {
	if !op.MayOpenDatabase() && op.Action != ActionRemove && op.Action != ActionChmod {
		return false
	}
	_ = a.updatePath(ctx, op.Path, op.followsLastLink(), func(d *Directory, rel string) error {
		isCovered = op.MayOpenDatabase() && a.hasOpenedDatabase(d, rel)
		for _, suffix := range []string{rollbackJournalSuffix, walSuffix, walIndexSuffix} {
			if database, ok := strings.CutSuffix(rel, suffix); ok && a.hasOpenedDatabase(d, database) {
				isCovered = true
			}
		}
		return nil
	})
	return isCovered
}

func (a *Access) hasOpenedDatabase(d *Directory, rel string) bool {
	node := d.lookUpNode(rel)
	held := a.held[node]
	if held == nil || !held.reopened || !node.value.writers[a] {
		return false
	}
	file, info, err := d.openUnchecked(rel, os.O_RDONLY)
	if err != nil {
		return false
	}
	defer file.Close()
	return os.SameFile(held.info, info) && IsDatabaseOrEmpty(file)
}

// readCommittedContent returns a reader of the open file rel which, for a database, includes the commits in its log.
func (d *Directory) readCommittedContent(rel string, file *os.File, info fs.FileInfo) (content io.Reader, closeContent func(), err error) {
	if info.Size() < sqlitewal.MinDatabaseSize || !sqlitewal.IsDatabase(file) {
		return file, func() {}, nil
	}
	wal, _, err := d.openUnchecked(rel+walSuffix, os.O_RDONLY)
	if isAbsent(err) {
		return file, func() {}, nil
	} else if err != nil {
		return nil, nil, err
	}
	if content, err = sqlitewal.NewCheckpointReader(file, wal); err != nil {
		wal.Close()
		return nil, nil, err
	}
	return content, func() { wal.Close() }, nil
}

func (d *Directory) isDatabase(rel string) bool {
	file, _, err := d.OpenFile(rel, os.O_RDONLY)
	if err != nil {
		return false
	}
	defer file.Close()
	return sqlitewal.IsDatabase(file)
}

// findDatabase returns the database whose write-ahead log or log index is rel, or false if rel is neither.
func (d *Directory) findDatabase(rel string) (string, bool) {
	for _, suffix := range []string{walSuffix, walIndexSuffix} {
		if database, ok := strings.CutSuffix(rel, suffix); ok && database != "" && !d.IsSecret(database) {
			return database, d.isDatabase(database)
		}
	}
	return "", false
}

// removeWAL deletes the write-ahead log of a database that is about to be replaced, which it would corrupt.
func (d *Directory) removeWAL(database string) error {
	for _, suffix := range []string{walSuffix, walIndexSuffix} {
		if err := d.root.Remove(database + suffix); err != nil && !isAbsent(err) {
			return WrapError(database+suffix, err)
		}
	}
	return nil
}
