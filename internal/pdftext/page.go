package pdftext

import (
	"bytes"
	"cmp"
	"fmt"
	"image"
	"image/draw"
	"image/jpeg"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/klippa-app/go-pdfium/enums"
	"github.com/klippa-app/go-pdfium/references"
	"github.com/klippa-app/go-pdfium/requests"
)

// ImageMediaType is the format of a rendered page.
const ImageMediaType = "image/jpeg"

const (
	pixelsPerPoint = 150.0 / 72
	maxImagePixels = 2000 // on the longer side
	// A scan can have a little text of its own, such as a page number or the scanner's stamp.
	maxStampChars = 200
	// minScanCoverage is the fraction of such a page that images must cover.
	minScanCoverage = 0.4
)

type page struct {
	*document
	number  int
	request requests.Page
}

func (d *document) page(number int) page {
	return page{d, number, requests.Page{ByIndex: &requests.PageByIndex{Document: d.handle, Index: number - 1}}}
}

func (p page) extract() (text string, isScanned bool, err error) {
	comments, annotationRules, err := p.readAnnotations()
	if err != nil {
		return "", false, err
	}
	drawnRules, err := p.listDrawnRules()
	if err != nil {
		return "", false, err
	}
	content, err := p.readText(append(drawnRules, annotationRules...))
	if err != nil {
		return "", false, err
	}
	// PDFium marks a hyphen that broke a word at the end of a line, and joins the lines.
	text = strings.TrimSpace(strings.NewReplacer("\r\n", "\n", "\uFFFE", "-", "\x02", "-", "\x00", "").Replace(content))
	if isScanned, err = p.isScanned(utf8.RuneCountInString(text)); err != nil {
		return "", false, err
	}
	lines := []string{text}
	if isScanned {
		lines = []string{fmt.Sprintf("[Page %d is a scan or another image. Text in the image is not extracted.]", p.number), text}
	}
	fields, err := p.readFormFields()
	return strings.TrimSpace(strings.Join(slices.Concat(lines, fields, comments), "\n")), isScanned, err
}

// isScanned reports whether the page has graphics and no text, or large images and at most maxStampChars of text.
func (p page) isScanned(charCount int) (bool, error) {
	if charCount > maxStampChars {
		return false, nil
	}
	objects, err := p.engine.FPDFPage_CountObjects(&requests.FPDFPage_CountObjects{Page: p.request})
	if err != nil {
		return false, err
	}
	if charCount == 0 {
		return objects.Count > 0, nil
	}
	imageArea := 0.0
	for index := range objects.Count {
		object, err := p.engine.FPDFPage_GetObject(&requests.FPDFPage_GetObject{Page: p.request, Index: index})
		if err != nil {
			return false, err
		}
		if !p.containsImage(object.PageObject) {
			continue
		}
		if bounds, err := p.engine.FPDFPageObj_GetBounds(&requests.FPDFPageObj_GetBounds{PageObject: object.PageObject}); err == nil {
			imageArea += float64((bounds.Right - bounds.Left) * (bounds.Top - bounds.Bottom))
		}
	}
	size, err := p.engine.GetPageSize(&requests.GetPageSize{Page: p.request})
	return err == nil && imageArea >= minScanCoverage*size.Width*size.Height, err
}

// containsImage looks into form XObjects, in which tools that stamp or merge PDFs wrap a page's content. PDFium bounds their depth.
func (p page) containsImage(object references.FPDF_PAGEOBJECT) bool {
	kind, err := p.engine.FPDFPageObj_GetType(&requests.FPDFPageObj_GetType{PageObject: object})
	if err != nil || kind.Type != enums.FPDF_PAGEOBJ_FORM {
		return err == nil && kind.Type == enums.FPDF_PAGEOBJ_IMAGE
	}
	children, err := p.engine.FPDFFormObj_CountObjects(&requests.FPDFFormObj_CountObjects{PageObject: object})
	for index := 0; err == nil && index < children.Count; index++ {
		child, err := p.engine.FPDFFormObj_GetObject(&requests.FPDFFormObj_GetObject{PageObject: object, Index: uint64(index)})
		if err == nil && p.containsImage(child.PageObject) {
			return true
		}
	}
	return false
}

// readFormFields returns a line for each field. Values are stored apart from the page's text.
func (p page) readFormFields() (lines []string, err error) {
	if p.formType == enums.FPDF_FORMTYPE_NONE {
		return nil, nil
	}
	form, err := p.engine.GetForm(&requests.GetForm{Page: p.request})
	if err != nil {
		return nil, err
	}
	for _, field := range form.Fields {
		value := strings.Join(field.Values, "; ")
		switch {
		case field.Type == enums.FPDF_FORMFIELD_TYPE_PUSHBUTTON || field.Type == enums.FPDF_FORMFIELD_TYPE_SIGNATURE:
			continue
		case field.Type == enums.FPDF_FORMFIELD_TYPE_CHECKBOX:
			value = map[bool]string{true: "checked", false: "not checked"}[*field.IsChecked]
		case field.Value != nil:
			value = *field.Value
		}
		label := field.Name
		if field.ToolTip != "" && field.ToolTip != label {
			label += " (" + field.ToolTip + ")"
		}
		lines = append(lines, fmt.Sprintf("[Form field %s: %s]", label, cmp.Or(normalizeNewlines(value), "(empty)")))
	}
	return lines, nil
}

// readAnnotations returns the text of markup annotations, with which people also fill in a form that has no fields,
// and the lines of those that strike text out.
func (p page) readAnnotations() (lines []string, rules []rule, err error) {
	annotations, err := p.engine.FPDFPage_GetAnnotCount(&requests.FPDFPage_GetAnnotCount{Page: p.request})
	if err != nil {
		return nil, nil, err
	}
	for index := range annotations.Count {
		opened, err := p.engine.FPDFPage_GetAnnot(&requests.FPDFPage_GetAnnot{Page: p.request, Index: index})
		if err != nil {
			continue // the entry is not a dictionary, and viewers skip it
		}
		kind, err := p.engine.FPDFAnnot_GetSubtype(&requests.FPDFAnnot_GetSubtype{Annotation: opened.Annotation})
		if err != nil {
			return nil, nil, err
		}
		if kind.Subtype != enums.FPDF_ANNOT_SUBTYPE_LINK && kind.Subtype != enums.FPDF_ANNOT_SUBTYPE_POPUP && kind.Subtype != enums.FPDF_ANNOT_SUBTYPE_WIDGET {
			contents, err := p.engine.FPDFAnnot_GetStringValue(&requests.FPDFAnnot_GetStringValue{Annotation: opened.Annotation, Key: "Contents"})
			if err == nil && strings.TrimSpace(contents.Value) != "" {
				lines = append(lines, "[Annotation: "+normalizeNewlines(contents.Value)+"]")
			}
		}
		if kind.Subtype == enums.FPDF_ANNOT_SUBTYPE_STRIKEOUT {
			rules = append(rules, p.listAnnotationRules(opened.Annotation)...)
		}
		if _, err := p.engine.FPDFPage_CloseAnnot(&requests.FPDFPage_CloseAnnot{Annotation: opened.Annotation}); err != nil {
			return nil, nil, err
		}
	}
	return lines, rules, nil
}

func normalizeNewlines(text string) string {
	return strings.ReplaceAll(strings.ReplaceAll(text, "\r\n", "\n"), "\r", "\n")
}

func (p page) render() ([]byte, error) {
	size, err := p.engine.GetPageSize(&requests.GetPageSize{Page: p.request})
	if err != nil {
		return nil, err
	}
	pixels := int(min(max(size.Width, size.Height)*pixelsPerPoint+1, maxImagePixels))
	rendered, err := p.engine.RenderPageInPixels(&requests.RenderPageInPixels{
		Page: p.request, Width: pixels, Height: pixels, RenderFlags: enums.FPDF_RENDER_FLAG_ANNOT, RenderForm: p.formType != enums.FPDF_FORMTYPE_NONE,
	})
	if err != nil {
		return nil, err
	}
	defer rendered.Cleanup()
	// JPEG has no alpha channel, so a transparent page would be black.
	bounds := rendered.Result.RenderedImage.Bounds()
	canvas := image.NewRGBA(bounds)
	draw.Draw(canvas, bounds, image.White, image.Point{}, draw.Src)
	draw.Draw(canvas, bounds, rendered.Result.RenderedImage, bounds.Min, draw.Over)
	var encoded bytes.Buffer
	err = jpeg.Encode(&encoded, canvas, &jpeg.Options{Quality: 85})
	return encoded.Bytes(), err
}
