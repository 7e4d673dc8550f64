package store

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
)

// probeBytes is the free space that CheckWritable requires.
const probeBytes = 256 << 10

// TempDir returns a private directory on the file system of the sessions' directories. It need not exist yet.
func (db *DB) TempDir() string { return filepath.Join(db.filesDirectory, "temporary") }

// ReserveSpace sets aside, if there is room, the disk space that [DB.Delete] needs on a full disk.
func (db *DB) ReserveSpace() error { return db.sql.ReserveSpace() }

// CheckWritable reports whether the disk of the sessions' directories, which for SQLite also holds the database, accepts a write.
func (db *DB) CheckWritable(ctx context.Context) error {
	result := make(chan error, 1)
	go func() { result <- db.writeProbe() }() // a network volume may never respond
	select {
	case err := <-result:
		if err != nil {
			return fmt.Errorf("write to %s: %w", db.filesDirectory, err)
		}
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (db *DB) writeProbe() error {
	if err := os.MkdirAll(db.TempDir(), 0o700); err != nil {
		return err
	}
	probe, err := os.CreateTemp(db.TempDir(), "probe-")
	if err != nil {
		return err
	}
	defer os.Remove(probe.Name())
	_, err = probe.Write(make([]byte, probeBytes))
	return errors.Join(err, probe.Close())
}
