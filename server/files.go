package server

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"io/fs"
	"mime"
	"net/http"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/errand/errand"
)

const (
	eventUpload errand.EventType = "upload"

	maxListedFiles = 5000
	maxUploads     = 1000 // to one session
	maxPathBytes   = 1024
	maxNameBytes   = 255
)

type fileInfo struct {
	Path     string    `json:"path"`
	Size     int64     `json:"size"`
	Modified time.Time `json:"modified"`
}

// detectRasterType returns the media type of PNG, JPEG, GIF or WebP data, which cannot hold a script, and otherwise "".
func detectRasterType(data []byte) string {
	if kind := http.DetectContentType(data); slices.Contains([]string{"image/png", "image/jpeg", "image/gif", "image/webp"}, kind) {
		return kind
	}
	return ""
}

// openSessionDirectory opens the session's workspace directory as an os.Root, which symbolic links cannot escape.
func (s *Server) openSessionDirectory(c *apiRequest) (*errand.Session, *os.Root, error) {
	session, err := s.loadSession(c)
	if err != nil {
		return nil, nil, err
	}
	if !c.agent.hasSessionDirectories() {
		return nil, nil, newAPIError(http.StatusNotFound, "no_folder", "this server's sessions have no directory of their own for files")
	}
	root, err := openWorkspaceRoot(c.agent, session)
	return session, root, err
}

func openWorkspaceRoot(agent *AgentConfig, session *errand.Session) (*os.Root, error) {
	dir, err := agent.Workspace.Path(session)
	if err != nil {
		return nil, err
	}
	return os.OpenRoot(dir)
}

// walkFiles lists up to maxListedFiles regular files.
func walkFiles(ctx context.Context, root *os.Root) (files []fileInfo, truncated bool, err error) {
	files = []fileInfo{}
	err = fs.WalkDir(root.FS(), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() {
			return ctx.Err() // a run may be changing the directory concurrently
		}
		if truncated = len(files) == maxListedFiles; truncated {
			return fs.SkipAll
		}
		if info, err := entry.Info(); err == nil {
			files = append(files, fileInfo{name, info.Size(), info.ModTime().UTC()})
		}
		return nil
	})
	return files, truncated, err
}

func (s *Server) listFiles(c *apiRequest) error {
	_, root, err := s.openSessionDirectory(c)
	if err != nil {
		return err
	}
	defer root.Close()
	files, truncated, err := walkFiles(c.Context(), root)
	if err != nil {
		return err
	}
	return c.writeJSON(http.StatusOK, object{"files": files, "truncated": truncated})
}

func (s *Server) downloadFile(c *apiRequest) error {
	session, root, err := s.openSessionDirectory(c)
	if err != nil {
		return err
	}
	defer root.Close()
	name := c.PathValue("path")
	content, err := openFileVersion(session, root, name, c.URL.Query().Get("version"))
	if err != nil {
		return err
	}
	defer content.Close()
	info, err := content.Stat()
	if err != nil {
		return err
	}
	start := make([]byte, 512)
	n, _ := content.ReadAt(start, 0)
	kind, disposition := detectRasterType(start[:n]), "inline"
	if kind == "" {
		kind, disposition = "application/octet-stream", "attachment"
	}
	header := c.w.Header()
	header.Set("Content-Type", kind)
	header.Set("Content-Disposition", mime.FormatMediaType(disposition, map[string]string{"filename": path.Base(name)}))
	header.Set("Content-Security-Policy", "default-src 'none'; frame-ancestors 'none'; sandbox")
	http.ServeContent(c.w, c.Request, "", info.ModTime(), content)
	return nil
}

func validateFilePath(name string) error {
	_, err := filepath.Localize(name)
	long := slices.ContainsFunc(strings.Split(name, "/"), func(part string) bool { return len(part) > maxNameBytes })
	switch {
	case long || len(name) > maxPathBytes:
		return newInvalidRequestError("a file's name can have %d bytes, and its path %d", maxNameBytes, maxPathBytes)
	case err != nil || name == "." || strings.ContainsFunc(name, func(r rune) bool { return unicode.IsControl(r) || r == '\\' }):
		return newInvalidRequestError("a file's path must be relative UTF-8, with no .., backslash or control character")
	}
	return nil
}

func (s *Server) uploadFile(c *apiRequest) error {
	session, root, err := s.openSessionDirectory(c)
	if err != nil {
		return err
	}
	defer root.Close()
	stored := fileInfo{Path: c.PathValue("path")}
	if err := validateFilePath(stored.Path); err != nil {
		return err
	}
	if err := c.agent.Workspace.Check(session, stored.Path); err != nil {
		return newInvalidRequestError("the agent could not read it: %s", err)
	}
	if err := s.checkQuota(session, c.ContentLength); err != nil {
		return err
	}

	// The body is received outside the workspace, so that an interrupted upload leaves nothing in it.
	content, err := s.createTemporaryFile("upload-")
	if err != nil {
		return err
	}
	defer os.Remove(content.Name())
	defer content.Close()
	if stored.Size, err = c.copyBody(content, s.config.MaxUploadBytes); err != nil {
		return err
	}
	if err := errors.Join(content.Sync(), content.Close()); err != nil {
		return err
	}
	stored.Modified = time.Now().UTC()

	ctx := context.WithoutCancel(c.Context())
	commitUpload := func(ctx context.Context) error {
		if err := s.checkQuota(session, stored.Size); err != nil {
			return err
		}
		if err := snapshotLastTurn(ctx, c.agent, session); err != nil {
			return err
		}
		// os.Root cannot rename from outside, and os.Rename would follow links in stored.Path.
		temporaryName := ".upload-" + rand.Text()
		if err := os.Rename(content.Name(), filepath.Join(root.Name(), temporaryName)); err != nil {
			return err
		}
		defer root.Remove(temporaryName) //nolint:errcheck // it no longer exists after a successful rename
		if root.MkdirAll(path.Dir(stored.Path), 0o700) != nil || root.Rename(temporaryName, stored.Path) != nil {
			return newAPIError(http.StatusConflict, "in_the_way", "path %q conflicts with an existing file or directory", stored.Path)
		}
		session.MarkPrivate()
		if err := newVersionStore(session).saveFile(root, stored); err != nil {
			return err
		}
		return session.Record(ctx, eventUpload, stored)
	}
	if err := s.retryWhileLeased(ctx, session.ID, func() error { return session.Exclusive(ctx, commitUpload) }); err != nil {
		return err
	}
	s.publishChange(ctx, session.ID)
	return c.writeJSON(http.StatusCreated, stored)
}

func (s *Server) checkQuota(session *errand.Session, size int64) error {
	earlier, limit := collectUploads(session.Events(0)), 10*s.config.MaxUploadBytes
	for _, upload := range earlier {
		size += upload.Size
	}
	if len(earlier) >= maxUploads || size > limit {
		return newAPIError(http.StatusRequestEntityTooLarge, "too_large", "a session takes %d uploads, of %d bytes in all", maxUploads, limit)
	}
	return nil
}

func decodeFileEvent(event errand.Event, eventType errand.EventType) (file fileInfo, ok bool) {
	ok = event.Type == eventType && json.Unmarshal(event.Data, &file) == nil
	return file, ok
}

func collectUploads(events []errand.Event) (files []fileInfo) {
	for _, event := range events {
		if upload, ok := decodeFileEvent(event, eventUpload); ok {
			files = append(files, upload)
		}
	}
	return files
}

// formatNewUploads returns the text that lists, for the model, the files uploaded since the last task.
func formatNewUploads(session *errand.Session) string {
	paths := listPendingUploads(session)
	if len(paths) == 0 {
		return ""
	}
	return "\n\nUploaded to the workspace:\n- " + strings.Join(paths, "\n- ")
}

// findLastTaskSeq returns the Seq of the session's latest task, or zero.
func findLastTaskSeq(session *errand.Session) int {
	for _, event := range slices.Backward(session.Events(0)) {
		if event.Type == errand.EventTask && event.Place == "" {
			return event.Seq
		}
	}
	return 0
}
