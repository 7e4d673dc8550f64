package python

import (
	"bytes"
	"image/png"
	"slices"
	"testing"

	"github.com/errand/errand"
)

// listImageWidths returns the widths in pixels of the images in the session's last output.
func (f *fixture) listImageWidths() (widths []int) {
	var output *errand.Output
	for _, event := range f.session.Events(0) {
		if event.Output != nil {
			output = event.Output
		}
	}
	for _, image := range output.Images {
		config, err := png.DecodeConfig(bytes.NewReader(image.Data))
		assertEqual(f.T, err, nil)
		widths = append(widths, config.Width)
	}
	return widths
}

func TestChartImages(t *testing.T) {
	t.Parallel()
	f := newFixture(t, "matplotlib")
	f.code.Timeout = importTimeout
	for _, c := range []struct {
		code     string
		expected []int
	}{
		{"from matplotlib.figure import Figure\nFigure((1, 1)).savefig('a.svg')\nFigure((2, 1)).savefig('a.svg')", []int{200}},
		{"import matplotlib.pyplot as plt\nplt.figure(figsize=(40, 1)); plt.savefig('b.pdf'); plt.savefig('b.png', dpi=5)\nplt.figure(figsize=(3, 1)); plt.show()", []int{1600, 200, 300}},
		{"print('no chart')", nil},
		{"read_file('b.png')", []int{200}},
	} {
		if output, widths := f.run(c.code), f.listImageWidths(); !slices.Equal(widths, c.expected) {
			t.Errorf("%s\ngave images of the widths %v, expected %v, with %q", c.code, widths, c.expected, output)
		}
	}
	assertContains(t, f.run("for n in range(10): Figure((1, 1)).savefig(f'{n}.png')"), "Images not shown: 2.")
	assertEqual(t, len(f.listImageWidths()), 8)
}

func TestSearchWarningFollowsOutput(t *testing.T) {
	f := newFixture(t)
	f.writeFile("gbk.txt", "\xce\xe4\xba\xba")
	assertContains(t, f.run("print(search_files('武汉'))"), "[]\nsearch_files: [Not fully searched", "gbk.txt")
	assertEqual(t, f.run("print(search_files('武汉', encoding='gbk'))"), "['gbk.txt:1: 武汉']")
}
