package python

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/errand/errand"
	"github.com/errand/errand/errandtest"
	"github.com/errand/errand/tools/workspace"
)

func (f *fixture) listSnapshots() []string {
	paths, _ := filepath.Glob(filepath.Join(f.session.Dir(), "*", "python@", "*"))
	return paths
}

func (f *fixture) removeSnapshots() {
	f.restart()
	for _, path := range f.listSnapshots() {
		assertEqual(f.T, os.Remove(path), nil)
	}
}

// useBarePython switches to a virtual environment with no packages, and returns its site-packages.
func (f *fixture) useBarePython() string {
	python, err := f.code.findInterpreter(f.Context())
	assertEqual(f.T, err, nil)
	venv := f.TempDir()
	assertEqual(f.T, exec.Command(python.Executable, "-m", "venv", "--without-pip", venv).Run(), nil)
	f.code.Interpreter = venv + "/bin/python"
	sites, _ := filepath.Glob(venv + "/lib/python*/site-packages")
	return sites[0]
}

func TestVariablesSurviveRestartWithoutExecutingAgain(t *testing.T) {
	for _, unconfined := range []bool{false, true} {
		f := newFixture(t)
		f.code.Unconfined = unconfined
		before := f.run(`
import datetime, decimal, glob, os, random, shutil, tempfile, xml.dom.minidom
now, names, exists = datetime.datetime.now(), glob.glob("*"), os.path.exists("d")
os.makedirs("d/e"); os.mkdir("x"); shutil.rmtree("x"); os.chdir("d")
with open("log.txt", "a") as log: log.write("once")
token, weather = os.urandom(8).hex(), get_weather("Oslo")
first = second = [1]
decimal.getcontext().prec = 5
os.environ["STAGE"] = "test"
random.seed(1); expected = random.random(); random.seed(1)
report = lambda: print(now, names, exists, token, weather["degrees"])`)
		assertContains(t, before, "wrote d/log.txt")
		before = f.run("report()")
		f.restart()
		assertEqual(t, f.run("report()"), before)
		assertEqual(t, f.run(`first is second, random.random() == expected, str(decimal.Decimal(1) / 3), os.path.basename(os.getcwd()),`+
			` os.environ["STAGE"], xml.dom.minidom.parseString("<a/>").documentElement.tagName, log.closed`), "(True, True, '0.33333', 'd', 'test', 'a', True)")
		assertEqual(t, f.listCalls()+f.readFile("d/log.txt"), "weather:Osloonce")
		f.restart()
		assertEqual(t, len(f.listSnapshots()), 1)
	}
}

func TestLoggingSurvivesRestart(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.run(`import logging, logging.handlers, sys
logging.basicConfig(stream=sys.stdout, level=logging.INFO, format="%(name)s says %(message)s")
audit = logging.getLogger("audit")
audit.propagate = False
audit.addHandler(logging.FileHandler("audit.log", "w"))
audit.info("before")`)
	f.restart()
	assertContains(t, f.run(`logging.info("hello"); logging.debug("hidden"); audit.info("after"); print("end")`), "root says hello\nend")
	assertEqual(t, f.readFile("audit.log"), "before\nafter\n")

	f.run("audit.addHandler(logging.handlers.BufferingHandler(10))")
	f.restart()
	f.run("1")
	messages := f.agent.Model.(*errandtest.Model).Requests()[0].Messages
	assertContains(t, messages[len(messages)-1].Text, "except: the settings of logging.")
}

func TestDefinitionsSurviveRestart(t *testing.T) {
	for name, hasCloudpickle := range map[string]bool{"cloudpickle": true, "standard library": false} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t)
			if !hasCloudpickle {
				f.useBarePython()
			}
			f.run(`
import collections, enum, functools
from dataclasses import dataclass, field, asdict
rate = 2
def scale(n: int, by=1) -> int: return n * rate * by
def count_up():
    count = 0
    def increment():
        nonlocal count
        count += 1
        return count
    return increment
counter = count_up(); counter()
class Color(enum.Enum):
    RED = 1
@dataclass
class Item:
    name: str
    color: Color = Color.RED
    tags: list = field(default_factory=list)
    @property
    def label(self): return self.name * rate
class Box(Item):
    made = 0
    def __init__(self): super().__init__("box"); Box.made += 1
Point = collections.namedtuple("Point", "x y")
items, point, triple, ask = [Item("a"), Box()], Point(1, 2), functools.partial(scale, by=3), get_weather`)
			for range 2 {
				f.restart()
				f.run("rate += 1")
			}
			assertEqual(t, f.run(`scale(1), triple(1), counter(), items[0].label, isinstance(items[1], Item), Box.made, items[0].color is Color.RED,`+
				` asdict(items[0])["tags"], point._replace(x=5), ask("Oslo")["city"]`), "(4, 12, 2, 'aaaa', True, 1, True, [], Point(x=5, y=2), 'Oslo')")
		})
	}
}

func TestArraysAndTablesSurviveRestart(t *testing.T) {
	t.Parallel()
	f := newFixture(t, "numpy", "pandas")
	f.run(`import numpy as np, pandas as pd
df = pd.DataFrame({"a": [1.5, None], "b": ["x", "y"]})
grid = np.arange(6).reshape(2, 3); row = grid[1]
np.random.seed(3); expected = np.random.rand(); np.random.seed(3)
first = np.random.default_rng().random()
pd.set_option("display.precision", 2)`)
	f.restart()
	assertEqual(t, f.run(`row[0] = 9
print(df.a.sum(), grid[1, 0], np.random.rand() == expected, np.random.default_rng().random() != first, pd.get_option("display.precision"))`), "1.5 9 True True 2")
}

func TestUnserializableVariablesAreNamedInNextRequest(t *testing.T) {
	f := newFixture(t)
	f.writeFile("in.txt", "text")
	f.writeFile("shapes.py", "class Square: pass")
	f.run("import sqlite3, shapes\nbefore = 1\nnumbers = (n for n in range(3))\ndb = sqlite3.connect(':memory:')\nsource = open('in.txt')\nsquare = shapes.Square()\nafter = 2")
	f.restart()
	assertEqual(t, os.Remove(filepath.Join(f.dir, "shapes.py")), nil)
	output := f.run("print(before, after)")
	assertContains(t, output, "square (", "\n1 2")
	messages := f.agent.Model.(*errandtest.Model).Requests()[0].Messages
	assertContains(t, messages[len(messages)-1].Text, "db (Connection), numbers (generator), source (TextIOWrapper)")
	assertEqual(t, f.run("before + after"), "3")
}

func TestSnapshotCountsTowardSessionLimit(t *testing.T) {
	f := newFixture(t)
	f.code.Workspace = &workspace.Workspace{Dir: f.dir, MaxSaved: 1 << 20}
	f.run("small, large = 1, bytes(2 << 20)")
	f.restart()
	assertEqual(t, f.run("small, 'large' in globals()"), "(1, False)")
	assertContains(t, f.agent.Model.(*errandtest.Model).Requests()[0].Messages[4].Text, "large (too large)")
	assertEqual(t, f.session.Delete(t.Context()), nil)
	assertEqual(t, len(f.listSnapshots()), 0)
}

func TestUnconfinedGuestIgnoresSandboxedSnapshot(t *testing.T) {
	f := newFixture(t)
	f.run("kept = get_weather('Oslo')")
	f.code.Unconfined = true
	assertContains(t, f.run("print('kept' in globals())"), "These variables are gone: kept.", "\nFalse")
	assertEqual(t, f.listCalls(), "weather:Oslo")
}

func TestBlocksWithoutSnapshotAreReplayedOnce(t *testing.T) {
	f := newFixture(t)
	f.writeFile("in.txt", "one")
	f.run("import random, time\nluck, text = random.random(), open('in.txt').read()\nweather = get_weather(city)\nprint(luck)", errand.Vars{"city": "Oslo"})
	f.run("with open('in.txt', 'a') as file: file.write(' two')\nboth = open('in.txt').read()")
	expected := f.run("print(luck, text, both, weather['city'])")
	f.removeSnapshots()
	assertEqual(t, f.run("print(luck, text, both, weather['city'])"), expected)
	assertEqual(t, f.listCalls()+f.readFile("in.txt"), "weather:Osloone two")

	f.run("stamp = time.time_ns(); weather['city'] = 'Lima'; print(stamp)")
	f.run("later = 1")
	f.removeSnapshots()
	assertContains(t, f.run("print(text, 'weather' in globals())"), "These variables are gone: stamp, weather, later.", "\none False")
	f.restart()
	assertEqual(t, f.run("text"), "one")
}

func TestDamagedSnapshotFallsBackToReplay(t *testing.T) {
	f := newFixture(t)
	f.run("kept = 7")
	f.restart()
	file, err := os.OpenFile(f.listSnapshots()[0], os.O_WRONLY, 0)
	assertEqual(t, err, nil)
	_, err = file.WriteString("damaged")
	assertEqual(t, errors.Join(err, file.Close()), nil)
	assertEqual(t, f.run("kept"), "7")
}

func TestCancellationKeepsVariables(t *testing.T) {
	f := newFixture(t)
	ctx, cancel := context.WithCancel(t.Context())
	f.agent.Tools = []errand.Tool{{Name: "cancel", Run: func(ctx context.Context, _ json.RawMessage) (any, error) {
		cancel()
		return nil, ctx.Err()
	}}}
	f.agent.Model = errandtest.Script(errandtest.Code("kept = 7\ncancel()\nkept = 8"))
	_, err := f.agent.In(f.session).Run(ctx, "task")
	assertEqual(t, errors.Is(err, context.Canceled), true)
	f.restart()
	assertEqual(t, f.run("kept"), "7")
}

func TestCancellingPausedBlockKeepsVariables(t *testing.T) {
	f := newFixture(t)
	f.pause("kept = 7\nsend_mail('x')\nkept = 8")
	assertEqual(t, f.session.Cancel(t.Context()), nil)
	assertEqual(t, f.run("kept")+f.listCalls(), "7")
}

func TestOpenFilesAreClosedWhenTaskEnds(t *testing.T) {
	f := newFixture(t)
	assertEqual(t, f.run(`import gzip, tarfile, zipfile
archive = zipfile.ZipFile("a.zip", "w"); archive.writestr("a.txt", "zipped")
packed = gzip.open("b.gz", "wt"); packed.write("packed")
tar = tarfile.open("c.tgz", "w:gz"); tar.addfile(tarfile.TarInfo("empty"))
final_answer("saved")`), "saved")
	assertEqual(t, f.run(`zipfile.ZipFile("a.zip").read("a.txt"), gzip.open("b.gz").read(), tarfile.open("c.tgz").getnames()`), "(b'zipped', b'packed', ['empty'])")
	messages := f.agent.Model.(*errandtest.Model).Requests()[0].Messages
	assertContains(t, messages[len(messages)-1].Text, "were closed: a.zip, b.gz, c.tgz")
}

func TestFailedFlushOverridesFinalAnswer(t *testing.T) {
	f := newFixture(t)
	// The limit on a file's size fails a write as a full disk does.
	output := f.run(`import resource
resource.setrlimit(resource.RLIMIT_FSIZE, (4, 4))
report = open("report.txt", "w"); report.write("more than four bytes")
final_answer("saved")`)
	assertContains(t, output, "OSError", "report.txt")
	assertEqual(t, strings.HasPrefix(output, "saved"), false)
}
