package pdftext

import (
	"math"
	"strings"
	"unicode"

	"github.com/klippa-app/go-pdfium/enums"
	"github.com/klippa-app/go-pdfium/references"
	"github.com/klippa-app/go-pdfium/requests"
)

// A PDF strikes text out by drawing a line over it, or with an annotation. Otherwise a price of 30 that was changed to 45 would read as 3045.

const (
	// maxRuleThickness is in points, and includes the margin that PDFium adds to the bounds of a stroke.
	maxRuleThickness = 4
	// maxRuleObjects bounds the search for lines on one page, since each object takes calls into WebAssembly.
	maxRuleObjects = 20_000
	// probeTolerance is how far, in points, a glyph may be from the centre of a line, which can be at a space.
	probeTolerance = 12
)

// These are fractions of the font size.
const (
	minStrikeHeight = 0.12 // above the baseline
	maxStrikeHeight = 0.55
	// maxStrikeOverhang distinguishes a chart's grid line, which extends far beyond a label that it crosses.
	maxStrikeOverhang = 1
)

// A rule is a horizontal line, in the coordinates of the page.
type rule struct{ left, right, y float64 }

// listDrawnRules returns the thin horizontal paths among the page's first maxRuleObjects objects.
func (p page) listDrawnRules() (rules []rule, err error) {
	objects, err := p.engine.FPDFPage_CountObjects(&requests.FPDFPage_CountObjects{Page: p.request})
	if err != nil {
		return nil, err
	}
	for index := range min(objects.Count, maxRuleObjects) {
		object, err := p.engine.FPDFPage_GetObject(&requests.FPDFPage_GetObject{Page: p.request, Index: index})
		if err != nil {
			return nil, err
		}
		if kind, err := p.engine.FPDFPageObj_GetType(&requests.FPDFPageObj_GetType{PageObject: object.PageObject}); err != nil || kind.Type != enums.FPDF_PAGEOBJ_PATH {
			continue
		}
		bounds, err := p.engine.FPDFPageObj_GetBounds(&requests.FPDFPageObj_GetBounds{PageObject: object.PageObject})
		if err == nil && bounds.Top-bounds.Bottom <= min(maxRuleThickness, (bounds.Right-bounds.Left)/2) {
			rules = append(rules, rule{float64(bounds.Left), float64(bounds.Right), float64(bounds.Top+bounds.Bottom) / 2})
		}
	}
	return rules, nil
}

// listAnnotationRules returns a line through the middle of each quadrilateral of a StrikeOut annotation.
func (p page) listAnnotationRules(annotation references.FPDF_ANNOTATION) (rules []rule) {
	for index := range uint64(maxRuleObjects) {
		response, err := p.engine.FPDFAnnot_GetAttachmentPoints(&requests.FPDFAnnot_GetAttachmentPoints{Annotation: annotation, Index: index})
		if err != nil { // index is past the last one
			break
		}
		q := response.QuadPoints
		rules = append(rules, rule{float64(min(q.X1, q.X2, q.X3, q.X4)), float64(max(q.X1, q.X2, q.X3, q.X4)), float64(q.Y1+q.Y2+q.Y3+q.Y4) / 4})
	}
	return rules
}

// markStruck records the characters that r strikes out, if it runs through them and ends where they do.
func (t *textPage) markStruck(r rule) {
	probe, err := t.engine.FPDFText_GetCharIndexAtPos(&requests.FPDFText_GetCharIndexAtPos{
		TextPage: t.handle, X: (r.left + r.right) / 2, Y: r.y, XTolerance: 2 * probeTolerance, YTolerance: maxRuleThickness,
	})
	if t.hasFailed(err) || probe.CharIndex < 0 {
		return
	}
	base := probe.CharIndex
	matrix, size := t.getMatrix(base), t.measureFontSize(base)
	left, leftHeight := matrix.project(r.left, r.y)
	right, rightHeight := matrix.project(r.right, r.y)
	if min(leftHeight, rightHeight) < minStrikeHeight*size || max(leftHeight, rightHeight) > maxStrikeHeight*size {
		return
	}
	var covered []int
	textLeft, textRight := math.Inf(1), math.Inf(-1)
	for _, step := range []int{-1, 1} {
		for index := base + max(step, 0); index >= 0 && index < len(t.chars) && t.err == nil; index += step {
			if unicode.IsSpace(t.chars[index]) {
				continue
			}
			box := t.measureBox(base, index)
			if centre := (box.left + box.right) / 2; centre < left || centre > right || math.Abs(t.measureRise(base, index)) > maxScriptShift*size {
				break
			}
			covered, textLeft, textRight = append(covered, index), min(textLeft, box.left), max(textRight, box.right)
		}
	}
	if max(textLeft-left, right-textRight) <= maxStrikeOverhang*size {
		for _, index := range covered {
			t.struck[index] = true
		}
	}
}

// formatChars returns the characters in [start,end), with ~~ at each edge of a struck-out run.
func (t *textPage) formatChars(start, end int) string {
	if len(t.struck) == 0 {
		return string(t.chars[start:end])
	}
	var output strings.Builder
	for index := start; index < end; index++ {
		output.WriteString(t.formatStruckEdge(index, -1) + string(t.chars[index]) + t.formatStruckEdge(index, 1))
	}
	return output.String()
}

// markStruckAsWhole strikes out all of [start,end) if any of it is, so that no edge falls within its markup.
func (t *textPage) markStruckAsWhole(start, end int) {
	isStruck := false
	for index := start; index < end; index++ {
		isStruck = isStruck || t.struck[index]
	}
	for index := start; isStruck && index < end; index++ {
		t.struck[index] = true
	}
}

// formatStruckEdge returns ~~ if the character at index is struck out, and the next in the direction step, apart from spaces, is not.
func (t *textPage) formatStruckEdge(index, step int) string {
	if !t.struck[index] {
		return ""
	}
	next := index + step
	for next >= 0 && next < len(t.chars) && t.chars[next] == ' ' {
		next += step
	}
	if t.struck[next] {
		return ""
	}
	return "~~"
}
