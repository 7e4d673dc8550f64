package local

import (
	"io"
	"strings"
	"testing"
)

func TestWithTextAlignment(t *testing.T) {
	for n := range 40 {
		name := strings.Repeat("x", n)
		file := strings.NewReader(tinyGGUF("general.name", name, "pre", "default"))
		header, err := parseGGUFHeader(file)
		assertNoError(t, err)
		for _, value := range []string{"refact", "something longer"} {
			got, err := io.ReadAll(header.withText(file, "pre", value))
			assertNoError(t, err)
			if expected := tinyGGUF("general.name", name, "pre", value); string(got) != expected {
				t.Fatalf("got\n%q, expected\n%q", got, expected)
			}
		}
	}
}

func TestTruncatedGGUFHeader(t *testing.T) {
	file := tinyGGUF()
	header, err := parseGGUFHeader(strings.NewReader(file))
	assertNoError(t, err)
	for n := range header.size {
		if _, err := parseGGUFHeader(strings.NewReader(file[:n])); err == nil {
			t.Errorf("accepted the first %d bytes", n)
		}
	}
}

func FuzzGGUFHeader(f *testing.F) {
	f.Add(tinyGGUF("key", "value"))
	f.Add("GGUF\x03\x00\x00\x00" + strings.Repeat("\xff", 40))
	f.Fuzz(func(t *testing.T, file string) {
		header, err := parseGGUFHeader(strings.NewReader(file))
		for key, text := range header.texts {
			if err != nil || !strings.HasPrefix(file[text.offset+8:header.size], text.value) {
				t.Errorf("%q is not at %d (%v)", key, text.offset, err)
			}
		}
	})
}
