package gitfile

import (
	"bytes"
	"compress/zlib"
	"crypto/sha1"
	"fmt"
	"testing"
)

func FuzzReadLooseObject(f *testing.F) {
	f.Add([]byte("commit 9\x00a\n\nTitle\n"))
	f.Add([]byte("blob 0\x00"))
	f.Fuzz(func(t *testing.T, object []byte) {
		var compressed bytes.Buffer
		writer := zlib.NewWriter(&compressed)
		_, _ = writer.Write(object) // a Buffer never fails
		_ = writer.Close()
		id := sha1.Sum(object)
		name := fmt.Sprintf("objects/%x/%x", id[:1], id[1:])
		if _, isValid := ReadLooseObject(name, bytes.NewReader(compressed.Bytes())); !isValid {
			t.Error("the object is rejected under its own name")
		}
		if _, isValid := ReadLooseObject(name+"0", &compressed); isValid {
			t.Error("the object is accepted under another name")
		}
		if _, isValid := ReadLooseObject(name, bytes.NewReader(object)); isValid {
			t.Error("the object is accepted without compression")
		}
	})
}
