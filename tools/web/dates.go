package web

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"
	"time"

	"github.com/PuerkitoBio/goquery"

	"github.com/errand/errand/internal/truncate"
)

// normalizeDate reduces an ISO 8601 or RFC 1123 timestamp to its date. Any other form, such as "3 days ago", is kept.
func normalizeDate(text string) string {
	text = collapseLine(text)
	if _, err := time.Parse(time.DateOnly, text[:min(len(text), len(time.DateOnly))]); err == nil {
		return text[:len(time.DateOnly)]
	}
	if moment, err := time.Parse(time.RFC1123, text); err == nil {
		return moment.Format(time.DateOnly)
	}
	return truncate.Chars(text, 40)
}

// describeDates returns a line with the dates of publication and modification that the page declares, or an empty string.
func describeDates(doc *goquery.Document) string {
	metadata := map[string]string{}
	for _, meta := range doc.Find("meta[content]").EachIter() {
		name := strings.ToLower(meta.AttrOr("property", meta.AttrOr("name", "")))
		metadata[name] = cmp.Or(metadata[name], meta.AttrOr("content", ""))
	}
	findDate := func(schemaProperty, metaNames, selector string) string {
		for name := range strings.FieldsSeq(metaNames) {
			if metadata[name] != "" {
				return normalizeDate(metadata[name])
			}
		}
		var linked, marked []string
		for _, script := range doc.Find(`script[type="application/ld+json"]`).EachIter() {
			var value any
			if json.Unmarshal([]byte(script.Text()), &value) == nil {
				linked = append(linked, findLinkedDates(value, schemaProperty)...)
			}
		}
		for _, element := range doc.Find("[itemprop~=" + schemaProperty + "], " + selector).EachIter() {
			marked = append(marked, normalizeDate(cmp.Or(element.AttrOr("content", ""), element.AttrOr("datetime", ""), element.Text())))
		}
		// Several different dates belong to the entries of a list, such as comments, and not to the page.
		for _, dates := range [][]string{linked, marked} {
			if dates = slices.Compact(dates); len(dates) == 1 {
				return dates[0]
			}
		}
		return ""
	}
	published := findDate("datePublished", "article:published_time citation_publication_date citation_date dcterms.issued dc.date.issued dc.date pubdate publishdate date",
		"time[pubdate], time.published, time.dt-published, article header time[datetime]:not(.updated)")
	updated := findDate("dateModified", "article:modified_time og:updated_time dcterms.modified", "time.updated, time.dt-updated")
	var parts []string
	if published != "" {
		parts = append(parts, "Published: "+published)
	}
	if updated != "" && updated != published {
		parts = append(parts, "Updated: "+updated)
	}
	return strings.Join(parts, ". ")
}

// findLinkedDates returns a property of the top-level JSON-LD items. Nested items, such as reviews, have their own dates.
func findLinkedDates(value any, property string) (dates []string) {
	switch value := value.(type) {
	case []any:
		for _, item := range value {
			dates = append(dates, findLinkedDates(item, property)...)
		}
	case map[string]any:
		if date, ok := value[property].(string); ok && date != "" {
			return []string{normalizeDate(date)}
		}
		return findLinkedDates(value["@graph"], property)
	}
	return dates
}

// completeTimes adds the date to each time element whose text lacks the year, such as "yesterday".
func completeTimes(doc *goquery.Document) {
	for _, element := range doc.Find("time[datetime]").EachIter() {
		date := normalizeDate(element.AttrOr("datetime", ""))
		if _, err := time.Parse(time.DateOnly, date); err == nil && !strings.Contains(element.Text(), date[:4]) {
			element.Nodes[0].AppendChild(newText(" (" + date + ")"))
		}
	}
}
