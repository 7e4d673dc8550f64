package workspace

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"unicode/utf8"

	"github.com/errand/errand/internal/workspacefs"
)

// encodeContent returns the bytes that create_file writes to rel. A file that it replaces passes on its
// byte-order mark, encoding and line ends, unless encodingName names another encoding.
func encodeContent(d *workspacefs.Directory, rel, content, encodingName string) ([]byte, error) {
	var existing []byte
	if file, info, err := d.OpenFile(rel, os.O_RDONLY); err == nil {
		defer file.Close()
		if info.Mode().IsRegular() {
			if existing, err = io.ReadAll(io.LimitReader(file, maxTextBytes)); err != nil {
				return nil, workspacefs.WrapError(rel, err)
			}
		}
		if info.Size() > maxTextBytes { // the limit may have split a character
			existing = existing[:bytes.LastIndexByte(existing, '\n')+1]
		}
	}
	if detectFormat(existing) != "" {
		existing = nil
	}
	return encodeReplacement(rel, existing, content, encodingName)
}

func encodeReplacement(name string, existing []byte, content, encodingName string) ([]byte, error) {
	t, err := decode(existing, encodingName)
	isASCII := !strings.ContainsFunc(content, func(r rune) bool { return r >= utf8.RuneSelf })
	if encodingName == "" && t.mark == "" && (errors.Is(err, errBinary) || errors.Is(err, errNotUTF8) && !isASCII) {
		return nil, fmt.Errorf(`the existing %s %w, and was not changed; give its encoding to keep it, such as encoding="gbk", or encoding="utf-8" to convert it`, name, err)
	}
	if lineEnd := findLineEnd(t.body); lineEnd != "\n" {
		content = strings.ReplaceAll(normalizeNewlines(content), "\n", lineEnd)
	}
	if encodingName != "" {
		requested, err := lookUpEncoding(encodingName)
		if err != nil {
			return nil, fmt.Errorf("%s %w", name, err)
		}
		if requested != t.encoding || t.mark == "" {
			// As in Python, these two names ask for a byte-order mark.
			marks := map[string]string{"utf8sig": "\xEF\xBB\xBF", "utf16": "\xFF\xFE"}
			t = text{encoding: requested, mark: marks[strings.NewReplacer("-", "", "_", "").Replace(strings.ToLower(encodingName))]}
		}
	}
	if t.body = content; t.mark != "" {
		t.body = strings.TrimPrefix(content, "\uFEFF")
	}
	return t.encodeForFile(name)
}

// encodeForFile is encode with an error that names the first character which the encoding lacks.
func (t text) encodeForFile(name string) ([]byte, error) {
	data, err := t.encode()
	if err == nil {
		return data, nil
	}
	encoder := t.encoding.NewEncoder()
	for _, r := range t.body {
		if _, err := encoder.String(string(r)); err != nil {
			return nil, fmt.Errorf(`%s was not changed: %q is not in the encoding %s; leave it out, or write the whole file with create_file and encoding="utf-8"`, name, r, t.encoding)
		}
	}
	return nil, fmt.Errorf("%s was not changed: %w", name, err)
}

// findLineEnd returns the commonest line end in body, or \n if it has none.
func findLineEnd(body string) string {
	crlf := strings.Count(body, "\r\n")
	switch lf, cr := strings.Count(body, "\n")-crlf, strings.Count(body, "\r")-crlf; {
	case crlf > max(lf, cr):
		return "\r\n"
	case cr > lf:
		return "\r"
	}
	return "\n"
}
