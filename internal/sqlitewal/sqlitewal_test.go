package sqlitewal

import (
	"bytes"
	"database/sql"
	"io"
	"os"
	"path/filepath"
	"testing"

	_ "modernc.org/sqlite"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// runStatements returns a database and its log after statements, and the database after SQLite has checkpointed it.
func runStatements(t testing.TB, statements string) (database, wal, checkpointed []byte) {
	path := filepath.Join(t.TempDir(), "test.db")
	db := must(sql.Open("sqlite", path))
	db.SetMaxOpenConns(1)
	must(db.ExecContext(t.Context(), `PRAGMA page_size=512; PRAGMA journal_mode=WAL; PRAGMA synchronous=OFF; PRAGMA cache_size=5; CREATE TABLE t (v);
		WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i+1 FROM n WHERE i < 40) INSERT INTO t SELECT printf('%300d', i) FROM n;`+statements))
	database, wal = must(os.ReadFile(path)), must(os.ReadFile(path+"-wal"))
	if err := db.Close(); err != nil {
		t.Fatal(err)
	}
	return database, wal, must(os.ReadFile(path))
}

func TestCheckpointReaderMatchesSQLite(t *testing.T) {
	for name, statements := range map[string]string{
		"growth":             ``,
		"reused log":         `PRAGMA wal_checkpoint(RESTART); DELETE FROM t WHERE rowid = 7`,
		"empty log":          `PRAGMA wal_checkpoint(TRUNCATE)`,
		"shrinking":          `PRAGMA wal_checkpoint(TRUNCATE); DELETE FROM t; VACUUM`,
		"uncommitted frames": `BEGIN; UPDATE t SET v = printf('%400d', rowid)`,
	} {
		database, wal, expected := runStatements(t, statements)
		actual := must(io.ReadAll(must(NewCheckpointReader(bytes.NewReader(database), bytes.NewReader(wal)))))
		if !IsDatabase(bytes.NewReader(database)) || !bytes.Equal(actual, expected) {
			t.Errorf("%s: the %d bytes read differ from the %d of SQLite's checkpoint", name, len(actual), len(expected))
		}
	}
}

func FuzzCheckpointReader(f *testing.F) {
	database, wal, _ := runStatements(f, `PRAGMA wal_checkpoint(TRUNCATE); DELETE FROM t WHERE rowid = 7`)
	f.Add(wal)
	f.Add(wal[:len(wal)-1])
	f.Fuzz(func(t *testing.T, wal []byte) {
		size, err := io.Copy(io.Discard, must(NewCheckpointReader(bytes.NewReader(database), bytes.NewReader(wal))))
		if err == nil && (size == 0 || size%MinDatabaseSize != 0) {
			t.Errorf("read %d bytes, which are not whole pages", size)
		}
	})
}
