// Package textencoding decodes text by its byte-order mark or by the name of its encoding. It never guesses.
package textencoding

import (
	"bytes"
	"fmt"
	"io"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/htmlindex"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Lookup returns an encoding by its name on the web or in Python. It returns nil for UTF-8, and for an empty name.
func Lookup(name string) (encoding.Encoding, error) {
	if name == "" {
		return nil, nil
	}
	label := strings.ReplaceAll(strings.ToLower(strings.TrimSpace(name)), "_", "-")
	pythonNames := map[string]string{"utf8sig": "utf8", "utf16": "utf-16", "utf16le": "utf-16le", "utf16be": "utf-16be",
		"cp932": "sjis", "cp936": "gbk", "cp949": "euc-kr", "cp950": "big5", "macroman": "macintosh"}
	compact := strings.ReplaceAll(label, "-", "")
	for _, label := range []string{label, compact, pythonNames[compact]} {
		if found, err := htmlindex.Get(label); err == nil && found != encoding.Replacement {
			if found == unicode.UTF8 {
				return nil, nil
			}
			return found, nil
		}
	}
	return nil, fmt.Errorf("unknown encoding %q; try gbk, big5, shift_jis, windows-1252 or utf-16le", name)
}

// A Decoder converts input to UTF-8: by its byte-order mark, or else from Encoding. The zero value expects UTF-8.
type Decoder struct{ Encoding encoding.Encoding }

// NewReader decodes r. Check what is read with [Decoder.IsValid].
func (d Decoder) NewReader(r io.Reader) io.Reader {
	var fallback transform.Transformer = transform.Nop
	if d.Encoding != nil {
		fallback = d.Encoding.NewDecoder()
	}
	return transform.NewReader(r, unicode.BOMOverride(fallback))
}

// Decode returns the text of data, and whether it is valid.
func (d Decoder) Decode(data []byte) (text string, valid bool) {
	decoded, err := io.ReadAll(d.NewReader(bytes.NewReader(data)))
	return string(decoded), err == nil && d.IsValid(string(decoded))
}

// IsValid reports whether decoded text has no NUL, and no bytes that were invalid in the encoding.
func (d Decoder) IsValid(text string) bool {
	return utf8.ValidString(text) && !strings.ContainsRune(text, 0) && (d.Encoding == nil || !strings.ContainsRune(text, utf8.RuneError))
}
