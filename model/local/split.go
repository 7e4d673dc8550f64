package local

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"strconv"
)

// splitGGUF matches the end of the name of one part of a model, and captures the number of parts.
var splitGGUF = regexp.MustCompile(`(?i)-\d{5}-of-(\d{5})(\.gguf)$`)

// listParts returns the names of all the parts of a split model, given any one of them.
func listParts(name string) []string {
	match := splitGGUF.FindStringSubmatch(name)
	if match == nil {
		return []string{name}
	}
	count, _ := strconv.Atoi(match[1])
	names := make([]string, max(count, 1))
	for i := range names {
		names[i] = fmt.Sprintf("%s-%05d-of-%s%s", name[:len(name)-len(match[0])], i+1, match[1], match[2])
	}
	return names
}

// mergeGGUF writes the parts of a split model as one file, since Ollama 0.24 imports no other.
// The first part has the metadata, and each has some of the tensors.
func mergeGGUF(ctx context.Context, paths []string, outputPath string) error {
	var merged []byte // the header
	var sections []io.Reader
	var first ggufHeader
	var tensorCount, dataSize uint64
	for i, path := range paths {
		file, err := os.Open(path)
		if err != nil {
			return err
		}
		defer file.Close()
		header, err := parseGGUFHeader(file)
		if err != nil {
			return fmt.Errorf("part %d: %w", i+1, err)
		}
		info, err := file.Stat()
		if err != nil {
			return err
		}
		encoded := make([]byte, header.size)
		if _, err := file.ReadAt(encoded, 0); err != nil {
			return err
		}
		if i == 0 {
			first, merged = header, append(merged, encoded[:header.tensorsStart]...)
		}
		for _, position := range header.dataOffsetPositions {
			binary.LittleEndian.PutUint64(encoded[position:], binary.LittleEndian.Uint64(encoded[position:])+dataSize)
		}
		merged = append(merged, encoded[header.tensorsStart:]...)
		dataStart := header.size + header.padding(header.size)
		length := max(info.Size()-dataStart, 0)
		sections = append(sections, io.NewSectionReader(file, dataStart, length), first.newPadding(length))
		tensorCount, dataSize = tensorCount+uint64(len(header.dataOffsetPositions)), dataSize+uint64(length+first.padding(length))
	}
	binary.LittleEndian.PutUint64(merged[ggufTensorCountPosition:], tensorCount)
	if first.splitCountPosition > 0 { // otherwise a reader would look for the other parts
		binary.LittleEndian.PutUint16(merged[first.splitCountPosition:], 0)
	}
	output, err := os.OpenFile(outputPath, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	content := io.MultiReader(bytes.NewReader(merged), first.newPadding(int64(len(merged))), io.MultiReader(sections...))
	_, err = io.Copy(output, newContextReader(ctx, content))
	return errors.Join(err, output.Close())
}
