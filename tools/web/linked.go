package web

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/PuerkitoBio/goquery"

	"github.com/errand/errand/internal/fetch"
)

// These limits apply to the external style sheets of one page, imported ones included.
const (
	maxLinkedSheets       = 40
	maxSheetBytes         = 4 << 20
	maxTotalSheetBytes    = 16 << 20
	maxConcurrentRequests = 8
	linkedSheetsTimeout   = 10 * time.Second
)

// A sheetFetcher returns the response for the URL of a style sheet. It is called concurrently.
type sheetFetcher func(ctx context.Context, rawURL string) (response, error)

func (t *Tools) getStyleSheet(ctx context.Context, rawURL string) (response, error) {
	return t.get(ctx, rawURL, "text/css,*/*;q=0.1", maxSheetBytes)
}

// A styleSheet is a style element, or an external sheet.
type styleSheet struct {
	url        *url.URL // against which its imports are resolved
	isExternal bool
	css        string // without comments; empty until an external sheet is loaded
	imports    []*styleSheet
}

func (s *styleSheet) needsRequest() bool { return s.isExternal || len(parseImports(s.css)) > 0 }

// findStyleSheets returns the page's sheets for a screen, in document order.
func findStyleSheets(doc *goquery.Document, baseURL *url.URL) (sheets []*styleSheet) {
	const selector = "style, link[href]:is([rel~=stylesheet], [rel~=preload][as=style][onload]):not([rel~=alternate], [disabled])"
	for _, element := range doc.Find(selector).EachIter() {
		// A page that loads a sheet asynchronously changes media or rel in its onload handler.
		if !appliesToScreen(element.AttrOr("media", "")) && !strings.Contains(element.AttrOr("onload", ""), "media") {
			continue
		}
		if goquery.NodeName(element) == "style" {
			sheets = append(sheets, &styleSheet{url: baseURL, css: removeComments(element.Text())})
		} else {
			sheets = appendExternalSheet(sheets, baseURL, element.AttrOr("href", ""))
		}
	}
	return sheets
}

func appendExternalSheet(sheets []*styleSheet, baseURL *url.URL, reference string) []*styleSheet {
	reference = strings.TrimSpace(reference)
	target, err := baseURL.Parse(reference)
	if err != nil || reference == "" || target.Scheme != "http" && target.Scheme != "https" {
		return sheets
	}
	return append(sheets, &styleSheet{url: target, isExternal: true})
}

var pricePattern = sync.OnceValue(func() *regexp.Regexp {
	const currency = `(?:\p{Sc}|[元円원]|zł|Kč|руб|грн|USD|EUR|GBP|CHF|JPY|CNY|RMB|INR|CAD|AUD|NZD|SEK|NOK|DKK|PLN|AED|SAR|kr|Rs|Rp|RM|Ft|TL|lei)`
	return regexp.MustCompile(currency + `[\s\p{Zs}.]*\d|\d[\s\p{Zs},.-]*` + currency + `(?:[^a-z]|$)`)
})

// containsPrice reports whether the page has a number next to a currency, or an element that is named as a price.
func containsPrice(doc *goquery.Document) bool {
	body := doc.Find("body")
	return body.Find("[class*=price], [class*=Price], [itemprop*=price]").Length() > 0 || pricePattern().MatchString(body.Text())
}

// loadExternalSheets fetches the external sheets among sheets, and those that any of them imports.
// It returns the first failure. The other sheets are loaded regardless.
func loadExternalSheets(ctx context.Context, sheets []*styleSheet, fetchSheet sheetFetcher) (firstErr error) {
	ctx, cancel := context.WithTimeoutCause(ctx, linkedSheetsTimeout, fmt.Errorf("timed out after %s", linkedSheetsTimeout))
	defer cancel()
	var totalBytes atomic.Int64
	requested, semaphore := map[string]bool{}, make(chan struct{}, maxConcurrentRequests)
	for len(sheets) > 0 {
		var requests sync.WaitGroup
		errs := make([]error, len(sheets))
		for i, sheet := range sheets {
			if !sheet.isExternal || requested[sheet.url.String()] {
				continue
			}
			if len(requested) == maxLinkedSheets {
				errs[i] = fmt.Errorf("the page is over the limit of %d style sheets", maxLinkedSheets)
				break
			}
			requested[sheet.url.String()] = true
			semaphore <- struct{}{}
			requests.Go(func() {
				defer func() { <-semaphore }()
				errs[i] = sheet.load(ctx, fetchSheet, &totalBytes)
			})
		}
		requests.Wait()
		var imported []*styleSheet
		for i, sheet := range sheets {
			firstErr = cmp.Or(firstErr, errs[i])
			for _, reference := range parseImports(sheet.css) {
				sheet.imports = appendExternalSheet(sheet.imports, sheet.url, reference)
			}
			imported = append(imported, sheet.imports...)
		}
		sheets = imported
	}
	return firstErr
}

// load fetches an external sheet, and adds its size to totalBytes.
func (s *styleSheet) load(ctx context.Context, fetchSheet sheetFetcher, totalBytes *atomic.Int64) error {
	resp, err := fetchSheet(ctx, s.url.String())
	switch status := fetch.Status(err); {
	case status == http.StatusNotFound || status == http.StatusGone:
		return nil // a browser displays the page without it too
	case err != nil:
		return cmp.Or(context.Cause(ctx), err)
	case strings.Contains(strings.ToLower(resp.contentType), "html"):
		return fmt.Errorf("%s answered with an HTML page", resp.url.Host)
	case totalBytes.Add(int64(len(resp.body))) > maxTotalSheetBytes:
		return fmt.Errorf("the page is over the limit of %d MiB of style sheets", maxTotalSheetBytes>>20)
	}
	css, err := decodeText(resp.body, resp.contentType, false)
	if err != nil {
		css = string(resp.body) // its ASCII selectors still match
	}
	s.url, s.css = resp.url, removeComments(css)
	return nil
}

// flattenSheets returns the CSS of sheets and their imports, in the order of the cascade.
func flattenSheets(sheets []*styleSheet) (sources []string) {
	for _, sheet := range sheets {
		sources = append(append(sources, flattenSheets(sheet.imports)...), sheet.css)
	}
	return sources
}
