package wire

import (
	"bufio"
	"bytes"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/errand/errand"
)

func collectEvents(r io.Reader) (list []string, failed bool) {
	err := readEvents(bufio.NewReaderSize(r, 16), func(data []byte) error {
		list = append(list, string(data))
		return nil
	})
	return list, err != nil
}

var streams = map[string]string{
	"data: 1\n\ndata:2\r\n\r\ndata: 3":                  "1|2|3",
	"\xef\xbb\xbf: keep-alive\n\nid: 4\ndata: [DONE]\n": "[DONE]",
	"data: {\"a\":{}\ndata:,\"b\":1}\n\n":               "{\"a\":{}\n,\"b\":1}",
	"data: {\"a\":1}\ndata: {\"a\":2}\n":                `{"a":1}|{"a":2}`,
	"event: a\ndata: {}\nevent: b\ndata: []\n":          "{}|[]",
	"\n\n{\n \"a\": 1\n}\n{}\n":                         "{\n \"a\": 1\n}|{}",
}

func TestReadEvents(t *testing.T) {
	for stream, expected := range streams {
		if got, failed := collectEvents(strings.NewReader(stream)); failed || strings.Join(got, "|") != expected {
			t.Errorf("%q gave %q, failed %v", stream, got, failed)
		}
	}
}

// FuzzEvents checks that it does not matter how the network splits a stream.
func FuzzEvents(f *testing.F) {
	for stream := range streams {
		f.Add([]byte(stream))
	}
	f.Fuzz(func(t *testing.T, stream []byte) {
		whole, wholeFailed := collectEvents(bytes.NewReader(stream))
		split, splitFailed := collectEvents(iotest.OneByteReader(bytes.NewReader(stream)))
		if !slices.Equal(whole, split) || wholeFailed != splitFailed {
			t.Errorf("%q whole, but %q byte by byte", whole, split)
		}
	})
}

// FuzzRepeats checks that the shortcut for a repeated event gives what decoding would.
func FuzzRepeats(f *testing.F) {
	f.Add([]byte(`{"t":"a","n":1}`), []byte(`{"t":"\u5b57\n","n":1}`))
	f.Add([]byte(`{"t":"a","n":1}`), []byte(`{"t":"a","m":"b","n":1}`))
	f.Fuzz(func(t *testing.T, first, second []byte) {
		var one, two struct {
			Text  Span   `json:"t"`
			Other string `json:"m"`
		}
		b := &Builder{emit: func(errand.Delta) bool { return true }}
		if Unmarshal(first, &one) != nil {
			return
		}
		b.AddTextOnly(Text, first, one.Text)
		if !b.tryRepeatedEvent(second) {
			return
		}
		err := Unmarshal(second, &two)
		if expected := two.Text.Append(one.Text.Append(nil, first), second); err != nil || one.Other != two.Other || b.Written(Text) != string(expected) {
			t.Errorf("got %q, expected %q, %v", b.Written(Text), expected, err)
		}
	})
}
