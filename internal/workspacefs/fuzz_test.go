package workspacefs

import (
	"bufio"
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"strings"
	"testing"
)

func FuzzResolve(f *testing.F) {
	for _, seed := range []string{"a/../b", "../a", "/etc/passwd", "a//./.ENV. ", "id_rsa - 副本 (2)/a", "~/a", "a\x00"} {
		f.Add(seed)
	}
	d, err := (&FS{Dir: f.TempDir()}).OpenWithoutSession()
	if err != nil {
		f.Fatal(err)
	}
	defer d.Close()
	f.Fuzz(func(t *testing.T, name string) {
		rel, err := d.Resolve(name, true)
		if err != nil {
			return
		}
		if !fs.ValidPath(strings.ToValidUTF8(rel, "x")) {
			t.Fatalf("%q resolves to %q, which is not a clean path in the workspace", name, rel)
		}
		for ; rel != "."; rel = path.Dir(rel) {
			if d.IsSecret(rel) {
				t.Errorf("%q resolves to a path within the secret %q", name, rel)
			}
		}
	})
}

func FuzzDelta(f *testing.F) {
	page := bytes.Repeat([]byte("a"), deltaPageSize)
	f.Add(bytes.Repeat(page, 3), append(bytes.Clone(page), 'b'))
	f.Add([]byte("a"), bytes.Repeat(page, 2))
	f.Fuzz(func(t *testing.T, base, content []byte) {
		store, baseHash := copyStore(t.TempDir()), fmt.Sprintf("%x", sha256.Sum256(base))
		delta := bytes.NewBufferString(baseHash)
		encoder := &deltaEncoder{base: bytes.NewReader(base), output: bufio.NewWriter(delta), budget: unlimited}
		_, err := encoder.Write(content)
		err = errors.Join(err, encoder.encodePage(), encoder.output.Flush())
		err = errors.Join(err, os.WriteFile(store.getPath(baseHash), base, 0o600), os.WriteFile(store.getPath("new")+deltaSuffix, delta.Bytes(), 0o600))
		if err != nil {
			t.Fatal(err)
		}
		file, err := store.open(fileState{Hash: "new", Size: int64(len(content))})
		if err != nil {
			t.Fatal(err)
		}
		defer file.Close()
		if expanded, err := io.ReadAll(file); err != nil || !bytes.Equal(expanded, content) {
			t.Errorf("expanded %q (%v), expected %q", expanded, err, content)
		}
	})
}
