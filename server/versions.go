package server

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"time"

	"github.com/errand/errand"
)

// maxVersionBytes is the size above which no copy of a file's version is kept.
const maxVersionBytes = 20 << 20

// A versionStore is a directory, outside the workspace, with copies of the files that each turn uploaded or produced.
type versionStore string

func newVersionStore(session *errand.Session) versionStore {
	return versionStore(filepath.Join(session.Dir(), "versions"))
}

func (v versionStore) resolve(name string) string { return filepath.Join(string(v), name) }

func formatVersionName(path string, modified time.Time) string {
	return fmt.Sprintf("%x", sha256.Sum256(fmt.Appendf(nil, "%d %s", modified.UnixNano(), path)))
}

// write creates or replaces the entry name atomically.
func (v versionStore) write(name string, content io.Reader) error {
	if err := os.MkdirAll(string(v), 0o700); err != nil {
		return err
	}
	temporary, err := os.CreateTemp(string(v), "tmp-")
	if err != nil {
		return err
	}
	defer os.Remove(temporary.Name())
	_, err = io.Copy(temporary, content)
	if err := errors.Join(err, temporary.Sync(), temporary.Close()); err != nil {
		return err
	}
	return os.Rename(temporary.Name(), v.resolve(name))
}

// saveFile copies the current content of file.Path in root, as the version file.Modified.
func (v versionStore) saveFile(root *os.Root, file fileInfo) error {
	if file.Size > maxVersionBytes {
		return nil
	}
	content, err := root.Open(file.Path)
	if errors.Is(err, fs.ErrPermission) {
		return nil // it cannot be downloaded either
	} else if err != nil {
		return err
	}
	defer content.Close()
	return v.write(formatVersionName(file.Path, file.Modified), content)
}

// openFileVersion opens the file at path or, if version is the RFC 3339 time of an upload or of a turn's file, its content then.
func openFileVersion(session *errand.Session, root *os.Root, path, version string) (*os.File, error) {
	info, statErr := fs.Stat(root.FS(), path)
	exists := statErr == nil && info.Mode().IsRegular()
	if version != "" {
		modified, err := time.Parse(time.RFC3339Nano, version)
		if err != nil {
			return nil, newInvalidRequestError("version must be the modified time of an upload or of a turn's file")
		}
		if saved, err := os.Open(newVersionStore(session).resolve(formatVersionName(path, modified))); !errors.Is(err, fs.ErrNotExist) {
			return saved, err
		}
		if !exists || info.ModTime().After(modified) {
			return nil, newAPIError(http.StatusGone, "version_gone", "the file has since been replaced or deleted, and no copy of this version was kept")
		}
	}
	if !exists {
		return nil, newAPIError(http.StatusNotFound, "not_found", "the session has no such file")
	}
	return root.Open(path)
}
