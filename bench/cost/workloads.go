package main

import (
	"time"

	"github.com/errand/errand/bench/internal/work"
)

// A metric is a quantity that is compared.
type metric string

const (
	cpu      metric = "CPU"
	memory   metric = "peak memory"
	wallTime metric = "time"
	// blockTime is the time from the last reply with code to the request that brings its output.
	blockTime metric = "time of the block"
)

type workload struct {
	name, description string
	job               work.Job
	delay             time.Duration // before each reply
	// blocks, if set, are what the steps run in place of calls of the tool.
	blocks          []codeBlock
	contestantNames []string
	metrics         []metric
}

type codeBlock struct{ source, expectedOutput string }

func listWorkloads() []workload {
	inGo := []string{"errand", "errand-sqlite", "eino", "fantasy"}
	all := append(inGo, "errand-code", "smolagents-code", "smolagents-calls", "pydantic-ai")
	crowd := append(inGo, "smolagents-code", "smolagents-calls", "pydantic-ai")
	coders := []string{"errand-code", "smolagents-code"}
	// A first block lets the interpreter start.
	warm := codeBlock{"print(1000 + 337)", "1337"}
	loop := codeBlock{"total = 0\nfor i in range(300000):\n    if i % 3 == 0:\n        total += i * i\nprint(total)", "2999955000150000"}
	words := codeBlock{`counts = {}
for word in ("the quick brown fox jumps over the lazy old dog " * 30000).split():
    counts[word] = counts.get(word, 0) + 1
print(counts["the"] * 1000 + len(counts))`, "60000009"}
	pandas := codeBlock{"import pandas\nprint(pandas.Series([40000, 2424]).sum())", "42424"}
	return []workload{
		{"cold", "one run, one call", work.Job{Runs: 1, Steps: 1}, 0, nil, all, []metric{cpu}},
		{"short", "200 runs of 5 steps", work.Job{Runs: 200, Steps: 5}, 0, nil, all, []metric{cpu}},
		{"long", "2 runs of 100 steps", work.Job{Runs: 2, Steps: 100}, 0, nil, all, []metric{cpu}},
		{"stream", "20 replies of 2,000 chunks", work.Job{Runs: 20, Chunks: 2000}, 0, nil, inGo, []metric{cpu}},
		{"crowd", "1,000 runs at once, 5 steps, 200 ms model", work.Job{Runs: 1000, Steps: 5, Concurrent: true}, 200 * time.Millisecond, nil, crowd, []metric{cpu, memory}},
		{"command", "a task of one block", work.Job{Runs: 1, Steps: 1}, 0, []codeBlock{warm}, []string{"errand-command", "smolagent-command"}, []metric{wallTime, cpu}},
		{"loop", "300,000 turns", work.Job{Runs: 1, Steps: 2}, 0, []codeBlock{warm, loop}, coders, []metric{blockTime}},
		{"words", "300,000 words counted", work.Job{Runs: 1, Steps: 2}, 0, []codeBlock{warm, words}, coders, []metric{blockTime}},
		{"pandas", "a first block that imports it, 2 s model", work.Job{Runs: 1, Steps: 1, Imports: []string{"pandas"}}, 2 * time.Second, []codeBlock{pandas}, coders, []metric{blockTime}},
	}
}

// A target is the minimum ratio of the best peer's metric to Errand's.
type target struct {
	workload   string
	metric     metric
	contestant string
	peers      []string
	minRatio   float64
}

func listTargets() []target {
	inGo, inPython := []string{"eino", "fantasy"}, []string{"smolagents-code"}
	return []target{
		{"short", cpu, "errand", inGo, 3},
		{"long", cpu, "errand", inGo, 6},
		{"stream", cpu, "errand", inGo, 6},
		{"crowd", cpu, "errand", inGo, 4},
		{"crowd", memory, "errand", inGo, 2.5},
		{"short", cpu, "errand-sqlite", inGo, 2},
		{"command", wallTime, "errand-command", []string{"smolagent-command"}, 10},
		{"long", cpu, "errand-code", inPython, 20},
		{"short", cpu, "errand-code", inPython, 3},
		{"loop", blockTime, "errand-code", inPython, 50},
		{"words", blockTime, "errand-code", inPython, 50},
	}
}
