package web

import (
	"strings"
	"testing"
)

func FuzzParseStyleRules(f *testing.F) {
	f.Add(`/* a */ .a, #b { display: none !important } @media print { p { display: "}" } }`)
	f.Add(`@import url("a;b.css") layer(x) screen; @import 'c\\`)
	f.Fuzz(func(t *testing.T, css string) {
		if references := parseImports(css); len(references) > 0 && !strings.Contains(css, "@") {
			t.Errorf("%q imports %q", css, references)
		}
		if rules := parseStyleRules([]string{removeComments(css)}, "display"); len(rules) > 0 && !strings.Contains(css, "{") {
			t.Errorf("%q gives %+v", css, rules)
		}
	})
}

func FuzzParseURL(f *testing.F) {
	f.Add(" <a.test:8080/武?q=汉 a%20> ")
	f.Fuzz(func(t *testing.T, text string) {
		if u, err := parseURL(text); err == nil && (!strings.HasPrefix(u.Scheme, "http") || strings.Contains(u.RawQuery, " ")) {
			t.Errorf("%q gives %q", text, u)
		}
	})
}
