package batch

import (
	"bufio"
	"bytes"
	"encoding/csv"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"os"
	"slices"
	"strings"

	"golang.org/x/text/unicode/norm"

	"github.com/errand/errand/internal/lenientjson"
	"github.com/errand/errand/internal/suggest"
	"github.com/errand/errand/internal/textencoding"
)

const (
	maxRowBytes    = 4 << 20
	maxColumnCount = 16384
	// The header must be within the first headerSearchBytes and the first headerSearchLines.
	headerSearchBytes = 256 << 10
	headerSearchLines = 20
	// noDelimiter is the delimiter of a table with one column, whose values may contain any of the usual ones.
	noDelimiter = '\x1f'
)

// ErrEncoding reports input that is not valid in the encoding with which it was read.
var ErrEncoding = errors.New("the text has a NUL, or is not valid in the expected encoding")

// A Table is a CSV or JSON Lines file whose rows are all valid for a template. Its rows are read from the file on each use.
type Table struct {
	Columns  []string
	RowCount int
	// Delimiter is zero for JSON Lines.
	Delimiter rune

	path             string
	decoder          textencoding.Decoder
	template         Template
	skippedLineCount int   // before the header
	columnIndexes    []int // of each placeholder
}

// A Row is a row that is not blank.
type Row struct {
	Line int
	// Cells has a JSON value for each column, or nil if a line of JSON Lines lacks the column.
	Cells []json.RawMessage
	// Task is empty if all the values that it would have are blank, as in a row of totals.
	Task string
	// Key depends on Task and on how many earlier rows have the same one, so it survives sorting and insertion.
	Key Key
}

// OpenTable finds the header of the file at path, and validates every row.
func OpenTable(path string, decoder textencoding.Decoder, template Template) (*Table, error) {
	t := &Table{path: path, decoder: decoder, template: template}
	if err := t.findColumns(); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	for _, err := range t.Rows() {
		if t.RowCount++; err != nil {
			return nil, err
		}
	}
	if t.RowCount == 0 {
		return nil, fmt.Errorf("%s has no rows below its header", path)
	}
	return t, nil
}

// open returns the decoded text, with lines that end in LF or CRLF.
func (t *Table) open() (*os.File, *bufio.Reader, error) {
	if info, err := os.Stat(t.path); err == nil && !info.Mode().IsRegular() {
		return nil, nil, errors.New("the table must be a regular file, since it is read more than once")
	}
	file, err := os.Open(t.path)
	if err != nil {
		return nil, nil, errors.Unwrap(err)
	}
	text := bufio.NewReaderSize(t.decoder.NewReader(file), headerSearchBytes)
	head, _ := text.Peek(headerSearchBytes) // a later read reports the error
	if index := bytes.IndexAny(head, "\r\n"); index >= 0 && head[index] == '\r' && !bytes.Contains(head, []byte("\r\n")) {
		text = bufio.NewReaderSize(carriageReturnReader{text}, headerSearchBytes)
	}
	return file, text, nil
}

// A carriageReturnReader converts the line ends of Excel's "CSV (Macintosh)".
type carriageReturnReader struct{ io.Reader }

func (r carriageReturnReader) Read(buffer []byte) (int, error) {
	n, err := r.Reader.Read(buffer)
	copy(buffer, bytes.ReplaceAll(buffer[:n], []byte("\r"), []byte("\n")))
	return n, err
}

func (t *Table) findColumns() error {
	file, text, err := t.open()
	if err != nil {
		return err
	}
	defer file.Close()
	head, _ := text.Peek(headerSearchBytes)
	switch start := string(bytes.TrimSpace(head)); {
	case start == "":
		return errors.New("the file is empty")
	case strings.HasPrefix(start, "PK\x03\x04"), strings.HasPrefix(start, "\xd0\xcf\x11\xe0"):
		return errors.New(`the file is a workbook; save the sheet as "CSV UTF-8"`)
	case start[0] == '[' && strings.HasPrefix(strings.TrimSpace(start[1:]), "{"):
		return errors.New("the file is a JSON array; write it as JSON Lines, one object on each line")
	case start[0] == '{':
		err = t.collectJSONKeys(text)
	default:
		err = t.findHeader(string(head))
	}
	if err == nil {
		t.columnIndexes, err = t.template.resolveColumns(t.Columns)
	}
	return err
}

// findHeader selects the first line that has all the template's columns, and the delimiter that gives it the most fields.
// If there is none, it leaves in t.Columns the first of the widest lines, for the error message.
func (t *Table) findHeader(head string) error {
	lines := strings.SplitAfterN(head, "\n", headerSearchLines+1)
	var widest []string
	for index, line := range lines[:min(len(lines), headerSearchLines)] {
		if !t.decoder.IsValid(line) && strings.HasSuffix(line, "\n") {
			return fmt.Errorf("line %d: %w", index+1, ErrEncoding)
		}
		if strings.TrimSpace(line) == "" {
			continue
		}
		for _, delimiter := range []rune{noDelimiter, '\t', ';', ','} {
			fields, _ := newCSVReader(strings.NewReader(strings.Join(lines[index:], "")), delimiter).Read() // a title need not be valid CSV
			if _, err := t.template.resolveColumns(fields); err == nil && len(fields) > len(t.Columns) {
				t.Columns, t.Delimiter, t.skippedLineCount = fields, delimiter, index
			} else if fields = slices.DeleteFunc(fields, func(field string) bool { return field == "" }); len(fields) > len(widest) {
				widest = fields
			}
		}
		if len(t.Columns) > 1 { // a line with one field may be a title above the header
			return nil
		}
	}
	if t.Columns == nil {
		t.Columns = widest
	}
	return nil
}

func newCSVReader(text io.Reader, delimiter rune) *csv.Reader {
	reader := csv.NewReader(text)
	reader.Comma, reader.FieldsPerRecord = delimiter, -1
	return reader
}

// resolveColumns returns the index of each placeholder in header. An exact match wins over one that ignores case and spacing.
func (t Template) resolveColumns(header []string) (indexes []int, err error) {
	normalize := func(name string) string {
		return strings.ToLower(strings.Join(strings.Fields(norm.NFKC.String(name)), " "))
	}
	for _, name := range t.columns {
		isMatch := func(column string) bool { return column == name }
		if !slices.Contains(header, name) {
			isMatch = func(column string) bool { return normalize(column) == normalize(name) }
		}
		index := slices.IndexFunc(header, isMatch)
		switch {
		case index >= 0 && slices.ContainsFunc(header[index+1:], isMatch):
			return nil, fmt.Errorf("two columns are named %q; rename one", name)
		case index >= 0:
			indexes = append(indexes, index)
		case suggest.Nearest(name, header, 2) != "":
			return nil, fmt.Errorf("there is no column %q; did you mean {%s}?", name, suggest.Nearest(name, header, 2))
		default:
			return nil, fmt.Errorf("there is no column %q among %.60q; for a literal brace in the task, write {{ or }}", name, header[:min(len(header), 30)])
		}
	}
	return indexes, nil
}

func (t *Table) collectJSONKeys(text io.Reader) error {
	seen := map[string]bool{}
	return t.readJSONLines(text, func(_ int, object []byte) error {
		for _, key := range lenientjson.Keys(object) {
			if !seen[key] {
				seen[key], t.Columns = true, append(t.Columns, key)
			}
		}
		if len(t.Columns) > maxColumnCount {
			return fmt.Errorf("the objects have over %d different keys", maxColumnCount)
		}
		return nil
	})
}

var errStopIteration = errors.New("stop iteration")

// Rows yields the rows in order. An error is the last item.
func (t *Table) Rows() iter.Seq2[Row, error] {
	return func(yield func(Row, error) bool) {
		occurrenceCounts := map[Key]int32{}
		err := t.readCells(func(line int, cells []json.RawMessage) error {
			values := make([]string, len(t.columnIndexes))
			for i, index := range t.columnIndexes {
				if cells[index] == nil {
					return fmt.Errorf("the object has no key %q", t.Columns[index])
				}
				values[i] = formatCell(cells[index])
			}
			row := Row{Line: line, Cells: cells}
			if !isBlank(values) {
				row.Task = t.template.render(values)
			}
			taskKey, _ := ComputeKey(row.Task) // strings and numbers always marshal
			occurrenceCounts[taskKey]++
			if row.Key, _ = ComputeKey(taskKey, occurrenceCounts[taskKey]); !yield(row, nil) {
				return errStopIteration
			}
			return nil
		})
		if err != nil && !errors.Is(err, errStopIteration) {
			yield(Row{}, fmt.Errorf("%s: %w", t.path, err))
		}
	}
}

// formatCell returns a string unquoted, null as "", and any other value as JSON.
func formatCell(cell json.RawMessage) string {
	if len(cell) == 0 || string(cell) == "null" {
		return ""
	}
	return lenientjson.Unquote(cell)
}

func (t *Table) readCells(visit func(line int, cells []json.RawMessage) error) error {
	file, text, err := t.open()
	if err != nil {
		return err
	}
	defer file.Close()
	if t.Delimiter != 0 {
		return t.readCSV(text, visit)
	}
	return t.readJSONLines(text, func(line int, object []byte) error {
		var values map[string]json.RawMessage
		if err := json.Unmarshal(object, &values); err != nil {
			return err
		}
		cells := make([]json.RawMessage, len(t.Columns))
		for i, column := range t.Columns {
			cells[i] = values[column]
		}
		return visit(line, cells)
	})
}

func (t *Table) readJSONLines(text io.Reader, visit func(line int, object []byte) error) error {
	lines, line := bufio.NewScanner(text), 1
	for lines.Buffer(nil, maxRowBytes); lines.Scan(); line++ {
		var err error
		switch object := bytes.TrimSpace(lines.Bytes()); {
		case len(object) == 0:
		case !t.decoder.IsValid(string(object)):
			err = ErrEncoding
		case object[0] != '{' || !json.Valid(object):
			err = errors.New("each line must be one complete JSON object")
		default:
			err = visit(line, object)
		}
		if err != nil {
			return fmt.Errorf("line %d: %w", line, err)
		}
	}
	if errors.Is(lines.Err(), bufio.ErrTooLong) {
		return fmt.Errorf("line %d is over the limit of %d MiB", line, maxRowBytes>>20)
	}
	return lines.Err()
}

func (t *Table) readCSV(text *bufio.Reader, visit func(line int, cells []json.RawMessage) error) error {
	for range t.skippedLineCount {
		if _, err := text.ReadString('\n'); err != nil {
			return err
		}
	}
	limited := &io.LimitedReader{R: text}
	reader, line := newCSVReader(limited, t.Delimiter), 0
	reader.TrimLeadingSpace = t.Delimiter != '\t' && len(t.Columns) > 1 && strings.HasPrefix(t.Columns[1], " ") // as in "a, b"
	for isHeader := true; ; isHeader = false {
		limited.N = maxRowBytes
		fields, err := reader.Read()
		syntaxError, isSyntaxError := errors.AsType[*csv.ParseError](err)
		switch {
		case limited.N == 0:
			return fmt.Errorf("the row after line %d is over the limit of %d MiB, or has an unclosed quote", line, maxRowBytes>>20)
		case errors.Is(err, io.EOF):
			return nil
		case isSyntaxError:
			return fmt.Errorf(`line %d: %w; put a value that has a quote within quotes, and double it, as in "5"" pipe"`, t.skippedLineCount+syntaxError.StartLine, syntaxError.Err)
		case err != nil:
			return err
		}
		line, _ = reader.FieldPos(0)
		if line += t.skippedLineCount; !isHeader && !isBlank(fields) {
			if err := t.visitRecord(line, fields, visit); err != nil {
				return fmt.Errorf("line %d: %w", line, err)
			}
		}
	}
}

func isBlank(fields []string) bool { return strings.TrimSpace(strings.Join(fields, "")) == "" }

func (t *Table) visitRecord(line int, fields []string, visit func(line int, cells []json.RawMessage) error) error {
	if len(fields) > len(t.Columns) && !isBlank(fields[len(t.Columns):]) {
		return fmt.Errorf("the row has %d values and the header has %d; put a value that contains %q in quotes", len(fields), len(t.Columns), t.Delimiter)
	}
	cells := slices.Repeat([]json.RawMessage{lenientjson.Quote("")}, len(t.Columns))
	for i, field := range fields[:min(len(fields), len(cells))] {
		if !t.decoder.IsValid(field) {
			return ErrEncoding
		}
		cells[i] = lenientjson.Quote(field)
	}
	return visit(line, cells)
}
