package web

import (
	"context"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/JohannesKaufmann/dom"
	"github.com/PuerkitoBio/goquery"
	"golang.org/x/net/html"
	"golang.org/x/net/html/atom"
)

// markTypography rewrites the formatting that changes what a text means, so that it survives in Markdown.
func markTypography(ctx context.Context, doc *goquery.Document, sheets []string) {
	// A hidden block is often a tab that the reader can open. Hidden inline text is a sort key or a decoy that would join a number.
	for _, n := range slices.Concat(findByStyle(ctx, doc, nil, "display", hasKeyword("none")), findByStyle(ctx, doc, nil, "visibility", hasKeyword("hidden"))) {
		if n.Parent != nil && isInline(n) {
			n.Parent.RemoveChild(n)
		}
	}
	for _, n := range findByStyle(ctx, doc, sheets, "text-decoration", hasKeyword("line-through")) {
		strikeOut(n)
	}
	linearizeMath(doc)
	for _, n := range findByStyle(ctx, doc, sheets, "vertical-align", hasKeyword("super")) {
		wrapScript(n, atom.Sup)
	}
	for _, n := range findByStyle(ctx, doc, sheets, "vertical-align", hasKeyword("sub")) {
		wrapScript(n, atom.Sub)
	}
	// These styles also align ordinary text, so they count only where two numbers would join.
	isRaised := func(value string) bool { return strings.Contains(value, "top") || isPositiveLength(value) }
	isNegative := func(value string) bool { return strings.HasPrefix(value, "-") }
	for _, n := range slices.Concat(findByStyle(ctx, doc, sheets, "vertical-align", isRaised), findByStyle(ctx, doc, sheets, "top", isNegative)) {
		if unicode.IsDigit(findAdjacentRune(n, false)) && unicode.IsDigit(findEdgeRune(n, true)) {
			wrapScript(n, atom.Sup)
		}
	}
	markScripts(doc.Nodes[0], new(rune))
}

func isPositiveLength(value string) bool {
	digits := strings.TrimLeft(value, "0.")
	return digits != "" && digits[0] >= '1' && digits[0] <= '9'
}

// wrapScript wraps the content of an inline element in a sup or sub element, unless it is a script already.
func wrapScript(n *html.Node, tag atom.Atom) {
	isScript := func(n *html.Node) bool { return n.DataAtom == atom.Sup || n.DataAtom == atom.Sub }
	if isInline(n) && n.FirstChild != nil && !isScript(n) && !isScript(n.Parent) && !isScript(n.FirstChild) {
		wrapChildren(n, tag)
	}
}

// maxEmptySiblings bounds the search for adjacent text.
const maxEmptySiblings = 8

// findAdjacentRune returns the character of the line that follows n, or precedes it if isForward is false, or else 0.
func findAdjacentRune(n *html.Node, isForward bool) rune {
	for ; n != nil && isInline(n); n = n.Parent {
		if r := findRuneInSiblings(getSibling(n, isForward), isForward); r != 0 {
			return r
		}
	}
	return 0
}

// findEdgeRune returns the first character of n, or its last if isForward is false, or else 0. A block or a line break is a space.
func findEdgeRune(n *html.Node, isForward bool) (r rune) {
	switch {
	case !isInline(n) || n.DataAtom == atom.Br:
		r = ' '
	case n.Type == html.TextNode && n.Data != "" && isForward:
		r, _ = utf8.DecodeRuneInString(n.Data)
	case n.Type == html.TextNode && n.Data != "":
		r, _ = utf8.DecodeLastRuneInString(n.Data)
	case isForward:
		r = findRuneInSiblings(n.FirstChild, isForward)
	default:
		r = findRuneInSiblings(n.LastChild, isForward)
	}
	return r
}

func findRuneInSiblings(n *html.Node, isForward bool) (r rune) {
	for count := 0; n != nil && r == 0 && count <= maxEmptySiblings; count++ {
		r, n = findEdgeRune(n, isForward), getSibling(n, isForward)
	}
	return r
}

func getSibling(n *html.Node, isForward bool) *html.Node {
	if isForward {
		return n.NextSibling
	}
	return n.PrevSibling
}

func isInline(n *html.Node) bool {
	return n.Type != html.ElementNode || dom.NameIsInlineNode(n.Data) || n.DataAtom == atom.Font || n.DataAtom == atom.Strike
}

func wrapChildren(n *html.Node, tag atom.Atom) {
	wrapper := &html.Node{Type: html.ElementNode, Data: tag.String(), DataAtom: tag}
	moveChildren(n, wrapper, nil)
	n.AppendChild(wrapper)
}

// strikeOut wraps each run of inline content under n in a del element, since Markdown cannot strike out a block.
func strikeOut(n *html.Node) {
	if n.DataAtom == atom.Del || n.DataAtom == atom.S || n.DataAtom == atom.Strike {
		return
	}
	var wrapper *html.Node
	for _, child := range slices.Collect(n.ChildNodes()) {
		switch {
		case !isInline(child):
			wrapper = nil
			strikeOut(child)
		case wrapper == nil && child.Type != html.ElementNode && strings.TrimSpace(child.Data) == "":
		default:
			if wrapper == nil {
				wrapper = &html.Node{Type: html.ElementNode, Data: "del", DataAtom: atom.Del}
				n.InsertBefore(wrapper, child)
			}
			n.RemoveChild(child)
			wrapper.AppendChild(child)
		}
	}
}

// markScripts separates footnote marks, superscripts and subscripts from the text before them, whose last character is *previous.
// Otherwise 84 with footnote 2 would read as 842, and 10 to the 6th as 106.
func markScripts(parent *html.Node, previous *rune) {
	for n := range parent.ChildNodes() {
		if n.Type == html.TextNode && n.Data != "" {
			*previous, _ = utf8.DecodeLastRuneInString(n.Data)
		}
		if n.DataAtom != atom.Sup && n.DataAtom != atom.Sub && n.DataAtom != atom.A {
			if !isInline(n) {
				*previous = ' '
			}
			markScripts(n, previous)
			continue
		}
		switch text := strings.TrimSpace(dom.CollectText(n)); {
		case text == "":
			continue
		case isFootnoteMark(n, text, *previous):
			n.Data, n.DataAtom, n.FirstChild, n.LastChild = "span", atom.Span, nil, nil
			n.AppendChild(newText("[^" + strings.Trim(text, "[]() ") + "]"))
		case n.DataAtom == atom.Sup:
			encloseScript(n, "^", text)
		case n.DataAtom == atom.Sub && (unicode.IsDigit(*previous) || unicode.IsDigit(findAdjacentRune(n, true))): // CO2 is clear as it is
			encloseScript(n, "_", text)
		}
		*previous = ' '
		markScripts(n, previous)
	}
}

// isFootnoteMark reports whether n is a short link to a fragment that is raised, or that directly follows a number.
func isFootnoteMark(n *html.Node, text string, previous rune) bool {
	isFragmentLink := func(n *html.Node) bool { return n.DataAtom == atom.A && strings.Contains(getAttribute(n, "href"), "#") }
	switch {
	case utf8.RuneCountInString(text) > 20:
		return false
	case n.DataAtom != atom.A:
		return dom.ContainsNode(n, isFragmentLink)
	}
	superscript := dom.FindFirstNode(n, func(n *html.Node) bool { return n.DataAtom == atom.Sup })
	return isFragmentLink(n) && (superscript != nil && strings.TrimSpace(dom.CollectText(superscript)) == text ||
		getAttribute(n, "role") == "doc-noteref" || unicode.IsDigit(previous) && strings.Trim(text, "0123456789") == "")
}

// encloseScript prefixes n with operator, and adds parentheses where its end would be ambiguous.
func encloseScript(n *html.Node, operator, text string) {
	isWordRune := func(r rune) bool { return unicode.IsLetter(r) || unicode.IsDigit(r) }
	if _, firstSize := utf8.DecodeRuneInString(text); isWordRune(findAdjacentRune(n, true)) || strings.ContainsAny(text[firstSize:], " +-−*/,") {
		operator += "("
		n.AppendChild(newText(")"))
	}
	n.InsertBefore(newText(operator), n.FirstChild)
}

func newText(text string) *html.Node { return &html.Node{Type: html.TextNode, Data: text} }
