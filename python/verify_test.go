package python

import (
	"errors"
	"strings"
	"testing"

	"github.com/errand/errand"
	"github.com/errand/errand/errandtest"
	"github.com/errand/errand/internal/smallmodel"
)

func TestAnswerVerification(t *testing.T) {
	say, code := errandtest.Say, errandtest.Code
	const task, sum = "What is the total of sales.csv?", "sum(map(int, open('sales.csv').readlines()[1:]))"
	const difference = "get_weather('Oslo')['degrees'] - get_weather('Lima')['degrees']"
	const done, unverified = errand.StatusDone, errand.StatusUnverified
	type turns = []errandtest.Turn
	for name, test := range map[string]struct {
		task   string
		turns  turns // all must be used
		status errand.Status
		answer string
	}{
		"corrected":            {task, turns{say("It is 99."), code("final_answer(" + sum + ")")}, done, "42"},
		"invented twice":       {task, turns{say("It is 99."), say("It is 98.")}, unverified, "It is 98."},
		"literal":              {task, turns{code("final_answer(99)"), code("total = 99\nfinal_answer(total)")}, unverified, "99"},
		"not in the output":    {task, turns{code(sum), say("It is 99."), say("It is 42.")}, done, "It is 42."},
		"claimed change":       {"删除sales.csv", turns{code("open('sales.csv').read()"), say("已删除sales.csv。"), say("已删除。")}, unverified, "已删除。"},
		"real change":          {"Delete sales.csv", turns{code("os.remove('sales.csv')"), say("I deleted sales.csv.")}, done, "I deleted sales.csv."},
		"failed change":        {"Delete sale.csv", turns{code("os.remove('sale.csv')"), say("I deleted sale.csv."), say("I could not find it.")}, done, "I could not find it."},
		"small talk":           {"Привет!", turns{say("Привет! Чем помочь?")}, done, "Привет! Чем помочь?"},
		"general knowledge":    {"When did the war end?", turns{say("In 1945."), say("trivia")}, done, "In 1945."},
		"tool data":            {"奥斯陆多少度？", turns{say("5度"), say("data"), code("final_answer(get_weather('Oslo')['degrees'])")}, done, "22"},
		"number for a choice":  {"Which is warmer, Oslo or Lima?", turns{code("final_answer(" + difference + ")"), say("Neither.")}, done, "Neither."},
		"boolean for a choice": {"Oslo还是Lima更热？", turns{code("final_answer(" + difference + " > 0)"), say("一样热。")}, done, "一样热。"},
		"number for an amount": {"How much warmer is Oslo than Lima?", turns{code("final_answer(" + difference + ")")}, done, "0"},
		"which is a number":    {"Which temperature has Oslo?", turns{code("final_answer(get_weather('Oslo')['degrees'])")}, done, "22"},
		"names a tool":         {"The weather in Oslo?", turns{say("5 degrees."), say("6 degrees."), say("data")}, unverified, "6 degrees."},
	} {
		t.Run(name, func(t *testing.T) {
			f := newSmallModelFixture(t)
			f.writeFile("sales.csv", "amount\n40\n2\n")
			model := errandtest.Script(test.turns...)
			f.agent.Model = model
			result, err := f.agent.In(f.session).Run(t.Context(), test.task)
			assertEqual(t, result.Status, test.status)
			assertEqual(t, result.Answer, test.answer)
			assertEqual(t, errors.Is(err, errand.ErrUnverified), test.status == unverified)
			assertEqual(t, len(model.Requests()), len(test.turns))
		})
	}
}

func TestUnverifiedAnswerIsDroppedAndResumable(t *testing.T) {
	f := newSmallModelFixture(t)
	f.writeFile("a.txt", "7")
	model := errandtest.Script(errandtest.Say("It has 99."), errandtest.Say("It has 98."), errandtest.Code("final_answer(open('a.txt').read())"))
	f.agent.Model = model
	_, err := f.agent.In(f.session).Run(t.Context(), "What is in a.txt?")
	assertEqual(t, errors.Is(err, errand.ErrUnverified), true)
	retry := model.Requests()[1].Messages
	assertEqual(t, len(retry) == 1 && !strings.Contains(retry[0].Text, "99"), true)
	result, err := f.agent.In(f.session).Resume(t.Context())
	assertEqual(t, err, nil)
	assertEqual(t, result.Answer, "7")
}

func TestAnswersThatAreNotVerified(t *testing.T) {
	capable := newFixture(t)
	capable.writeFile("a.txt", "")
	capable.agent.Model = errandtest.Script(errandtest.Say("I deleted a.txt."))
	_, err := capable.agent.In(capable.session).Run(t.Context(), "Delete a.txt")
	assertEqual(t, err, nil)

	unconfined := newSmallModelFixture(t) // its changes are not journaled
	unconfined.writeFile("a.txt", "")
	unconfined.code.Unconfined = true
	unconfined.agent.Model = errandtest.Script(errandtest.Code("os.remove('a.txt')"), errandtest.Say("I deleted a.txt."))
	_, err = unconfined.agent.In(unconfined.session).Run(t.Context(), "Delete a.txt")
	assertEqual(t, err, nil)
}

func TestUnverifiedAnswerOfSubAgent(t *testing.T) {
	f := newFixture(t)
	helper := &errand.Agent{Name: "helper", SmallModel: errand.SmallModelOn, Tools: f.agent.Tools[:1], Model: errandtest.Always(errandtest.Say("5 degrees"))}
	f.agent.Tools = []errand.Tool{helper.AsTool()}
	f.agent.Model = errandtest.Script(errandtest.Code("final_answer(helper('The weather in Oslo?'))"))
	result, err := f.agent.In(f.session).Run(t.Context(), "Ask")
	assertEqual(t, errors.Is(err, errand.ErrUnverified), true)
	assertEqual(t, result.Answer, "5 degrees")
}

func TestNamedFileIsListedFirst(t *testing.T) {
	f := newSmallModelFixture(t)
	f.writeFile("a.txt", "")
	f.writeFile("z.txt", "")
	model := errandtest.Script(errandtest.Say("Which line?"))
	f.agent.Model = model
	_, err := f.agent.In(f.session).Run(t.Context(), "读取z.txt")
	assertEqual(t, err, nil)
	assertContains(t, model.Requests()[0].Messages[0].Text, "- z.txt\n- a.txt")
}

func TestTaskAfterFileListIsFramed(t *testing.T) {
	for _, test := range []struct{ fileName, task, expected string }{
		{"a.txt", "Hello!", "- a.txt\n\nThe user says: Hello!"},
		{"a.txt", "Read a.txt", "- a.txt\n\nRead a.txt"},
		{"b.csv", "Sum b.csv", "- b.csv (empty)\n\nSum b.csv" + smallmodel.CodeRequest},
	} {
		f := newSmallModelFixture(t)
		f.writeFile(test.fileName, "")
		model := errandtest.Script(errandtest.Say("What do you need?"))
		f.agent.Model = model
		_, err := f.agent.In(f.session).Run(t.Context(), test.task)
		assertEqual(t, err, nil)
		assertEqual(t, model.Requests()[0].Messages[0].Text, "Files in the current folder:\n"+test.expected)
	}
}

func TestUnverifiedBlockThatCalledToolIsKept(t *testing.T) {
	f := newSmallModelFixture(t)
	f.agent.Tools[0].Level = "" // so it may have side effects that the model must not repeat
	model := errandtest.Script(errandtest.Code("get_weather('Oslo')\nfinal_answer('It is 917 degrees.')"), errandtest.Say("It is 22 degrees."))
	f.agent.Model = model
	_, err := f.agent.In(f.session).Run(t.Context(), "How warm is Oslo?")
	assertEqual(t, err, nil)
	assertEqual(t, len(model.Requests()[1].Messages), 3)
}
