package web

import (
	"context"
	"slices"
	"strings"

	"github.com/PuerkitoBio/goquery"
	"golang.org/x/net/html"
)

// frameworkStyles has the classes of Tailwind, Bootstrap and Amazon, for a page whose external style sheets are not loaded.
const frameworkStyles = ".line-through, .text-decoration-line-through, .a-text-strike, [data-a-strike=true] {text-decoration: line-through}" +
	".align-super {vertical-align: super} .align-sub {vertical-align: sub} .align-top, .align-text-top {vertical-align: top}"

// findByStyle returns the elements for whose value of property matches is true, by their style attribute or the rules of sheets.
func findByStyle(ctx context.Context, doc *goquery.Document, sheets []string, property string, matches func(value string) bool) (found []*html.Node) {
	rules := parseStyleRules(sheets, property)
	enabling := slices.DeleteFunc(slices.Clone(rules), func(rule styleRule) bool { return !matches(rule.value) })
	for n := range doc.Nodes[0].Descendants() {
		if n.Type != html.ElementNode || ctx.Err() != nil {
			continue
		}
		value := findDeclaration(getAttribute(n, "style"), property)
		if matches(value) || slices.ContainsFunc(enabling, func(rule styleRule) bool { return rule.selector.Match(n) }) {
			for _, rule := range slices.Backward(rules) {
				if rule.selector.Match(n) {
					if value == "" || rankImportance(rule.value) > rankImportance(value) {
						value = rule.value
					}
					break
				}
			}
		}
		if matches(value) {
			found = append(found, n)
		}
	}
	return found
}

func hasKeyword(keyword string) func(value string) bool {
	return func(value string) bool { return strings.Contains(value, keyword) }
}

func getAttribute(n *html.Node, name string) string {
	for _, a := range n.Attr {
		if a.Key == name {
			return a.Val
		}
	}
	return ""
}
