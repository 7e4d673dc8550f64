package wire

import (
	"bufio"
	"bytes"
	"errors"
	"io"

	"encoding/json/jsontext"
)

// readEvents passes on each event of a body: server-sent events, JSON lines, or one JSON document.
// The first character tells which, because servers mislabel their answers.
func readEvents(r *bufio.Reader, event func([]byte) error) error {
	for {
		first, err := r.Peek(1)
		if err != nil {
			return ignoreEOF(err)
		}
		switch first[0] {
		case ' ', '\t', '\r', '\n', 0xEF, 0xBB, 0xBF: // keep-alive lines and a byte-order mark
			_, _ = r.Discard(1)
		case '{':
			return readJSON(r, event)
		case '<':
			return &APIError{Message: "the server answered with a web page", kind: kindNotFound}
		default:
			return readSSE(r, event)
		}
	}
}

func ignoreEOF(err error) error {
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

func readJSON(r io.Reader, event func([]byte) error) error {
	decoder := jsontext.NewDecoder(r, jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
	for {
		value, err := decoder.ReadValue()
		if err != nil {
			return ignoreEOF(err)
		}
		if err := event(value); err != nil {
			return err
		}
	}
}

func readSSE(r *bufio.Reader, event func([]byte) error) error {
	var data, long []byte
	var lines int
	var failure bool
	dispatch := func() error {
		whole, failed := bytes.TrimSpace(data), failure
		data, lines, failure = data[:0], 0, false
		switch {
		case len(whole) == 0:
			return nil
		case failed:
			return ParseStreamError(whole)
		}
		return event(whole)
	}
	for {
		line, readErr := readLine(r, &long)
		if readErr != nil && !errors.Is(readErr, io.EOF) {
			return readErr
		}
		name, value, _ := bytes.Cut(line, []byte(":"))
		// Some servers leave out the blank line between events.
		if len(line) == 0 || lines == 1 && len(name) > 0 && string(name) != "event" && jsontext.Value(data).IsValid() {
			if err := dispatch(); err != nil {
				return err
			}
		}
		switch string(name) {
		case "event":
			failure = string(bytes.TrimSpace(value)) == "error"
		case "error": // llama.cpp's older form
			failure = true
			fallthrough
		case "data":
			data = append(append(data, value...), '\n')
			lines++
		}
		if readErr != nil {
			return dispatch()
		}
	}
}

// readLine gives a line without its ending, in r's buffer if it fits there and otherwise in long.
func readLine(r *bufio.Reader, long *[]byte) ([]byte, error) {
	line, err := r.ReadSlice('\n')
	if err != nil {
		*long = append((*long)[:0], line...)
		for errors.Is(err, bufio.ErrBufferFull) {
			line, err = r.ReadSlice('\n')
			*long = append(*long, line...)
		}
		line = *long
	}
	return bytes.TrimSuffix(bytes.TrimSuffix(line, []byte("\n")), []byte("\r")), err
}
