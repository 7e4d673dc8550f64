package server

import (
	"context"
	"os"
	"path/filepath"
	"time"
)

const (
	maintenanceInterval = time.Minute
	// staleFileAge is the age of an abandoned temporary file. A live upload writes to its file within each bodyChunkTimeout.
	staleFileAge = 2 * bodyChunkTimeout
)

// runMaintenance applies Config.Retention, removes abandoned temporary files and renews the disk reserve, until ctx ends.
func (s *Server) runMaintenance(ctx context.Context) {
	interval := maintenanceInterval
	if s.config.Retention > 0 {
		interval = min(interval, max(s.config.Retention, time.Second))
	}
	for {
		s.removeStaleFiles()
		if s.config.Retention > 0 {
			s.deleteExpiredSessions(ctx)
		}
		if err := s.db.ReserveSpace(); err != nil {
			s.log.Warn("cannot reserve disk space", "error", err)
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(interval):
		}
	}
}

func (s *Server) deleteExpiredSessions(ctx context.Context) {
	deleted, err := s.db.DeleteOlderThan(ctx, s.config.Retention, s.queues...)
	if err != nil && ctx.Err() == nil {
		s.log.Error("cannot delete expired sessions", "error", err)
	}
	for _, id := range deleted {
		s.idleSessions.remove(id)
		s.log.Info("deleted", "session", id, "by", "retention")
	}
}

// removeStaleFiles removes the temporary files of killed servers.
func (s *Server) removeStaleFiles() {
	entries, _ := os.ReadDir(s.db.TempDir())
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && time.Since(info.ModTime()) > staleFileAge {
			os.Remove(filepath.Join(s.db.TempDir(), entry.Name()))
		}
	}
}

// createTemporaryFile creates a file outside every workspace. The caller closes and removes it.
func (s *Server) createTemporaryFile(prefix string) (*os.File, error) {
	if err := os.MkdirAll(s.db.TempDir(), 0o700); err != nil {
		return nil, err
	}
	return os.CreateTemp(s.db.TempDir(), prefix)
}
