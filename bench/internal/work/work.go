// Package work is the part of a scripted workload that is the same for every contestant in Go.
// python/cost.py does the same in Python.
package work

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"os"
	"runtime/pprof"
	"strings"
	"sync"
)

// A Job is a contestant's one argument, as JSON.
type Job struct {
	Contestant string `json:"contestant"`
	URL        string `json:"url"`
	Runs       int    `json:"runs"`
	Concurrent bool   `json:"at_once"`
	// Steps is the number of replies that act. One more gives the answer.
	Steps int `json:"steps"`
	// Chunks is the number of times that each reply has Chunk.
	Chunks  int      `json:"chunks"`
	Imports []string `json:"imports"`
	// Profile is the file for a CPU profile.
	Profile string `json:"profile"`
}

// The tool, and the piece of text that replies are made of.
const (
	Tool        = "lookup"
	Description = "Look up the record with a key."
	Chunk       = "word "
)

// Input is the tool's arguments.
type Input struct {
	Key string `json:"key"`
}

// Lookup returns a record of 4 KB.
func Lookup(key string) string { return "record " + strings.Repeat("0123456789 abcd ", 256) + key }

// Task is that of the nth run.
func Task(n int) string { return fmt.Sprintf("Do job #%d.", n) }

// Answer is how the nth run must end.
func Answer(n int) string { return fmt.Sprintf("Finished job %d.", n) }

// A Run does a task, and counts the bytes of text that were streamed to it.
type Run func(ctx context.Context, task string) (answer string, streamed int, err error)

// Main does the job, and exits with an error unless every answer is right.
func Main(setUp func(context.Context, Job) (Run, error)) {
	var job Job
	if len(os.Args) != 2 || json.Unmarshal([]byte(os.Args[1]), &job) != nil {
		log.Fatal("This program is started by the cost benchmark.")
	}
	if err := job.execute(context.Background(), setUp); err != nil {
		log.Fatal(err)
	}
}

func (j Job) execute(ctx context.Context, setUp func(context.Context, Job) (Run, error)) error {
	if j.Profile != "" {
		file, err := os.Create(j.Profile)
		if err != nil {
			return err
		}
		defer file.Close()
		if err := pprof.StartCPUProfile(file); err != nil {
			return err
		}
		defer pprof.StopCPUProfile()
	}
	run, err := setUp(ctx, j)
	if err != nil {
		return err
	}
	runErrors := make([]error, j.Runs)
	var runs sync.WaitGroup
	for n := range j.Runs {
		if j.Concurrent {
			runs.Go(func() { runErrors[n] = j.runAndVerify(ctx, run, n) })
		} else if err := j.runAndVerify(ctx, run, n); err != nil {
			return err
		}
	}
	runs.Wait()
	return errors.Join(runErrors...)
}

func (j Job) runAndVerify(ctx context.Context, run Run, n int) error {
	answer, streamed, err := run(ctx, Task(n))
	switch {
	case err != nil:
		return err
	case !strings.HasSuffix(answer, Answer(n)):
		return fmt.Errorf("run %d has the wrong answer %.200q", n, answer)
	case streamed < (j.Steps+1)*j.Chunks*len(Chunk):
		return fmt.Errorf("run %d was streamed only %d bytes", n, streamed)
	}
	return nil
}
