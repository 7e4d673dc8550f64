package web

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"sync/atomic"
	"unicode/utf8"

	"golang.org/x/net/html/charset"

	"github.com/errand/errand"
	"github.com/errand/errand/internal/document"
	"github.com/errand/errand/internal/fetch"
	"github.com/errand/errand/internal/pdftext"
	"github.com/errand/errand/internal/truncate"
)

const (
	maxURLBytes  = 8 << 10
	maxBodyBytes = document.MaxBytes
	pageChars    = errand.MaxShownChars * 3 / 4
)

// Visit returns visit_webpage(url, page?, image_page?). Called by code with no page, it returns the whole text.
// With image_page, it returns that page of a PDF as an image.
func (t *Tools) Visit() errand.Tool {
	type input struct {
		URL       string `json:"url"`
		Page      *int   `json:"page"`
		ImagePage int    `json:"image_page,omitempty"`
	}
	tool := errand.Func("visit_webpage", "Read a web page as text.", func(ctx context.Context, in input) (any, error) {
		if in.ImagePage != 0 {
			return t.renderPDFPage(ctx, in.URL, in.ImagePage)
		}
		number := 1
		if in.Page != nil {
			number = max(*in.Page, 1)
		}
		text, err := t.loadText(ctx, in.URL, number > 1)
		if err != nil || in.Page == nil && errand.FromCode(ctx) {
			return text, err
		}
		return selectPage(text, number)
	})
	tool.Kind, tool.Level, tool.Returns = errand.KindWeb, errand.Read, "str"
	return tool
}

// visitCache holds the last text that a session fetched, so that its pages are consistent if the site changes.
type visitCache struct{ atomic.Pointer[cachedVisit] }

type cachedVisit struct{ rawURL, text string }

func (*visitCache) Close() error { return nil }

func (t *Tools) loadText(ctx context.Context, rawURL string, useCache bool) (string, error) {
	last := new(visitCache)
	if scope := errand.ScopeFrom(ctx); scope != nil {
		last = scope.LoadOrCreateResource("web.lastVisit", func() io.Closer { return last }).(*visitCache)
	}
	if v := last.Load(); useCache && v != nil && v.rawURL == rawURL {
		return v.text, nil
	}
	resp, err := t.getPage(ctx, rawURL)
	if err != nil {
		return "", err
	}
	text, err := t.convertToText(ctx, resp)
	if err == nil {
		last.Store(&cachedVisit{rawURL, text})
	}
	return text, err
}

// A response is a successful HTTP response whose body has been read.
type response struct {
	body        []byte
	contentType string
	url         *url.URL // after redirects
}

// get requests a URL that the model chose, under the address policy.
func (t *Tools) get(ctx context.Context, rawURL, accept string, maxBytes int64) (response, error) {
	if t.pageClientErr != nil {
		return response{}, t.pageClientErr
	}
	u, err := parseURL(rawURL)
	if err != nil {
		return response{}, err
	}
	resp, err := fetch.Request{URL: u.String(), Header: map[string]string{"Accept": accept}}.Do(ctx, t.pageClient)
	if err != nil {
		return response{}, err
	}
	defer resp.Body.Close()
	if coding := resp.Header.Get("Content-Encoding"); coding == "br" || coding == "zstd" || coding == "deflate" {
		return response{}, fmt.Errorf("the response has the unsupported Content-Encoding %s", coding)
	}
	body, err := fetch.Read(resp, maxBytes)
	return response{body, resp.Header.Get("Content-Type"), resp.Request.URL}, err
}

func (t *Tools) getPage(ctx context.Context, rawURL string) (response, error) {
	ctx, cancel := withRequestTimeout(ctx)
	defer cancel()
	return t.get(ctx, rawURL, "text/html,*/*;q=0.8", maxBodyBytes)
}

func (t *Tools) renderPDFPage(ctx context.Context, rawURL string, number int) (errand.Output, error) {
	resp, err := t.getPage(ctx, rawURL)
	if err != nil {
		return errand.Output{}, err
	}
	images, err := pdftext.RenderPages(ctx, resp.body, number)
	if err != nil {
		return errand.Output{}, fmt.Errorf("image_page: %w", err)
	}
	return errand.Output{Text: fmt.Sprintf("[An image of page %d.]", number), Images: []errand.Image{{MediaType: pdftext.ImageMediaType, Data: images[0]}}}, nil
}

func parseURL(rawURL string) (*url.URL, error) {
	if len(rawURL) > maxURLBytes {
		return nil, fmt.Errorf("the URL is over the limit of %d bytes", maxURLBytes)
	}
	text := strings.Trim(rawURL, " \t\r\n<>\"")
	if beforeQuery, _, _ := strings.Cut(text, "?"); !strings.Contains(beforeQuery, "://") && !strings.HasPrefix(text, "/") {
		text = "https://" + text
	}
	u, err := url.Parse(text)
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "" {
		return nil, fmt.Errorf("%.100q is not a web address: give a whole URL that starts with https:// or http://", rawURL)
	}
	// A browser escapes spaces and non-ASCII bytes in a query; net/url does not.
	var query strings.Builder
	for _, b := range []byte(u.RawQuery) {
		if b > ' ' && b < utf8.RuneSelf {
			query.WriteByte(b)
		} else {
			fmt.Fprintf(&query, "%%%02X", b)
		}
	}
	u.RawQuery = query.String()
	return u, nil
}

func (t *Tools) convertToText(ctx context.Context, resp response) (string, error) {
	data, contentType := resp.body, resp.contentType
	if converted, err := document.Convert(ctx, data); !errors.Is(err, document.ErrNotDocument) {
		return converted.TextWithViewHint(), err
	}
	declared, _, _ := strings.Cut(strings.ToLower(contentType), ";")
	declared = strings.TrimSpace(declared)
	sniffed, _, _ := strings.Cut(http.DetectContentType(data), ";")
	isHTML := strings.Contains(declared, "html") || declared == "" && sniffed == "text/html"
	// A CSV may start with the magic number of a binary format, and binary data may be served as anything.
	if !strings.HasPrefix(sniffed, "text/") && !strings.HasPrefix(declared, "text/") && !isHTML {
		return "", fmt.Errorf("this is not a page of text, but %d bytes of %s", len(data), sniffed)
	}
	text, err := decodeText(data, contentType, isHTML)
	if err != nil || !isHTML {
		return text, err
	}
	return convertHTML(ctx, text, resp.url, t.getStyleSheet)
}

// decodeText honours a byte-order mark, then the header, then the document's own declaration, at any offset.
func decodeText(data []byte, contentType string, isHTML bool) (string, error) {
	encoding, _, certain := charset.DetermineEncoding(data, contentType)
	if !certain && utf8.Valid(data) {
		return string(data), nil
	}
	if !certain {
		declaration := `^<\?xml[^>]+encoding\s*=\s*["']([\w-]+)`
		if isHTML {
			declaration += `|(?i)<meta[^>]+charset\s*=\s*["']?([\w-]+)`
		}
		if found := regexp.MustCompile(declaration).FindSubmatch(data); found != nil {
			label := string(bytes.Join(found[1:], nil))
			encoding, _, _ = charset.DetermineEncoding(data, "text/html; charset="+label)
		} else if !isHTML {
			return "", errors.New("the text is not UTF-8, and its server does not say which encoding it has")
		}
	}
	text, err := encoding.NewDecoder().Bytes(data)
	return strings.TrimPrefix(string(text), "\uFEFF"), err
}

// selectPage splits text at line ends where possible, and returns the part with the given 1-based number.
func selectPage(text string, number int) (string, error) {
	var parts []string
	for text != "" || parts == nil {
		part := truncate.Head(text, pageChars)
		if end := strings.LastIndexByte(part, '\n'); len(part) < len(text) && end > len(part)/2 {
			part = part[:end+1]
		}
		parts, text = append(parts, part), text[len(part):]
	}
	switch {
	case number > len(parts):
		return "", fmt.Errorf("there is no page %d: the last is %d", number, len(parts))
	case len(parts) == 1:
		return parts[0], nil
	case number == len(parts):
		return fmt.Sprintf("%s\n[Page %d of %d.]", parts[number-1], number, len(parts)), nil
	}
	return fmt.Sprintf("%s\n[Page %d of %d. For more, use page=%d.]", parts[number-1], number, len(parts), number+1), nil
}
