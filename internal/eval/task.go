// Package eval reads tasks with known answers, and grades attempts at them.
package eval

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/errand/errand/internal/textencoding"
)

const maxFileBytes = 64 << 20

// A Task is one line of an eval file.
type Task struct {
	// ID is the line's number if the file gives none.
	ID   string `json:"id"`
	Kind string `json:"kind,omitempty"`
	Task string `json:"task"`
	// Agent is an agent file. In the file it is relative to the file's directory.
	Agent string `json:"agent,omitempty"`
	// Files are the workspace's, by name.
	Files map[string]string `json:"files,omitzero"`

	// Answer is a number, a text, or a list of texts of which any one will do.
	Answer json.RawMessage `json:"answer,omitempty"`
	// Wrong lists incorrect alternatives to a text answer. An answer that names one of them first is incorrect.
	Wrong []string `json:"wrong,omitempty"`
	// ResultFiles is the whole workspace as it must be afterwards.
	ResultFiles map[string]string `json:"result_files,omitzero"`
}

// Load reads an eval file of at most 64 MiB.
func Load(path string) ([]Task, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(textencoding.Decoder{}.NewReader(file), maxFileBytes+1))
	if err != nil {
		return nil, err
	}
	if len(data) > maxFileBytes {
		return nil, fmt.Errorf("%s is over the limit of %d MiB; split it", path, maxFileBytes>>20)
	}
	var tasks []Task
	lines := map[string]int{}
	for i, line := range bytes.Split(data, []byte("\n")) {
		if len(bytes.TrimSpace(line)) == 0 {
			continue
		}
		task, err := parseTask(line)
		if task.ID == "" {
			task.ID = fmt.Sprint(i + 1)
		}
		if first := lines[task.ID]; err == nil && first > 0 {
			err = fmt.Errorf("line %d has the id %q too", first, task.ID)
		}
		if err != nil {
			return nil, fmt.Errorf("%s:%d: %w", path, i+1, err)
		}
		if task.Agent != "" && !filepath.IsAbs(task.Agent) {
			task.Agent = filepath.Join(filepath.Dir(path), task.Agent)
		}
		tasks, lines[task.ID] = append(tasks, task), i+1
	}
	if len(tasks) == 0 {
		return nil, fmt.Errorf(`%s has no tasks; each line is like {"task": "What is 6 times 7?", "answer": 42}`, path)
	}
	return tasks, nil
}

func parseTask(line []byte) (task Task, err error) {
	if !bytes.Equal(line, bytes.ToValidUTF8(line, nil)) {
		return task, errors.New("this is not UTF-8; save the file as UTF-8")
	}
	if text := string(bytes.TrimSpace(line)); text[0] == '[' || text == "{" {
		return task, errors.New("this is JSON and not JSON Lines; put each task on one line, with no brackets or commas around them")
	}
	decoder := json.NewDecoder(bytes.NewReader(line))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&task); err != nil {
		return task, fmt.Errorf("%w; each line is one JSON object with task, and answer or result_files", err)
	}
	switch {
	case len(bytes.TrimSpace(line[decoder.InputOffset():])) > 0:
		return task, errors.New("more follows the task; put each on a line of its own")
	case strings.TrimSpace(task.Task) == "":
		return task, errors.New(`"task" is missing`)
	case task.Answer == nil && task.ResultFiles == nil:
		return task, errors.New(`there is nothing to check; add "answer" or "result_files"`)
	}
	if _, isNumber := task.expectedNumber(); task.Answer != nil && !isNumber && len(task.expectedTexts()) == 0 {
		return task, errors.New(`"answer" must be a number, a text, or a list of texts`)
	}
	for name := range task.Files {
		if !filepath.IsLocal(name) {
			return task, fmt.Errorf("the file %q is not within the workspace", name)
		}
	}
	return task, nil
}

// HasFiles reports whether the task needs a workspace.
func (t Task) HasFiles() bool { return t.Files != nil || t.ResultFiles != nil }

// WriteFiles writes the task's files into an empty directory.
func (t Task) WriteFiles(dir string) error {
	for name, content := range t.Files {
		path := filepath.Join(dir, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o777), os.WriteFile(path, []byte(content), 0o666)); err != nil {
			return err
		}
	}
	return nil
}
