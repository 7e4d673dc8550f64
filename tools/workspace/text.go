package workspace

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/encoding/unicode/utf32"

	"github.com/errand/errand"
	"github.com/errand/errand/internal/textencoding"
	"github.com/errand/errand/internal/truncate"
)

// A text is a file's content, with what it takes to write it back in the same form.
type text struct {
	body     string
	mark     string
	encoding encoding.Encoding // nil for UTF-8
}

var (
	errBinary  = errors.New("has NUL bytes, so it is not a text file")
	errNotUTF8 = errors.New("is not UTF-8 text")
)

func detectByteOrderMark(data []byte) text {
	for _, t := range []text{
		{mark: "\xEF\xBB\xBF"},
		{mark: "\xFF\xFE\x00\x00", encoding: utf32.UTF32(utf32.LittleEndian, utf32.IgnoreBOM)},
		{mark: "\x00\x00\xFE\xFF", encoding: utf32.UTF32(utf32.BigEndian, utf32.IgnoreBOM)},
		{mark: "\xFF\xFE", encoding: unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM)},
		{mark: "\xFE\xFF", encoding: unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM)},
	} {
		if bytes.HasPrefix(data, []byte(t.mark)) {
			return t
		}
	}
	return text{}
}

// decode reads data as its byte-order mark says, else in the named encoding, else as UTF-8. Its errors follow a file's name.
func decode(data []byte, name string) (t text, err error) {
	if t = detectByteOrderMark(data); t.mark == "" && name != "" {
		if t.encoding, err = lookUpEncoding(name); err != nil {
			return t, err
		}
	}
	body := data[len(t.mark):]
	if t.encoding != nil {
		body, err = t.encoding.NewDecoder().Bytes(body)
	}
	t.body = string(body)
	switch {
	case err != nil || t.encoding != nil && strings.ContainsRune(t.body, utf8.RuneError) && !t.encodesTo(data):
		return t, fmt.Errorf("is not valid text in the encoding %s", cmp.Or(name, "that its byte-order mark names"))
	case strings.ContainsRune(t.body, 0):
		return t, errBinary
	case !utf8.ValidString(t.body):
		return t, errNotUTF8
	}
	return t, nil
}

// lookUpEncoding returns nil for UTF-8. Its error follows a file's name.
func lookUpEncoding(name string) (encoding.Encoding, error) {
	found, err := textencoding.Lookup(name)
	if err != nil {
		return nil, fmt.Errorf("cannot have the %w", err)
	}
	return found, nil
}

func (t text) encode() ([]byte, error) {
	if t.encoding == nil {
		return []byte(t.mark + t.body), nil
	}
	body, err := t.encoding.NewEncoder().String(t.body)
	return []byte(t.mark + body), err
}

func (t text) encodesTo(data []byte) bool {
	encoded, err := t.encode()
	return err == nil && bytes.Equal(encoded, data)
}

// normalizeNewlines ends every line with \n, as Python's open does.
func normalizeNewlines(s string) string {
	return strings.ReplaceAll(strings.ReplaceAll(s, "\r\n", "\n"), "\r", "\n")
}

// scanLines reads lines as the byte-order mark says, whatever they end with. A NUL ends one too, and stays in it.
func scanLines(from io.Reader) *bufio.Scanner {
	buffered := bufio.NewReader(from)
	head, _ := buffered.Peek(4)
	t := detectByteOrderMark(head)
	_, _ = buffered.Discard(len(t.mark)) // it is in the buffer
	if from = buffered; t.encoding != nil {
		from = t.encoding.NewDecoder().Reader(from)
	}
	lines := bufio.NewScanner(from)
	lines.Buffer(nil, maxTextBytes)
	lines.Split(func(data []byte, atEOF bool) (int, []byte, error) {
		switch end := bytes.IndexAny(data, "\r\n\x00"); {
		case end < 0 || data[end] == '\r' && end == len(data)-1:
			return bufio.ScanLines(data, atEOF)
		case data[end] == 0:
			return end + 1, data[:end+1], nil
		case data[end] == '\r' && data[end+1] == '\n':
			return end + 2, data[:end], nil
		default:
			return end + 1, data[:end], nil
		}
	})
	return lines
}

// replaceOnce replaces the only occurrence of old, whatever its lines end with. New lines end as most of body's do.
func replaceOnce(body, old, replacement string) (string, error) {
	plain, old := normalizeNewlines(body), normalizeNewlines(old)
	start := strings.Index(plain, old)
	switch {
	case old == "" && body != "":
		return "", errors.New("old is empty; give the text to replace")
	case start < 0:
		return "", errors.New("the old text is not in the file; read it, and copy the text exactly")
	case body != "" && strings.Contains(plain[start+1:], old):
		return "", fmt.Errorf("the old text is in the file %d times; add the text around it, to make it unique", max(2, strings.Count(plain, old)))
	}
	skip := func(from, n int) int {
		for ; n > 0; n, from = n-1, from+1 {
			if strings.HasPrefix(body[from:], "\r\n") {
				from++
			}
		}
		return from
	}
	start = skip(0, start)
	return body[:start] + strings.ReplaceAll(normalizeNewlines(replacement), "\n", findLineEnd(body)) + body[skip(start, len(old)):], nil
}

// pageChars leaves room for a note under the page.
const pageChars = errand.MaxShownChars - 1000

// splitPages cuts a text into at least one page, at the ends of lines where it can.
func splitPages(s string) (cut []string) {
	for {
		end := len(truncate.Head(s, pageChars))
		if end == len(s) {
			return append(cut, s)
		}
		if line := strings.LastIndexByte(s[:end], '\n'); line > end/2 {
			end = line + 1
		}
		cut, s = append(cut, s[:end]), s[end:]
	}
}
