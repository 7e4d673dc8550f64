package web

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/PuerkitoBio/goquery"

	"github.com/errand/errand/internal/fetch"
)

// configuredEngines lists the configured services. DuckDuckGo is not their fallback: a user who configured one has not agreed to send queries there.
func configuredEngines(getenv func(string) string) []*searchEngine {
	var list []*searchEngine
	for _, service := range []struct {
		name, variable string
		interval       time.Duration
		find           func(ctx context.Context, client *http.Client, setting, text string) ([]searchResult, error)
	}{
		{"SearXNG", "SEARXNG_URL", 200 * time.Millisecond, searchSearXNG},
		{"Serper", "SERPER_API_KEY", 200 * time.Millisecond, searchSerper},
		{"Brave", "BRAVE_API_KEY", time.Second, searchBrave},
		{"Tavily", "TAVILY_API_KEY", 600 * time.Millisecond, searchTavily},
	} {
		setting := strings.TrimSpace(getenv(service.variable))
		if setting == "" {
			continue
		}
		find := func(ctx context.Context, client *http.Client, q searchQuery) ([]searchResult, error) {
			return service.find(ctx, client, setting, q.text)
		}
		list = append(list, &searchEngine{name: service.name + " (" + service.variable + ")", limiter: newLimiter(service.interval), find: find})
	}
	if list == nil {
		list = append(list, &searchEngine{name: "DuckDuckGo", limiter: newLimiter(2 * time.Second), find: searchDuckDuckGo})
	}
	return list
}

// An apiResult is a result in the JSON of SearXNG and Tavily.
type apiResult struct {
	Title, URL, Content string
	SearXNGDate         string `json:"publishedDate"`
	TavilyDate          string `json:"published_date"`
}

func convertAPIResults(hits []apiResult) []searchResult {
	var results []searchResult
	for _, h := range hits {
		results = append(results, searchResult{h.Title, h.URL, h.Content, cmp.Or(h.SearXNGDate, h.TavilyDate)})
	}
	return results
}

func searchSearXNG(ctx context.Context, client *http.Client, base, text string) ([]searchResult, error) {
	if !strings.Contains(base, "://") {
		base = "http://" + base
	}
	base = strings.TrimSuffix(strings.TrimRight(base, "/"), "/search")
	var response struct {
		Results      []apiResult
		Unresponsive []any `json:"unresponsive_engines"`
	}
	err := fetch.Request{URL: base + "/search?" + url.Values{"q": {text}, "format": {"json"}}.Encode()}.Decode(ctx, client, &response)
	switch {
	case fetch.Status(err) == http.StatusForbidden:
		return nil, fmt.Errorf("%w; add json to search.formats in its settings.yml", err)
	case err == nil && len(response.Results) == 0 && len(response.Unresponsive) > 0:
		return nil, fmt.Errorf("nothing was found, but some of its engines did not answer: %v", response.Unresponsive)
	}
	return convertAPIResults(response.Results), err
}

func searchSerper(ctx context.Context, client *http.Client, key, text string) ([]searchResult, error) {
	var response struct {
		AnswerBox struct {
			Title, Link, Snippet, Date string
			Answer                     any
		}
		Organic []struct{ Title, Link, Snippet, Date string }
	}
	err := fetch.Request{
		URL: "https://google.serper.dev/search", Header: map[string]string{"X-API-KEY": key}, JSON: map[string]string{"q": text},
	}.Decode(ctx, client, &response)
	var results []searchResult
	// Google's own answer, as to a question about the weather, often has no page.
	if box := response.AnswerBox; box.Answer != nil || box.Snippet != "" {
		link := cmp.Or(box.Link, "https://www.google.com/search?q="+url.QueryEscape(text))
		results = append(results, searchResult{box.Title, link, fmt.Sprint(cmp.Or[any](box.Answer, ""), " ", box.Snippet), box.Date})
	}
	for _, r := range response.Organic {
		results = append(results, searchResult{r.Title, r.Link, r.Snippet, r.Date})
	}
	return results, err
}

func searchBrave(ctx context.Context, client *http.Client, key, text string) ([]searchResult, error) {
	if len(strings.Fields(text)) > 50 {
		return nil, errors.New("the query is over the limit of 50 words")
	}
	var response struct {
		Web struct {
			Results []struct {
				Title, URL, Description, Age string
				PageAge                      string `json:"page_age"`
			}
		}
	}
	err := fetch.Request{
		URL:    "https://api.search.brave.com/res/v1/web/search?" + url.Values{"q": {text}, "count": {strconv.Itoa(maxResults)}}.Encode(),
		Header: map[string]string{"X-Subscription-Token": key, "Accept": "application/json"},
	}.Decode(ctx, client, &response)
	var results []searchResult
	for _, r := range response.Web.Results {
		results = append(results, searchResult{stripTags(r.Title), r.URL, stripTags(r.Description), cmp.Or(r.PageAge, r.Age)})
	}
	return results, err
}

func searchTavily(ctx context.Context, client *http.Client, key, text string) ([]searchResult, error) {
	var response struct{ Results []apiResult }
	err := fetch.Request{
		URL:    "https://api.tavily.com/search",
		Header: map[string]string{"Authorization": "Bearer " + key},
		JSON:   map[string]any{"query": text, "max_results": maxResults},
	}.Decode(ctx, client, &response)
	return convertAPIResults(response.Results), err
}

func stripTags(fragment string) string {
	doc, err := goquery.NewDocumentFromReader(strings.NewReader(fragment))
	if err != nil {
		return fragment
	}
	return doc.Text()
}
