package python

import (
	"testing"
)

func TestFigureAsAnswer(t *testing.T) {
	t.Parallel()
	f := newFixture(t, "matplotlib", "PIL")
	f.code.Timeout = importTimeout
	answer := f.run(`
from matplotlib.figure import Figure
from PIL import Image
final_answer({"figure": Figure((1, 1)), "others": [Figure((2, 1)).subplots(), Image.new("RGB", (3, 3)), 4]})`)
	assertEqual(t, answer, `{"figure":"chart1.png","others":["chart2.png","chart3.png",4]}`)
	assertEqual(t, f.run("print([Image.open(f'chart{n}.png').width for n in (1, 2, 3)])"), "[100, 200, 3]")
}
