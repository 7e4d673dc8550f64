package markdowntree

import (
	"fmt"
	"strings"
	"testing"
)

// formatTree writes an element as tag(children).
func formatTree(children []any) string {
	var out strings.Builder
	for _, child := range children {
		element, isElement := child.(Element)
		if !isElement {
			out.WriteString(child.(string))
			continue
		}
		out.WriteString(strings.TrimSuffix(element.Tag+"."+element.Class+element.Language, "."))
		if element.Start != nil {
			fmt.Fprint(&out, *element.Start)
		}
		out.WriteString("(" + formatTree(element.Children) + ")")
	}
	return out.String()
}

var trees = map[string]string{
	"Q1**增长** _it_":                          "p(Q1strong(增长) em(it))",
	"**注意：**这是":                              "p(strong(注意：)这是)",
	"1. a\r\n1. b\r\n1. c":                   "ol1(li(p(a))li(p(b))li(p(c)))",
	"2*3*4, 2**3 + 4**2, a_b_c":              "p(2*3*4, 2**3 + 4**2, a_b_c)",
	"1~2 or 3~4, ~~old~~":                    "p(1~2 or 3~4, del(old))",
	`\*a\* &amp; \&amp; C:\dir` + " `\\*`":   `p(*a* & &amp; C:\dir code(\*))`,
	"<div>\n**a** <b>\n</div>":               "p(<div>\nstrong(a) <b>\n</div>)",
	"![a](http://h/p) [*b*](javascript:c)":   "p(a span.address(http://h/p) em(b) span.address(javascript:c))",
	strings.Repeat("a* _b_\n", 9000):         "p(" + strings.Repeat("a* _b_\n", 9000) + ")",
	"[1]: http://h":                          "p([1]: http://h)",
	"a|b\n-|-:\n`\\|`|2":                     "div.wide(table(thead(tr(th(a)th.right(b)))tbody(tr(td(code(|))td.right(2)))))",
	"# A\n> b\n\n---\n```go\nopen":           "h2(A)blockquote(p(b))hr()pre.go(open)",
	strings.Repeat("> ", 50000) + "**a**":    "p(" + strings.Repeat("> ", 50000) + "**a**)",
	strings.Repeat("> ", maxDepth+9) + "end": strings.Repeat("blockquote(", maxDepth) + "end" + strings.Repeat(")", maxDepth),
}

func TestParse(t *testing.T) {
	for markdown, expected := range trees {
		if actual := formatTree(Parse(markdown)); actual != expected {
			t.Errorf("%.100q\ngot      %.300q\nexpected %.300q", markdown, actual, expected)
		}
	}
}

func FuzzParse(f *testing.F) {
	for markdown := range trees {
		f.Add(markdown[:min(len(markdown), 200)])
	}
	const inertTags = " p h2 h3 h4 h5 blockquote ul ol li em strong del span div table thead tbody tr th td code pre hr "
	var assertInert func(t *testing.T, children []any)
	assertInert = func(t *testing.T, children []any) {
		for _, child := range children {
			if element, ok := child.(Element); ok {
				if !strings.Contains(inertTags, " "+element.Tag+" ") {
					t.Fatalf("unexpected tag %q", element.Tag)
				}
				assertInert(t, element.Children)
			}
		}
	}
	f.Fuzz(func(t *testing.T, markdown string) { assertInert(t, Parse(markdown)) })
}

func TestTextSizeLimit(t *testing.T) {
	for size, expectedTag := range map[int]string{256 << 10: "h2", 256<<10 + 1: "p"} {
		if tag := Parse("# " + strings.Repeat("a", size-2))[0].(Element).Tag; tag != expectedTag {
			t.Errorf("%d bytes: got %s, expected %s", size, tag, expectedTag)
		}
	}
}
