package workspace_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/errand/errand"
	"github.com/errand/errand/errandtest"
	"github.com/errand/errand/tools/workspace"
)

func utf16LE(s string) string {
	data := []byte{0xFF, 0xFE}
	for _, unit := range utf16.Encode([]rune(s)) {
		data = append(data, byte(unit), byte(unit>>8))
	}
	return string(data)
}

const gbk = "\xd6\xd0\xce\xc4" // 中文

func TestSignatures(t *testing.T) {
	var got []string
	for _, tool := range new(workspace.Workspace).Tools() {
		signature, _, _ := strings.Cut(tool.Signature(), "  #")
		got = append(got, signature)
	}
	assertEqual(t, got, []string{
		"list_files(path: str = None) -> list[str]",
		"read_file(path: str, page: int = None, encoding: str = None, image_page: int = None, start_line: int = None, end_line: int = None) -> str",
		"search_files(pattern: str, encoding: str = None, path: str = None) -> list[str]",
		"create_file(path: str, content: str, encoding: str = None) -> str",
		"edit_file(path: str, old: str, new: str, encoding: str = None) -> str",
		"rename_file(path: str, new_path: str) -> str",
		"delete_file(path: str) -> str",
	})
}

func TestReadEncodings(t *testing.T) {
	for _, c := range []struct{ content, encoding string }{
		{"中文\n", ""}, {"\uFEFF中文\r\n", ""}, {"中文\r", "UTF-8"}, {"\uFEFF中文\n", "utf_8_sig"},
		{utf16LE("中文\r\n"), ""}, {utf16LE("中文\n"), "gbk"}, {utf16LE("中文\n")[2:], "utf_16_le"}, {"\xFE\xFF\x4e\x2d\x65\x87\x00\n", ""},
		{"\xFF\xFE\x00\x00\x2d\x4e\x00\x00\x87\x65\x00\x00\n\x00\x00\x00", ""}, {gbk + "\n", "GBK"}, {gbk + "\n", "cp936"},
	} {
		assertEqual(t, newFixture(t, files{"文.txt": c.content}).mustCall("read_file", args{"path": "文.txt", "encoding": c.encoding}), "中文\n")
	}
}

func TestReadErrors(t *testing.T) {
	r := newFixture(t, files{"gbk": gbk, "cut": gbk[:3], "bin": "a\x00b", "d/Sales.csv": ""})
	r.assertFails("read_file", args{"path": "gbk"}, `not UTF-8 text; give its encoding`)
	r.assertFails("read_file", args{"path": "cut", "encoding": "gbk"}, "not valid text in the encoding gbk")
	r.assertFails("read_file", args{"path": "gbk", "encoding": "klingon"}, "unknown encoding")
	r.assertFails("read_file", args{"path": "bin"}, "not a text file")
	r.assertFails("read_file", args{"path": "d"}, "is a directory")
	r.assertFails("read_file", args{"path": "sale.csv"}, "did you mean d/Sales.csv?")
	r.assertFails("delete_file", args{"path": "sales.xlsx"}, "did you mean d/Sales.csv?")
	r.assertFails("read_file", args{"path": "nothing-like-it"}, "does not exist; list_files")
	r.assertFails("read_file", args{"path": "d/Sales.csv", "page": 2}, "its pages are 1 to 1")
	r.assertFails("read_file", args{"path": strings.Repeat("a/", 3000)}, "over the limit")
	r.assertFails("read_file", args{"path": "a\x00"}, "NUL")
}

func TestReadPages(t *testing.T) {
	content := strings.Repeat("一行中文 and some ASCII\n", 2000) + strings.Repeat("长", 30_000)
	r := newFixture(t, files{"long": content})
	joined := ""
	for n, more := 1, true; more; n++ {
		page := r.mustCall("read_file", args{"path": "long", "page": n})
		if utf8.RuneCountInString(page) > errand.MaxShownChars {
			t.Errorf("page %d is too long", n)
		}
		body, note, _ := strings.Cut(page, "\n[Page ")
		joined, more = joined+body, strings.Contains(note, fmt.Sprintf("page=%d", n+1))
	}
	if joined != content {
		t.Error("the pages are not the file")
	}
	assertContains(t, r.mustCall("read_file", args{"path": "long"}), "ASCII\n\n[Page 1 of 4.")
	r.code(func(c *code) {
		if c.call("read_file", args{"path": "long"}).Text != content {
			t.Error("code did not get the whole text")
		}
	})
}

func TestReadLargeFile(t *testing.T) {
	start := strings.Repeat("文", 20_000)
	r := newFixture(t, files{"log": start})
	assertNoError(t, os.Truncate(r.path("log"), 40<<20))
	joined := ""
	for n := 1; n <= 3; n++ {
		body, _, _ := strings.Cut(r.mustCall("read_file", args{"path": "log", "page": n}), "\n[Page ")
		joined += body
	}
	if joined != start[:57_000] {
		t.Error("the pages are not the start of the file")
	}
	r.assertFails("edit_file", args{"path": "log", "old": "a", "new": "b"}, "40 MiB, over the file tools' limit of 32 MiB")
	r.code(func(c *code) { assertContains(t, c.call("read_file", args{"path": "log"}).Text, "use Python's open") })
}

func TestReadPDF(t *testing.T) {
	if testing.Short() || raceEnabled {
		t.Skip("compiling the PDF reader is slow, above all under the race detector")
	}
	r := newFixture(t, files{"a.pdf": `%PDF-1.4
1 0 obj <</Type/Catalog/Pages 2 0 R>> endobj
2 0 obj <</Type/Pages/Kids[3 0 R]/Count 1>> endobj
3 0 obj <</Type/Page/Parent 2 0 R/MediaBox[0 0 200 200]/Contents 4 0 R/Resources<</Font<</F<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>>>>>>> endobj
4 0 obj <</Length 40>> stream
BT /F 12 Tf 20 100 Td (Invoice 17) Tj ET
endstream endobj
trailer <</Root 1 0 R>>`, "bad.pdf": "%PDF-1.4"})
	assertContains(t, r.mustCall("read_file", args{"path": "a.pdf"}), "Invoice 17")
	r.assertFails("read_file", args{"path": "bad.pdf"}, "bad.pdf: ")
}

func TestList(t *testing.T) {
	r := newFixture(t, files{"b.CSV": "", "资料/a.csv": "", "资料/深/n.txt": "", "void/": "", "only/.env": ""})
	assertEqual(t, r.mustCall("list_files", args{}), "b.CSV\n资料/a.csv\n资料/深/n.txt\nonly/ (empty)\nvoid/ (empty)")
	assertEqual(t, r.mustCall("list_files", args{"path": "资料/深/"}), "资料/深/n.txt")
	assertEqual(t, r.mustCall("list_files", args{"path": "*.csv"}), "b.CSV\n资料/a.csv")
	assertEqual(t, r.mustCall("list_files", args{"path": "资料/**/*.txt"}), "资料/深/n.txt")
	assertEqual(t, r.mustCall("list_files", args{"path": "void"}), "There are no files.")
	r.assertFails("list_files", args{"path": "nowhere"}, "does not exist")
	r.code(func(c *code) {
		assertEqual(t, c.call("list_files", args{}).Value, `["b.CSV","资料/a.csv","资料/深/n.txt"]`)
		assertEqual(t, c.call("list_files", args{"path": "void"}).Value, `[]`)
	})
}

func TestManyFiles(t *testing.T) {
	many := files{"top.txt": ""}
	for i := range 2100 {
		many[fmt.Sprintf("photos/holiday-%04d.txt", i)] = "sea"
	}
	r := newFixture(t, many)
	assertContains(t, r.mustCall("list_files", args{}), "photos/ (2100 files)\ntop.txt\n[2101 files in all.")
	for _, text := range []string{r.mustCall("list_files", args{"path": "photos"}), r.mustCall("search_files", args{"pattern": "sea"})} {
		if assertContains(t, text, "holiday-0000", "more"); len(text) > errand.MaxShownChars {
			t.Errorf("a result has %d bytes", len(text))
		}
	}
	r.code(func(c *code) {
		var names []string
		assertNoError(t, json.Unmarshal(c.call("list_files", args{}).Value, &names))
		brief := r.Brief(c)
		if assertContains(t, brief, "- top.txt", "many more"); len(names) != 2101 || len(brief) > 1000 {
			t.Errorf("%d names, and the brief is %q", len(names), brief)
		}
	})
}

func TestSearch(t *testing.T) {
	r := newFixture(t, files{
		"a.txt": "one\r\nTotal (USD): 5\r\n", "mac.txt": "x\rtotal\r", "wide.txt": utf16LE("\n发票 total"), "total.csv": "c++",
		"old.txt": gbk + " total", "bin": "\x00total", "line": strings.Repeat("左", 5000) + "needle" + strings.Repeat("右", 5000),
	})
	assertEqual(t, r.mustCall("search_files", args{"pattern": "total"}), "a.txt:2: Total (USD): 5\nmac.txt:2: total\nold.txt:1: \uFFFD total\ntotal.csv\nwide.txt:2: 发票 total\n"+
		"[Not fully searched, since they are binary: bin.]\n[Not fully searched, since they are not UTF-8 (pass their encoding, as in encoding=\"gbk\"): old.txt.]")
	r.code(func(c *code) {
		for pattern, expected := range map[string]string{
			"total (usd)": `["a.txt:2: Total (USD): 5"]`, `: \d$`: `["a.txt:2: Total (USD): 5"]`, "c++": `["total.csv:1: c++"]`,
			"*.csv": `["total.csv"]`, "发票": `["wide.txt:2: 发票 total"]`, "absent": `[]`,
		} {
			assertEqual(t, c.call("search_files", args{"pattern": pattern}).Value, expected)
		}
		if found := string(c.call("search_files", args{"pattern": "needle"}).Value); len(found) > 1000 || !strings.Contains(found, "左needle右") {
			t.Errorf("the excerpt is %s", found)
		}
	})
	r.assertFails("search_files", args{"pattern": ""}, "must have")
}

func TestCreate(t *testing.T) {
	r := newFixture(t, files{"file": "x", "locked": "x"})
	assertNoError(t, os.Chmod(r.path("locked"), 0o444))
	assertEqual(t, r.mustCall("create_file", args{"path": "新/建/a.txt", "content": "一"}), "Created 新/建/a.txt.")
	assertContains(t, r.mustCall("create_file", args{"path": r.path("新/建/a.txt"), "content": "二"}), "Replaced the existing 新/建/a.txt", "undo")
	assertEqual(t, r.readFile("新/建/a.txt"), "二")
	assertContains(t, r.mustCall("create_file", args{"path": "empty/", "content": ""}), "Created the directory empty")
	r.assertFails("create_file", args{"path": "empty", "content": "x"}, "is a directory")
	r.assertFails("create_file", args{"path": "other/", "content": "x"}, "names a directory")
	r.assertFails("create_file", args{"path": "file/a/b", "content": "x"}, "file is a file")
	r.assertFails("create_file", args{"path": "locked", "content": "y"}, "locked")
	assertEqual(t, r.readFile("locked"), "x")
}

func TestEditPreservesFormat(t *testing.T) {
	for before, after := range map[string]string{
		"a\nb\nc":               "a\n一\n二",
		"\uFEFFa\r\nb\r\nc\r\n": "\uFEFFa\r\n一\r\n二\r\n",
		"a\r\nb\r\nc\nd\r\n":    "a\r\n一\r\n二\nd\r\n",
		"b\rc\r":                "一\r二\r",
		utf16LE("😀\r\nb\r\nc!"): utf16LE("😀\r\n一\r\n二!"),
	} {
		r := newFixture(t, files{"f": before})
		assertNoError(t, os.Chmod(r.path("f"), 0o751))
		mode, _, _ := strings.Cut(r.snapshot()["f"], " ")
		r.mustCall("edit_file", args{"path": "f", "old": "b\nc", "new": "一\n二"})
		assertEqual(t, r.snapshot()["f"], mode+" "+after)
	}
}

func TestEditMatchCount(t *testing.T) {
	r := newFixture(t, files{"f": "aaa b b", "g": gbk + "a"})
	original := r.snapshot()
	for old, substring := range map[string]string{"b": "2 times", "aa": "2 times", "z": "not in the file", "": "old is empty"} {
		r.assertFails("edit_file", args{"path": "f", "old": old, "new": "x"}, substring)
	}
	r.assertFails("edit_file", args{"path": "g", "old": "a", "new": "x"}, "give its encoding")
	r.assertTree(original)
}

func TestRenameAndDelete(t *testing.T) {
	r := newFixture(t, files{"a": "1", "b": "2", "d/x": "3"})
	original := r.snapshot()
	r.assertFails("rename_file", args{"path": "a", "new_path": "b"}, "never replaces")
	r.assertFails("rename_file", args{"path": "a", "new_path": "a"}, "already exists")
	r.assertFails("rename_file", args{"path": "a", "new_path": "d"}, `new_path="d/a"`)
	r.assertFails("rename_file", args{"path": "d", "new_path": "d/e/f"}, "into itself")
	r.assertFails("rename_file", args{"path": "missing", "new_path": "new/name"}, "does not exist")
	r.assertFails("rename_file", args{"path": ".", "new_path": "x"}, "workspace itself")
	r.assertFails("delete_file", args{"path": "d"}, "not empty")
	r.assertFails("delete_file", args{"path": "."}, "workspace itself")
	r.assertTree(original)

	r.mustCall("rename_file", args{"path": "a", "new_path": "发票/2024/一月"})
	r.mustCall("rename_file", args{"path": "b", "new_path": "发票/"})
	r.mustCall("rename_file", args{"path": "发票/b", "new_path": "发票/B"})
	r.mustCall("delete_file", args{"path": "d/x"})
	r.mustCall("delete_file", args{"path": "d"})
	assertEqual(t, r.mustCall("list_files", args{}), "发票/2024/一月\n发票/B")
	r.undo(0)
	r.assertTree(original)
}

func TestBrief(t *testing.T) {
	r := newFixture(t, files{"销量.csv": "\uFEFF月份,额\r\n1,2\r\n", "w.tsv": utf16LE("a\tb\n"), "g.csv": gbk, "e.csv": "", "d/n.txt": "x", "d/o.PDF": "x", ".env": "K=1", ".dot": ""})
	model, err := r.run(r.Tools())
	assertNoError(t, err)
	assertContains(t, model.Requests()[0].Messages[0].Text,
		"- e.csv (empty)\n- g.csv (not UTF-8)\n- w.tsv (UTF-16; first line: a\\tb)\n- 销量.csv (first line: 月份,额)\n- d/n.txt\n- d/o.PDF (read_file gives its text)\n- .dot")
}

func TestPrivateDirectories(t *testing.T) {
	shared := &workspace.Workspace{Hidden: []string{os.TempDir()}}
	first, second := newFixture(t, nil), newFixture(t, nil)
	first.Workspace, second.Workspace = shared, shared
	model, err := first.run(shared.Tools(), errandtest.Say("nothing to do"))
	assertNoError(t, err)
	if _, err := os.Stat(first.session.Dir()); err == nil || model.Requests()[0].Messages[0].Text != "Go." {
		t.Error("an unused workspace made a folder or a brief")
	}
	first.mustCall("create_file", args{"path": "a", "content": "1"})
	first.assertFails("read_file", args{"path": "../undo"}, "outside")
	second.assertFails("read_file", args{"path": "a"}, "does not exist")
	dir, err := shared.Path(first.session)
	assertNoError(t, err)
	assertNoError(t, (&workspace.Workspace{Dir: dir, Hidden: shared.Hidden}).Check(first.session, "a"))
	assertEqual(t, workspace.Folder(first.session), filepath.Join(first.session.Dir(), "files"))
	assertEqual(t, first.undo(0).Restored, []string{"a"})
}
