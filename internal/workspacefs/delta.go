package workspacefs

import (
	"bufio"
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"io"
	"os"
)

// A delta stores a version of a large file, such as a database, as the pages in which it differs from a full copy.
// It is the hash of that copy, followed by each page's big-endian offset and content. Only the last page may be short.
const (
	deltaSuffix      = ".delta"
	deltaPageSize    = 4096
	minDeltaFileSize = 1 << 20
)

var errDeltaTooLarge = errors.New("the delta exceeds its budget")

// storeDelta saves rel as a delta of at most budget bytes from the copy baseHash.
func (d *Directory) storeDelta(ctx context.Context, rel string, s *fileState, baseHash string, budget int64) error {
	store := getCopyStore(d.session)
	base, err := os.Open(store.getPath(baseHash))
	if err != nil {
		return err
	}
	defer base.Close()
	return store.write(func(file *os.File) (string, error) {
		encoder := &deltaEncoder{base: bufio.NewReaderSize(base, 256<<10), output: bufio.NewWriter(file), budget: budget, size: int64(len(baseHash))}
		_, _ = encoder.output.WriteString(baseHash) // Flush reports the error
		err := errors.Join(d.copyFile(ctx, rel, encoder, s), encoder.encodePage(), encoder.output.Flush())
		s.DeltaSize = encoder.size
		return s.Hash + deltaSuffix, err
	})
}

type deltaEncoder struct {
	base                 io.Reader
	output               *bufio.Writer
	page                 []byte
	basePage             [deltaPageSize]byte
	offset, size, budget int64
}

func (e *deltaEncoder) Write(p []byte) (int, error) {
	for rest := p; len(rest) > 0; {
		n := min(len(rest), deltaPageSize-len(e.page))
		if e.page, rest = append(e.page, rest[:n]...), rest[n:]; len(e.page) == deltaPageSize {
			if err := e.encodePage(); err != nil {
				return 0, err
			}
		}
	}
	return len(p), nil
}

func (e *deltaEncoder) encodePage() error {
	n, _ := io.ReadFull(e.base, e.basePage[:len(e.page)]) // a page that the base lacks differs
	if !bytes.Equal(e.page, e.basePage[:n]) {
		if e.size += int64(8 + len(e.page)); e.size > e.budget {
			return errDeltaTooLarge
		}
		_, _ = e.output.Write(append(binary.BigEndian.AppendUint64(nil, uint64(e.offset)), e.page...)) // Flush reports the error
	}
	e.offset, e.page = e.offset+int64(len(e.page)), e.page[:0]
	return nil
}

// expandDelta writes the content of s, which is stored as a delta, to the empty file destination.
func (c copyStore) expandDelta(s fileState, destination *os.File) error {
	file, err := os.Open(c.getPath(s.Hash) + deltaSuffix)
	if err != nil {
		return errNoCopy
	}
	defer file.Close()
	delta, baseHash := bufio.NewReader(file), make([]byte, 2*sha256.Size)
	if _, err := io.ReadFull(delta, baseHash); err != nil {
		return errNoCopy
	}
	base, err := os.Open(c.getPath(string(baseHash)))
	if err != nil {
		return errNoCopy
	}
	defer base.Close()
	if _, err := io.Copy(destination, base); err != nil {
		return err
	}
	for record := make([]byte, 8+deltaPageSize); ; {
		n, err := io.ReadFull(delta, record)
		if n > 8 {
			if _, err := destination.WriteAt(record[8:n], int64(binary.BigEndian.Uint64(record))); err != nil {
				return err
			}
		}
		if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
			return destination.Truncate(s.Size)
		} else if err != nil {
			return err
		}
	}
}
