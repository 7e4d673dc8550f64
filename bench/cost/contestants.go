package main

import (
	"context"
	"encoding/json"
	"fmt"
	"os/exec"
	"path/filepath"

	"github.com/errand/errand/bench/internal/work"
)

// A replyFormat is the form of action and answer that a contestant expects from the model.
type replyFormat int

const (
	nativeCalls     replyFormat = iota // native calls, then text
	nativeCallsOnly                    // native calls, the last of final_answer
	fencedCode                         // code in a native call of python if that tool is offered, or else in Markdown
	taggedCode                         // code in <code>
)

type contestant struct {
	name   string
	format replyFormat
	// module and pkg name a Go program. The others are in Python.
	module, pkg string
}

func listContestants() []contestant {
	return []contestant{
		{"errand", nativeCalls, ".", "./contestants/errand"},
		{"errand-sqlite", nativeCalls, ".", "./contestants/errand-sqlite"},
		{"eino", nativeCalls, "peers", "./eino"},
		{"fantasy", nativeCalls, "peers", "./fantasy"},
		{"errand-code", fencedCode, ".", "./contestants/errand"},
		{"smolagents-code", taggedCode, "", ""},
		{"smolagents-calls", nativeCallsOnly, "", ""},
		{"pydantic-ai", nativeCalls, "", ""},
		{"errand-command", fencedCode, "..", "./cmd/errand"},
		{"smolagent-command", taggedCode, "", ""},
	}
}

func (c contestant) build(ctx context.Context, bin string) error {
	if c.pkg == "" {
		return nil
	}
	output, err := exec.CommandContext(ctx, "go", "build", "-C", c.module, "-buildvcs=false", "-o", filepath.Join(bin, c.name), c.pkg).CombinedOutput()
	if err != nil {
		return fmt.Errorf("building %s: %w\n%s", c.name, err, output)
	}
	return nil
}

func (c contestant) isCommand() bool {
	return c.name == "errand-command" || c.name == "smolagent-command"
}

func (c contestant) buildCommandLine(o options, job work.Job) ([]string, error) {
	program := filepath.Join(o.bin, c.name)
	if c.isCommand() {
		if c.pkg == "" {
			program = filepath.Join(filepath.Dir(o.python), "smolagent")
		}
		return []string{program, work.Task(0), "--model-type", "OpenAIModel", "--model-id", "scripted", "--api-base", job.URL, "--api-key", "none", "--tools"}, nil
	}
	argument, err := json.Marshal(job)
	if err != nil || c.pkg != "" {
		return []string{program, string(argument)}, err
	}
	script, err := filepath.Abs(filepath.Join("python", "cost.py"))
	return []string{o.python, script, string(argument)}, err
}
