package workspace

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"
	"syscall"
	"unicode/utf8"

	"github.com/errand/errand"
	"github.com/errand/errand/internal/document"
	"github.com/errand/errand/internal/workspacefs"
)

// maxTextBytes bounds a file that the tools read or write whole. Python's open has no such limit.
const maxTextBytes = 32 << 20

type readInput struct {
	Path      string `json:"path"`
	Page      *int   `json:"page,omitempty"`
	Encoding  string `json:"encoding,omitempty"`
	ImagePage int    `json:"image_page,omitempty"`
	StartLine int    `json:"start_line,omitempty"`
	EndLine   int    `json:"end_line,omitempty"`
}

func (w *Workspace) readFile(ctx context.Context, in readInput) (any, error) {
	d, err := w.FS().Open(ctx)
	if err != nil {
		return "", err
	}
	defer d.Close()
	file, info, err := d.OpenName(in.Path)
	if err != nil {
		return "", addSuggestions(d, in.Path, err)
	}
	defer file.Close()
	if !info.IsDir() {
		if err := d.RecordRead(ctx, in.Path, info); err != nil {
			return "", err
		}
	}
	if info.Size() > maxTextBytes && in.hasLineRange() {
		body, note, err := selectLargeFileLines(ctx, in, file)
		if err != nil {
			return "", err
		}
		return paginate(ctx, in, body, note)
	}
	if info.Size() > maxTextBytes && !in.isUnpaged(ctx) {
		return readLargePage(in, file, info.Size(), in.pageNumber())
	}
	data, err := readAll(in.Path, file, info)
	if err != nil {
		return "", err
	}
	if mediaType := detectImageType(data); mediaType != "" && !utf8.Valid(data) {
		return showImage(in.Path, mediaType, data)
	}
	if in.ImagePage != 0 {
		return showPDFPage(ctx, in.Path, data, in.ImagePage)
	}
	converted, err := convertDocument(ctx, data)
	body := converted.TextWithViewHint()
	if errors.Is(err, document.ErrNotDocument) {
		if body, err = decodeForModel(in, data); err == nil && in.Encoding != "" {
			err = checkDecodedCredentials(ctx, in.Path, data, body)
		}
	} else if err != nil {
		err = fmt.Errorf("%s: %w", in.Path, err)
	}
	note := ""
	if err == nil && in.hasLineRange() {
		body, note, err = selectLines(in, strings.Lines(body))
	}
	if err != nil {
		return "", err
	}
	return paginate(ctx, in, body, note)
}

func (in readInput) isUnpaged(ctx context.Context) bool {
	return in.Page == nil && errand.FromCode(ctx)
}

func (in readInput) pageNumber() int { return *cmp.Or(in.Page, new(1)) }

// paginate returns the requested page of body, followed by note. Code that requests no page gets body alone.
func paginate(ctx context.Context, in readInput, body, note string) (string, error) {
	if in.isUnpaged(ctx) {
		return body, nil
	}
	pages, n := splitPages(redactCredentials(ctx, body)), in.pageNumber()
	page, err := formatPage(in.Path, n, len(pages), func() (string, error) { return pages[n-1], nil })
	if err != nil || note == "" {
		return page, err
	}
	return strings.TrimSuffix(page, "\n") + "\n" + note, nil
}

func formatPage(name string, n, count int, page func() (string, error)) (string, error) {
	if n < 1 || n > count {
		return "", fmt.Errorf("%s has no page %d: its pages are 1 to %d", name, n, count)
	}
	body, err := page()
	switch {
	case err != nil || count == 1:
		return body, err
	case n == count:
		return fmt.Sprintf("%s\n[Page %d of %d, the last.]", body, n, n), nil
	}
	return fmt.Sprintf("%s\n[Page %d of %d. For more, call read_file with page=%d.]", body, n, count, n+1), nil
}

// readLargePage reads only the page, which it finds by counting bytes. That works in UTF-8 alone.
func readLargePage(in readInput, file *os.File, byteCount int64, n int) (string, error) {
	head := make([]byte, 512)
	_, _ = file.ReadAt(head, 0) // the page's own read reports an error
	if named, _ := lookUpEncoding(in.Encoding); named != nil || detectByteOrderMark(head).encoding != nil || detectFormat(head) != "" {
		return "", newTooLargeError(in.Path, byteCount)
	}
	return formatPage(in.Path, n, int((byteCount+pageChars-1)/pageChars), func() (string, error) {
		data, err := io.ReadAll(io.NewSectionReader(file, int64(n-1)*pageChars, pageChars+utf8.UTFMax))
		if err != nil {
			return "", workspacefs.WrapError(in.Path, err)
		}
		nextChar := func(i int) int {
			for i < len(data) && !utf8.RuneStart(data[i]) {
				i++
			}
			return min(i, len(data))
		}
		return decodeForModel(in, data[nextChar(0):nextChar(pageChars)])
	})
}

func decodeForModel(in readInput, data []byte) (string, error) {
	t, err := decodeFile(in.Path, data, in.Encoding)
	return normalizeNewlines(t.body), err
}

// decodeFile is decode with errors that name the file and the remedy.
func decodeFile(name string, data []byte, encodingName string) (text, error) {
	t, err := decode(data, encodingName)
	size := workspacefs.FormatSize(int64(len(data)))
	switch format := detectFormat(data); {
	case err == nil:
		return t, nil
	case format != "":
		return text{}, fmt.Errorf("%s is %s (%s), not text; use Python", name, format, size)
	case errors.Is(err, errBinary):
		return text{}, fmt.Errorf(`%s %w (%s), or else is UTF-16 without a byte-order mark, which needs encoding="utf-16le"`, name, err, size)
	case errors.Is(err, errNotUTF8):
		return text{}, fmt.Errorf(`%s %w; give its encoding, such as encoding="gbk" or "windows-1252"`, name, err)
	}
	return text{}, fmt.Errorf("%s %w", name, err)
}

// detectFormat names the common kinds of file that are not text.
func detectFormat(data []byte) string {
	for what, starts := range map[string][]string{
		"an image":                        {"\x89PNG", "\xFF\xD8\xFF", "GIF8", "II*\x00", "MM\x00*"},
		"a zip archive or an Office file": {"PK\x03\x04", "\xD0\xCF\x11\xE0"},
		"a PDF":                           {"%PDF-"},
		"a SQLite database":               {"SQLite format 3\x00"},
		"a Parquet file":                  {"PAR1"},
	} {
		for _, start := range starts {
			if bytes.HasPrefix(data, []byte(start)) {
				return what
			}
		}
	}
	return ""
}

func readAll(name string, file *os.File, info fs.FileInfo) ([]byte, error) {
	if info.IsDir() {
		return nil, workspacefs.NewIsDirectoryError(name)
	}
	if info.Size() > maxTextBytes {
		return nil, newTooLargeError(name, info.Size())
	}
	data := bytes.NewBuffer(make([]byte, 0, info.Size()+bytes.MinRead))
	if _, err := data.ReadFrom(io.LimitReader(file, maxTextBytes+1)); err != nil {
		return nil, workspacefs.WrapError(name, err)
	}
	if data.Len() > maxTextBytes { // it is growing
		return nil, newTooLargeError(name, int64(data.Len()))
	}
	return data.Bytes(), nil
}

func newTooLargeError(name string, byteCount int64) error {
	return workspacefs.Errorf(syscall.EFBIG, "%s has %s, over the file tools' limit of %s; use Python's open", name, workspacefs.FormatSize(byteCount), workspacefs.FormatSize(maxTextBytes))
}
