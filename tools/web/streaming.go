package web

import (
	"regexp"
	"strings"
	"sync"

	"github.com/PuerkitoBio/goquery"
	"golang.org/x/net/html"
)

const (
	maxStreamedSegments = 10_000
	maxSegmentDepth     = 512
)

// reactInstruction matches the calls with which React's server renderer moves a segment: $RC and $RR
// take the IDs of a Suspense boundary and a segment, and $RS those of a segment and a placeholder.
var reactInstruction = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`\$R([CRS])\(["']([^"']+)["'],\s*["']([^"']+)["']`)
})

// placeStreamedContent applies the instructions of a page that React streamed. Such a page has
// fallbacks, such as "Loading…", where its content belongs, and the content in hidden elements at its end.
func placeStreamedContent(doc *goquery.Document) {
	byID := map[string]*html.Node{}
	for _, element := range doc.Find("[id]").EachIter() {
		byID[element.AttrOr("id", "")] = element.Nodes[0]
	}
	remaining := maxStreamedSegments
	moveSegment := func(segmentID, targetID string, isBoundary bool) {
		segment, target := byID[segmentID], byID[targetID]
		if remaining--; remaining < 0 || segment == nil || target == nil || segment.Parent == nil || target.Parent == nil || !isOutside(target, segment) {
			return
		}
		segment.Parent.RemoveChild(segment)
		if isBoundary {
			removeFallback(target)
		}
		moveChildren(segment, target.Parent, target)
		target.Parent.RemoveChild(target)
	}
	for _, element := range doc.Find("script, template[data-sid]").EachIter() {
		if segmentID, ok := element.Attr("data-sid"); ok { // the form for a page that allows no inline script
			boundaryID, isBoundary := element.Attr("data-bid")
			moveSegment(segmentID, element.AttrOr("data-pid", boundaryID), isBoundary)
		} else if source := element.Text(); strings.Contains(source, "$R") {
			for _, call := range reactInstruction().FindAllStringSubmatch(source, maxStreamedSegments) {
				if call[1] == "S" {
					moveSegment(call[2], call[3], false)
				} else {
					moveSegment(call[3], call[2], true)
				}
			}
		}
	}
}

// isOutside reports whether n is neither in the subtree of root nor deeper than maxSegmentDepth.
func isOutside(n, root *html.Node) bool {
	for depth := 0; n != nil; n, depth = n.Parent, depth+1 {
		if n == root || depth > maxSegmentDepth {
			return false
		}
	}
	return true
}

// removeFallback removes the siblings after start, up to the comment that closes its Suspense boundary.
func removeFallback(start *html.Node) {
	for depth := 0; start.NextSibling != nil; start.Parent.RemoveChild(start.NextSibling) {
		switch next := start.NextSibling; {
		case next.Type != html.CommentNode:
		case next.Data == "/$" && depth == 0:
			return
		case next.Data == "/$":
			depth--
		case strings.HasPrefix(next.Data, "$"):
			depth++
		}
	}
}

// moveChildren inserts the children of source in parent, before the node next, or at the end if next is nil.
func moveChildren(source, parent, next *html.Node) {
	for source.FirstChild != nil {
		child := source.FirstChild
		source.RemoveChild(child)
		parent.InsertBefore(child, next)
	}
}
