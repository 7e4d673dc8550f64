package web

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"codeberg.org/readeck/go-readability/v2"
	"github.com/JohannesKaufmann/html-to-markdown/v2/converter"
	"github.com/JohannesKaufmann/html-to-markdown/v2/plugin/base"
	"github.com/JohannesKaufmann/html-to-markdown/v2/plugin/commonmark"
	"github.com/JohannesKaufmann/html-to-markdown/v2/plugin/strikethrough"
	"github.com/JohannesKaufmann/html-to-markdown/v2/plugin/table"
	"github.com/PuerkitoBio/goquery"
	"golang.org/x/net/html"
	"golang.org/x/net/html/atom"
)

const (
	maxHTMLBytes = 16 << 20
	// These limits bound the size of the output for a small input.
	maxLinkBytes  = 16 << 20
	maxTableCells = 1_000_000
	maxDepth      = 64
	maxIndents    = 8
	// Readability's running time is superlinear in the element count.
	maxArticleElements = 10_000
)

// convertHTML returns a page's title and main content.
func convertHTML(ctx context.Context, source string, pageURL *url.URL, fetchSheet sheetFetcher) (string, error) {
	if len(source) > maxHTMLBytes {
		return "", fmt.Errorf("the page is over the limit of %d MiB of HTML", maxHTMLBytes>>20)
	}
	ctx, cancel := withRequestTimeout(ctx)
	defer cancel()
	// Without scripting, the parser reads what is in noscript elements.
	root, err := html.ParseWithOptions(strings.NewReader(source), html.ParseOptionEnableScripting(false))
	if err != nil {
		return "", fmt.Errorf("cannot read the page's HTML: %w", err)
	}
	doc := goquery.NewDocumentFromNode(root)
	placeStreamedContent(doc)
	baseURL := findBaseURL(doc, pageURL)
	preamble, sheets := describeDates(doc), findStyleSheets(doc, baseURL)
	limitNesting(root, 0, 0)
	title := collapseLine(doc.Find("head title").First().Text())
	removeBoilerplate(doc)
	if slices.ContainsFunc(sheets, (*styleSheet).needsRequest) && containsPrice(doc) {
		if err := loadExternalSheets(ctx, sheets, fetchSheet); err != nil {
			preamble = strings.TrimSpace(fmt.Sprintf("%s\n\n[A style sheet was not loaded, so a price that is struck out may not be marked: %v.]", preamble, err))
		}
	}
	markTypography(ctx, doc, append([]string{frameworkStyles}, flattenSheets(sheets)...))
	completeTimes(doc)
	if err := errors.Join(resolveLinks(doc, baseURL), normalizeTables(doc)); err != nil {
		return "", err
	}
	converted, err := newConverter().ConvertNode(findMainContent(doc, pageURL), converter.WithContext(ctx))
	if err = cmp.Or(context.Cause(ctx), err); err != nil {
		return "", err
	}
	text := strings.ReplaceAll(string(converted), "  <br />", "<br />")
	if text == "" {
		return "", fmt.Errorf("the page %q has no text: it may need JavaScript, which is not run", title)
	}
	if title != "" && !strings.HasPrefix(text, "# ") {
		text = "# " + title + "\n\n" + text
	}
	if heading, body, _ := strings.Cut(text, "\n\n"); preamble != "" && strings.HasPrefix(heading, "# ") {
		text = strings.TrimSpace(heading + "\n\n" + preamble + "\n\n" + body)
	} else if preamble != "" {
		text = preamble + "\n\n" + text
	}
	return text, nil
}

// newConverter escapes nothing, since its Markdown is read and never rendered.
func newConverter() *converter.Converter {
	c := converter.NewConverter(
		converter.WithEscapeMode(converter.EscapeModeDisabled),
		converter.WithPlugins(base.NewBasePlugin(), commonmark.NewCommonmarkPlugin(
			commonmark.WithLinkEmptyContentBehavior(commonmark.LinkBehaviorSkip),
		), strikethrough.NewStrikethroughPlugin(), table.NewTablePlugin(
			table.WithHeaderPromotion(true),
			table.WithNewlineBehavior(table.NewlineBehaviorPreserve),
			table.WithCellPaddingBehavior(table.CellPaddingBehaviorMinimal),
		)),
	)
	brackets := strings.NewReplacer("&lt;", "<", "&gt;", ">")
	c.Register.TextTransformer(func(_ converter.Context, text string) string { return brackets.Replace(text) }, converter.PriorityLate)
	// The converter does not check its context for cancellation.
	c.Register.Renderer(func(ctx converter.Context, _ converter.Writer, _ *html.Node) converter.RenderStatus {
		if ctx.Err() != nil {
			return converter.RenderSuccess
		}
		return converter.RenderTryNext
	}, converter.PriorityEarly)
	return c
}

// limitNesting stops indenting lists and quotations past maxIndents, and replaces subtrees below maxDepth with their text.
func limitNesting(n *html.Node, depth, indents int) {
	if n.DataAtom == atom.Blockquote || n.DataAtom == atom.Ul || n.DataAtom == atom.Ol {
		if indents++; indents > maxIndents {
			n.Data, n.DataAtom = "div", atom.Div
		}
	}
	for child := range n.ChildNodes() {
		if child.DataAtom == atom.Script || child.DataAtom == atom.Style {
			child.FirstChild, child.LastChild = nil, nil
		}
		limitNesting(child, depth+1, indents)
	}
	if depth == maxDepth && n.FirstChild != nil {
		var words []string
		for d := range n.Descendants() {
			if d.Type == html.TextNode {
				words = append(words, d.Data)
			}
		}
		n.FirstChild, n.LastChild = nil, nil
		n.AppendChild(newText(strings.Join(words, " ")))
	}
}

func removeBoilerplate(doc *goquery.Document) {
	renameElements(doc.Find("template[shadowrootmode]"), atom.Div) // a declarative shadow tree is displayed
	doc.Find("script, style, template, svg, iframe, select, [hidden]:not([hidden=until-found])").Remove()
	// An image without alt text carries no information for a model.
	doc.Find(`img:not([alt]), img[alt=""], img[src^="data:"]`).Remove()
	renameElements(doc.Find("body noscript"), atom.Div)
	const boilerplate = "nav, body > footer, body > aside, body > header:not(:has(h1)), [role=navigation], [role=banner], [role=contentinfo]"
	if body := doc.Find("body"); body.Length() > 0 && hasTextOutside(body.Nodes[0], goquery.Single(boilerplate)) {
		body.Find(boilerplate).Remove()
	}
}

func hasTextOutside(n *html.Node, excluded goquery.Matcher) bool {
	for child := range n.ChildNodes() {
		if child.Type == html.TextNode && strings.TrimSpace(child.Data) != "" || !excluded.Match(child) && hasTextOutside(child, excluded) {
			return true
		}
	}
	return false
}

func renameElements(s *goquery.Selection, to atom.Atom) {
	for _, n := range s.Nodes {
		n.Data, n.DataAtom = to.String(), to
	}
}

func countTextBytes(s *goquery.Selection) int {
	size := 0
	for word := range strings.FieldsSeq(s.Text()) {
		size += len(word)
	}
	return size
}

func findBaseURL(doc *goquery.Document, pageURL *url.URL) *url.URL {
	if declared, err := pageURL.Parse(doc.Find("base[href]").AttrOr("href", "")); err == nil {
		return declared
	}
	return pageURL
}

func resolveLinks(doc *goquery.Document, baseURL *url.URL) error {
	total := 0
	for _, element := range doc.Find("a, img").EachIter() {
		name := "href"
		if element.Nodes[0].DataAtom == atom.Img {
			name = "src"
		}
		rawTarget := strings.TrimSpace(element.AttrOr(name, ""))
		target, err := baseURL.Parse(rawTarget)
		if err != nil || rawTarget == "" || rawTarget[0] == '#' || target.Scheme == "javascript" || target.Scheme == "data" {
			renameElements(element, atom.Span)
			continue
		}
		rawURL := target.String()
		if total += len(rawURL); total > maxLinkBytes {
			return fmt.Errorf("the page's links are over the limit of %d MiB", maxLinkBytes>>20)
		}
		element.SetAttr(name, rawURL).RemoveAttr("title")
	}
	return nil
}

// normalizeTables turns layout tables into blocks, and prepares data tables for Markdown, whose cells hold only inline content.
func normalizeTables(doc *goquery.Document) error {
	const layout = "table[role=presentation], table:has(table), table:has(h1), table:has(pre)"
	for _, t := range doc.Find(layout).EachIter() {
		rows := t.Children().ChildrenFiltered("tr")
		renameElements(rows.Children(), atom.Div)
		renameElements(rows, atom.Div)
		renameElements(t.Children(), atom.Div)
		renameElements(t, atom.Div)
	}
	cells := 0
	for _, t := range doc.Find("table").EachIter() {
		inlineCells(t)
		rows, width, spannedCells := t.Find("tr"), 0, 0
		for i, row := range rows.EachIter() {
			columns := 0
			for _, cell := range row.Children().EachIter() {
				colspan := clampSpan(cell, "colspan", 100)
				columns += colspan
				if rowspan := clampSpan(cell, "rowspan", rows.Length()-i); rowspan > 1 {
					spannedCells += colspan * rowspan
				}
			}
			width = max(width, columns)
		}
		if cells += rows.Length()*width + spannedCells; cells > maxTableCells {
			return fmt.Errorf("the page's tables are over the limit of %d cells", maxTableCells)
		}
	}
	return nil
}

func inlineCells(t *goquery.Selection) {
	blocks := t.Find("div, p, ul, ol, li, dl, dt, dd, blockquote, hr, h2, h3, h4, h5, h6")
	for _, block := range blocks.Nodes {
		if block.PrevSibling != nil && slices.ContainsFunc([]*html.Node{block.PrevSibling, block.PrevSibling.PrevSibling}, hasText) {
			block.Parent.InsertBefore(&html.Node{Type: html.ElementNode, Data: "br", DataAtom: atom.Br}, block)
		}
		block.AppendChild(newText(" "))
	}
	renameElements(blocks, atom.Span)
	for n := range t.Nodes[0].Descendants() {
		if n.Type == html.TextNode {
			n.Data = strings.ReplaceAll(n.Data, "|", `\|`)
		}
	}
}

func hasText(n *html.Node) bool {
	return n != nil && countTextBytes(goquery.NewDocumentFromNode(n).Selection) > 0
}

// clampSpan clamps the cell's rowspan or colspan attribute to limit, and returns it.
func clampSpan(cell *goquery.Selection, name string, limit int) int {
	n, _ := strconv.Atoi(strings.TrimSpace(cell.AttrOr(name, "")))
	if n = max(1, min(n, limit)); n > 1 {
		cell.SetAttr(name, strconv.Itoa(n))
	} else {
		cell.RemoveAttr(name)
	}
	return n
}

// findMainContent returns the main element, or else Readability's article. Readability removes too much from an index,
// a forum or a data page, so its result is used only if it keeps the tables and most of the prose.
func findMainContent(doc *goquery.Document, pageURL *url.URL) *html.Node {
	if marked := doc.Find("main, [role=main]"); marked.Length() == 1 && countTextBytes(marked) > 0 {
		return marked.Nodes[0]
	}
	parser := readability.NewParser()
	parser.MaxElemsToParse, parser.KeepClasses = maxArticleElements, true
	prose := func(s *goquery.Selection) int { return countTextBytes(s) - countTextBytes(s.Find("a")) }
	body := doc.Find("body")
	if prose(body) < parser.CharThresholds {
		return doc.Nodes[0]
	}
	article, err := parser.ParseDocument(doc.Nodes[0], pageURL)
	if err != nil || article.Node == nil {
		return doc.Nodes[0]
	}
	kept := goquery.NewDocumentFromNode(article.Node).Selection
	if prose(kept) < prose(body)*4/5 || kept.Find("td").Length() < body.Find("td").Length() {
		return doc.Nodes[0]
	}
	// Readability removes the byline, which often has the date.
	if byline := collapseLine(article.Byline()); byline != "" && !strings.Contains(kept.Text(), byline) {
		paragraph := &html.Node{Type: html.ElementNode, Data: "p", DataAtom: atom.P}
		paragraph.AppendChild(newText(byline))
		article.Node.AppendChild(paragraph)
	}
	return article.Node
}
