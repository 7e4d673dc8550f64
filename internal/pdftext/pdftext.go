// Package pdftext extracts the text of a PDF, and renders its pages, with PDFium. That runs as WebAssembly, so a file from
// anywhere gets no more than a bounded share of memory and time, and no access to the machine.
package pdftext

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"runtime"
	"strings"
	"time"

	"github.com/klippa-app/go-pdfium"
	"github.com/klippa-app/go-pdfium/enums"
	pdferrors "github.com/klippa-app/go-pdfium/errors"
	"github.com/klippa-app/go-pdfium/references"
	"github.com/klippa-app/go-pdfium/requests"
	"github.com/klippa-app/go-pdfium/webassembly"
	"github.com/tetratelabs/wazero"
	"github.com/tetratelabs/wazero/api"
	"github.com/tetratelabs/wazero/experimental"
)

// MaxBytes is the size of the largest PDF that is read.
const MaxBytes = 32 << 20

const (
	maxPages     = 2000
	maxTextBytes = 16 << 20
	maxMemory    = 512 << 20
	timeout      = 2 * time.Minute
	wasmPageSize = 64 << 10
	// A file this small is read sooner by interpreting PDFium than by compiling it first.
	maxInterpretedBytes = 16 << 10

	limitRemediation = "split it into smaller files"
)

// Is reports whether data starts as a PDF does. Some web servers put white space or a byte-order mark before the signature.
func Is(data []byte) bool {
	return bytes.HasPrefix(bytes.TrimLeft(data[:min(len(data), 512)], " \t\r\n\uFEFF"), []byte("%PDF-"))
}

// Extract returns the text of a PDF, with an empty line between pages. A page's form values and comments follow its text.
// scannedPages has the 1-based numbers of the pages whose content is an image, each of which has a note in text.
func Extract(ctx context.Context, data []byte) (text string, scannedPages []int, err error) {
	var output strings.Builder
	err = withDocument(ctx, data, func(d *document) error {
		for number := 1; number <= d.pageCount; number++ {
			pageText, isScanned, err := d.page(number).extract()
			if err != nil {
				return newCorruptError(fmt.Errorf("page %d: %w", number, err))
			}
			if output.Len()+len(pageText) > maxTextBytes {
				return fmt.Errorf("the PDF's text is over the limit of %d MiB; "+limitRemediation, maxTextBytes>>20)
			}
			if output.WriteString(pageText + "\n\n"); isScanned {
				scannedPages = append(scannedPages, number)
			}
		}
		if d.formType == enums.FPDF_FORMTYPE_XFA_FULL {
			output.WriteString("[The PDF is a dynamic XFA form, whose fields and values cannot be read.]")
		}
		return nil
	})
	if err != nil {
		return "", nil, err
	}
	return cmp.Or(strings.TrimSpace(output.String()), "[The PDF's pages are blank.]"), scannedPages, nil
}

// RenderPages returns an image in ImageMediaType for each 1-based page number.
func RenderPages(ctx context.Context, data []byte, numbers ...int) (images [][]byte, err error) {
	if !Is(data) {
		return nil, errors.New("the file is not a PDF")
	}
	err = withDocument(ctx, data, func(d *document) error {
		for _, number := range numbers {
			if number < 1 || number > d.pageCount {
				return fmt.Errorf("the PDF has no page %d: its pages are 1 to %d", number, d.pageCount)
			}
			image, err := d.page(number).render()
			if err != nil {
				return newCorruptError(fmt.Errorf("page %d: %w", number, err))
			}
			images = append(images, image)
		}
		return nil
	})
	return images, err
}

// A document is a PDF that is open in its own instance of PDFium.
type document struct {
	engine    pdfium.Pdfium
	handle    references.FPDF_DOCUMENT
	pageCount int
	formType  enums.FPDF_FORMTYPE
}

func withDocument(ctx context.Context, data []byte, use func(*document) error) (err error) {
	if len(data) > MaxBytes {
		return fmt.Errorf("the PDF is over the limit of %d MiB; "+limitRemediation, MaxBytes>>20)
	}
	ctx, cancel := context.WithTimeoutCause(ctx, timeout, fmt.Errorf("reading the PDF took over the limit of %s; "+limitRemediation, timeout))
	defer cancel()
	defer func() {
		if recovered := recover(); recovered != nil {
			err = newCorruptError(fmt.Errorf("%v", recovered))
		}
		err = cmp.Or(context.Cause(ctx), err)
	}()
	pool, err := startPool(ctx, len(data))
	if err != nil {
		return fmt.Errorf("starting the PDF reader: %w", err)
	}
	defer pool.Close()
	engine, err := pool.GetInstanceWithContext(ctx)
	if err != nil {
		return fmt.Errorf("starting the PDF reader: %w", err)
	}
	d, err := openDocument(engine, data)
	if err != nil {
		return err
	}
	return use(d)
}

// startPool compiles PDFium, or prepares to interpret it for a PDF of at most maxInterpretedBytes.
func startPool(ctx context.Context, pdfBytes int) (pdfium.Pool, error) {
	config, getCache := wazero.NewRuntimeConfig(), getCompilationCache
	if pdfBytes <= maxInterpretedBytes {
		config, getCache = wazero.NewRuntimeConfigInterpreter(), getInterpreterCache
	}
	cache := getCache()
	return compileWithCache(cache, func() (pdfium.Pool, error) {
		return webassembly.Init(webassembly.Config{
			Context:  experimental.WithCompilationWorkers(ctx, runtime.GOMAXPROCS(0)),
			MaxTotal: 1,
			FSConfig: wazero.NewFSConfig(), // the default is the whole disk
			Stdout:   io.Discard,
			Stderr:   io.Discard,
			RuntimeConfig: config.WithCompilationCache(cache.CompilationCache).WithCloseOnContextDone(true).WithMemoryLimitPages(maxMemory / wasmPageSize).
				WithCoreFeatures(api.CoreFeaturesV2 | experimental.CoreFeaturesExceptionHandling),
		})
	})
}

func openDocument(engine pdfium.Pdfium, data []byte) (*document, error) {
	opened, err := engine.OpenDocument(&requests.OpenDocument{File: &data})
	if errors.Is(err, pdferrors.ErrPassword) {
		return nil, errors.New("the PDF needs a password: use a copy that has none")
	}
	if err != nil {
		return nil, newCorruptError(err)
	}
	count, err := engine.FPDF_GetPageCount(&requests.FPDF_GetPageCount{Document: opened.Document})
	if err != nil {
		return nil, newCorruptError(err)
	}
	if count.PageCount > maxPages {
		return nil, fmt.Errorf("the PDF has %d pages, over the limit of %d; "+limitRemediation, count.PageCount, maxPages)
	}
	form, err := engine.FPDF_GetFormType(&requests.FPDF_GetFormType{Document: opened.Document})
	if err != nil {
		return nil, newCorruptError(err)
	}
	return &document{engine, opened.Document, count.PageCount, form.FormType}, nil
}

func newCorruptError(err error) error {
	cause, _, _ := strings.Cut(err.Error(), "\n") // a stack trace may follow
	return fmt.Errorf("the PDF is damaged, or needs more than %d MiB of memory (%s)", maxMemory>>20, cause)
}
