package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/errand/errand/bench/internal/report"
)

// A fileLoop is Python that handles many small files, timed in the sandbox with the journal on, and without either.
type fileLoop struct {
	body     string // for each i, with fresh as the name of an empty directory
	maxRatio int
}

var fileLoops = map[string]fileLoop{
	"write": {"with open(f'{fresh}/{i}.txt', 'w') as file: file.write('x' * 100)", 10},
	"read":  {"with open(f'{i}.txt') as file: file.read()", 6},
}

func (loop fileLoop) formatSource(fileCount int) string {
	return fmt.Sprintf("import os, time\nfresh = str(time.time_ns())\nos.mkdir(fresh)\nstart = time.perf_counter()\nfor i in range(%d):\n    %s\n", fileCount, loop.body)
}

func createSmallFiles(directory string, fileCount int) error {
	err := os.MkdirAll(directory, 0o777)
	for i := 0; i < fileCount && err == nil; i++ {
		err = os.WriteFile(filepath.Join(directory, fmt.Sprint(i, ".txt")), []byte(strings.Repeat("x", 100)), 0o666)
	}
	return err
}

func (loop fileLoop) setUp(_ context.Context, t *trial, fileCount int) error {
	t.spec.Workspace = filepath.Join(t.dir, "files")
	t.setCodeTask(loop.formatSource(fileCount)+"final_answer(i + 1)", fmt.Sprint(fileCount))
	return createSmallFiles(t.spec.Workspace, fileCount)
}

// measurePlainPython returns the median seconds of the loop alone.
func measurePlainPython(ctx context.Context, o options, loop fileLoop, fileCount int) (float64, error) {
	directory, err := os.MkdirTemp("", "errand-bench-")
	if err != nil {
		return 0, err
	}
	defer os.RemoveAll(directory)
	if err := createSmallFiles(directory, fileCount); err != nil {
		return 0, err
	}
	times := make([]float64, o.rounds)
	for i := range times {
		python := exec.CommandContext(ctx, cmp.Or(o.python, "python3"), "-c", loop.formatSource(fileCount)+"print(time.perf_counter() - start, end='')")
		python.Dir = directory
		output, err := python.Output()
		if err == nil {
			times[i], err = strconv.ParseFloat(string(output), 64)
		}
		if err != nil {
			return 0, fmt.Errorf("time plain Python: %w", err)
		}
	}
	return report.Median(times), nil
}
