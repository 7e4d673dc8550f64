package pdftext

import (
	"cmp"
	"math"
	"unicode"

	"github.com/klippa-app/go-pdfium"
	"github.com/klippa-app/go-pdfium/references"
	"github.com/klippa-app/go-pdfium/requests"
	"github.com/klippa-app/go-pdfium/structs"
)

// A textPage holds a page's characters, by PDFium's index, and fetches their geometry on demand, since each call into
// WebAssembly is slow. After a call fails, err is set and the methods return zero values.
type textPage struct {
	engine   pdfium.Pdfium
	handle   references.FPDF_TEXTPAGE
	chars    []rune
	matrices map[int]textMatrix
	struck   map[int]bool // the indexes of the characters that are struck out
	err      error
}

// readText returns the page's text, with the superscripts and subscripts that touch a number, and what rules strike out, marked up.
func (p page) readText(rules []rule) (string, error) {
	loaded, err := p.engine.FPDFText_LoadPage(&requests.FPDFText_LoadPage{Page: p.request})
	if err != nil {
		return "", err
	}
	t := &textPage{engine: p.engine, handle: loaded.TextPage, matrices: map[int]textMatrix{}, struck: map[int]bool{}}
	if err := t.readChars(); err != nil {
		return "", err
	}
	for _, r := range rules {
		t.markStruck(r)
	}
	text := t.markUpScripts()
	_, err = p.engine.FPDFText_ClosePage(&requests.FPDFText_ClosePage{TextPage: t.handle})
	return text, cmp.Or(t.err, err)
}

// readChars fetches the text in one call, and then each character that this cannot represent. If the text omits some, it fetches all.
func (t *textPage) readChars() error {
	count, err := t.engine.FPDFText_CountChars(&requests.FPDFText_CountChars{TextPage: t.handle})
	if err != nil || count.Count <= 0 {
		return err
	}
	text, err := t.engine.FPDFText_GetText(&requests.FPDFText_GetText{TextPage: t.handle, Count: count.Count})
	if err != nil {
		return err
	}
	if t.chars = []rune(text.Text); len(t.chars) != count.Count {
		t.chars = make([]rune, count.Count)
	}
	for index, known := range t.chars {
		if known != 0 && known < unicode.ReplacementChar {
			continue
		}
		char, err := t.engine.FPDFText_GetUnicode(&requests.FPDFText_GetUnicode{TextPage: t.handle, Index: index})
		if err != nil {
			return err
		}
		t.chars[index] = rune(char.Unicode)
	}
	return nil
}

// charAt returns a space for an index that is out of range.
func (t *textPage) charAt(index int) rune {
	if index < 0 || index >= len(t.chars) {
		return ' '
	}
	return t.chars[index]
}

func (t *textPage) hasFailed(err error) bool {
	t.err = cmp.Or(t.err, err)
	return t.err != nil
}

// isOneObject reports whether the characters in [start,end) belong to one text object, and so share a baseline.
func (t *textPage) isOneObject(start, end int) bool {
	rectangles, err := t.engine.FPDFText_CountRects(&requests.FPDFText_CountRects{TextPage: t.handle, StartIndex: start, Count: end - start})
	return t.hasFailed(err) || rectangles.Count == 1
}

// A textMatrix maps the space of a text object to the page's. Its origin is on the object's baseline.
type textMatrix structs.FPDF_FS_MATRIX

// project returns the distances of a point of the page along the baseline and above it, whatever the rotation of the text.
func (m textMatrix) project(x, y float64) (along, above float64) {
	a, b := float64(m.A), float64(m.B)
	x, y, length := x-float64(m.E), y-float64(m.F), cmp.Or(math.Hypot(a, b), 1)
	return (a*x + b*y) / length, (a*y - b*x) / length
}

func (t *textPage) getMatrix(index int) textMatrix {
	if _, ok := t.matrices[index]; !ok {
		response, err := t.engine.FPDFText_GetMatrix(&requests.FPDFText_GetMatrix{TextPage: t.handle, Index: index})
		if !t.hasFailed(err) {
			t.matrices[index] = textMatrix(response.Matrix)
		}
	}
	return t.matrices[index]
}

// measureRise returns the height of the baseline of the character at index above that of the character at base.
func (t *textPage) measureRise(base, index int) float64 {
	origin := t.getMatrix(index)
	_, rise := t.getMatrix(base).project(float64(origin.E), float64(origin.F))
	return rise
}

type glyphBox struct{ left, right, bottom, top float64 }

// measureBox returns the bounds of the glyph at index, relative to the baseline of the character at base.
func (t *textPage) measureBox(base, index int) glyphBox {
	box, err := t.engine.FPDFText_GetCharBox(&requests.FPDFText_GetCharBox{TextPage: t.handle, Index: index})
	if t.hasFailed(err) {
		return glyphBox{}
	}
	x0, y0 := t.getMatrix(base).project(box.Left, box.Bottom)
	x1, y1 := t.getMatrix(base).project(box.Right, box.Top)
	return glyphBox{min(x0, x1), max(x0, x1), min(y0, y1), max(y0, y1)}
}

// measureFontSize returns the size on the page of the font at index.
func (t *textPage) measureFontSize(index int) float64 {
	font, err := t.engine.FPDFText_GetFontSize(&requests.FPDFText_GetFontSize{TextPage: t.handle, Index: index})
	if t.hasFailed(err) {
		return 0
	}
	matrix, box := t.getMatrix(index), t.measureBox(index, index)
	size, glyphHeight := math.Abs(font.FontSize)*math.Hypot(float64(matrix.C), float64(matrix.D)), box.top-box.bottom
	if glyphHeight > 2*size { // a Type 3 font has units of its own
		return glyphHeight / digitHeight
	}
	return size
}
