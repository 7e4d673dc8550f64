package local

import (
	"cmp"
	"context"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
)

// progressIntervalBytes is how many bytes arrive between two reports of progress.
const progressIntervalBytes = 1 << 20

// fetch downloads the model's files into dir, going on from whatever is there.
func (h *hub) fetch(ctx context.Context, quantization, dir string) (modelFiles, error) {
	list, err := h.list(ctx, quantization)
	if err != nil {
		return nil, err
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	var done, total int64
	for _, f := range list {
		total += f.Size
	}
	found := modelFiles{}
	for _, f := range list {
		// Named by content, so that the start of one version is never joined to the end of another.
		found[f.Path] = filepath.Join(dir, shortHash(f.checksum()))
		report := func(receivedBytes int64) { h.progress(StageDownload, done+receivedBytes, total) }
		if err := h.download(ctx, f, found[f.Path], report); err != nil {
			return nil, fmt.Errorf("%q: %w", f.Path, err)
		}
		done += f.Size
	}
	return found, nil
}

func (h *hub) download(ctx context.Context, f hubFile, path string, report func(receivedBytes int64)) error {
	out, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	defer out.Close()
	address := h.endpoint + "/" + h.repo + "/resolve/main/" + (&url.URL{Path: f.Path}).EscapedPath()
	var maxReceivedBytes int64 // the most that any try has held
	return h.retry(ctx, func() error {
		receivedBytes, err := out.Seek(0, io.SeekEnd)
		if err != nil {
			return err
		}
		report(min(receivedBytes, f.Size))
		resumed := receivedBytes > 0
		if receivedBytes < f.Size {
			err = h.get(ctx, address, receivedBytes, func(resp *http.Response, body io.Reader) error {
				if resp.StatusCode == http.StatusOK { // the server ignored Range
					receivedBytes, resumed = 0, false
				}
				for receivedBytes < f.Size {
					n, err := io.CopyN(io.NewOffsetWriter(out, receivedBytes), body, min(progressIntervalBytes, f.Size-receivedBytes))
					receivedBytes += n
					report(receivedBytes)
					if errors.Is(err, io.EOF) {
						return &transientError{error: io.ErrUnexpectedEOF}
					} else if err != nil {
						return err
					}
				}
				return nil
			})
		}
		if t, ok := errors.AsType[*transientError](err); ok && receivedBytes > maxReceivedBytes {
			t.madeProgress, maxReceivedBytes = true, receivedBytes
		}
		if err != nil {
			return err
		}
		return f.verify(ctx, out, resumed)
	})
}

func (f hubFile) checksum() string { return cmp.Or(f.LFS.OID, f.OID) }

// verify compares a download with the listing's checksum, and empties it if they differ.
func (f hubFile) verify(ctx context.Context, file *os.File, resumed bool) error {
	hash := sha256.New()
	if f.LFS.OID == "" {
		hash = sha1.New()
		_, _ = fmt.Fprintf(hash, "blob %d\x00", f.Size)
	}
	if _, err := io.Copy(hash, newContextReader(ctx, io.NewSectionReader(file, 0, f.Size+1))); err != nil {
		return err
	}
	if hex.EncodeToString(hash.Sum(nil)) == f.checksum() {
		return nil
	}
	if err := file.Truncate(0); err != nil {
		return err
	}
	err := errors.New("the download does not match its checksum and was discarded: try again, or check HF_ENDPOINT")
	if resumed { // the damage may be in the earlier part
		return &transientError{error: err}
	}
	return err
}

// newContextReader lets a context interrupt the reading of a file of many gigabytes.
func newContextReader(ctx context.Context, r io.Reader) io.Reader {
	return readerFunc(func(p []byte) (int, error) {
		if err := ctx.Err(); err != nil {
			return 0, err
		}
		return r.Read(p)
	})
}
