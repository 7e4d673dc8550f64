package pdftext

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"image/jpeg"
	"math/rand/v2"
	"runtime/debug"
	"slices"
	"strings"
	"testing"
)

// buildPDF writes a PDF with one font and a page for each piece of content. Objects from 4 on are extra.
func buildPDF(font string, extra []string, contents ...string) []byte {
	objects := append([]string{"<</Type/Catalog/Pages 2 0 R>>", "", font}, extra...)
	var kids string
	for _, content := range contents {
		n := len(objects) + 1
		kids += fmt.Sprintf("%d 0 R ", n)
		objects = append(objects,
			fmt.Sprintf("<</Type/Page/Parent 2 0 R/MediaBox[0 0 600 800]/Resources<</Font<</F 3 0 R>>>>/Contents %d 0 R>>", n+1),
			buildStream("BT /F 12 Tf 50 700 Td "+content+" ET"))
	}
	objects[1] = fmt.Sprintf("<</Type/Pages/Kids[%s]/Count %d>>", kids, len(contents))
	var file strings.Builder
	file.WriteString("%PDF-1.4\n")
	for i, object := range objects {
		fmt.Fprintf(&file, "%d 0 obj\n%s\nendobj\n", i+1, object)
	}
	return []byte(file.String() + "trailer\n<</Root 1 0 R>>\n%%EOF\n")
}

func buildStream(content string) string {
	return fmt.Sprintf("<</Length %d>>\nstream\n%s\nendstream", len(content), content)
}

const helvetica = "<</Type/Font/Subtype/Type1/BaseFont/Helvetica/Encoding/WinAnsiEncoding>>"

func buildSongFont(encoding string) string {
	return "<</Type/Font/Subtype/Type0/BaseFont/STSong-Light/Encoding" + encoding + "/DescendantFonts[<</Type/Font/Subtype/CIDFontType0" +
		"/BaseFont/STSong-Light/CIDSystemInfo<</Registry(Adobe)/Ordering(GB1)/Supplement 2>>>>]>>"
}

func TestText(t *testing.T) {
	toUnicode := buildStream("begincmap 1 begincodespacerange <0000> <FFFF> endcodespacerange 2 beginbfchar <0001> <6B66> <0002> <6C49> endbfchar endcmap")
	for name, c := range map[string]struct {
		pdf      []byte
		expected string
	}{
		"lines and pages":   {buildPDF(helvetica, nil, `(caf\351) Tj 0 -20 Td [(two)-400(words)] TJ`, "(next) Tj"), "café\ntwo words\n\nnext"},
		"a broken word":     {buildPDF(helvetica, nil, "(a well-) Tj 0 -14 Td (known fact) Tj"), "a well-known fact"},
		"Chinese in UCS-2":  {buildPDF(buildSongFont("/UniGB-UCS2-H"), nil, "<6B666C49> Tj"), "武汉"},
		"Chinese in GBK":    {buildPDF(buildSongFont("/GBK-EUC-H"), nil, "<CEE4BABA> Tj"), "武汉"},
		"Chinese, by table": {buildPDF(buildSongFont("/Identity-H/ToUnicode 4 0 R"), []string{toUnicode}, "<00010002> Tj"), "武汉"},
	} {
		if got, _, err := Extract(t.Context(), c.pdf); got != c.expected || err != nil {
			t.Errorf("%s: got %q, %v; expected %q", name, got, err, c.expected)
		}
	}
}

func TestLongDocument(t *testing.T) {
	if build, _ := debug.ReadBuildInfo(); slices.Contains(build.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		t.Skip("compiling PDFium takes a minute under the race detector")
	}
	pdf := buildPDF(helvetica, nil, slices.Repeat([]string{"(word) Tj"}, 200)...)
	if got, _, err := Extract(t.Context(), pdf); len(pdf) <= maxInterpretedBytes || strings.Count(got, "word") != 200 || err != nil {
		t.Errorf("got %q, %v from %d bytes", got, err, len(pdf))
	}
}

func TestExtractErrors(t *testing.T) {
	locked := "/Encrypt<</Filter/Standard/V 1/R 2/P -4/O(" + strings.Repeat("o", 32) + ")/U(" + strings.Repeat("u", 32) + ")>>/Root"
	for expected, pdf := range map[string][]byte{
		"damaged":    []byte("%PDF-1.4 and no more"),
		"password":   []byte(strings.Replace(string(buildPDF(helvetica, nil, "(x) Tj")), "/Root", locked, 1)),
		"2001 pages": []byte(strings.Replace(string(buildPDF(helvetica, nil, "(x) Tj")), "/Count 1", "/Count 2001", 1)),
		"32 MiB":     make([]byte, MaxBytes+1),
	} {
		if _, _, err := Extract(t.Context(), pdf); err == nil || !strings.Contains(err.Error(), expected) {
			t.Errorf("got %v, expected an error with %q", err, expected)
		}
	}
}

func TestCancelled(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, _, err := Extract(ctx, buildPDF(helvetica, nil, "(x) Tj")); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

func TestExtractCorruptInput(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 3 {
		pdf := buildPDF(helvetica, nil, "(one) Tj", "(two) Tj")
		for range 10 {
			pdf[random.IntN(len(pdf))] = byte(random.IntN(256))
		}
		if text, _, err := Extract(t.Context(), pdf); (text == "") == (err == nil) {
			t.Errorf("got %q, %v from %q", text, err, pdf)
		}
	}
}

func TestScannedPages(t *testing.T) {
	drawImage := func(size string) string {
		return "ET q " + size + " 0 0 " + size + " 0 0 cm BI /W 1 /H 1 /BPC 8 /CS /G ID \x00 EI Q BT"
	}
	pdf := buildPDF(helvetica, nil, "(typed) Tj", drawImage("600"), "", "(4) Tj "+drawImage("600"), "(logo) Tj "+drawImage("50"))
	text, scannedPages, err := Extract(t.Context(), pdf)
	const note = " is a scan or another image. Text in the image is not extracted.]"
	if expected := "typed\n\n[Page 2" + note + "\n\n\n\n[Page 4" + note + "\n4\n\nlogo"; text != expected || !slices.Equal(scannedPages, []int{2, 4}) || err != nil {
		t.Errorf("got %q, %v, %v", text, scannedPages, err)
	}
}

func TestRenderPages(t *testing.T) {
	pdf := bytes.ReplaceAll(buildPDF(helvetica, nil, "", "ET 0 0 24 24 re f BT"), []byte("0 0 600 800"), []byte("0 0 48 24"))
	images, err := RenderPages(t.Context(), pdf, 2)
	if err != nil {
		t.Fatal(err)
	}
	rendered, err := jpeg.Decode(bytes.NewReader(images[0]))
	if err != nil {
		t.Fatal(err)
	}
	left, _, _, _ := rendered.At(20, 20).RGBA()
	right, _, _, _ := rendered.At(80, 20).RGBA()
	if rendered.Bounds().Dx() != 101 || left > 0x1000 || right < 0xF000 {
		t.Errorf("got bounds %v, with red %#x on the left and %#x on the right", rendered.Bounds(), left, right)
	}
	if _, err := RenderPages(t.Context(), pdf, 3); err == nil {
		t.Error("page 3 of 2 was rendered")
	}
}

func TestFormValuesAndAnnotations(t *testing.T) {
	const widget = "<</Type/Annot/Subtype/Widget/Rect[0 0 90 20]"
	pdf := strings.NewReplacer(
		"/Type/Catalog", "/Type/Catalog/AcroForm<</Fields[4 0 R 5 0 R 6 0 R 7 0 R]>>",
		"/Type/Page/", "/Annots[4 0 R 5 0 R 6 0 R 7 0 R 8 0 R]/Type/Page/",
	).Replace(string(buildPDF(helvetica, []string{
		widget + "/FT/Tx/T(f1)/TU(City)/V<FEFF6B666C49>>>",
		widget + "/FT/Btn/T(agreed)/V/Yes/AS/Yes/AP<</N<</Yes 9 0 R>>>>>>",
		widget + "/FT/Ch/Ff 131072/T(size)/Opt[[(s)(Small)][(l)(Large)]]/V(l)>>",
		widget + "/FT/Tx/T(phone)>>",
		"<</Type/Annot/Subtype/FreeText/Rect[0 0 90 20]/Contents(Paid in full)>>",
		buildStream(""),
	}, "(Application) Tj")))
	const expected = "Application\n[Form field f1 (City): 武汉]\n[Form field agreed: checked]\n[Form field size: Large]\n[Form field phone: (empty)]\n[Annotation: Paid in full]"
	if text, _, err := Extract(t.Context(), []byte(pdf)); text != expected || err != nil {
		t.Errorf("got %q, %v", text, err)
	}
}
