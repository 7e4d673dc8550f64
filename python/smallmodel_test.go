package python

import (
	"errors"
	"strings"
	"testing"

	"github.com/errand/errand"
	"github.com/errand/errand/errandtest"
	"github.com/errand/errand/internal/smallmodel"
)

func TestSmallModelRepairsCertainErrors(t *testing.T) {
	f := newSmallModelFixture(t)
	for _, test := range [][2]string{
		{"x = 6 * 7", "x = 42"},
		{"sqrt(16), floor(2.5), math.pi > 3", "(4.0, 2, True)"},
		{"import no_such_package\nprint(x)", "42"},
		{"get_weather({'city': 'Oslo'})['city']", "Oslo"},
		{"from weather_api import get_weather\nget_weather = get_weather('Lima')\nget_weather('Pune')['city']", "Pune"},
		{"weather('Oslo')", "line 1: weather('Oslo')\nNameError: name 'weather' is not defined\nYou can call get_weather(city), send_mail(text)."},
		{"open('a/b.txt', 'w')", "line 1: open('a/b.txt', 'w')\nFileNotFoundError: [Errno 2] No such file or directory: 'a/b.txt'. " +
			"There is no folder 'a'. To write in it, call os.makedirs('a') first."},
	} {
		assertEqual(t, f.run(test[0]), test[1])
	}
}

func TestSmallModelRejectsRepeatedSideEffect(t *testing.T) {
	f := newSmallModelFixture(t)
	block := errandtest.Code("with open('log.txt', 'a') as log: log.write('x')")
	f.agent.Model = errandtest.Script(block, block, errandtest.Echo())
	result, err := f.agent.In(f.session).Run(t.Context(), "task")
	assertEqual(t, err, nil)
	assertContains(t, result.Answer, "Not run")
	assertEqual(t, f.readFile("log.txt"), "x")
}

func TestSmallModelRejectsNonAnswers(t *testing.T) {
	f := &functions{smallModel: new(smallmodel.CodePrompt)}
	for _, reply := range []string{
		f.smallModel.String(), "What does it cost?\nfinal_answer(price - 1)", "status(order: int) -> str  # Gives the status of an order.",
	} {
		parsed := f.parseFencedReply(reply)
		assertEqual(t, len(parsed.Calls) == 0 && parsed.Error != "", true)
	}
}

func TestColumnHint(t *testing.T) {
	f := newSmallModelFixture(t, "pandas")
	assertContains(t, f.run("pandas.DataFrame({'月': [1], 'mm': [2]})['rain']"), "KeyError: 'rain'. The columns are ['月', 'mm']")
}

func TestRetryWithoutFailedBlocks(t *testing.T) {
	f := newSmallModelFixture(t)
	model := errandtest.Script(
		errandtest.Code("import requests\nget_weather('Oslo')['temp']"),
		errandtest.Code("w = get_weather('Lima')\nw['temp']"),
		errandtest.Code("final_answer(get_weather.get_weather('Oslo')['degrees'])"))
	f.agent.Model = model
	result, _ := f.agent.In(f.session).Run(t.Context(), "task")
	assertEqual(t, result.Answer, "22")
	requests := model.Requests()
	assertEqual(t, len(requests[1].Messages), 3)
	assertEqual(t, len(requests[2].Messages), 1)
	assertContains(t, requests[2].Messages[0].Text, "task\n", `get_weather(city="Oslo") returned {"city":"Oslo","degrees":22`, `"Lima"`, "KeyError: 'temp'")
	assertEqual(t, strings.Contains(requests[2].Messages[0].Text, "['temp']"), false)
}

func TestNoLastCallAfterRepeatedFailures(t *testing.T) {
	f := newSmallModelFixture(t)
	model := errandtest.Script(errandtest.Code("1 / 0"), errandtest.Code("2 / 0"), errandtest.Code("3 / 0"), errandtest.Say("It is 7."))
	f.agent.Model, f.agent.MaxSteps = model, 3
	result, err := f.agent.In(f.session).Run(t.Context(), "task")
	assertEqual(t, errors.Is(err, errand.ErrLimit), true)
	assertEqual(t, result.Answer, "")
	assertEqual(t, len(model.Requests()), 3)
}

func TestBareCodeExecutes(t *testing.T) {
	f := newSmallModelFixture(t)
	assertEqual(t, f.run("open('a.txt', 'w').close()\nfinal_answer()"), "(The code wrote a.txt.)")
	f.agent.Model = errandtest.Script(errandtest.Say(`os.rename("a.txt", "b.txt")`), errandtest.Say("It is b.txt."))
	result, _ := f.agent.In(f.session).Run(t.Context(), "Rename it.")
	assertEqual(t, result.Answer, "It is b.txt.")
	assertEqual(t, f.run("os.listdir()"), "['b.txt']")
}

// listMessagesAfter returns what the model sees once it has sent two blocks.
func listMessagesAfter(t *testing.T, first, second string) []errand.Message {
	t.Helper()
	f := newSmallModelFixture(t)
	model := errandtest.Script(errandtest.Code(first), errandtest.Code(second), errandtest.Say("It failed."))
	f.agent.Model = model
	_, err := f.agent.In(f.session).Run(t.Context(), "task")
	assertEqual(t, err, nil)
	return model.Requests()[2].Messages
}

func TestRetryDropsFailedFileChange(t *testing.T) {
	assertEqual(t, len(listMessagesAfter(t, "os.rename('a', 'b')", "os.replace('a', 'b')")), 1)
}

func TestRetryKeepsSideEffects(t *testing.T) {
	shown := ""
	for _, message := range listMessagesAfter(t, "open('log.txt', 'a').write('x')\n1 / 0", "2 / 0") {
		shown += message.Text
	}
	assertContains(t, shown, "open('log.txt', 'a')")
}

func TestSpreadsheetHints(t *testing.T) {
	f := newSmallModelFixture(t, "pandas", "openpyxl")
	f.writeFile("west.csv", "Month;Sales\nJul;5\n")
	f.writeFile("south.csv", "\xd4\xc2\xb7\xdd\n7\n")
	f.run(`import openpyxl
book = openpyxl.Workbook()
for row in ["Draft"], [], ["Month", "Sales"], ["Jul", 120]:
    book.active.append(row)
book.create_sheet("八月")
book.save("north.xlsx")`)
	assertContains(t, f.run("pd.read_csv('west.csv')['Sales']"), "sep=';'")
	assertContains(t, f.agent.Model.(*errandtest.Model).Requests()[0].Messages[4].Text, `north.xlsx (sheets: "Sheet", "八月")`)
	assertContains(t, f.run("pd.read_csv('south.csv')"), `encoding="gbk"`)
	assertContains(t, f.run("pd.read_excel('north.xlsx')['Sales']"), "header=2")
	assertEqual(t, f.run("pd.read_excel('north.xlsx', header=2)['Sales'].sum()"), "120")
}

func TestFigureBeforeBlockIsDropped(t *testing.T) {
	const block = "```python\nprint(6 * 7)\n```"
	for reply, expected := range map[string]string{"It is 41.\n" + block: block, "是４１。\n" + block: block, "I multiply.\n" + block: "I multiply.\n" + block} {
		f := newSmallModelFixture(t)
		model := errandtest.Script(errandtest.Say(reply), errandtest.Say("42"))
		f.agent.Model = model
		_, err := f.agent.In(f.session).Run(t.Context(), "What is 6 times 7?")
		assertEqual(t, err, nil)
		assertEqual(t, model.Requests()[1].Messages[1].Text, expected)
	}
}

func TestAnswerThatQuotesItsCode(t *testing.T) {
	const computation, lookup = "```python\nprint(6 * 7)\n```", "```python\nprint(get_weather('Oslo')['degrees'])\n```"
	for name, test := range map[string]struct {
		first, second string
		isAnswer      bool
	}{
		"states the result":  {computation, "It is 42.\n" + computation, true},
		"states another":     {computation, "It is 41.\n" + computation, false},
		"has no prose":       {computation, computation, false},
		"has other code":     {computation, "It is 42.\n" + lookup, false},
		"calls a tool again": {lookup, "It is still 22.\n" + lookup, false},
	} {
		t.Run(name, func(t *testing.T) {
			f := newSmallModelFixture(t)
			model := errandtest.Script(errandtest.Say(test.first), errandtest.Say(test.second), errandtest.Code("final_answer(get_weather('Lima'))"))
			f.agent.Model = model
			result, err := f.agent.In(f.session).Run(t.Context(), "What is 6 times 7?")
			assertEqual(t, err, nil)
			assertEqual(t, result.Answer == test.second, test.isAnswer)
		})
	}
}

func TestImitatedResultIsNoAnswer(t *testing.T) {
	f := newSmallModelFixture(t)
	f.agent.Style = errand.ToolCalling{}
	model := errandtest.Script(errandtest.Say("<tool_response>Error: no such file</tool_response>"), errandtest.Say("Which file?"))
	f.agent.Model = model
	result, err := f.agent.In(f.session).Run(t.Context(), "Read it")
	assertEqual(t, err, nil)
	assertEqual(t, result.Answer, "Which file?")
	assertEqual(t, model.Requests()[1].Messages[2].Text, smallmodel.ImitationFeedback)
}
