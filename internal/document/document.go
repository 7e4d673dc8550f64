// Package document converts Word, Excel and PowerPoint files to Markdown, and PDFs to text.
package document

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/errand/errand/internal/pdftext"
)

// MaxBytes is the size limit of a document.
const MaxBytes = pdftext.MaxBytes

const (
	maxTextBytes = 16 << 20
	timeout      = 2 * time.Minute

	limitRemediation = "split the file, or read it with Python"

	zipSignature          = "PK\x03\x04"
	compoundFileSignature = "\xD0\xCF\x11\xE0\xA1\xB1\x1A\xE1"
)

var (
	// ErrNotDocument is returned for data that is in none of the formats, so the caller can treat it as another kind of file.
	ErrNotDocument = errors.New("not a .docx, .xlsx, .pptx or PDF file")
	// ErrLimit is wrapped by the error for an Office file that exceeds a limit.
	ErrLimit = errors.New("over the limit")
	// ErrUnsupported is wrapped by the error for an office suite's file in a format that is not converted.
	ErrUnsupported = errors.New("unsupported format")
)

// A Document is the result of a conversion.
type Document struct {
	Text string
	// ScannedPages has the 1-based numbers of the PDF pages whose content is an image. Text has a note at each.
	ScannedPages []int
}

// HasSignature reports whether a file whose first 512 bytes are prefix can be a document.
func HasSignature(prefix []byte) bool {
	return pdftext.Is(prefix) || bytes.HasPrefix(prefix, []byte(zipSignature)) || bytes.HasPrefix(prefix, []byte(compoundFileSignature))
}

// Convert identifies the format of data by its content, and converts it.
func Convert(ctx context.Context, data []byte) (Document, error) {
	switch {
	case !HasSignature(data):
		return Document{}, ErrNotDocument
	case pdftext.Is(data):
		text, scannedPages, err := pdftext.Extract(ctx, data)
		return Document{text, scannedPages}, err
	case bytes.HasPrefix(data, []byte(compoundFileSignature)):
		return Document{}, fmt.Errorf("%w: an Office file that is encrypted or in a binary format (.doc, .xls, .ppt); "+
			"save it as .docx, .xlsx or .pptx without a password", ErrUnsupported)
	case len(data) > MaxBytes:
		return Document{}, fmt.Errorf("the file is %w of %d MiB; "+limitRemediation, ErrLimit, MaxBytes>>20)
	}
	ctx, cancel := context.WithTimeoutCause(ctx, timeout, fmt.Errorf("the conversion is %w of %s; "+limitRemediation, ErrLimit, timeout))
	defer cancel()
	text, err := convertOffice(ctx, data)
	return Document{Text: text}, err
}

func convertOffice(ctx context.Context, data []byte) (string, error) {
	c, mainPart, err := openArchive(ctx, data)
	if err != nil {
		return "", err
	}
	var blocks []string
	switch part := c.loadPart(mainPart); part.root.localName() {
	case "document":
		blocks = convertWord(c, part)
	case "workbook":
		blocks = convertWorkbook(c, part)
	case "presentation":
		blocks = convertPresentation(c, part)
	default:
		return "", cmp.Or(c.err, ErrNotDocument)
	}
	text := joinBlocks(blocks)
	if c.textBytes = 0; !c.countText(len(text)) { // the running count omits headings and notes
		return "", c.err
	}
	return cmp.Or(text, "[The document has no text.]"), nil
}

// TextWithViewHint returns Text for a tool that has the parameter image_page, which it names if there are scanned pages.
func (d Document) TextWithViewHint() string {
	if len(d.ScannedPages) == 0 {
		return d.Text
	}
	return fmt.Sprintf("[Scanned pages: %s. To view one as an image, pass its number, as in image_page=%d.]\n\n%s",
		FormatRanges(d.ScannedPages), d.ScannedPages[0], d.Text)
}

// FormatRanges formats ascending numbers as in "1-3, 7".
func FormatRanges(numbers []int) string {
	var ranges []string
	for start := 0; start < len(numbers); {
		end := start
		for end+1 < len(numbers) && numbers[end+1] == numbers[end]+1 {
			end++
		}
		text := strconv.Itoa(numbers[start])
		if end > start {
			text += "-" + strconv.Itoa(numbers[end])
		}
		ranges, start = append(ranges, text), end+1
	}
	return strings.Join(ranges, ", ")
}
