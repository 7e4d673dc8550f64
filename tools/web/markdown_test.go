package web

import (
	"context"
	"errors"
	"net/url"
	"strings"
	"testing"
)

var testPageURL = &url.URL{Scheme: "https", Host: "a.test"}

func rejectSheet(context.Context, string) (response, error) {
	return response{}, errors.New("no network")
}

func assertMarkdown(t *testing.T, cases [][2]string) {
	t.Helper()
	for _, c := range cases {
		if got, err := convertHTML(t.Context(), c[0], testPageURL, rejectSheet); got != c[1] || err != nil {
			t.Errorf("%s\ngot %q, %v\nexpected %q", c[0], got, err, c[1])
		}
	}
}

var scriptCases = [][2]string{
	{`84<sup><a href="#fn2">2</a></sup> TWh`, "84[^2] TWh"},
	{`84<a href="#fn2"><sup>2</sup></a> TWh`, "84[^2] TWh"},
	{`84<sup class=reference><a href="/wiki/X#cite"><span>[</span>2<span>]</span></a></sup>`, "84[^2]"},
	{`84<a class=footnote-ref href="#fn2">2</a> TWh`, "84[^2] TWh"},
	{`84<sup><a href="https://b.test/">2</a></sup>`, "84^[2](https://b.test/)"},
	{`84<span style="vertical-align: super">2</span>`, "84^2"},
	{`<style>.cents{vertical-align:super}</style>$19<span class=cents>99</span>`, "$19^99"},
	{`2<sup>n+1</sup>, 10<sup>-3</sup>, 2<sup>3</sup>4`, "2^(n+1), 10^-3, 2^(3)4"},
	{`CO<sub>2</sub> and 101<sub>2</sub>`, "CO2 and 101_2"},
	{`<span style="display:none">0007</span>42<div style="display:none">Second tab</div>`, "42\n\nSecond tab"},
	{`log<sub>2</sub>8, <span>2<sup>3</sup></span><!-- --><span>4</span>`, "log_(2)8, 2^(3)4"},
	{`101<span style="vertical-align:sub">2</span>`, "101_2"},
	{`$19<span class=align-top>99</span> 84<span style="position:relative;top:-.5em">2</span> 7<span style="vertical-align:.4em">3</span>`, "$19^99 84^2 7^3"},
	{`<span class=align-top>12</span> and 1<span style="vertical-align:0">2</span>`, "12 and 12"},
	{`<math><mn>3</mn><mfrac><mn>1</mn><mn>2</mn></mfrac><mo>+</mo><msup><mn>2</mn><mrow><mi>n</mi><mo>+</mo><mn>1</mn></mrow></msup></math>`, "3 1/2 + 2^(n+1)"},
	{`<span class=katex-mathml><math><semantics><msup><mn>10</mn><mn>6</mn></msup><annotation>10^6</annotation></semantics></math></span>` +
		`<span class=katex-html><span>10</span><span>6</span></span> t`, "10^6 t"},
	{`See <a href="#s2">2</a>`, "See 2"},
}

func TestSuperscriptsAndFootnotes(t *testing.T) { assertMarkdown(t, scriptCases) }

var strikeCases = [][2]string{
	{`<span style="color:red; TEXT-DECORATION: line-through">$90</span> $75`, "~~$90~~ $75"},
	{`<p style="text-decoration-line:line-through">$<b>90</b></p>$75`, "~~$**90**~~\n\n$75"},
	{`<span class="text-sm line-through">$90</span> <s class=line-through>$80</s>`, "~~$90~~ ~~$80~~"},
	{`<style>/* { */ @layer a { .was, .box > b {text-decoration: line-through} } .was.now {text-decoration: none}</style>` +
		`<span class=was>$90</span> <span class="was now">$75</span> <span class=was style="text-decoration:none">$70</span>`, "~~$90~~ $75 $70"},
	{`<style>@media print {span {text-decoration: line-through}} span:hover {text-decoration: line-through}</style><span>$75</span>`, "$75"},
	{`<style>a:not(.x, b, .y), :is(.was, .old):not(.now) {text-decoration: line-through}</style><b>$75</b> <i class=old>$90</i>`, "**$75** *~~$90~~*"},
	{`<style>a::after {content: "{/*"; background: url(a{b)} @media screen {.was {text-decoration: line-through}}</style><p class=was>$90`, "~~$90~~"},
	{`<style>a {</style><style>.was {text-decoration: line-through !important} #a {text-decoration: none}</style><p id=a class=was style="text-decoration:none">$90`, "~~$90~~"},
	{`<table><tr><th>A<th>B<tr style="text-decoration:line-through"><td>1<td>2</table>`, "| A | B |\n|---|---|\n| ~~1~~ | ~~2~~ |"},
}

func TestStruckText(t *testing.T) { assertMarkdown(t, strikeCases) }

var streamingCases = [][2]string{
	{`<main><!--$?--><template id="B:0"></template><!--$--><p>Loading…</p><!--/$-->Wait<!--/$--><p>End</p></main>` +
		`<div hidden id="S:0"><p>Price: <template id="P:1"></template></p></div><div hidden id="S:1">$75</div>` +
		`<script>$RS("S:1","P:1")</script><script>$RC=function(b,c){};$RC("B:0","S:0")</script>`, "Price: $75\n\nEnd"},
	{`<table><tbody><tr><td>A</td></tr><!--$?--><template id="B:0"></template><tr><td>Loading…</td></tr><!--/$--></tbody></table>` +
		`<table hidden><tbody id="S:0"><tr><td>1</td></tr></tbody></table><script>$RR("B:0","S:0",[])</script>`, "| A |\n|---|\n| 1 |"},
	{`<div><!--$?--><template id="B:0"></template>Loading…<!--/$--></div><div hidden id="S:0">Done</div>` +
		`<template data-rci="" data-bid="B:0" data-sid="S:0"></template>`, "Done"},
	{`<p>Page</p><div hidden id="S:0"><template id="B:0"></template></div><script>$RC("B:0","S:0");$RC("B:9","S:0")</script>`, "Page"},
	{`<x-price><template shadowrootmode="open">$75</template></x-price>`, "$75"},
}

func TestStreamedContent(t *testing.T) { assertMarkdown(t, streamingCases) }

func TestPublicationDates(t *testing.T) {
	assertMarkdown(t, [][2]string{
		{`<title>T</title><meta property="article:published_time" content="2025-07-16T23:00:00-08:00"><meta property="article:modified_time" content="2026-01-02">x`,
			"# T\n\nPublished: 2025-07-16. Updated: 2026-01-02\n\nx"},
		{`<script type="application/ld+json">{"@graph":[{"review":{"datePublished":"2020-01-01"}},{"datePublished":"2025-07-16"}]}</script>x`, "Published: 2025-07-16\n\nx"},
		{`<meta name="PubDate" content="2025-07-16 09:30">x`, "Published: 2025-07-16\n\nx"},
		{`<div><time itemprop=datePublished datetime="2025-07-16">July 2025</time></div><main>x</main>`, "Published: 2025-07-16\n\nx"},
		{`<p><time itemprop=datePublished datetime="2025-07-16">Today</time><p><time itemprop=datePublished datetime="2024-01-01">1 Jan 2024</time>`,
			"Today (2025-07-16)\n\n1 Jan 2024"},
	})
	article := `<div class=post><p class=byline>Staff, 16 July 2025</p>` + strings.Repeat("<p>Data centres drew more power this year than the last, by most accounts.</p>", 12)
	if got, err := convertHTML(t.Context(), article, testPageURL, rejectSheet); strings.Count(got, "16 July 2025") != 1 {
		t.Errorf("got %q, %v", got, err)
	}
}

func FuzzConvertHTML(f *testing.F) {
	for _, cases := range [][][2]string{scriptCases, strikeCases, streamingCases} {
		for _, c := range cases {
			f.Add(c[0])
		}
	}
	f.Fuzz(func(t *testing.T, source string) {
		if text, err := convertHTML(t.Context(), source, testPageURL, rejectSheet); (text == "") == (err == nil) {
			t.Fatalf("got %q, %v", text, err)
		}
	})
}
