package workspace

import (
	"bytes"
	"strings"
	"testing"
)

func FuzzDecodeAndScanLines(f *testing.F) {
	for _, seed := range []string{"a\r\nb\rc\n", "\xEF\xBB\xBFa\r", "\xFF\xFEa\x00\r\x00\n\x00", "\x00\x00\xFE\xFF\x00\x00\x00a", "a\x00\xFF"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		var scanned strings.Builder
		for lines := scanLines(bytes.NewReader(data)); lines.Scan(); {
			scanned.WriteString(lines.Text() + "\n")
		}
		decoded, err := decode(data, "")
		if err != nil || decoded.body == "" {
			return
		}
		if !decoded.encodesTo(data) {
			t.Errorf("%q does not encode to its source", decoded.body)
		}
		if expected := strings.TrimSuffix(normalizeNewlines(decoded.body), "\n") + "\n"; scanned.String() != expected {
			t.Errorf("scanned %q, expected %q", scanned.String(), expected)
		}
	})
}
