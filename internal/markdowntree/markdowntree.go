// Package markdowntree converts a model's Markdown to a tree of inert elements, from which a web page builds DOM nodes.
// HTML stays text, and a link or an image becomes its label and its URL as text.
package markdowntree

import (
	"bufio"
	"bytes"
	"html"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"unicode"

	"github.com/yuin/goldmark"
	"github.com/yuin/goldmark/ast"
	"github.com/yuin/goldmark/extension"
	gfm "github.com/yuin/goldmark/extension/ast"
	"github.com/yuin/goldmark/parser"
	htmlrenderer "github.com/yuin/goldmark/renderer/html"
	"github.com/yuin/goldmark/text"
	"github.com/yuin/goldmark/util"
)

const (
	// Text over any of these limits is not parsed: the parser takes quadratic time on unclosed delimiters and on deep nesting.
	maxTextBytes      = 256 << 10
	maxLineDelimiters = 1000
	maxEmphasisCost   = 4000 * 4000 // the sum, over runs of non-blank lines, of the squared count of emphasis delimiters

	maxDepth = 40
)

// An Element is a node of the tree. Each of its Children is a string or an Element.
type Element struct {
	Tag      string `json:"tag"`
	Class    string `json:"class,omitempty"`
	Start    *int   `json:"start,omitempty"`    // of an ol
	Language string `json:"language,omitempty"` // of a pre
	Children []any  `json:"children,omitempty"`
}

// getParser returns a CommonMark parser without HTML, so that HTML is ordinary text and the Markdown after it is formatted.
var getParser = sync.OnceValue(func() parser.Parser {
	base := parser.NewParser(
		parser.WithBlockParsers(
			util.Prioritized(parser.NewSetextHeadingParser(), 100), util.Prioritized(parser.NewThematicBreakParser(), 200),
			util.Prioritized(parser.NewListParser(), 300), util.Prioritized(parser.NewListItemParser(), 400),
			util.Prioritized(parser.NewCodeBlockParser(), 500), util.Prioritized(parser.NewATXHeadingParser(), 600),
			util.Prioritized(parser.NewFencedCodeBlockParser(), 700), util.Prioritized(parser.NewBlockquoteParser(), 800),
			util.Prioritized(parser.NewParagraphParser(), 1000)),
		// Without link reference definitions, a line such as "[1]: https://example.com" stays visible.
		parser.WithInlineParsers(
			util.Prioritized(parser.NewCodeSpanParser(), 100), util.Prioritized(parser.NewLinkParser(), 200),
			util.Prioritized(parser.NewEmphasisParser(), 500)))
	return goldmark.New(goldmark.WithParser(base), goldmark.WithExtensions(extension.Table, extension.Strikethrough)).Parser()
})

// Parse returns the block elements of markdown. Text over 256 KiB, or with thousands of delimiters in one block, becomes one paragraph.
func Parse(markdown string) []any {
	markdown = strings.ReplaceAll(markdown, "\r\n", "\n")
	if exceedsLimits(markdown) {
		return []any{Element{Tag: "p", Children: []any{markdown}}}
	}
	c := converter{[]byte(markdown)}
	return c.convertChildren(getParser().Parse(text.NewReader(c.source)), 0)
}

func exceedsLimits(markdown string) bool {
	emphasisCount, finishedCost := 0, 0
	for line := range strings.Lines(markdown) {
		if strings.Trim(line, " \t\n") == "" {
			emphasisCount, finishedCost = 0, finishedCost+emphasisCount*emphasisCount
		}
		emphasisCount += strings.Count(line, "*") + strings.Count(line, "_") + strings.Count(line, "~")
		delimiterCount := 0
		for _, delimiter := range []string{"[", "*", "_", ">", "~", "|", "- ", "+ ", ". "} {
			delimiterCount += strings.Count(line, delimiter)
		}
		if delimiterCount > maxLineDelimiters || finishedCost+emphasisCount*emphasisCount > maxEmphasisCost {
			return true
		}
	}
	return len(markdown) > maxTextBytes
}

type converter struct{ source []byte }

// convertChildren joins adjacent strings.
func (c converter) convertChildren(parent ast.Node, depth int) []any {
	children := []any{}
	var pending strings.Builder
	flush := func() {
		children = append(children, splitCJKStrong(pending.String())...)
		pending.Reset()
	}
	for node := parent.FirstChild(); node != nil; node = node.NextSibling() {
		for _, child := range c.convert(node, depth+1) {
			if text, isText := child.(string); isText {
				pending.WriteString(text)
			} else {
				flush()
				children = append(children, child)
			}
		}
	}
	flush()
	return children
}

func (c converter) convert(node ast.Node, depth int) []any {
	if leaf := c.convertLeaf(node); leaf != nil {
		return []any{leaf}
	}
	element := Element{Children: c.convertChildren(node, depth)}
	surround := func(delimiter string) []any { return append(append([]any{delimiter}, element.Children...), delimiter) }
	switch n := node.(type) {
	case *ast.Paragraph, *ast.TextBlock:
		element.Tag = "p"
	case *ast.Heading:
		element.Tag = "h" + strconv.Itoa(min(n.Level+1, 5)) // h1 is the page's title
	case *ast.Blockquote:
		element.Tag = "blockquote"
	case *ast.List:
		if element.Tag = "ul"; n.IsOrdered() {
			element.Tag, element.Start = "ol", &n.Start
		}
	case *ast.ListItem:
		element.Tag = "li"
	case *ast.Emphasis:
		if c.isArithmetic(n) {
			return surround(strings.Repeat("*", n.Level))
		}
		element.Tag = []string{"em", "strong"}[n.Level-1]
	case *gfm.Strikethrough:
		if !bytes.HasPrefix(c.source[max(0, n.Pos()):], []byte("~~")) {
			return surround("~") // as in the ranges 1~2 and 3~4
		}
		element.Tag = "del"
	case *ast.Link:
		return appendURL(element.Children, unescape(n.Destination))
	case *ast.Image:
		return appendURL(element.Children, unescape(n.Destination))
	case *gfm.Table:
		head, body := Element{Tag: "thead", Children: element.Children[:1]}, Element{Tag: "tbody", Children: element.Children[1:]}
		element = Element{Tag: "div", Class: "wide", Children: []any{Element{Tag: "table", Children: []any{head, body}}}}
	case *gfm.TableHeader, *gfm.TableRow:
		element.Tag = "tr"
	case *gfm.TableCell:
		if element.Tag = "td"; n.Parent().Kind() == gfm.KindTableHeader {
			element.Tag = "th"
		}
		if n.Alignment == gfm.AlignRight {
			element.Class = "right"
		}
	}
	if element.Tag == "" || depth > maxDepth && !isTablePart(node) {
		return element.Children
	}
	return []any{element}
}

func isTablePart(node ast.Node) bool {
	return node.Kind() == gfm.KindTableHeader || node.Kind() == gfm.KindTableRow
}

// convertLeaf returns nil for a node whose children are Markdown.
func (c converter) convertLeaf(node ast.Node) any {
	switch n := node.(type) {
	case *ast.Text:
		if n.SoftLineBreak() || n.HardLineBreak() {
			return unescape(n.Value(c.source)) + "\n"
		}
		return unescape(n.Value(c.source))
	case *ast.CodeSpan:
		var code strings.Builder
		for child := n.FirstChild(); child != nil; child = child.NextSibling() {
			if part, ok := child.(*ast.Text); ok {
				code.Write(part.Value(c.source))
			}
		}
		return Element{Tag: "code", Children: []any{code.String()}}
	case *ast.CodeBlock, *ast.FencedCodeBlock:
		element := Element{Tag: "pre", Children: []any{strings.TrimSuffix(string(n.Lines().Value(c.source)), "\n")}}
		if fenced, ok := n.(*ast.FencedCodeBlock); ok {
			element.Language = string(fenced.Language(c.source))
		}
		return element
	case *ast.ThematicBreak:
		return Element{Tag: "hr"}
	}
	return nil
}

// isArithmetic reports whether the asterisks are between ASCII operands, as in 2*3*4 or 2**3 + 4**2, where dropping them would alter the text.
func (c converter) isArithmetic(n *ast.Emphasis) bool {
	before, hasBefore := n.PreviousSibling().(*ast.Text)
	after, hasAfter := n.NextSibling().(*ast.Text)
	if !hasBefore || !hasAfter || before.Segment.IsEmpty() || after.Segment.IsEmpty() || before.SoftLineBreak() || before.HardLineBreak() {
		return false
	}
	left, right := c.source[before.Segment.Stop-1], c.source[after.Segment.Start]
	return (util.IsAlphaNumeric(left) || left == ')') && (util.IsAlphaNumeric(right) || right == '(')
}

// unescape resolves backslash escapes and character references.
func unescape(source []byte) string {
	if !bytes.ContainsAny(source, `\&`) {
		return string(source)
	}
	var escaped bytes.Buffer
	writer := bufio.NewWriter(&escaped)
	htmlrenderer.DefaultWriter.Write(writer, source)
	_ = writer.Flush() // writing to a buffer cannot fail
	return html.UnescapeString(escaped.String())
}

func appendURL(label []any, url string) []any {
	address := Element{Tag: "span", Class: "address", Children: []any{url}}
	if len(label) == 0 || len(label) == 1 && label[0] == any(url) {
		return []any{address}
	}
	return append(label, " ", address)
}

var strongPattern = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`\*\*([^\s*](?:[^*\n]*[^\s*])?)\*\*`) })

// splitCJKStrong formats **注意：**这是. CommonMark does not, as it needs a space after such punctuation, and these scripts have none.
func splitCJKStrong(text string) (children []any) {
	isCJK := func(r rune) bool {
		return unicode.In(r, unicode.Han, unicode.Hiragana, unicode.Katakana, unicode.Hangul)
	}
	start := 0
	if strings.Contains(text, "**") {
		for _, match := range strongPattern().FindAllStringSubmatchIndex(text, -1) {
			if content := text[match[2]:match[3]]; strings.ContainsFunc(content, isCJK) {
				children, start = append(children, text[start:match[0]], Element{Tag: "strong", Children: []any{content}}), match[1]
			}
		}
	}
	if start < len(text) {
		children = append(children, text[start:])
	}
	return children
}
