package eval

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func loadText(t *testing.T, text string) ([]Task, error) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "tasks.jsonl")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return Load(path)
}

func TestGradeAnswers(t *testing.T) {
	tasks, err := loadText(t, "\uFEFF"+`{"task": "10% off 20898?", "answer": 18808.2}`+"\r\n\r\n"+`{"task": "Which?", "answer": ["Lima", "利马"], "wrong": ["Oslo"]}`)
	if err != nil {
		t.Fatal(err)
	}
	for i, answers := range []map[string]bool{
		{
			"18808.2": true, "It is ¥18,808.20, with 10% off.": true, "总价是18808.200000001元": true, "18808.2 (you save 2089.8)": true,
			"18808": false, "-18808.2": false, "1, 2, 18808.2, 3": false, "18808.2 1 2 3": false, "": false,
		},
		{"lima is warmer than Oslo": true, "是利马。": true, "Oslo, not Lima": false, "Limassol": false},
	} {
		for answer, right := range answers {
			if err := tasks[i].Grade(answer, ""); (err == nil) != right {
				t.Errorf("%q: %v", answer, err)
			}
		}
	}
}

func TestGradeNearMisses(t *testing.T) {
	for expected, answers := range map[string]struct{ right, wrong []string }{
		`5`:       {[]string{"5", "５", "5.0", "- 5", "3–5", "covid-5"}, []string{"−5", "–5", "－5", "(−5)", "-$5", "$-5", "minus 5", "负5", "零下5度", ".5", "5e3", "1/5", "5,5"}},
		`-5`:      {[]string{"−5", "It is -5.", "零下5度", "是-5"}, []string{"5"}},
		`0.004`:   {[]string{"0.004", "0.0041", "4e-3", ".004"}, []string{"0.001", "0", "0.008"}},
		`0`:       {[]string{"0", "0.0"}, []string{"0.004"}},
		`0.33`:    {[]string{"0.3333", "1/3", "0,33"}, []string{"0.34"}},
		`"42"`:    {[]string{"It is 42.", "42.0", "共42个"}, []string{"42.5", "−42", "1,42", "0.42", "42,000", "142"}},
		`"合格"`:    {[]string{"合格", "结果：合格，没有不合格项"}, []string{"不合格", "不是合格品", "未合格", "不**合格**", "不合格。合格线是60", "合格ではない"}},
		`"不合格"`:   {[]string{"结果不合格"}, []string{"合格"}},
		`"valid"`: {[]string{"No problem: valid."}, []string{"invalid", "not valid", "It isn’t valid", "non-valid", "not a valid one"}},
		`"да"`:    {[]string{"Да."}, []string{"вода"}},
	} {
		task := Task{Answer: []byte(expected)}
		for _, answer := range answers.right {
			if err := task.Grade(answer, ""); err != nil {
				t.Errorf("%q: %v", answer, err)
			}
		}
		for _, answer := range answers.wrong {
			if task.Grade(answer, "") == nil {
				t.Errorf("%q passed for %s", answer, expected)
			}
		}
	}
}

func TestGradeFiles(t *testing.T) {
	task := Task{ResultFiles: map[string]string{"a/b.txt": "x\ny"}}
	for expected, files := range map[string]map[string]string{
		"":                    {"a/b.txt": "x\r\ny\r\n"},
		"wrong content":       {"a/b.txt": "x"},
		"a/b.txt is missing":  {},
		"should not be there": {"a/b.txt": "x\ny", "b.txt": ""},
	} {
		dir := t.TempDir()
		if err := (Task{Files: files}).WriteFiles(dir); err != nil {
			t.Fatal(err)
		}
		if err := task.Grade("", dir); (err == nil) != (expected == "") || err != nil && !strings.Contains(err.Error(), expected) {
			t.Errorf("expected %q, got %v", expected, err)
		}
	}
}

func TestLoadErrors(t *testing.T) {
	const good = `{"id": "a", "task": "t", "answer": 1}` + "\n"
	for text, expected := range map[string]string{
		"":                                 "no tasks",
		good + good:                        `:2: line 1 has the id "a"`,
		good + `{"task": "t", "anser": 1}`: `:2: json: unknown field "anser"`,
		`{"task": "t"}`:                    "nothing to check",
		`{"task": "t", "answer": {}}`:      "must be a number",
		"{\"task\": \"\xb0\xa1\"}":         "UTF-8",
		`{"task": "t", "answer": 1, "files": {"../x": ""}}`: "not within the workspace",
	} {
		if _, err := loadText(t, text); err == nil || !strings.Contains(err.Error(), expected) {
			t.Errorf("%s: %v", text, err)
		}
	}
}
