package batch

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/errand/errand/internal/textencoding"
)

func openText(t *testing.T, text, task string) (*Table, error) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "rows")
	template, err := ParseTemplate(task)
	if err = errors.Join(err, os.WriteFile(path, []byte(text), 0o600)); err != nil {
		t.Fatal(err)
	}
	return OpenTable(path, textencoding.Decoder{}, template)
}

func readRows(t *testing.T, text, task string) (tasks []string, keys []Key) {
	t.Helper()
	table, err := openText(t, text, task)
	if err != nil {
		t.Fatalf("%q: %v", text, err)
	}
	for row, err := range table.Rows() {
		if err != nil {
			t.Fatal(err)
		}
		tasks, keys = append(tasks, row.Task), append(keys, row.Key)
	}
	return tasks, keys
}

func TestTableVariants(t *testing.T) {
	for _, text := range []string{
		"id,text\n1,\"a, b\"\n2,{id}", "\uFEFFid;text\r\n1;a, b\r\n;\r\n2;{id}\r\n", "id\ttext\r1\ta, b\r2\t{id}\r", "sep=;\nid;text\n1;a, b\n2;{id}",
		"Report \"May\",,\n\nid, Text ,\n1,\"a, b\",\n2,{id},,\n", "text\na, b\n{id}\n", "id, text\n1, \"a, b\"\n2, {id}", "\"i\nd\",text\n1,\"a, b\"\n2,{id}",
		"text\n\nid,text\n1,\"a, b\"\n2,{id}", "{\"text\": \"a, b\"}\r\n\r\n{\"id\": 2, \"text\": \"{id}\"}",
		"\xff\xfe" + strings.Join(strings.Split("id\ttext\r\n1\ta, b\r\n2\t{id}\r\n", ""), "\x00") + "\x00",
	} {
		if tasks, _ := readRows(t, text, "{{{text}}}"); !slices.Equal(tasks, []string{"{a, b}", "{{id}}"}) {
			t.Errorf("%q: got %q", text, tasks)
		}
	}
}

func TestTableErrors(t *testing.T) {
	for text, expected := range map[string]string{
		"": "empty", "id,text\n": "no rows", "id,txt\n1,a": "{txt}", "text,text\n1,2": "two columns", "id,text\n1,a\n2,b,c": "line 3: the row has 3 values",
		"id,text\n1,\"a\n2,b\n": "line 2", "id,text\n1,\xbb\xe1": "line 2: " + ErrEncoding.Error(), "PK\x03\x04": "workbook", `[{"text": 1}]`: "JSON array",
		"{\"text\": 1}\n{\"id\": 2}": "line 2: the object has no key", "id,text\n1,\"" + strings.Repeat("a", 2*maxRowBytes): "over the limit",
	} {
		if _, err := openText(t, text, "{text}"); err == nil || !strings.Contains(err.Error(), expected) {
			t.Errorf("%.40q: got %v, expected %q", text, err, expected)
		}
	}
}

func TestRowKeys(t *testing.T) {
	_, before := readRows(t, "text\na\nb\na", "{text}")
	_, after := readRows(t, "text,note\nc,1\nb,2\na,3\na,4", "{text}")
	if before[0] == before[2] || !slices.Equal(before, []Key{after[2], after[1], after[3]}) {
		t.Errorf("keys %v became %v", before, after)
	}
}

func TestEscapeFormula(t *testing.T) {
	for text, escaped := range map[string]bool{"=1+1": true, " =A1": true, "\t@SUM(A1)": true, "-2+3": true, "+86 10": true, "-5.5": false, "a=b": false, "": false} {
		if got := escapeFormula(text); (got == "'"+text) != escaped || !escaped && got != text {
			t.Errorf("%q became %q", text, got)
		}
	}
}

func TestRunStopsAtFirstError(t *testing.T) {
	failure, startedCount := errors.New("failure"), new(atomic.Int64)
	endless := func(yield func(int, error) bool) {
		for yield(0, nil) {
		}
	}
	err := Run(t.Context(), 3, endless, func(ctx context.Context, _ int) error {
		if startedCount.Add(1) == 3 {
			return failure
		}
		<-ctx.Done()
		return ctx.Err()
	})
	if !errors.Is(err, failure) || startedCount.Load() != 3 {
		t.Errorf("got %v after %d calls", err, startedCount.Load())
	}
}

func TestJournalAfterCrash(t *testing.T) {
	type record struct {
		Key   Key
		Value int
	}
	path := filepath.Join(t.TempDir(), "journal")
	if err := os.WriteFile(path, []byte(`{"key":"0000000000000000","value":1}`+"\n"+`{"key":"00`), 0o600); err != nil {
		t.Fatal(err)
	}
	for expected := 1; expected <= 3; expected++ {
		journal, err := OpenJournal[record](path)
		if err != nil {
			t.Fatal(err)
		}
		if _, err := OpenJournal[record](path); err == nil {
			t.Error("the journal was opened twice")
		}
		got, _, err := journal.Find(Key{})
		if err = errors.Join(err, journal.Append(Key{}, record{Value: expected + 1}), journal.Close()); err != nil || got.Value != expected {
			t.Errorf("got %d, %v; expected %d", got.Value, err, expected)
		}
	}
}

func TestLargeTableMemory(t *testing.T) {
	const rowCount = 5000
	var text strings.Builder
	for i := range rowCount {
		fmt.Fprintf(&text, "%d,%01000d\n", i, i)
	}
	table, err := openText(t, "id,text\n"+text.String(), "{text}")
	if text.Reset(); err != nil {
		t.Fatal(err)
	}
	var stats runtime.MemStats
	err = table.WriteOutput(filepath.Join(t.TempDir(), "out.csv"), nil, func(row Row) ([]json.RawMessage, error) {
		if row.Line == rowCount {
			runtime.GC()
			runtime.ReadMemStats(&stats)
		}
		return nil, nil
	})
	if err != nil || stats.HeapAlloc == 0 || stats.HeapAlloc > 2<<20 {
		t.Errorf("%d bytes are in use at the end of a 5 MB table; %v", stats.HeapAlloc, err)
	}
}

func FuzzOpenTable(f *testing.F) {
	f.Add("title\r\na;\"b\"\r\n1;2")
	f.Add(`{"a": null}`)
	f.Fuzz(func(t *testing.T, text string) {
		if table, err := openText(t, text, "{a}"); err == nil {
			for row, err := range table.Rows() {
				if err != nil || len(row.Cells) != len(table.Columns) {
					t.Errorf("row %+v of the columns %q: %v", row, table.Columns, err)
				}
			}
		}
	})
}

func TestRowsJustBelowLimit(t *testing.T) {
	value := strings.Repeat("a", maxRowBytes-1<<13)
	for _, text := range []string{"text\n" + value + "\nb\n", `{"text": "` + value + "\"}\n{\"text\": \"b\"}\n"} {
		if table, err := openText(t, text, "{text}"); err != nil || table.RowCount != 2 {
			t.Errorf("%.20q: %v", text, err)
		}
	}
	if _, err := openText(t, `{"text": "`+value+value+`"}`, "{text}"); err == nil || !strings.Contains(err.Error(), "limit of 4 MiB") {
		t.Errorf("got %v", err)
	}
}
