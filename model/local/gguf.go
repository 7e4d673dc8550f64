package local

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
)

const (
	ggufName       = "model.gguf"
	maxHeaderBytes = 256 << 20 // a vocabulary of 250,000 tokens takes about 15 MB

	ggufTensorCountPosition = 8 // after the magic number and the version

	ggufUint16 = 2
	ggufUint32 = 4
	ggufString = 8
	ggufArray  = 9
)

// ggufSizes gives the width of each of GGUF's fixed-size types, by its number.
var ggufSizes = map[uint32]uint64{0: 1, 1: 1, 2: 2, 3: 2, 4: 4, 5: 4, 6: 4, 7: 1, 10: 8, 11: 8, 12: 8}

// ggufHeader is what precedes the tensors of a GGUF file, of version 2 or 3.
type ggufHeader struct {
	texts     map[string]ggufText // the metadata values that are strings
	size      int64               // without the padding that follows
	alignment int64

	// These are positions in the file.
	splitCountPosition  int64   // of the value of split.count, or zero
	tensorsStart        int64   // of the first tensor's description
	dataOffsetPositions []int64 // of each tensor's offset in the data
}

// padding returns how many bytes follow a section of size bytes.
func (h ggufHeader) padding(size int64) int64 { return (h.alignment - size%h.alignment) % h.alignment }

func (h ggufHeader) newPadding(size int64) io.Reader {
	return bytes.NewReader(make([]byte, h.padding(size)))
}

type ggufText struct {
	value  string
	offset int64 // of its length, which comes first
}

func readGGUFHeader(path string) (ggufHeader, error) {
	file, err := os.Open(path)
	if err != nil {
		return ggufHeader{}, err
	}
	defer file.Close()
	return parseGGUFHeader(file)
}

func parseGGUFHeader(file io.Reader) (ggufHeader, error) {
	r := &ggufReader{in: bufio.NewReader(file)}
	if magic, version := string(r.bytes(4)), r.uint32(); magic != "GGUF" || version < 2 || version > 3 {
		return ggufHeader{}, errors.New("not a GGUF file of version 2 or 3; for safetensors, name their directory")
	}
	h := ggufHeader{texts: map[string]ggufText{}, alignment: 32}
	tensors, values := r.uint64(), r.uint64()
	for ; values > 0 && r.err == nil; values-- {
		switch key, kind := r.text(), r.uint32(); {
		case kind == ggufString:
			offset := r.offset
			h.texts[key] = ggufText{r.text(), offset}
		case kind == ggufUint32 && key == "general.alignment":
			h.alignment = max(1, int64(r.uint32()))
		case kind == ggufUint16 && key == "split.count":
			h.splitCountPosition = r.offset
			r.skipValues(kind, 1)
		case kind == ggufArray:
			r.skipValues(r.uint32(), r.uint64())
		default:
			r.skipValues(kind, 1)
		}
	}
	for h.tensorsStart = r.offset; tensors > 0 && r.err == nil; tensors-- {
		r.skipValues(ggufString, 1)          // name
		r.skip(8*uint64(r.uint32()) + 4 + 8) // dimensions, type, offset
		h.dataOffsetPositions = append(h.dataOffsetPositions, r.offset-8)
	}
	if r.err != nil {
		return ggufHeader{}, fmt.Errorf("invalid GGUF file: %w", r.err)
	}
	h.size = r.offset
	return h, nil
}

// withText returns the content of file with one string of its metadata replaced.
func (h ggufHeader) withText(file io.ReaderAt, key, value string) io.Reader {
	old := h.texts[key]
	after := old.offset + 8 + int64(len(old.value))
	return io.MultiReader(
		io.NewSectionReader(file, 0, old.offset),
		bytes.NewReader(slices.Concat(binary.LittleEndian.AppendUint64(nil, uint64(len(value))), []byte(value))),
		io.NewSectionReader(file, after, h.size-after),
		h.newPadding(h.size+int64(len(value)-len(old.value))),
		io.NewSectionReader(file, h.size+h.padding(h.size), 1<<62),
	)
}

// ggufReader remembers its first error, and reads zeros from then on.
type ggufReader struct {
	in     *bufio.Reader
	offset int64
	err    error
}

func (r *ggufReader) advance(n uint64) bool {
	if r.err == nil && n > uint64(maxHeaderBytes-r.offset) {
		r.err = fmt.Errorf("the header exceeds %d MiB", maxHeaderBytes>>20)
	}
	if r.err == nil {
		r.offset += int64(n)
	}
	return r.err == nil
}

func (r *ggufReader) bytes(n uint64) []byte {
	if !r.advance(n) {
		return make([]byte, min(n, 8))
	}
	var data bytes.Buffer // grows with what is there, whatever length the file claims
	if _, r.err = io.CopyN(&data, r.in, int64(n)); r.err != nil {
		return make([]byte, min(n, 8))
	}
	return data.Bytes()
}

func (r *ggufReader) skip(n uint64) {
	if r.advance(n) {
		_, r.err = r.in.Discard(int(n))
	}
}

func (r *ggufReader) uint32() uint32 { return binary.LittleEndian.Uint32(r.bytes(4)) }
func (r *ggufReader) uint64() uint64 { return binary.LittleEndian.Uint64(r.bytes(8)) }
func (r *ggufReader) text() string   { return string(r.bytes(r.uint64())) }

func (r *ggufReader) skipValues(kind uint32, count uint64) {
	switch size, fixed := ggufSizes[kind]; {
	case fixed:
		r.skip(size * min(count, maxHeaderBytes))
	case kind == ggufString:
		for ; count > 0 && r.err == nil; count-- {
			r.skip(r.uint64())
		}
	case r.err == nil:
		r.err = fmt.Errorf("a value has the unsupported type %d", kind)
	}
}
