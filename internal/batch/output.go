package batch

import (
	"bufio"
	"encoding/csv"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/errand/errand/internal/lenientjson"
)

// OutputDelimiter returns the delimiter for the output file at path, or zero for JSON Lines.
// A table with semicolons keeps them, since the spreadsheet program that wrote it expects them.
func (t *Table) OutputDelimiter(path string) (rune, error) {
	switch strings.ToLower(filepath.Ext(path)) {
	case ".jsonl", ".ndjson":
		return 0, nil
	case ".tsv", ".txt":
		return '\t', nil
	case ".csv":
		if t.Delimiter == ';' {
			return ';', nil
		}
		return ',', nil
	}
	return 0, fmt.Errorf("the name of the output file %s must end in .csv, .tsv or .jsonl", path)
}

// WriteOutput atomically replaces the file at path with the table's rows, each followed by the cells that
// getResult returns for resultColumns. A result column whose name is taken gets a numeric suffix.
func (t *Table) WriteOutput(path string, resultColumns []string, getResult func(Row) ([]json.RawMessage, error)) error {
	delimiter, err := t.OutputDelimiter(path)
	if err != nil {
		return err
	}
	file, err := os.OpenFile(path+".tmp", os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o666)
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	defer file.Close()
	out, columns := bufio.NewWriter(file), makeUnique(slices.Concat(t.Columns, resultColumns))
	writeRow := newJSONRowWriter(out, columns)
	if delimiter != 0 {
		copy(columns, t.Columns)
		writeRow = newCSVRowWriter(out, columns, delimiter)
	}
	for row, err := range t.Rows() {
		if err != nil {
			return err
		}
		result, err := getResult(row)
		if err != nil {
			return err
		}
		writeRow(append(row.Cells, result...))
	}
	if err := errors.Join(out.Flush(), file.Close()); err != nil {
		return err
	}
	return os.Rename(file.Name(), path)
}

func makeUnique(names []string) []string {
	taken := map[string]bool{}
	for i, name := range names {
		for suffix := 2; taken[names[i]]; suffix++ {
			names[i] = fmt.Sprintf("%s_%d", name, suffix)
		}
		taken[names[i]] = true
	}
	return names
}

// The row writers leave write errors to out.Flush.

func newJSONRowWriter(out *bufio.Writer, columns []string) func([]json.RawMessage) {
	return func(cells []json.RawMessage) {
		var members []string
		for i, cell := range cells {
			if cell != nil {
				members = append(members, string(lenientjson.Quote(columns[i]))+":"+string(cell))
			}
		}
		fmt.Fprintf(out, "{%s}\n", strings.Join(members, ","))
	}
}

// newCSVRowWriter writes the header, after the byte-order mark without which Excel does not read UTF-8.
func newCSVRowWriter(out *bufio.Writer, columns []string, delimiter rune) func([]json.RawMessage) {
	fmt.Fprint(out, "\uFEFF")
	writer := csv.NewWriter(out) // which uses out as its buffer
	writer.Comma, writer.UseCRLF = delimiter, true
	writeFields := func(fields []string) {
		for i, field := range fields {
			fields[i] = escapeFormula(field)
		}
		_ = writer.Write(fields)
	}
	writeFields(columns)
	return func(cells []json.RawMessage) {
		fields := make([]string, len(cells))
		for i, cell := range cells {
			fields[i] = formatCell(cell)
		}
		writeFields(fields)
	}
}

var signedNumberPattern = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^(?:-|[-+]\d[\d.,]*(?:[eE][-+]?\d+)?%?)$`) })

// escapeFormula prefixes an apostrophe to text that a spreadsheet program would evaluate.
func escapeFormula(text string) string {
	start := strings.TrimSpace(text)
	if strings.IndexAny(start, "=+-@＝＋－＠") == 0 && !signedNumberPattern().MatchString(start) {
		return "'" + text
	}
	return text
}
