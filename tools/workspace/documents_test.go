package workspace_test

import (
	"image"
	"image/png"
	"os"
	"strings"
	"testing"
)

// scannedPDF has one small page, with graphics and no text.
const scannedPDF = "%PDF-1.4\n1 0 obj<</Type/Catalog/Pages 2 0 R>>endobj\n2 0 obj<</Type/Pages/Kids[3 0 R]/Count 1>>endobj\n" +
	"3 0 obj<</Type/Page/Parent 2 0 R/MediaBox[0 0 20 20]/Contents 4 0 R>>endobj\n4 0 obj<</Length 12>>stream\n0 0 9 9 re f\nendstream endobj\ntrailer<</Root 1 0 R>>"

func readOfficeFiles(t *testing.T) files {
	contents := files{}
	for _, name := range []string{"report.docx", "sales.xlsx", "review.pptx"} {
		data, err := os.ReadFile("../../internal/document/testdata/libreoffice/" + name)
		assertNoError(t, err)
		contents[name] = string(data)
	}
	return contents
}

func TestReadAndSearchOfficeFiles(t *testing.T) {
	contents := readOfficeFiles(t)
	contents["cut.docx"] = contents["report.docx"][:2000]
	r := newFixture(t, contents)
	assertContains(t, r.mustCall("read_file", args{"path": "sales.xlsx"}), "## Sheet: 销售", "| 2 | 2026-03-01 | $1,234.50 |")
	r.assertFails("read_file", args{"path": "cut.docx"}, "cut.docx: ")
	r.assertFails("edit_file", args{"path": "report.docx", "old": "Steel", "new": "Iron"}, "not text")
	assertEqual(t, r.mustCall("search_files", args{"pattern": "武汉"}), "report.docx:5: ## 武汉 plant\nreview.pptx:4: - 在武汉\n"+
		"[Not fully searched, since they cannot be read (read_file gives the cause): cut.docx.]")

	r.writeFiles(files{"sales.xlsx": contents["review.pptx"]})
	assertContains(t, r.mustCall("read_file", args{"path": "sales.xlsx"}), "## Slide 1: Goals")
}

func TestReadScannedPage(t *testing.T) {
	r := newFixture(t, files{"scan.pdf": scannedPDF, "a.txt": "x"})
	assertContains(t, r.mustCall("read_file", args{"path": "scan.pdf"}), "image_page=1", "[Page 1 is a scan")
	assertContains(t, r.mustCall("search_files", args{"pattern": "invoice"}), "have scanned pages: scan.pdf")
	images := r.call("read_file", args{"path": "scan.pdf", "image_page": 1}).Images
	if len(images) != 1 || images[0].MediaType != "image/jpeg" {
		t.Errorf("got the images %v", images)
	}
	r.assertFails("read_file", args{"path": "a.txt", "image_page": 1}, "not a PDF")
}

func TestReadImage(t *testing.T) {
	var encoded strings.Builder
	assertNoError(t, png.Encode(&encoded, image.NewGray(image.Rect(0, 0, 2, 2))))
	r := newFixture(t, files{"chart": encoded.String(), "a.txt": "GIF89a is a format.", "b.tif": "II*\x00"})
	images := r.call("read_file", args{"path": "chart"}).Images
	if len(images) != 1 || images[0].MediaType != "image/png" || string(images[0].Data) != encoded.String() {
		t.Errorf("got the images %v", images)
	}
	assertEqual(t, r.mustCall("read_file", args{"path": "a.txt"}), "GIF89a is a format.")
	r.assertFails("read_file", args{"path": "b.tif"}, "is an image")
}

func TestSearchWithEncoding(t *testing.T) {
	r := newFixture(t, files{"gbk.txt": "a\r\n" + gbk, "utf8.txt": "中文", "bin": "\x00"})
	assertEqual(t, r.mustCall("search_files", args{"pattern": "中文", "encoding": "gbk"}),
		"gbk.txt:2: 中文\nutf8.txt:1: 中文\n[Not fully searched, since they are binary: bin.]")
	r.assertFails("search_files", args{"pattern": "x", "encoding": "klingon"}, "unknown encoding")
}

func TestCreateFileEncoding(t *testing.T) {
	for _, c := range []struct{ existing, content, encoding, expected string }{
		{"\uFEFFa\r\n", "中文\nb\n", "", "\uFEFF中文\r\nb\r\n"},
		{"\uFEFFa", "\uFEFFb", "utf-8", "\uFEFFb"},
		{utf16LE("a\r\n"), "中文\n", "", utf16LE("中文\r\n")},
		{utf16LE("a\r\n"), "中文\n", "gbk", gbk + "\r\n"},
		{utf16LE("a\r\n")[2:], "中文\n", "utf-16le", utf16LE("中文\r\n")[2:]},
		{gbk + "\r\n", "中文\n", "gbk", gbk + "\r\n"},
		{gbk + "\r\n", "中文\n", "utf-8", "中文\r\n"},
		{gbk + "\r\n", "ascii\n", "", "ascii\r\n"},
		{"a\n", "b\r\n", "", "b\r\n"},
		{"", "中文\n", "utf-8-sig", "\uFEFF中文\n"},
		{"", "中文\n", "UTF-16", utf16LE("中文\n")},
	} {
		r := newFixture(t, files{"f": c.existing})
		r.mustCall("create_file", args{"path": "f", "content": c.content, "encoding": c.encoding})
		assertEqual(t, r.readFile("f"), c.expected)
	}
	r := newFixture(t, files{"f": gbk})
	before := r.snapshot()
	r.assertFails("create_file", args{"path": "f", "content": "武汉"}, `encoding="gbk"`)
	r.assertFails("create_file", args{"path": "new", "content": "武汉", "encoding": "windows-1252"}, "'武'")
	r.assertFails("create_file", args{"path": "new", "content": "x", "encoding": "klingon"}, "unknown encoding")
	r.assertTree(before)
}

func TestEditFileEncoding(t *testing.T) {
	r := newFixture(t, files{"f": gbk + "\r\nold\r\n"})
	r.assertFails("edit_file", args{"path": "f", "old": "old", "new": "x"}, `encoding="gbk"`)
	r.assertFails("edit_file", args{"path": "f", "old": "old", "new": "😀", "encoding": "gbk"}, "'😀'")
	r.mustCall("edit_file", args{"path": "f", "old": "old", "new": "中文\nx", "encoding": "gbk"})
	assertEqual(t, r.readFile("f"), gbk+"\r\n"+gbk+"\r\nx\r\n")
}
