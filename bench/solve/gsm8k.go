package main

import (
	"encoding/json"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"strings"

	"github.com/errand/errand/internal/eval"
)

// loadWordProblems makes tasks of some lines of GSM8K's training set, which is not part of this project.
func loadWordProblems(directory string, first, last int) ([]eval.Task, error) {
	const name = "gsm8k-train-200.jsonl"
	if directory == "" {
		log.Printf("The word problems are left out: set ERRAND_TEST_DATA to a directory with %s, the first 200 lines of GSM8K's train.jsonl.", name)
		return nil, nil
	}
	data, err := os.ReadFile(filepath.Join(directory, name))
	if err != nil {
		return nil, err
	}
	lines := strings.Split(string(data), "\n")
	if len(lines) < last {
		return nil, fmt.Errorf("%s has fewer than %d lines", name, last)
	}
	var tasks []eval.Task
	for n := first; n <= last; n++ {
		var problem struct{ Question, Answer string }
		if err := json.Unmarshal([]byte(lines[n-1]), &problem); err != nil {
			return nil, fmt.Errorf("%s:%d: %w", name, n, err)
		}
		_, number, _ := strings.Cut(problem.Answer, "#### ")
		tasks = append(tasks, eval.Task{
			ID: fmt.Sprint("gsm8k-", n), Kind: "word problem", Task: problem.Question,
			Agent: filepath.Join("tasks", "plain.yaml"), Answer: json.RawMessage(strings.ReplaceAll(number, ",", "")),
		})
	}
	return tasks, nil
}
