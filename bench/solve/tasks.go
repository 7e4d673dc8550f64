package main

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/errand/errand/internal/batch"
	"github.com/errand/errand/internal/eval"
)

// A task has a key that changes with it, its set-up and the limits.
type task struct {
	eval.Task
	key         string
	replyTokens int
	grade       func(answer, directory string) error
}

// loadTasks returns the tasks of set whose id or kind is in the list only, or a fixed sample of them if sampleSize is positive.
func loadTasks(set, only string, sampleSize int) ([]task, error) {
	tasks, err := loadSet(set, os.Getenv("ERRAND_TEST_DATA"))
	if err != nil {
		return nil, err
	}
	names := strings.Split(only, ",")
	tasks = slices.DeleteFunc(tasks, func(t task) bool {
		return only != "" && !slices.Contains(names, t.ID) && !slices.Contains(names, t.Kind)
	})
	if len(tasks) == 0 {
		return nil, errors.New("no task has an id or kind that -only names")
	}
	tools, err := os.ReadFile(filepath.Join("tasks", "tools.py"))
	if err != nil {
		return nil, err
	}
	for i := range tasks {
		t := &tasks[i]
		key, err := batch.ComputeKey(t.Task, []any{tools, maxSteps, t.replyTokens, contextWindow})
		if err != nil {
			return nil, err
		}
		t.key = key.String()
		if t.Agent, err = filepath.Abs(t.Agent); err != nil {
			return nil, err
		}
	}
	return selectSample(tasks, sampleSize), nil
}

const dabenchPrefix = "dabench-"

func isDABench(set string) bool { return strings.HasPrefix(set, dabenchPrefix) }

func loadSet(set, dataDirectory string) ([]task, error) {
	part, isTableSet := strings.CutPrefix(set, dabenchPrefix)
	lines, known := map[string][2]int{"dev": {1, 12}, "held-out": {101, 106}}[part]
	if !known {
		return nil, fmt.Errorf("-set is %q: use dev, held-out, dabench-dev or dabench-held-out", set)
	}
	if isTableSet {
		return loadTableQuestions(dataDirectory, part == "dev")
	}
	own, err := eval.Load(filepath.Join("tasks", set+".jsonl"))
	if err != nil {
		return nil, err
	}
	problems, err := loadWordProblems(dataDirectory, lines[0], lines[1])
	var tasks []task
	for _, t := range append(own, problems...) {
		tasks = append(tasks, task{Task: t, replyTokens: replyTokens, grade: t.Grade})
	}
	return tasks, err
}

// selectSample takes from each kind in turn, in the order of a hash of the ids, so a sample contains every smaller one.
func selectSample(tasks []task, size int) []task {
	if size <= 0 {
		return tasks
	}
	shuffled := slices.SortedFunc(slices.Values(tasks), func(a, b task) int {
		hashA, hashB := sha256.Sum256([]byte(a.ID)), sha256.Sum256([]byte(b.ID))
		return bytes.Compare(hashA[:], hashB[:])
	})
	return interleaveByKind(shuffled)[:min(size, len(tasks))]
}

// interleaveByKind orders tasks so that a run which is stopped early has a fair share of each kind.
func interleaveByKind(tasks []task) []task {
	turn, observed := map[string]int{}, map[string]int{}
	for _, t := range tasks {
		observed[t.Kind]++
		turn[t.ID] = observed[t.Kind]
	}
	return slices.SortedStableFunc(slices.Values(tasks), func(a, b task) int { return turn[a.ID] - turn[b.ID] })
}
