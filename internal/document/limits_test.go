package document

import (
	"errors"
	"strings"
	"testing"
)

func TestLimits(t *testing.T) {
	buildText := func(text string) []byte { return buildWord("<p><r><t>"+text+"</t></r></p>", nil) }
	longString := map[string]string{"sharedStrings": "<sst><si><t>" + strings.Repeat("x", 1<<20-100) + "</t></si></sst>"}
	for name, c := range map[string]struct {
		build        func(size int) []byte
		below, above int
	}{
		"nesting": {func(depth int) []byte {
			return buildWord(strings.Repeat("<a>", depth-2)+strings.Repeat("</a>", depth-2), nil)
		}, maxDepth, maxDepth + 1},
		"text token": {func(size int) []byte { return buildText(strings.Repeat("x", size)) }, maxTokenBytes, maxTokenBytes + 1<<13},
		"CDATA token": {func(size int) []byte {
			return buildText("<![CDATA[" + strings.Repeat("<", size) + "]]>")
		}, 100, maxTokenBytes + 1<<13},
		"text": {func(rowCount int) []byte {
			return buildWorkbook("", strings.Repeat(`<row><c t="s"><v>0</v></c></row>`, rowCount), longString)
		}, 16, 10_000},
		"headings": {func(sheetCount int) []byte {
			return buildPackage("<workbook><sheets>"+strings.Repeat(`<sheet name="`+strings.Repeat("x", 1<<20)+`"/>`, sheetCount)+"</sheets></workbook>", nil)
		}, 1, 17},
	} {
		if _, err := Convert(t.Context(), c.build(c.below)); err != nil {
			t.Errorf("%s of %d: %v", name, c.below, err)
		}
		if _, err := Convert(t.Context(), c.build(c.above)); !errors.Is(err, ErrLimit) || !strings.HasSuffix(err.Error(), limitRemediation) {
			t.Errorf("%s of %d: got %v, expected ErrLimit with a remediation", name, c.above, err)
		}
	}
}
