// Package sqlitewal reads a SQLite database together with its write-ahead log, without locking or changing either.
// The format is in section 4 of https://www.sqlite.org/fileformat2.html.
package sqlitewal

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"maps"
	"math"
)

// MinDatabaseSize is the size of the smallest database, which has one page of the smallest size.
const MinDatabaseSize = 512

const (
	databaseMagic   = "SQLite format 3\x00"
	walMagic        = 0x377f0682 // the lowest bit is set if checksums read big-endian words
	walHeaderSize   = 32
	frameHeaderSize = 24
	maxPageSize     = 64 << 10
	maxHoleSize     = 64 << 20
)

// IsDatabase reports whether file starts with the header of a SQLite database.
func IsDatabase(file io.ReaderAt) bool {
	var header [len(databaseMagic)]byte
	_, err := file.ReadAt(header[:], 0)
	return err == nil && string(header[:]) == databaseMagic
}

// NewCheckpointReader returns a reader of the bytes that database would have after a full checkpoint of wal.
// Like SQLite, it ignores a log with an invalid header, and the frames after the last valid commit.
func NewCheckpointReader(database, wal io.ReaderAt) (io.Reader, error) {
	r := &checkpointReader{database: database, wal: wal, pageOffsets: map[int64]int64{}}
	if err := r.indexFrames(); err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	if r.size == 0 {
		return io.NewSectionReader(database, 0, math.MaxInt64), nil
	}
	return r, nil
}

type checkpointReader struct {
	database, wal io.ReaderAt
	pageSize      int64
	pageOffsets   map[int64]int64 // by page index from 0, the offset in wal of the last committed content
	size, offset  int64
	holeSize      int64 // bytes so far that are in neither file
}

type checksum [2]uint32

func (c *checksum) add(order binary.ByteOrder, data []byte) {
	for ; len(data) >= 8; data = data[8:] {
		c[0] += order.Uint32(data) + c[1]
		c[1] += order.Uint32(data[4:]) + c[0]
	}
}

func (c *checksum) matches(stored []byte) bool {
	return *c == checksum{binary.BigEndian.Uint32(stored), binary.BigEndian.Uint32(stored[4:])}
}

func (r *checkpointReader) indexFrames() error {
	header := make([]byte, walHeaderSize)
	if _, err := r.wal.ReadAt(header, 0); err != nil {
		return err
	}
	magic, order := binary.BigEndian.Uint32(header), binary.ByteOrder(binary.LittleEndian)
	if magic&1 == 1 {
		order = binary.BigEndian
	}
	var sum checksum
	sum.add(order, header[:24])
	r.pageSize = int64(binary.BigEndian.Uint32(header[8:]))
	if magic&^1 != walMagic || r.pageSize < MinDatabaseSize || r.pageSize > maxPageSize || r.pageSize&(r.pageSize-1) != 0 || !sum.matches(header[24:]) {
		return nil
	}
	frame, uncommitted := make([]byte, frameHeaderSize+r.pageSize), map[int64]int64{}
	for offset := int64(walHeaderSize); ; offset += int64(len(frame)) {
		if n, err := r.wal.ReadAt(frame, offset); n < len(frame) {
			return err
		}
		pageNumber, pageCount := int64(binary.BigEndian.Uint32(frame)), int64(binary.BigEndian.Uint32(frame[4:]))
		sum.add(order, frame[:8])
		sum.add(order, frame[frameHeaderSize:])
		if pageNumber == 0 || !bytes.Equal(frame[8:16], header[16:24]) || !sum.matches(frame[16:]) { // the bytes compared are the salts
			return nil
		}
		uncommitted[pageNumber-1] = offset + frameHeaderSize
		if pageCount > 0 {
			maps.Copy(r.pageOffsets, uncommitted)
			clear(uncommitted)
			r.size = pageCount * r.pageSize
		}
	}
}

// Read returns at most the rest of a page that is in the log, or else the pages up to the next such page.
func (r *checkpointReader) Read(p []byte) (int, error) {
	if r.offset >= r.size {
		return 0, io.EOF
	}
	page, limit := r.offset/r.pageSize, min(r.offset+int64(len(p)), r.size)
	source, sourceOffset, end := r.database, r.offset, (page+1)*r.pageSize
	if walOffset, ok := r.pageOffsets[page]; ok {
		source, sourceOffset = r.wal, walOffset+r.offset%r.pageSize
	} else {
		for end < limit && r.pageOffsets[end/r.pageSize] == 0 {
			end += r.pageSize
		}
	}
	p = p[:min(end, limit)-r.offset]
	n, err := source.ReadAt(p, sourceOffset)
	if err != nil && !errors.Is(err, io.EOF) {
		return 0, err
	}
	// SQLite leaves holes for pages that it never writes. Without a limit, a corrupt size would yield terabytes of zeros.
	if r.holeSize += int64(len(p) - n); r.holeSize > maxHoleSize {
		return 0, fmt.Errorf("read write-ahead log: database size %d exceeds the stored pages", r.size)
	}
	clear(p[n:])
	r.offset += int64(len(p))
	return len(p), nil
}
