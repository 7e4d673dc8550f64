// Solve gives the same tasks and the same real model to Errand and its peers, and compares the results.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"

	"golang.org/x/sync/errgroup"

	"github.com/errand/errand/bench/internal/report"
)

// Every contestant gets these limits.
const (
	maxSteps           = 5
	replyTokens        = 300
	tableReplyTokens   = 600 // for DABench, whose questions take longer blocks
	contextWindow      = 8192
	repeatPenalty      = 1.1 // the default of Ollama 0.24, with which the peers' results were recorded
	tableRepeatPenalty = 1   // none, which is the default of current releases
)

type options struct {
	set, model, server, contestants, only string
	python, results, transcripts          string
	threads, sampleSize, parallel         int
	reportOnly                            bool
}

func main() {
	log.SetFlags(0)
	var o options
	flag.StringVar(&o.set, "set", "dev", "the tasks: dev, held-out, dabench-dev or dabench-held-out")
	flag.StringVar(&o.model, "model", "HuggingFaceTB/SmolLM2-1.7B-Instruct", "a Hugging Face id, a directory or a GGUF file")
	flag.StringVar(&o.server, "server", "", "the URL of a running Ollama, in which -model is then a name")
	flag.StringVar(&o.contestants, "contestants", "", "whom to run, with commas; by default "+strings.Join(contestants, ","))
	flag.StringVar(&o.only, "only", "", "the ids or kinds of the tasks to run, with commas; DABench's kinds are easy, medium and hard")
	flag.IntVar(&o.sampleSize, "sample", 0, "run a fixed sample of this many of those tasks")
	flag.StringVar(&o.python, "python", os.Getenv("BENCH_PYTHON"), "a Python that has scripts/requirements/bench.txt")
	flag.StringVar(&o.results, "results", "results", "the directory of results")
	flag.StringVar(&o.transcripts, "transcripts", "", "a directory for the requests and replies of a dev set")
	flag.IntVar(&o.threads, "threads", 0, "the model's threads, if not one a core; on a busy machine 1 is far quicker")
	flag.IntVar(&o.parallel, "parallel", 1, "how many tasks run at once; more than 1 is quicker in all, and records no seconds")
	flag.BoolVar(&o.reportOnly, "report", false, "run nothing, and print the results so far")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, o)
	if stop(); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, o options) error {
	if o.transcripts != "" && o.set != "dev" && o.set != "dabench-dev" {
		return errors.New("transcripts are kept only of the dev sets, so that nothing is fitted to the others")
	}
	if o.parallel < 1 {
		return fmt.Errorf("-parallel is %d: use 1 or more", o.parallel)
	}
	if err := os.Setenv("OLLAMA_NUM_PARALLEL", strconv.Itoa(o.parallel)); err != nil { // for the Ollama that host starts
		return err
	}
	chosen, err := report.SelectByName(contestants, func(name string) string { return name }, o.contestants)
	if err != nil {
		return err
	}
	tasks, err := loadTasks(o.set, o.only, o.sampleSize)
	if err != nil {
		return err
	}
	resultFiles := map[string]*resultFile{}
	for _, name := range contestants {
		if resultFiles[name], err = openResultFile(filepath.Join(o.results, filepath.Base(o.model), o.set, name+".json")); err != nil {
			return err
		}
	}
	if !o.reportOnly {
		host := &ollamaHost{ref: o.model, url: o.server, threads: o.threads, repeatPenalty: repeatPenalty}
		if isDABench(o.set) {
			host.repeatPenalty = tableRepeatPenalty
		}
		defer host.close()
		for _, name := range chosen {
			if err := runContestant(ctx, o, host, name, tasks, resultFiles[name]); err != nil {
				return fmt.Errorf("%s: %w\nThe same command resumes from there", name, err)
			}
		}
	}
	fmt.Printf("%s, %s set, %d tasks\n\n", o.model, o.set, len(tasks))
	printSummary(tasks, resultFiles, getTargets(o.set))
	for _, name := range contestants {
		done := slices.DeleteFunc(slices.Clone(tasks), func(t task) bool { _, found := resultFiles[name].find(t); return !found })
		if 0 < len(done) && len(done) < len(tasks) {
			fmt.Printf("The %d tasks that %s has done\n\n", len(done), name)
			printSummary(done, resultFiles, getTargets(o.set))
		}
	}
	return nil
}

// runContestant runs the tasks that have no result for this version of the contestant.
func runContestant(ctx context.Context, o options, host *ollamaHost, name string, tasks []task, results *resultFile) error {
	version, err := getVersion(ctx, name, o.python)
	if err != nil {
		return err
	}
	pending := slices.DeleteFunc(interleaveByKind(tasks), func(t task) bool {
		earlier, found := results.find(t)
		return found && earlier.Version == version
	})
	if len(pending) == 0 {
		return nil
	}
	if err := host.start(ctx); err != nil {
		return err
	}
	var mu sync.Mutex // guards results
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(o.parallel)
	for i, task := range pending {
		group.Go(func() error {
			result, err := runTask(ctx, o, host, name, task)
			if err != nil {
				return fmt.Errorf("task %s: %w", task.ID, err)
			}
			log.Printf("%s %d/%d %s: %s, solved %t, %d tokens, %.1f s", name, i+1, len(pending), task.ID, result.Status, result.Solved, result.tokens(), result.Seconds)
			if result.Version = version; o.parallel > 1 { // the time includes that of the other tasks
				result.Seconds = 0
			}
			mu.Lock()
			defer mu.Unlock()
			return results.add(task, result)
		})
	}
	return group.Wait()
}

func runTask(ctx context.Context, o options, host *ollamaHost, name string, task task) (result, error) {
	dir, err := os.MkdirTemp("", "errand-bench-")
	if err != nil {
		return result{}, err
	}
	defer os.RemoveAll(dir)
	if err := task.WriteFiles(dir); err != nil {
		return result{}, err
	}
	transcript := io.Discard
	if o.transcripts != "" {
		if err := os.MkdirAll(o.transcripts, 0o777); err != nil {
			return result{}, err
		}
		file, err := os.Create(filepath.Join(o.transcripts, name+"-"+task.ID+".txt"))
		if err != nil {
			return result{}, err
		}
		defer file.Close()
		transcript = file
	}
	meter := startMeteringProxy(ctx, host.url, task.replyTokens, transcript)
	job := job{Contestant: name, URL: meter.URL, Model: host.model, Task: task.Task.Task, Agent: task.Agent, Steps: maxSteps, dir: dir, python: o.python, replyTokens: task.replyTokens}
	do := job.runPeer
	if name == "errand" {
		do = job.runErrand
	}
	outcome, err := do(ctx)
	cost, meterErr := meter.stop()
	if err := errors.Join(ctx.Err(), err, meterErr); err != nil {
		return result{}, err
	}
	gradeErr := task.grade(outcome.Answer, dir)
	fmt.Fprintf(transcript, "%s: %s\nFault: %v\n", outcome.Status, outcome.Answer, gradeErr)
	return result{Solved: gradeErr == nil && outcome.Status != "failed", Status: outcome.Status, cost: cost}, nil
}
