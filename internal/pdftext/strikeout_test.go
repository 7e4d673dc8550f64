package pdftext

import (
	"strings"
	"testing"
)

func TestStruckOutText(t *testing.T) {
	// In Helvetica at 12 points, "Pay " ends at x=74, and each digit is 6.67 wide. The baseline is at y=700.
	const line = "(Pay 3045 now)Tj ET "
	cases := [][2]string{
		{line + "74 703 13.3 .6 re f BT", "Pay ~~30~~45 now"},
		{line + ".6 w 50 703.2 m 126 703.2 l S BT", "~~Pay 3045 now~~"},
		{line + "50 703 24 .6 re f 74 703 13.3 .6 re f BT", "~~Pay 30~~45 now"},
		{"(one.)Tj 0 -14 Td (two)Tj ET 50 703 23.4 .6 re f 50 689 18.7 .6 re f BT", "~~one.~~\n~~two~~"},
		{"(84)Tj /F 8 Tf 4 Ts (2)Tj ET 50 703 17.8 .6 re f BT", "~~84<sup>2</sup>~~"},
		{line + "50 698.5 76 .6 re f BT", "Pay 3045 now"}, // an underline
		{line + "50 709 76 .6 re f BT", "Pay 3045 now"},   // a cell's border
		{line + "0 703 180 .6 re f BT", "Pay 3045 now"},   // a grid line
		{line + "50 697 76 12 re f BT", "Pay 3045 now"},   // a highlight
	}
	var contents []string
	for _, c := range cases {
		contents = append(contents, c[0])
	}
	text, _, err := Extract(t.Context(), buildPDF(helvetica, nil, contents...))
	pages := strings.Split(text, "\n\n")
	if err != nil || len(pages) != len(cases) {
		t.Fatalf("got %q, %v", text, err)
	}
	for i, c := range cases {
		if pages[i] != c[1] {
			t.Errorf("%s: got %q, expected %q", c[0], pages[i], c[1])
		}
	}
}

func TestStrikeOutAnnotation(t *testing.T) {
	const annotation = "<</Type/Annot/Subtype/StrikeOut/Rect[74 697 87.3 711]/QuadPoints[74 711 87.3 711 74 697 87.3 697]>>"
	pdf := strings.Replace(string(buildPDF(helvetica, []string{annotation}, "(Pay 3045 now)Tj")), "/Type/Page/", "/Annots[4 0 R]/Type/Page/", 1)
	if text, _, err := Extract(t.Context(), []byte(pdf)); text != "Pay ~~30~~45 now" || err != nil {
		t.Errorf("got %q, %v", text, err)
	}
}
