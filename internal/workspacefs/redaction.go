package workspacefs

import (
	"context"
	"errors"
	"io"
	"os"
	"strings"
	"syscall"

	"github.com/errand/errand"
	"github.com/errand/errand/internal/redact"
)

// ErrRedacted is the cause of an error that refuses to save the redaction marker in place of a credential.
var ErrRedacted = errors.New("the marker would replace a credential")

// maxRedactionCheckSize bounds the files that are checked. The model cannot write out a larger one.
const maxRedactionCheckSize = 4 << 20

// A contentSource opens one version of a file.
type contentSource func() (io.ReadCloser, error)

func (d *Directory) newFileSource(rel string) contentSource {
	return func() (io.ReadCloser, error) {
		file, _, err := d.openUnchecked(rel, os.O_RDONLY)
		return file, err
	}
}

// readText returns "" for a file that cannot be read. It drops NUL bytes, so that ASCII in UTF-16 matches.
func (open contentSource) readText() string {
	file, err := open()
	if err != nil {
		return ""
	}
	defer file.Close()
	content, _ := io.ReadAll(io.LimitReader(file, maxRedactionCheckSize))
	return strings.ReplaceAll(string(content), "\x00", "")
}

// checkRedaction fails if the new content of rel has fewer credentials and more markers than the old.
func checkRedaction(ctx context.Context, rel string, oldContent, newContent contentSource) error {
	scope, newText := errand.ScopeFrom(ctx), newContent.readText()
	if scope == nil || !strings.Contains(newText, redact.Marker) {
		return nil
	}
	count := func(text string) (markers, credentials int) {
		markers = strings.Count(text, redact.Marker)
		return markers, strings.Count(scope.Redact(text), redact.Marker) - markers
	}
	oldMarkers, oldCredentials := count(oldContent.readText())
	if newMarkers, newCredentials := count(newText); newMarkers <= oldMarkers || newCredentials >= oldCredentials {
		return nil
	}
	message := rel + " was not changed: " + redact.Marker + " stands for a credential in the file, which would be lost; use edit_file on the other text"
	return &accessError{message, syscall.EACCES, ErrRedacted}
}

// revertRedactedWrite restores the content before of rel, in place, if a process has saved the marker over a credential.
// It then returns the error of checkRedaction.
func (d *Directory) revertRedactedWrite(ctx context.Context, rel string, before fileState) error {
	if before.Hash == "" || before.Size < redact.MinCredentialLength || before.Size > maxRedactionCheckSize {
		return nil
	}
	openCopy := func() (io.ReadCloser, error) { return getCopyStore(d.session).open(before) }
	redactionErr := checkRedaction(ctx, rel, openCopy, d.newFileSource(rel))
	if redactionErr == nil {
		return nil
	}
	saved, err := openCopy()
	if err != nil {
		return WrapError(rel, err)
	}
	defer saved.Close()
	file, _, err := d.openUnchecked(rel, os.O_WRONLY)
	if err != nil {
		return err
	}
	_, err = io.Copy(file, saved)
	if err := errors.Join(err, file.Truncate(before.Size), file.Close()); err != nil {
		return WrapError(rel, err)
	}
	return redactionErr
}
