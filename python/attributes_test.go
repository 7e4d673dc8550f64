package python

import (
	"strings"
	"testing"

	"github.com/errand/errand/errandtest"
)

const configModule = `import threading, types
RATE, OBSOLETE, LIMITS, lock, connection = 1, 1, {"a": 1}, threading.Lock(), None
settings = types.SimpleNamespace(level=1)
class Defaults: size = 1
class Lazy:
    def __reduce__(self): print("evaluated")
    __class__ = property(__reduce__)
lazy = Lazy()
def set_rate(rate):
    global RATE
    RATE = rate
def get_limits(limits=LIMITS): return limits
`

// runAfterRestart returns the output of code in a new interpreter, and the task that the model got before it.
func (f *fixture) runAfterRestart(code string) (output, task string) {
	f.restart()
	output = f.run(code)
	messages := f.agent.Model.(*errandtest.Model).Requests()[0].Messages
	return output, messages[len(messages)-1].Text
}

func TestModuleAttributesSurviveRestart(t *testing.T) {
	for name, hasCloudpickle := range map[string]bool{"cloudpickle": true, "standard library": false} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t)
			if !hasCloudpickle {
				f.useBarePython()
			}
			f.writeFile("config.py", configModule)
			assertEqual(t, f.run("import config\nprint('imported')"), "imported")
			f.run(`
import io, json, mimetypes, os, shlex, string, sys, tempfile
from config import LIMITS, settings
config.set_rate(5); config.Defaults.size = 2; del config.OBSOLETE
LIMITS.update(b=2); settings.level = 2
for name in ["EXTRA"]: setattr(config, name, 3); os.environ[name] = "x"
json.JSONEncoder.default = lambda self, value: sorted(value)
original = shlex.quote
shlex.quote = lambda text: [original(text)]
setattr(string, "digits", "01"); mimetypes.suffix_map[".x"] = ".y"
def patch_later(): string.hexdigits = "ab"
stdout, sys.stdout = sys.stdout, io.StringIO(); sys.stdout = stdout; del stdout
with tempfile.NamedTemporaryFile(): pass`)
			for _, code := range []string{"patch_later(); LIMITS['c'] = 3", "settings.level += 1"} {
				if output, task := f.runAfterRestart(code); strings.Contains(output+task, "restarted") {
					t.Errorf("a loss is reported: %s\n%s", task, output)
				}
			}
			output, _ := f.runAfterRestart(`print(config.RATE, config.Defaults.size, hasattr(config, "OBSOLETE"), config.get_limits(), config.settings.level,
	config.EXTRA, json.dumps({2, 1}), shlex.quote("1"), string.digits, string.hexdigits, mimetypes.suffix_map[".x"])`)
			assertEqual(t, output, "5 2 False {'a': 1, 'b': 2, 'c': 3} 3 3 [1, 2] ['1'] 01 ab .y")
		})
	}
}

func TestLibraryOptionsSurviveRestart(t *testing.T) {
	t.Parallel()
	f := newFixture(t, "pandas")
	f.run("import pandas as pd\npd.options.display.html.border = 3\npd.set_option('compute.use_numexpr', False)")
	output, task := f.runAfterRestart("pd.options.display.html.border, pd.options.compute.use_numexpr")
	assertEqual(t, output, "(3, False)")
	assertEqual(t, strings.Contains(task, "restarted"), false)
}

func TestLostModuleStateIsNamedOnce(t *testing.T) {
	f := newFixture(t)
	f.writeFile("config.py", configModule)
	f.run(`
import config, functools, json, os, string, tempfile
config.connection = (n for n in "ab")
json.loads = functools.cache(json.loads)
for name in ["digits"]: setattr(string, name, "01")
with open(os.path.join(tempfile.gettempdir(), "部分.csv"), "w"): pass`)
	_, task := f.runAfterRestart("1")
	assertContains(t, task, "except: config.connection (generator), json.loads (the changes to it), string[...] (the changes to it), "+
		"the files in the temporary directory (部分.csv).")
	_, task = f.runAfterRestart("1")
	assertEqual(t, strings.Contains(task, "restarted"), false)
}

func TestEditedModuleKeepsItsOwnAttributes(t *testing.T) {
	f := newFixture(t)
	f.writeFile("config.py", "RATE = 1")
	f.run("import config\nconfig.RATE = 5")
	f.restart()
	f.writeFile("config.py", "RATE = 20")
	assertContains(t, f.run("print(config.RATE)"), "config.RATE (its module has changed)", "\n20")
}

func TestBlockMayReplaceJSONFunctions(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	assertEqual(t, f.run("import json\njson.loads = json.dumps = None\nget_weather('Oslo')['degrees']"), "22")
}
