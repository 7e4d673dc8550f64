package web

import (
	"compress/gzip"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/japanese"
	"golang.org/x/text/encoding/simplifiedchinese"
	"golang.org/x/text/encoding/unicode"

	"github.com/errand/errand"
	"github.com/errand/errand/errandtest"
)

// serveSite serves a handler, and returns a visit_webpage that may reach it.
func serveSite(t *testing.T, handler http.HandlerFunc) (errand.Tool, string) {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return New(Config{AllowHosts: []string{server.URL}}).Visit(), server.URL
}

func serveDocument(contentType, body string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", contentType)
		fmt.Fprint(w, body)
	}
}

func runTool(t *testing.T, tool errand.Tool, args map[string]any) (any, error) {
	encoded, _ := json.Marshal(args)
	return tool.Run(t.Context(), encoded)
}

// visitDocument visits a document, and writes the site's address as SITE.
func visitDocument(t *testing.T, contentType, body string) (string, error) {
	tool, rawURL := serveSite(t, serveDocument(contentType, body))
	text, err := runTool(t, tool, map[string]any{"url": rawURL + "/news/today"})
	return strings.ReplaceAll(text.(string), rawURL, "SITE"), err
}

func assertErrorContains(t *testing.T, err error, expected string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), expected) {
		t.Errorf("got %v, expected an error with %q", err, expected)
	}
}

func TestMarkdown(t *testing.T) {
	for source, expected := range map[string]string{
		`<title>电力</title><nav><a href=/>Home</a></nav><p>See <a href="../a?x=1&amp;y=2">this</a>.<script>x()</script><footer>©</footer>`: "# 电力\n\nSee [this](SITE/a?x=1&y=2).",
		`<base href=/docs/><a href=b>b</a> <a href=#top>up</a> <a href="javascript:x()">run</a>`:                                          "[b](SITE/docs/b) up run",
		`<title>T</title><div>Menu</div><main><h1>Head</h1>Body</main>`:                                                                   "# Head\n\nBody",
		`<table><tr><td>Country<td>TWh<tr><td>中国<td>9,443</table>`:                                                                        "| Country | TWh |\n|---|---|\n| 中国 | 9,443 |",
		`<table><tr><th>A<th>B<tr><td>a|b<td><ul><li>1<li>2</ul></table>`:                                                                 "| A | B |\n|---|---|\n| a\\|b | 1<br />2 |",
		`<table role=presentation><tr><td>1<td>2</table>`:                                                                                 "1\n\n2",
		`<p>10<sup>6</sup> W, a_b * 2, R&amp;D, 1 &lt; 2<img src=x.png><img alt=Chart src=c.png>`:                                         "10^6 W, a_b * 2, R&D, 1 < 2![Chart](SITE/news/c.png)",
		`<nav><a href=a>only</a></nav>`:                                                                                                   "[only](SITE/news/a)",
		`<body><noscript><p>Plain</p></noscript><p hidden>No</p>`:                                                                         "Plain",
		strings.Repeat("<div>", 300) + "deep":                                                                                             "deep",
	} {
		if got, err := visitDocument(t, "text/html", source); got != expected || err != nil {
			t.Errorf("%.80s\ngot %q, %v\nexpected %q", source, got, err, expected)
		}
	}
}

func TestMainContentExtraction(t *testing.T) {
	prose := strings.Repeat("<p>Data centres drew more power this year than the last, and the grid, by most accounts, kept up.</p>", 12)
	article := `<div class=sidebar><a href=/s>Subscribe</a></div><div class=post>` + prose + `</div>`
	if got, _ := visitDocument(t, "text/html", article); strings.Contains(got, "Subscribe") || strings.Count(got, "Data centres") != 12 {
		t.Errorf("got %s", got)
	}
	if got, _ := visitDocument(t, "text/html", article+`<div class=extra><table><tr><td>Norway<td>136</table></div>`); !strings.Contains(got, "| Norway | 136 |") {
		t.Errorf("got %s", got)
	}
}

func TestEncodings(t *testing.T) {
	padding := "<!--" + strings.Repeat(" ", 2000) + "-->"
	for _, c := range []struct {
		encoding                  encoding.Encoding
		contentType, before, text string
	}{
		{simplifiedchinese.GBK, "text/html; charset=GBK", "", "武汉天气"},
		{simplifiedchinese.GBK, "text/html", `<meta http-equiv="Content-Type" content="text/html; charset=gb2312">`, "武汉天气"},
		{japanese.ShiftJIS, "text/html", padding + `<meta charset="Shift_JIS">`, "東京の天気"},
		{unicode.UTF8, "text/html", padding, "武汉天气"},
		{unicode.UTF8BOM, "text/csv; charset=iso-8859-1", "", "城市,<b>温度</b>\r\n"},
		{unicode.UTF16(unicode.LittleEndian, unicode.UseBOM), "text/plain", "", "武汉"},
		{simplifiedchinese.GBK, "text/csv; charset=gbk", "", "BMI,体重\n"},
		{unicode.UTF8, "application/json", "", `{"a_b": "<i>武汉</i>"}`},
		{unicode.UTF8, "application/octet-stream", "", "a,b\n1,2\n"},
	} {
		body, _ := c.encoding.NewEncoder().String(c.before + c.text)
		if got, err := visitDocument(t, c.contentType, body); got != c.text || err != nil {
			t.Errorf("%s, %s: got %q, %v", c.encoding, c.contentType, got, err)
		}
	}
}

func TestPDF(t *testing.T) {
	const pdf = "%PDF-1.4\n1 0 obj<</Type/Catalog/Pages 2 0 R>>endobj\n2 0 obj<</Type/Pages/Kids[3 0 R]/Count 1>>endobj\n" +
		"3 0 obj<</Type/Page/Parent 2 0 R/Contents 4 0 R>>endobj\n4 0 obj<</Length 34>>stream\nBT /F 9 Tf 50 50 Td (Report) Tj ET\nendstream endobj\ntrailer<</Root 1 0 R>>"
	if got, err := visitDocument(t, "application/octet-stream", pdf); got != "Report" || err != nil {
		t.Errorf("got %q, %v", got, err)
	}
	tool, rawURL := serveSite(t, serveDocument("application/pdf", "\r\n"+strings.Replace(pdf, "/Contents", "/MediaBox[0 0 20 20]/Contents", 1)))
	result, err := runTool(t, tool, map[string]any{"url": rawURL, "image_page": 1})
	if images := result.(errand.Output).Images; err != nil || len(images) != 1 || http.DetectContentType(images[0].Data) != images[0].MediaType {
		t.Errorf("got %v, %v", result, err)
	}
}

func TestOfficeFile(t *testing.T) {
	workbook, err := os.ReadFile("../../internal/document/testdata/libreoffice/sales.xlsx")
	if err != nil {
		t.Fatal(err)
	}
	if got, err := visitDocument(t, "application/octet-stream", string(workbook)); !strings.Contains(got, "| 2 | 2026-03-01 | $1,234.50 |") {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestUnreadableDocuments(t *testing.T) {
	for _, c := range [][3]string{
		{"image/png", "\x89PNG\r\n\x1a\n\x00", "image/png"},
		{"text/csv", "\xce\xe4\xba\xba", "not UTF-8"},
		{"text/html", "<div id=app></div><script>start()</script>", "JavaScript"},
		{"text/html", strings.Repeat(" ", maxHTMLBytes+1), "limit of 16 MiB"},
		{"text/html", strings.Repeat("<div>", 5000), "512"},
		{"text/html", "<table><tr>" + strings.Repeat("<td colspan=999999999 rowspan=999999999>", 100) + strings.Repeat("<tr>", 200), "cells"},
		{"text/html", "<base href=/" + strings.Repeat("x", 1<<20) + "/>" + strings.Repeat("<a href=a>a</a>", 20), "links are over"},
	} {
		_, err := visitDocument(t, c[0], c[1])
		assertErrorContains(t, err, c[2])
	}
}

func TestDecompressionLimit(t *testing.T) {
	tool, rawURL := serveSite(t, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Encoding", "gzip")
		compressor, _ := gzip.NewWriterLevel(w, gzip.BestSpeed)
		defer compressor.Close()
		_, _ = compressor.Write(make([]byte, maxBodyBytes+1))
	})
	_, err := runTool(t, tool, map[string]any{"url": rawURL})
	assertErrorContains(t, err, "limit of 32 MiB")
}

func TestParseURL(t *testing.T) {
	for rawTarget, expected := range map[string]string{
		" <https://a.test/x> ": "https://a.test/x", "a.test:8080/x?u=http://b": "https://a.test:8080/x?u=http://b",
		"HTTP://a.test/武?q=汉 a%20": "http://a.test/%E6%AD%A6?q=%E6%B1%89%20a%20",
		"file:///notes.txt":        "", "/wiki/X": "", "": "", "power of a country": "",
	} {
		if got, err := parseURL(rawTarget); (err == nil) != (expected != "") || err == nil && got.String() != expected {
			t.Errorf("%q: got %v, %v", rawTarget, got, err)
		}
	}
}

func TestURLLimit(t *testing.T) {
	const prefix = "https://a.test/"
	if _, err := parseURL(prefix + strings.Repeat("x", maxURLBytes-len(prefix))); err != nil {
		t.Error(err)
	}
	_, err := parseURL(prefix + strings.Repeat("x", 1<<20))
	assertErrorContains(t, err, "limit of 8192 bytes")
}

func TestVisitPrivateAddress(t *testing.T) {
	_, rawURL := serveSite(t, func(http.ResponseWriter, *http.Request) { t.Error("the server was reached") })
	_, err := runTool(t, New(Config{}).Visit(), map[string]any{"url": rawURL})
	assertErrorContains(t, err, "--allow-host")
	assertErrorContains(t, New(Config{AllowHosts: []string{"*"}}).Err(), "allowed host")
}

func TestSelectPage(t *testing.T) {
	for _, text := range []string{strings.Repeat("汉", 3*pageChars), strings.Repeat("一行 of text\n", 4000)} {
		var joined string
		for number := 1; ; number++ {
			shown, err := selectPage(text, number)
			if err != nil {
				assertErrorContains(t, err, fmt.Sprint("the last is ", number-1))
				break
			}
			if !utf8.ValidString(shown) || utf8.RuneCountInString(shown) > errand.MaxShownChars {
				t.Errorf("page %d is broken or too long", number)
			}
			part, _, _ := strings.Cut(shown, "\n[Page ")
			joined += part
		}
		if joined != text {
			t.Error("the pages do not add up to the text")
		}
	}
}

func TestVisitCache(t *testing.T) {
	visits := 0
	tool, rawURL := serveSite(t, func(w http.ResponseWriter, _ *http.Request) {
		visits++
		fmt.Fprint(w, strings.Repeat("x", pageChars), "visit ", visits)
	})
	model := errandtest.Script(
		errandtest.Call("visit_webpage", map[string]any{"url": rawURL}),
		errandtest.Call("visit_webpage", map[string]any{"url": rawURL, "page": 2}), errandtest.Echo())
	result, err := (&errand.Agent{Model: model, Tools: []errand.Tool{tool}}).Run(t.Context(), "Read.")
	if err != nil || result.Answer != "visit 1\n[Page 2 of 2.]" {
		t.Errorf("got %.100q, %v", result.Answer, err)
	}
}

func TestVisitFromCodeUnpaged(t *testing.T) {
	text := strings.Repeat("a,b\n", pageChars)
	tool, rawURL := serveSite(t, serveDocument("text/csv", text))
	code := errand.Tool{Name: "code", Nested: true, Run: func(ctx context.Context, _ json.RawMessage) (any, error) {
		out, err := errand.ScopeFrom(ctx).Call(ctx, 1, &tool, json.RawMessage(`{"url":"`+rawURL+`"}`))
		return err == nil && out.Text == text, err
	}}
	model := errandtest.Script(errandtest.Call("code", "{}"), errandtest.Echo())
	if result, err := (&errand.Agent{Model: model, Tools: []errand.Tool{code}}).Run(t.Context(), "Read."); err != nil || result.Answer != "true" {
		t.Errorf("got %q, %v", result.Answer, err)
	}
}
