package python

import (
	"context"
	"errors"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/errand/errand"
	"github.com/errand/errand/errandtest"
	"github.com/errand/errand/internal/pyruntime"
	"github.com/errand/errand/model"
)

func runInBothModes(t *testing.T, test func(t *testing.T, f *fixture)) {
	for _, mode := range []errand.SmallModelMode{errand.SmallModelOff, errand.SmallModelOn} {
		t.Run(string(mode), func(t *testing.T) {
			t.Parallel()
			f := newFixture(t)
			f.agent.SmallModel = mode
			test(t, f)
		})
	}
}

func TestValidCodeKeepsItsMeaning(t *testing.T) {
	runInBothModes(t, func(t *testing.T, f *fixture) {
		type input struct {
			Data map[string][]int `json:"data"`
		}
		f.agent.Tools = append(f.agent.Tools, errand.Func("save", "", func(_ context.Context, in input) (input, error) { return in, nil }))
		f.writeFile("a.txt", "kept")
		assertEqual(t, f.run(`save({"data": [1]})`), "{'data': {'data': [1]}}")
		assertEqual(t, f.run("final_answer = 0\nprint(final_answer + 1)\ndel final_answer"), "1")
		assertEqual(t, f.run("try:\n    import no_such_package\nexcept ImportError:\n    print('absent')"), "absent")
		assertEqual(t, f.run("try:\n    sqrt\nexcept NameError:\n    print('undefined')"), "undefined")
		output := f.run("def delete_file(path): print('would delete', path)\ndelete_file('a.txt')")
		assertEqual(t, output == "would delete a.txt", f.agent.SmallModel == errand.SmallModelOff)
		assertEqual(t, f.readFile("a.txt"), "kept")

		const answer = "Task: move the table\nResult: 3 rows failed"
		next := errandtest.Code("print(next(it))")
		script := errandtest.Script(errandtest.Code("it = iter('ab')"), next, next, errandtest.Say(answer))
		f.agent.Model = script
		result, err := f.agent.In(f.session).Run(t.Context(), "task")
		assertEqual(t, err, nil)
		assertEqual(t, result.Answer, answer)
		messages := script.Requests()[3].Messages
		assertEqual(t, extractOutput(messages[len(messages)-1].Text), "b")
	})
}

func TestFailedBlocksStayInHistory(t *testing.T) {
	f := newFixture(t)
	script := errandtest.Script(errandtest.Code("1 / 0"), errandtest.Code("2 / 0"), errandtest.Say("done"))
	f.agent.Model = script
	_, err := f.agent.In(f.session).Run(t.Context(), "task")
	assertEqual(t, err, nil)
	assertEqual(t, len(script.Requests()[2].Messages), 5)
}

type capableModel struct{ errand.Model }

func (capableModel) Describe(context.Context) (errand.ModelInfo, error) {
	return errand.ModelInfo{Capable: true}, nil
}

func TestFencedBlockExecutesOnlyOnConfirmation(t *testing.T) {
	const review = "Line 3 is wrong. Use:\n```python\nget_weather('Oslo')\n```\nThe rest is fine."
	say := errandtest.Say
	for name, test := range map[string]struct {
		model    errand.Model
		mode     errand.SmallModelMode
		expected string // the answer, and then the calls
	}{
		"capable":            {capableModel{errandtest.Script(say(review))}, "", review},
		"off":                {errandtest.Script(say(review)), errand.SmallModelOff, review},
		"unknown, display":   {errandtest.Script(say(review), say("DISPLAY")), "", review},
		"unknown, unclear":   {errandtest.Script(say(review), say("Do not execute it.")), "", review},
		"unknown, no answer": {errandtest.Script(say(review)), "", review},
		"unknown, execute":   {errandtest.Script(say(review), say("**Execute**"), say("done")), "", "doneweather:Oslo"},
		"unknown, call":      {errandtest.Script(say(review), errandtest.Code("get_weather('Lima')"), say("done")), "", "doneweather:Lima"},
		"no native tools":    {errandtest.Script(errandtest.Fail(errand.ErrNoNativeTools), say(review), say("done")), "", "doneweather:Oslo"},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			f.agent.Model, f.agent.SmallModel = test.model, test.mode
			result, err := f.agent.In(f.session).Run(t.Context(), "Review this change.")
			assertEqual(t, err, nil)
			assertEqual(t, result.Answer+f.listCalls(), test.expected)
		})
	}
}

func TestErrandtestCodeThroughHandler(t *testing.T) {
	f, script := newFixture(t), errandtest.Script(errandtest.Code("6 * 7"), errandtest.Echo())
	server := httptest.NewServer(errandtest.Handler(script))
	defer server.Close()
	remote, err := model.Open("openai/test", model.Options{APIBase: server.URL, APIKey: "test"})
	assertEqual(t, err, nil)
	defer remote.Close()
	f.agent.Model = remote
	result, err := f.agent.In(f.session).Run(t.Context(), "task")
	assertEqual(t, err, nil)
	assertEqual(t, result.Answer, "42")
	assertEqual(t, script.Requests()[1].Messages[1].Calls[0].Name, "python")
}

func TestCapableModelPromptAndObservations(t *testing.T) {
	t.Parallel()
	f := newFixture(t, "pandas")
	output := f.run("import pandas as pd\ndf = pd.DataFrame({f'column_{n}': ['a long value'] * 2 for n in range(11)})\ndf.to_csv('t.csv')\nprint('before')\ndf.head()")
	assertContains(t, output, "before\n", "column_4", "column_5", "column_6", "\n(The code wrote t.csv.)")
	assertContains(t, f.agent.Model.(*errandtest.Model).Requests()[0].System,
		"Today is ", "no network", "30s", "pandas 3.", "read_file(path: str", "list_files(path: str = None) -> list[str]", "get_weather(city: str")
	assertContains(t, f.run("import socket\nsocket.socket()"), "PermissionError", "no network access")
	assertContains(t, f.run("open("+`"`+f.TempDir()+`/outside.txt", "w")`), "PermissionError", "only in the working directory")
	assertContains(t, f.run("import openpyxl\nsqrt(4)"), "NameError")
}

func TestFinalAnswerKeepsData(t *testing.T) {
	t.Parallel()
	f := newFixture(t, "pandas")
	f.run("import enum, numpy as np, pandas as pd\nfrom decimal import Decimal\nfrom fractions import Fraction")
	for expression, expected := range map[string]string{
		`pd.Series([1, 2], index=["a", "a"], name="n")`:               `[{"index":"a","n":1},{"index":"a","n":2}]`,
		`pd.Series([5, 5, 7]).value_counts()`:                         `{"5":2,"7":1}`,
		`pd.Series([0, 0, 1]).value_counts()`:                         `{"0":2,"1":1}`,
		`pd.Series([1.5, None])`:                                      `[1.5,null]`,
		`pd.DataFrame({"n": [1, 3]}).agg(["min", "max"])`:             `[{"index":"min","n":1},{"index":"max","n":3}]`,
		`pd.DataFrame({"n": [1, 3]}).query("n > 1")`:                  `[{"n":3}]`,
		`pd.DataFrame([[1, 2]], columns=["a", "a"], index=[2026])`:    `[{"index":2026,"a":1,"a.1":2}]`,
		`[Decimal("12345678901234567890.10"), Fraction(1, 3)]`:        `[12345678901234567890.10,"1/3"]`,
		`np.array(["2027-01-09T10:00"], dtype="datetime64[ns]")`:      `["2027-01-09T10:00:00.000000000"]`,
		`{1: "a", "1": "b"}`:                                          `[{"key":1,"value":"a"},{"key":"1","value":"b"}]`,
		`[enum.Enum("Color", {"RED": "red"}).RED, np.float32("nan")]`: `["red",null]`,
	} {
		assertEqual(t, f.run("final_answer("+expression+")"), expected)
	}
	f.run(`far = pd.DataFrame({"t": pd.to_datetime([1700000000000], unit="s", utc=True)})`)
	assertEqual(t, f.run("len(far)"), "1")
}

func TestEditedWorkspaceModuleIsReloaded(t *testing.T) {
	for _, noNotify := range []bool{false, true} {
		f := newFixture(t)
		f.code.noNotify = noNotify
		f.writeFile("calc.py", "def add(a, b): return a - b\n")
		f.writeFile("check.py", "from calc import add\ndef run(): return add(2, 1)\n")
		assertEqual(t, f.run("import calc, check\nfrom calc import add\ncheck.run()"), "1")
		assertContains(t, f.run("edit_file('calc.py', '-', '+')\nadd(2, 1)"), "calc.py changed after it was imported")
		assertContains(t, f.run("calc.add(2, 1), add(2, 1), check.run()"), "Reloaded calc.py", "(3, 3, 3)")
		assertContains(t, f.run("edit_file('calc.py', '+', '*')\nimport calc\ncalc.add(5, 2)"), "\n10\n")
		assertContains(t, f.run("calc.add(None, None)"), "line 1 of calc.py: def add")
	}
}

func TestImportsAcceptDistributionNames(t *testing.T) {
	installed := []pyruntime.Distribution{{Name: "python-docx", Version: "1.2", Modules: []string{"docx"}}, {Name: "numpy", Version: "2", Modules: []string{"numpy"}}}
	assertEqual(t, strings.Join(resolveModules([]string{"Python_Docx", "numpy.*", "*", "absent"}, installed), " "), "docx numpy absent")
	assertEqual(t, describePackages(installed, []string{"numpy"}), "Installed packages: numpy 2, python-docx 1.2 (import docx).")
	assertEqual(t, newFixture(t, "python-dateutil").run("import dateutil; dateutil.__name__"), "dateutil")
}

func TestEarlyStopOfSubAgentReachesResult(t *testing.T) {
	f := newFixture(t)
	child := errandtest.Always(errandtest.ByStep(errandtest.Call("get_weather", location{City: "Oslo"}), errandtest.Say("Mild.")))
	f.agent.Tools = []errand.Tool{(&errand.Agent{Name: "search", Model: child, MaxSteps: 1, Tools: f.agent.Tools}).AsTool()}
	result, err := f.start("final_answer(search('Oslo?')[-5:])")
	assertEqual(t, errors.Is(err, errand.ErrLimit), true)
	assertEqual(t, result.Answer, "Mild.")
	result, err = f.agent.In(f.session).Resume(t.Context())
	assertEqual(t, err, nil)
	assertEqual(t, result.Steps, 2)
	assertContains(t, f.run("found = search('Oslo?')"), "search stopped early")
}
