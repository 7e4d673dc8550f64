package eval

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"
)

// Grade returns what is wrong with an answer and with the workspace in dir, or nil.
func (t Task) Grade(answer, dir string) error {
	if expected, ok := t.expectedNumber(); ok {
		if !t.matchesNumber(answer, expected) {
			return fmt.Errorf("the answer is not %s", t.Answer)
		}
	} else if t.Answer != nil && !t.matchesText(answer) {
		return fmt.Errorf("the answer is not %s", t.Answer)
	}
	if t.ResultFiles != nil {
		return t.gradeFiles(os.DirFS(dir))
	}
	return nil
}

func (t Task) expectedNumber() (float64, bool) {
	number, err := strconv.ParseFloat(string(t.Answer), 64)
	return number, err == nil
}

func (t Task) expectedTexts() []string {
	texts := []string{""}
	if json.Unmarshal(t.Answer, &texts[0]) != nil && json.Unmarshal(t.Answer, &texts) != nil {
		return nil
	}
	return slices.DeleteFunc(texts, func(text string) bool { return text == "" })
}

// gradeFiles overlooks empty directories, line endings, and white space at the ends of a file.
func (t Task) gradeFiles(tree fs.FS) error {
	normalize := func(text string) string { return strings.TrimSpace(strings.ReplaceAll(text, "\r\n", "\n")) }
	missing := maps.Clone(t.ResultFiles)
	err := fs.WalkDir(tree, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		expected, isExpected := missing[name]
		if !isExpected {
			return fmt.Errorf("%s should not be there", name)
		}
		delete(missing, name)
		content, err := fs.ReadFile(tree, name)
		if err == nil && normalize(string(content)) != normalize(expected) {
			return fmt.Errorf("%s has the wrong content", name)
		}
		return err
	})
	if err == nil && len(missing) > 0 {
		return errors.New(slices.Min(slices.Collect(maps.Keys(missing))) + " is missing")
	}
	return err
}
