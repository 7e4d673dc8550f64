package web

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

const (
	strikeRule  = ".was{text-decoration:line-through}"
	priceHTML   = "<p><span class=was>$90</span> $75"
	struckPrice = "~~$90~~ $75"
)

func TestLinkedStyleSheets(t *testing.T) {
	_, privateURL := serveSite(t, func(http.ResponseWriter, *http.Request) { t.Error("a host that is not allowed was reached") })
	sheets := map[string]string{
		"/css/strike.css": "\uFEFF" + strikeRule,
		"/css/plain.css":  ".was{text-decoration:none}",
		"/css/import.css": `@charset "utf-8"; /* a */ @import url(import.css); @import "strike.css?a;b" screen; @import 'plain.css' print; p{}`,
		"/css/latin1.css": "/* \xa9 */" + strikeRule,
		"/css/cents.css":  ".cents{vertical-align:super}",
		"/css/large.css":  strings.Repeat(" ", maxSheetBytes-len(strikeRule)) + strikeRule,
		"/css/huge.css":   strings.Repeat(" ", maxSheetBytes) + strikeRule,
	}
	link := func(name string) string { return `<link rel=stylesheet href="/css/` + name + `">` }
	for _, test := range []struct {
		source, expected, expectedNotice string
		expectedRequests                 int32
	}{
		{link("strike.css") + link("strike.css") + priceHTML, struckPrice, "", 1},
		{`<base href=/css/><link rel=StyleSheet href=strike.css><p><span class=was>90,00&nbsp;zł</span>`, "~~90,00\u00a0zł~~", "", 1},
		{link("strike.css") + link("plain.css") + priceHTML, "$90 $75", "", 2},
		{"<style>.was{text-decoration:none}</style>" + link("strike.css") + priceHTML, struckPrice, "", 1},
		{link("import.css") + priceHTML, struckPrice, "", 2},
		{"<style>@import url(/css/strike.css)</style>" + priceHTML, struckPrice, "", 1},
		{link("latin1.css") + link("missing.css") + priceHTML, struckPrice, "", 2},
		{link("cents.css") + "$19<span class=cents>99</span>", "$19^99", "", 1},
		{`<link rel=stylesheet href=/css/strike.css media=print onload="this.media='all'">` + priceHTML, struckPrice, "", 1},
		{`<link rel=stylesheet href=/css/strike.css media=print><link rel="alternate stylesheet" href=/css/strike.css>` + priceHTML, "$90 $75", "", 0},
		{link("strike.css") + "<p class=was>12 krill, 3 Europeans<script>$1</script>", "12 krill, 3 Europeans", "", 0},
		{link("large.css") + priceHTML, struckPrice, "", 1},
		{link("huge.css") + priceHTML, "$90 $75", "limit of 4 MiB", 1},
		{`<link rel=stylesheet href="` + privateURL + `">` + link("strike.css") + priceHTML, struckPrice, "not a public address", 1},
	} {
		var requestCount atomic.Int32
		tool, siteURL := serveSite(t, func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path == "/" {
				serveDocument("text/html", test.source)(w, r)
			} else if requestCount.Add(1); sheets[r.URL.Path] != "" {
				serveDocument("text/css", sheets[r.URL.Path])(w, r)
			} else {
				http.NotFound(w, r)
			}
		})
		result, err := runTool(t, tool, map[string]any{"url": siteURL})
		text, notice := result.(string), ""
		if test.expectedNotice != "" {
			notice, text, _ = strings.Cut(text, "\n\n")
		}
		if err != nil || text != test.expected || !strings.Contains(notice, test.expectedNotice) || requestCount.Load() != test.expectedRequests {
			t.Errorf("%s\ngot %q, %v after %d requests", test.source, result, err, requestCount.Load())
		}
	}
}

func TestLinkedStyleSheetLimits(t *testing.T) {
	for _, test := range []struct {
		sheetCount, sheetBytes int
		latency                time.Duration
		expectedError          string
	}{
		{maxLinkedSheets, 0, time.Second, ""}, // sequential requests would time out
		{1000, 0, 0, "limit of 40 style sheets"},
		{4, maxSheetBytes, 0, ""},
		{6, maxSheetBytes, 0, "limit of 16 MiB"},
		{1, 0, time.Hour, "timed out after 10s"},
	} {
		synctest.Test(t, func(t *testing.T) {
			var sheets []*styleSheet
			for i := range test.sheetCount {
				sheets = appendExternalSheet(sheets, testPageURL, fmt.Sprint(i))
			}
			var requestCount atomic.Int32
			body := []byte("a{" + strings.Repeat(" ", test.sheetBytes))[:test.sheetBytes]
			err := loadExternalSheets(t.Context(), sheets, func(ctx context.Context, _ string) (response, error) {
				requestCount.Add(1)
				select {
				case <-time.After(test.latency):
					return response{body, "text/css", &url.URL{}}, nil
				case <-ctx.Done():
					return response{}, ctx.Err()
				}
			})
			if test.expectedError != "" {
				assertErrorContains(t, err, test.expectedError)
			} else if err != nil {
				t.Error(err)
			}
			if expected := min(test.sheetCount, maxLinkedSheets); int(requestCount.Load()) != expected {
				t.Errorf("got %d requests, expected %d", requestCount.Load(), expected)
			}
		})
	}
}
